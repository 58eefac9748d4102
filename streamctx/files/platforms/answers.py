"""What the importers share: collecting answers, and turning multi-select questions into binary contexts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any, NamedTuple

from streamctx.config.model import ModelSettings
from streamctx.files.columns import name_key
from streamctx.files.report import Report
from streamctx.ingest.fields import shown
from streamctx.limits import MAX_CLASSES
from streamctx.values import class_key, spelling

_LONGEST_ITEM = 2000


class Source(NamedTuple):
    """Who answered what, and when. With `gold`, the answers are gold."""

    line: int
    item: Any
    annotator: Any = None
    time: Any = None
    id: str | None = None
    gold: bool = False


@dataclass
class Question:
    """What is known about a question whose answers are choices among options."""

    multiple: bool = False
    options: dict[str, str] = field(default_factory=dict)
    """The spelling of each option, by its class key."""

    def offer(self, options: Iterable[str]) -> None:
        """Add options."""
        for name in filter(None, map(spelling, options)):
            self.options[class_key(name)] = min(name, self.options.get(class_key(name), name))


class Answers:
    """Collects all answers first, since a question's options may appear anywhere among them."""

    def __init__(self, settings: ModelSettings, report: Report) -> None:
        """`settings` may list a question's options."""
        self.settings = settings
        self.report = report
        self._questions: defaultdict[str, Question] = defaultdict(Question)
        self._answers: list[tuple[Source, str | None, Any]] = []

    def question(self, context: str) -> Question:
        """Return a question, so that its options can be added to."""
        return self._questions[context]

    def is_multiple(self, context: str) -> bool:
        """Tell whether a question is multi-select, by the answers so far or by the settings."""
        known = context in self._questions
        return known and (self._questions[context].multiple or bool(self.settings.for_context(context).options))

    def add(self, source: Source, context: str, value: Any) -> None:
        """Add an answer that is one label, or `None` for a skip."""
        self._answers.append((source, context, value))

    def choose(self, source: Source, context: str, chosen: Iterable[str], *, multiple: bool = False) -> None:
        """Add a choice among options. One answer with several makes the whole question multi-select."""
        choice = Question()
        choice.offer(chosen)
        question = self._questions[context]
        question.offer(choice.options.values())
        question.multiple |= multiple or len(choice.options) > 1
        self._answers.append((source, context, choice))

    def add_json(self, source: Source, context: str, value: Any) -> None:
        """Add an answer of any shape: an array of texts is multi-select, and an array of numbers a vector."""
        vector = self.settings.for_context(context).type == "vector"
        if isinstance(value, list) and not vector and all(isinstance(part, str | int) for part in value):
            self.choose(source, context, map(str, value), multiple=True)
        elif isinstance(value, dict) or (isinstance(value, list) and any(isinstance(p, dict | list) for p in value)):
            self.unsupported(context, "structured answers")
        else:
            self.add(source, context, value)

    def retract(self, source: Source) -> None:
        """Take back everything that has the source's id."""
        self._answers.append((source, None, None))

    def unsupported(self, context: str, what: str) -> None:
        """Name an answer that cannot be a label."""
        self.report.left_out[f"unsupported {what} to {shown(context)}"] += 1

    def contexts(self, context: str) -> dict[str | None, str]:
        """Return a question's contexts by the class key of their option; a plain question has one, under `None`."""
        if not self.is_multiple(context):
            return {None: context}
        question = Question()
        question.offer(self.settings.for_context(context).options or ())
        options = self._questions[context].options | question.options
        if len(options) > MAX_CLASSES:
            raise self.report.error(f"{shown(context)} has more options than the limit of {MAX_CLASSES:,}")
        return {key: f"{context}/{name}" for key, name in sorted(options.items())}

    def messages(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Yield the label messages, each with its line."""
        contexts = {context: self.contexts(context) for context in self._questions}
        for source, context, value in self._answers:
            if context is None:
                yield source.line, {"op": "retract", "id": source.id}
                continue
            common = {"item": source.item, "time": source.time, "id": source.id}
            common |= {"op": "gold"} if source.gold else {"annotator": source.annotator}
            for option, name in contexts.get(context, {None: context}).items():
                yield source.line, {"context": name, "label": _label(value, option), **common}


def _label(value: Any, option: str | None) -> Any:
    if option is None:
        return next(iter(value.options.values()), None) if isinstance(value, Question) else value
    if value is None:
        return None
    chosen = value.options if isinstance(value, Question) else [class_key(spelling(str(value)))]
    return "yes" if option in chosen else "no"


def item_of(inputs: Iterable[str]) -> str:
    """Name an item by the inputs that were shown. A long name is cut short, and ends in a hash of the whole."""
    parts = list(inputs)
    name = " | ".join(parts) if any(parts) else ""
    if len(name) <= _LONGEST_ITEM:
        return name
    return f"{name[:100]}…{blake2b(name.encode(errors='replace'), digest_size=12).hexdigest()}"


def event_id(platform: str, *parts: object) -> str | None:
    """Return an id with its source as the prefix, or `None` if a part is missing."""
    return (
        None
        if any(part in (None, "") for part in parts)
        else "/".join(spelling(str(part)) for part in (platform, *parts))
    )


def rename(header: list[str], known: Iterable[str], prefixes: Iterable[str] = ()) -> list[str]:
    """Return a header with a platform's own names, and prefixes of names, spelt as it writes them."""
    names = {name_key(name): name for name in known}
    renamed = [names.get(name_key(name), name) for name in header]
    for prefix in prefixes:
        renamed = [prefix + n[len(prefix) :] if n.lower().startswith(prefix.lower()) else n for n in renamed]
    return renamed
