"""One Label Studio project's questions, and the annotations that answer them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from streamctx.core.fields import read_time, shown
from streamctx.core.times import NO_TIME
from streamctx.core.values import spelling
from streamctx.files.answers import Answers, Origin
from streamctx.files.platforms.label_studio.payloads import Annotation, Id, Result, id_of
from streamctx.files.platforms.label_studio.regions import MarkedQuestions
from streamctx.files.platforms.names import event_id

SUPPORTED = ("choices", "taxonomy", "rating", "number", "pairwise")
_TEXT_AREA = "textarea"
_BETWEEN_LEVELS = {"choices": " > ", "taxonomy": "/"}

ID_SCOPE = "label-studio"
"""The scope of annotations' ids, each of which spans the contexts of all the questions on a form."""


class Entry(NamedTuple):
    """An annotation, with what is known of its task."""

    line: int
    task: Id | None
    annotation: Annotation
    data: Any  # the task's
    seen_at: str | None = None  # when the task last changed, if the annotation is known to have existed then

    @property
    def lists(self) -> dict[str, list[str]]:
        """The fields of the task's data that could be the options of `<Choices value="$field">`."""
        fields = self.data.items() if isinstance(self.data, dict) else ()
        return {
            field: [str(option.get("alias") or option["value"]) for option in options]
            for field, options in fields
            if isinstance(options, list) and options and all(isinstance(o, dict) and "value" in o for o in options)
        }


class _FilledForm(NamedTuple):
    origin: Origin
    entry: Entry
    given: dict[str, Any]  # by context, a list of choices or another answer


def project_name(project: Id | None) -> str:
    """Return the prefix of a project's contexts."""
    return f"project{'' if project is None else spelling(str(project))}"


def _value_of(result: Result) -> Any:
    """Return the answer in a result that is not a region."""
    if result.type == _TEXT_AREA:
        return _text_of(result)
    if result.type == "pairwise":  # its export does not say what the sides were, so they are classes
        side = result.value and result.value.selected
        return None if side == "none" else side
    return getattr(result.value, result.type, None)


def _text_of(result: Result) -> str | None:
    """Return the entries of a text area, a line each."""
    entries = result.value.text if result.value else None
    return "\n".join(map(str, entries)) if isinstance(entries, list) else entries and str(entries)


class Form:
    """Collects one project's annotations, and adds their answers to `Answers` on `finish`."""

    def __init__(self, name: str, answers: Answers) -> None:
        """`name` is the prefix of the contexts, after the installation's name."""
        self.name = "/".join(filter(None, (answers.options.installation, name)))
        self.questions: dict[str, None] = {}
        self.option_fields: dict[str, str] = {}  # by question, the field of the task's data that lists its options
        self.configured_options: dict[str, list[str]] = {}  # by question, those in the labelling config
        self.per_region: set[str] = set()
        self.marked = MarkedQuestions(answers, self.context)
        self._answers = answers
        self._tasks: defaultdict[str, dict[object, Entry]] = defaultdict(dict)

    def context(self, control: str) -> str:
        """Return a control's context."""
        return f"{self.name}/{control.strip()}" if control else self.name

    def add(self, entry: Entry) -> None:
        """Collect an annotation. Of several with one id, the latest is kept."""
        entries = self._tasks[spelling(str(entry.task))]
        key = object() if entry.annotation.id is None else entry.annotation.id
        if key not in entries or (entry.annotation.time or "") >= (entries[key].annotation.time or ""):
            entries[key] = entry

    def finish(self, *, whole_project: bool) -> None:
        """Add the answers. If they are the `whole_project`, infer from them what a labelling config would say."""
        filled = []
        for task in self._tasks.values():
            entries = list(task.values())
            for origin, entry in zip(_origins(entries, self._answers), entries, strict=True):
                given = self._answers_in(entry.annotation, whole_project=whole_project)
                filled.append(_FilledForm(origin, entry, given))
        if whole_project:
            self._find_option_fields(filled)
        for one in filled:
            for context, value in one.given.items():
                if isinstance(value, list):
                    self._answers.choose(one.origin, context, value, offered=self._offered(one, context))
                else:
                    self._answers.add(one.origin, context, value)
        multiple = list(filter(self._answers.questions.is_multiple, self.questions))
        self.marked.add([(one.origin, one.entry.annotation, one.entry.data) for one in filled])
        for one in filled:
            self._add_unanswered(one, multiple)

    def _answers_in(self, annotation: Annotation, *, whole_project: bool) -> dict[str, Any]:
        results = [] if annotation.was_cancelled else annotation.result or []
        regions = {result.id for result in results if not self._supports(result)} - {None}
        repeats = Counter(result.from_name for result in results)
        given = {}
        for result in results:
            context = self.context(result.from_name)
            if self.marked.takes(result, results):
                continue
            if not self._supports(result):
                self._answers.unsupported(context, f"{shown(result.type)} answers")
                continue
            in_region = result.id in regions or (result.value is not None and result.value.start is not None)
            in_part = result.item_index is not None or context in self.per_region or repeats[result.from_name] > 1
            value = _value_of(result)
            if in_region or in_part:
                self._answers.unsupported(context, "per-region answers")
            elif not isinstance(value, list):
                given[context] = value
            elif len(value) > 1 and not (whole_project or self._is_multiple(context)):
                self._answers.unsupported(context, "multi-select answers, with no `options` in the settings,")
            else:
                join = _BETWEEN_LEVELS[result.type].join
                given[context] = [join(map(str, path)) if isinstance(path, list) else str(path) for path in value]
        self.questions |= dict.fromkeys(given)
        return given

    def _supports(self, result: Result) -> bool:
        """Tell whether a result can be read. Most text areas hold remarks, so one needs a context of free text."""
        if result.type == _TEXT_AREA:
            return self._answers.settings.for_context(self.context(result.from_name)).is_free_text
        return result.type in SUPPORTED

    def _is_multiple(self, context: str) -> bool:
        return self._answers.questions[context].multiple or bool(self._answers.settings.for_context(context).options)

    def _find_option_fields(self, filled: list[_FilledForm]) -> None:
        """Take a field of the tasks' data as a question's options, if it lists every choice that was made."""
        fitting: dict[str, set[str]] = {}
        for one in filled:
            for context, chosen in one.given.items():
                if isinstance(chosen, list) and chosen:
                    fields = {field for field, options in one.entry.lists.items() if set(chosen) <= set(options)}
                    fitting[context] = fitting.get(context, fields) & fields
        self.option_fields |= {context: min(fields) for context, fields in fitting.items() if fields}

    def _offered(self, one: _FilledForm, context: str) -> list[str] | None:
        """Return the options that a task offered, if it lists its own."""
        listed = one.entry.lists.get(self.option_fields.get(context, ""))
        return None if listed is None else [*self.configured_options.get(context, ()), *listed]

    def _add_unanswered(self, one: _FilledForm, multiple: list[str]) -> None:
        """Add what an annotation means by leaving questions out: a skip, or no ticks in a multi-select question."""
        unticked = [] if one.entry.annotation.was_cancelled else multiple
        for context in unticked:
            if context not in one.given:
                self._answers.choose(one.origin, context, (), offered=self._offered(one, context))
        if not (one.given or unticked or self.marked.types):  # something must carry the id, to replace its last version
            for context in self.questions or [self.name]:
                self._answers.questions[context].options.add(self._offered(one, context) or ())
                self._answers.add(one.origin._replace(op="label"), context, None)


