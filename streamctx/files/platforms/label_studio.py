"""Label Studio's JSON export and its webhooks.

A webhook's payload can hold the project's secrets, so no message here quotes it.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import Any, TypeAlias
from xml.etree import ElementTree

import msgspec

from streamctx.config.model import ModelSettings
from streamctx.files.platforms.answers import Answers, Source, event_id
from streamctx.files.records import Record
from streamctx.files.report import Report
from streamctx.ingest.fields import shown
from streamctx.ingest.parse import parse_any, to_label
from streamctx.limits import MAX_MESSAGE_EVENTS
from streamctx.messages import Label
from streamctx.values import spelling

_Id: TypeAlias = int | float | str

_SUPPORTED = ("choices", "rating", "number")
_INVALID = (msgspec.ValidationError, UnicodeError, OverflowError)


class _Reference(msgspec.Struct):
    id: _Id


def _id(reference: _Id | _Reference | None) -> _Id | None:
    return reference.id if isinstance(reference, _Reference) else reference


class _Value(msgspec.Struct):
    choices: list[str | int | float | list[str]] | None = None
    rating: int | float | None = None
    number: int | float | str | None = None


class _Result(msgspec.Struct):
    type: str = "untyped"
    from_name: str = ""
    id: str | int | None = None
    item_index: int | None = None
    value: _Value | None = None


class _Annotation(msgspec.Struct):
    id: _Id | None = None
    task: _Id | _Reference | None = None
    completed_by: _Id | _Reference | None = None
    was_cancelled: bool | None = False
    ground_truth: bool | None = False
    created_at: str | None = None
    updated_at: str | None = None
    result: list[_Result] | None = None


class _Task(msgspec.Struct):
    id: _Id
    project: _Id | _Reference | None = None
    annotations: list[Any] = []


class _Project(msgspec.Struct):
    id: _Id
    label_config: str | None = None


class _Webhook(msgspec.Struct):
    action: str
    project: int | _Project | None = None
    task: int | _Reference | None = None
    annotation: _Annotation | list[_Annotation] | None = None
    annotations: list[_Id | _Reference] = []
    tasks: list[_Id | _Reference] = []


class _Form:
    """One project's questions, and the annotations that answer them."""

    def __init__(self, project: object, answers: Answers) -> None:
        self.name = f"project{'' if project is None else spelling(str(project))}"
        self.answers = answers
        self.questions: dict[str, None] = {}
        self.per_region: set[str] = set()
        self._annotations: list[tuple[Source, bool, set[str]]] = []

    def configure(self, config: str | None) -> None:
        """Learn the questions from the labelling config and the settings."""
        for pattern, declared in self.answers.settings.contexts.items():
            if pattern.startswith(f"{self.name}/") and pattern.count("/") == 1 and not {"*", "?"} & set(pattern):
                self.questions[pattern] = None
                if declared.options:
                    self.answers.question(pattern).multiple = True
        if not config:
            return
        try:
            if "<!DOCTYPE" in config:
                raise ValueError("entities could make it huge")
            root = ElementTree.fromstring(config)
        except (ElementTree.ParseError, ValueError):
            self.answers.report.left_out["a labelling config that is not plain XML"] += 1
            return
        for tag in root.iter():
            if tag.tag.lower() in _SUPPORTED and (name := tag.get("name")):
                context = f"{self.name}/{name}"
                if "true" in (tag.get("perRegion"), tag.get("perItem")):
                    self.per_region.add(context)
                    continue
                self.questions[context] = None
                if tag.get("choice") == "multiple":
                    question = self.answers.question(context)
                    question.multiple = True
                    question.offer(
                        c.get("alias") or c.get("value", "") for c in tag.iter() if c.tag.lower() == "choice"
                    )

    def add(self, line: int, task: object, annotation: _Annotation, *, all_options_known: bool) -> None:
        source = Source(
            line,
            item=task,
            annotator=_id(annotation.completed_by),
            time=annotation.updated_at or annotation.created_at,
            id=event_id("label-studio", annotation.id),
            gold=bool(annotation.ground_truth and not annotation.was_cancelled),
        )
        results = annotation.result or []
        regions = {result.id for result in results if result.type not in _SUPPORTED} - {None}
        repeats = Counter(result.from_name for result in results)
        answered = set()
        for result in [] if annotation.was_cancelled else results:
            context = f"{self.name}/{result.from_name.strip()}" if result.from_name else self.name
            partial = result.id in regions or result.item_index is not None or context in self.per_region
            if result.type not in _SUPPORTED:
                self.answers.unsupported(context, f"{shown(result.type)} answers")
            elif partial or repeats[result.from_name] > 1:
                self.answers.unsupported(context, "per-region answers")
            elif self._answer(source, context, result, all_options_known=all_options_known):
                self.questions[context] = None
                answered.add(context)
        self._annotations.append((source, bool(annotation.was_cancelled), answered))

    def _answer(self, source: Source, context: str, result: _Result, *, all_options_known: bool) -> bool:
        value = getattr(result.value, result.type, None)
        if not isinstance(value, list):
            self.answers.add(source, context, value)
            return True
        self.answers.question(context)
        if len(value) > 1 and not (all_options_known or self.answers.is_multiple(context)):
            self.answers.unsupported(context, "multi-select answers, with no `options` in the settings,")
            return False
        self.answers.choose(source, context, (" > ".join(c) if isinstance(c, list) else str(c) for c in value))
        return True

    def finish(self) -> None:
        """Add what annotations say by leaving questions out: a skip, or that no option of a multi-select applies."""
        for source, cancelled, answered in self._annotations:
            unticked = [q for q in self.questions if not cancelled and self.answers.is_multiple(q)]
            for context in unticked:
                if context not in answered:
                    self.answers.choose(source, context, ())
            if not answered and not unticked:  # something must carry the id, to replace its earlier version
                for context in self.questions or [self.name]:
                    self.answers.add(source._replace(gold=False), context, None)


