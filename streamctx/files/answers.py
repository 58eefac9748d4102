"""Collect what is read from one table, and turn answers to multi-select questions into yes/no labels."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from hashlib import blake2b
from itertools import islice
from typing import Any, NamedTuple

from msgspec.structs import replace

from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.core.fields import read_name, shown
from streamctx.core.id_keys import scope_of_context
from streamctx.core.limits import MAX_CLASSES
from streamctx.core.messages import Label
from streamctx.core.options import NO, YES, Options
from streamctx.files.cells.dates import DateOrder
from streamctx.files.formats.table import Table
from streamctx.files.options import ReadOptions
from streamctx.files.parts import Part
from streamctx.files.questions import Questions
from streamctx.files.report import FileReport
from streamctx.ingest.parse import to_label

_PART = 50_000


class Origin(NamedTuple):
    """The fields of a label message other than its context and label, and the line that it came from."""

    line: int
    item: Any
    annotator: Any = None
    time: Any = None
    id: Any = None
    op: str = "label"
    backfill: bool = False
    sampled: bool = False
    since: Any = None
    sample: Any = None
    id_scope: Any = None


class _Choice(NamedTuple):
    chosen: Options
    offered: Options | None  # this item's own options, if items differ in them


class Answers:
    """What has been read from one table.

    Answers to questions join its `parts` only on `finish`, since any file may add to a question's options.
    """

    def __init__(self, questions: Questions, options: ReadOptions, report: FileReport) -> None:
        """`questions` is shared by all the files that are read together."""
        self.questions = questions
        self.options = options
        self.report = report
        self.default_annotator = options.annotator  # or else the name of the file or sheet, if it is one of several
        self.item_contents: dict[str, str] = {}  # what each item is, where the file only numbers its items
        self.usual_date_order: DateOrder | None = None  # of the platform that wrote the file
        self.is_message_log = False  # whether rows are input messages, to be read without guessing
        self.repeat_advice: str | None = None  # as in `Layout`
        self.is_wide = False  # whether several columns hold labels
        self.has_unmarked_raters = False  # whether columns were taken for raters that could be questions
        self.parts: list[Part] = []
        self.described: dict[tuple[str, Any], tuple[int, Label]] = {}  # by context and item, a line and a description
        self._answers: list[tuple[Origin, str | None, Any]] = []

    @property
    def settings(self) -> ModelSettings:
        """The settings, with the declarations of all the files."""
        return self.questions.settings

    def context_of(self, given: Any) -> str:
        """Return a row's context, given its context cell."""
        with suppress(ValueError):
            return read_name(given) or self.options.context
        return str(given)

    def settings_of(self, given: Any) -> ContextSettings:
        """Return the settings for a row, given its context cell."""
        return self.settings.for_context(self.context_of(given))

    def anonymous(self, *subject: object) -> str:
        """Return a name for the next vote on something that names nobody. No two share one, so none gains trust."""
        key = blake2b(ascii((self.report.own_name, self.report.digest, subject)).encode(), digest_size=8).hexdigest()
        self.questions.n_anonymous[key] += 1
        return f"anonymous/{key}/{self.questions.n_anonymous[key]}"

    def fill(self, field: str, value: object) -> None:
        """Give a field one value in every row of `parts`."""
        self.parts = [part.filled(field, value) for part in self.parts]

    def add(self, origin: Origin, context: str, value: Any) -> None:
        """Add an answer that is one label, or `None` for a skip."""
        self._answers.append((origin, context, value))

    def choose(
        self,
        origin: Origin,
        context: str,
        chosen: Iterable[str],
        *,
        multiple: bool = False,
        offered: Iterable[str] | None = None,
    ) -> None:
        """Add a choice among options. One answer that ticks several makes the whole question multi-select."""
        given = list(chosen)
        ticked = Options.of(name for name in given if not self.options.is_missing(name))
        choice = _Choice(ticked, None if offered is None else Options.of([*offered, *ticked.values()]))
        question = self.questions[context]
        question.options.add((choice.offered or ticked).values())
        question.multiple |= multiple or len(ticked) > 1
        self.add(origin, context, None if not ticked and any(map(self.options.is_missing, given)) else choice)

    def add_json(self, origin: Origin, context: str, value: Any) -> None:
        """Add an answer that was parsed from JSON. A list of names is a multi-select answer."""
        is_list = isinstance(value, list) and self.settings.for_context(context).type != "vector"
        if is_list and all(isinstance(part, str | int) for part in value):
            self.choose(origin, context, map(str, value), multiple=True)
        elif isinstance(value, dict) or (isinstance(value, list) and any(isinstance(p, dict | list) for p in value)):
            self.unsupported(context, "structured answers")
        else:
            if isinstance(value, str):
                self.questions.count_text(context, value)
            self.add(origin, context, value)

    def retract(self, origin: Origin) -> None:
        """Add a retraction of the origin's id, if it has one."""
        if origin.id:
            retraction = Origin(origin.line, None, id=origin.id, id_scope=origin.id_scope, op="retract")
            self._answers.append((retraction, None, None))

    def unsupported(self, context: str, what: str) -> None:
        """Report an answer that is left out because it cannot be a label."""
        self.report.left_out[f"unsupported {what} to {shown(context)}"] += 1

    def free_text(self, context: str) -> None:
        """Report an answer that is left out because it is free text."""
        self.unsupported(context, "free-text answers")
        self.report.note("free text is left out; to read it, declare its context's type as text or categorical")

    def labels(self) -> Iterator[tuple[int, Label]]:
        """Yield the label messages, each with its line, after any descriptions of their items."""
        yield from self.described.values()
        typed = self.questions.free_text()
        contexts = {question: self._option_contexts(question) for question in set(self.questions.multiple()) - typed}
        for origin, context, value in self._answers:
            if context in typed:
                if value is not None:
                    self.free_text(context)
                continue
            single = next(iter(value.chosen.values()), None) if isinstance(value, _Choice) else value
            try:
                message = to_label(origin._asdict() | {"context": context, "label": single})
            except ValueError as error:
                self.report.skip(origin.line, str(error))
                continue
            if message.id in (None, ""):
                message.id_scope = None
            elif context in contexts:  # one id covers the options, and belongs to their question
                message.id_scope = message.id_scope or scope_of_context(context)
            if context in contexts:
                for name, vote in _votes(value, contexts[context]):
                    yield origin.line, replace(message, context=name, label=vote)
            else:
                yield origin.line, message

    def finish(self) -> None:
        """Add the label messages to `parts`."""
        labels = self.labels()
        while some := list(islice(labels, _PART)):
            self.parts.append(Part.of(*zip(*some, strict=True)))

    def _option_contexts(self, question: str) -> dict[str, str]:
        contexts = self.questions.option_contexts(question)
        if len(contexts) > MAX_CLASSES:
            raise self.report.error(f"{shown(question)} has more options than the limit of {MAX_CLASSES:,}")
        return contexts


class Layout(NamedTuple):
    """A table whose columns are understood."""

    table: Table
    read: Callable[[Answers], None]  # adds the table's parts or answers, and describes the layout in the report
    names_annotators: bool = True
    repeat_advice: str | None = None  # what to advise if a guessed column leaves someone two labels for one item


def _votes(value: Any, contexts: dict[str, str]) -> list[tuple[str, str | None]]:
    """Return the context and the yes/no label for each option of a multi-select answer."""
    if value is None:
        return [(context, None) for context in contexts.values()]
    chosen, offered = value if isinstance(value, _Choice) else (Options.of([str(value)]), None)
    return [(contexts[key], YES if key in chosen else NO) for key in offered or contexts]