def annotation_id(number: Id | None, installation: str | None) -> str | None:
    """Return the id of an annotation's labels."""
    return event_id("label-studio", *([installation] if installation else []), number)


def _origins(entries: Sequence[Entry], answers: Answers) -> Iterator[Origin]:
    """Yield an origin for each annotation of one task.

    Label Studio marks every imported annotation as ground truth, so several on one task are votes. It also credits
    those that name nobody to whoever imported them, so they are told apart by a count.
    """
    installation = answers.options.installation
    marked = [entry for entry in entries if entry.annotation.ground_truth and not entry.annotation.was_cancelled]
    if len(marked) > 1:
        answers.report.note("a task with several ground-truth annotations, as an import makes, has them as votes")
    elif marked and marked[0].annotation.updated_by is None:
        answers.report.note("an imported annotation that is the only ground truth of its task is gold")
    credited: Counter[object] = Counter()
    found = []
    for entry in entries:
        annotation, is_marked = entry.annotation, any(entry is other for other in marked)
        annotator = _annotator(id_of(annotation.completed_by), installation)
        credited[annotator] += is_marked
        if is_marked and credited[annotator] > 1:
            answers.report.note("imported annotations that share a task and a user count as those of 1, 1#2, 1#3, …")
            annotator = f"{annotator}#{credited[annotator]}"
        op = "gold" if is_marked and len(marked) == 1 else "label"
        event = annotation_id(annotation.id, installation)
        found.append(Origin(entry.line, entry.task, annotator, annotation.time, event, op, id_scope=ID_SCOPE))

    # Date each person's latest label at the task's last change, so that it beats any that was deleted earlier.
    votes = sorted((origin for origin in found if origin.op == "label"), key=lambda origin: _micros(origin.time))
    latest = {origin.annotator: origin for origin in votes}
    for origin, entry in zip(found, entries, strict=True):
        is_renewed = latest.get(origin.annotator) is origin and NO_TIME < _micros(origin.time) < _micros(entry.seen_at)
        yield origin._replace(time=entry.seen_at) if is_renewed else origin


def _annotator(user: Id | None, installation: str | None) -> Id | None:
    """Prefix a user's number with the installation's name. An email address is the same person in any installation."""
    if installation is None or user in (None, "") or "@" in str(user):
        return user
    return f"{installation}/{spelling(user)}"


def _micros(time: str | None) -> int:
    with suppress(ValueError):
        return read_time(time)
    return NO_TIME