def is_task(record: dict[str, Any]) -> bool:
    """Tell whether a JSON object is a task of an export."""
    return isinstance(record.get("annotations"), list) and "id" in record and not {"data", "project"}.isdisjoint(record)


def read(records: Iterable[Record], answers: Answers) -> None:
    """Read every question of every project as a context."""
    forms: dict[object, _Form] = {}
    for line, record in records:
        try:
            task = msgspec.convert(record, _Task)
        except _INVALID as error:
            answers.report.skip(line, f"not a Label Studio task: {error}")
            continue
        project = _id(task.project)
        form = forms.get(project) or forms.setdefault(project, _Form(project, answers))
        for given in task.annotations:
            try:
                form.add(line, task.id, msgspec.convert(given, _Annotation), all_options_known=True)
            except _INVALID as error:
                answers.report.skip(line, f"an annotation of task {shown(task.id)} cannot be read: {error}")
    for form in forms.values():
        form.finish()


def webhook_messages(payload: bytes, settings: ModelSettings) -> tuple[list[Label], list[str]]:
    """Return the messages that a webhook stands for, and the names of what in it is unsupported.

    Raises `ValueError` if it is not a Label Studio webhook.
    """
    hook = _parse_webhook(payload)
    answers = Answers(settings, Report("the webhook"))
    project = hook.project if isinstance(hook.project, _Project | None) else _Project(hook.project)
    form = _Form(project and project.id, answers)
    messages: Iterable[dict[str, Any]] = ()
    if hook.action == "ANNOTATIONS_DELETED":
        messages = ({"op": "retract", "id": event_id("label-studio", _id(gone))} for gone in hook.annotations)
    elif hook.action not in ("ANNOTATION_CREATED", "ANNOTATION_UPDATED", "ANNOTATIONS_CREATED", "TASKS_DELETED"):
        return [], [f"the action {shown(hook.action)}"]
    elif project is None:
        raise ValueError("the webhook has no `project`; turn on Label Studio's option to send the payload")
    elif hook.action == "TASKS_DELETED":
        form.configure(project.label_config)
        contexts = [context for question in form.questions for context in answers.contexts(question).values()]
        if not contexts:
            return [], [f"deleting tasks of {shown(form.name)}, whose questions are not in its config or the settings"]
        messages = ({"op": "retract", "context": c, "item": _id(task)} for task in hook.tasks for c in contexts)
    elif hook.annotation is None:
        raise ValueError("the webhook has no `annotation`")
    else:
        form.configure(project.label_config)
        for annotation in hook.annotation if isinstance(hook.annotation, list) else [hook.annotation]:
            task = _id(hook.task if annotation.task is None else annotation.task)
            form.add(0, task, annotation, all_options_known=False)
        form.finish()
        messages = (message for _, message in answers.messages())
    labels = list(map(to_label, islice(messages, MAX_MESSAGE_EVENTS + 1)))
    if len(labels) > MAX_MESSAGE_EVENTS:
        raise ValueError(f"the webhook stands for more events than the limit of {MAX_MESSAGE_EVENTS:,}")
    return labels, list(answers.report.left_out)


def _parse_webhook(payload: bytes) -> _Webhook:
    try:
        return msgspec.convert(parse_any(payload), _Webhook)
    except msgspec.ValidationError as error:
        raise ValueError(f"not a Label Studio webhook: {error}") from None
    except (UnicodeError, OverflowError):
        raise ValueError("the webhook holds invalid Unicode or a number out of range") from None
    except ValueError as error:
        raise ValueError(f"the webhook {error}") from None
