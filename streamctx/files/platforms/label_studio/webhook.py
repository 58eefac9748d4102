"""Label Studio's webhooks. A payload can hold the project's secrets, so no message here quotes it."""

from collections.abc import Iterable
from itertools import chain, islice
from xml.etree import ElementTree

import msgspec

from streamctx.config.model import ModelSettings
from streamctx.core.fields import shown
from streamctx.core.limits import MAX_MESSAGE_EVENTS
from streamctx.core.messages import Label
from streamctx.files.answers import Answers
from streamctx.files.options import ReadOptions
from streamctx.files.platforms import marks
from streamctx.files.platforms.label_studio.form import (
    ID_SCOPE,
    SUPPORTED,
    Entry,
    Form,
    annotation_id,
    project_name,
)
from streamctx.files.platforms.label_studio.payloads import Annotation, Id, Reference, Task, id_of
from streamctx.files.questions import Questions
from streamctx.files.report import FileReport
from streamctx.ingest.parse import parse_any

_ANNOTATED = ("ANNOTATION_CREATED", "ANNOTATION_UPDATED", "ANNOTATIONS_CREATED")


class _Project(Reference):
    label_config: str | None = None
    task_number: int | None = None
    ground_truth_number: int | None = None


class _Webhook(msgspec.Struct):
    action: str
    project: int | _Project | None = None
    task: int | Task | list[int | Task] | None = None
    annotation: Annotation | list[Annotation] | None = None
    annotations: list[Id | Reference] = []
    tasks: list[Id | Reference] = []


def webhook_messages(
    payload: bytes, settings: ModelSettings, installation: str | None = None
) -> tuple[list[Label], list[str]]:
    """Return the messages that a webhook stands for, and the names of what in it is unsupported.

    Raises `ValueError` if it is not a Label Studio webhook.
    """
    answers = Answers(Questions(settings), ReadOptions(installation=installation), FileReport("the webhook"))
    hook = _parse(payload)
    project = hook.project if isinstance(hook.project, _Project | None) else _Project(hook.project)
    messages: Iterable[Label]
    if hook.action == "ANNOTATIONS_DELETED":
        ids = (annotation_id(id_of(gone), installation) for gone in hook.annotations)
        messages = (Label(op="retract", id=name, id_scope=ID_SCOPE) for name in ids)
    elif hook.action not in (*_ANNOTATED, "TASKS_DELETED"):
        return [], [f"the action {shown(hook.action)}"]
    elif project is None:
        raise ValueError("the webhook has no `project`; turn on Label Studio's option to send the payload")
    else:
        form = Form(project_name(project.id), answers)
        _configure(form, project.label_config, answers)
        is_deletion = hook.action == "TASKS_DELETED"
        messages = _deleted(hook, form, answers) if is_deletion else _annotated(hook, project, form, answers)
    labels = list(islice(messages, MAX_MESSAGE_EVENTS + 1))
    if len(labels) > MAX_MESSAGE_EVENTS:
        raise ValueError(f"the webhook stands for more events than the limit of {MAX_MESSAGE_EVENTS:,}")
    return labels, list(answers.report.left_out)


def _configure(form: Form, config: str | None, answers: Answers) -> None:
    """Give a form the questions that the settings and the labelling config name."""
    settings = answers.settings
    for pattern in (*settings.contexts, *settings.declared):
        if pattern.rpartition("/")[0] == form.name and not {"*", "?"} & set(pattern):
            if (own := settings.for_context(pattern)).traits.has_marks:
                form.marked.types[pattern] = own.label_type
                continue
            form.questions[pattern] = None
            if settings.contexts.get(pattern, settings.for_context(pattern)).options:
                answers.questions[pattern].multiple = True
    if not config:
        return
    try:
        if "<!DOCTYPE" in config:
            raise ValueError("entities could make it huge")
        root = ElementTree.fromstring(config)
    except (ElementTree.ParseError, ValueError):
        answers.report.left_out["a labelling config that is not plain XML"] += 1
        return
    for tag in root.iter():
        if tag.tag.lower() in SUPPORTED and (name := tag.get("name")):
            _add_control(form, form.context(name), tag, answers.questions)
    form.marked.configure(root)


def _add_control(form: Form, context: str, tag: ElementTree.Element, questions: Questions) -> None:
    if "true" in (tag.get("perRegion"), tag.get("perItem"), tag.get("labeling")):
        form.per_region.add(context)
        return
    form.questions[context] = None
    if tag.get("choice") == "multiple":
        options = [c.get("alias") or c.get("value", "") for c in tag.iter() if c.tag.lower() == "choice"]
        form.configured_options[context] = options
        questions[context].multiple = True
        questions[context].options.add(options)
        if tag.get("value", "").startswith("$"):
            form.option_fields[context] = tag.attrib["value"][1:]


def _annotated(hook: _Webhook, project: _Project, form: Form, answers: Answers) -> Iterable[Label]:
    if hook.annotation is None:
        raise ValueError("the webhook has no `annotation`")
    given = hook.task if isinstance(hook.task, list) else [hook.task]
    tasks = {id_of(task): task for task in given}
    for annotation in hook.annotation if isinstance(hook.annotation, list) else [hook.annotation]:
        number = id_of(given[0] if annotation.task is None and len(given) == 1 else annotation.task)
        task = tasks.get(number, annotation.task)
        if isinstance(task, Task) and _was_imported_with_others(task, project):
            annotation.ground_truth = False
        form.add(Entry(0, number, annotation, task.data if isinstance(task, Task) else None))
    form.finish(whole_project=False)
    return chain(marks.declarations(answers.questions), (message for _, message in answers.labels()))


def _was_imported_with_others(task: Task, project: _Project) -> bool:
    """Tell whether a task's annotations were imported: only then has a project more ground truths than tasks."""
    return (task.total_annotations or 0) > 1 and (project.ground_truth_number or 0) > (project.task_number or 0)


def _deleted(hook: _Webhook, form: Form, answers: Answers) -> Iterable[Label]:
    questions = answers.questions
    contexts = list(form.marked.types)
    for question in form.questions:
        contexts += questions.option_contexts(question).values() if questions.is_multiple(question) else [question]
    unknown = [question for question in form.option_fields if not answers.settings.for_context(question).options]
    for question in unknown:
        cause = f"deleting the answers to {shown(question)}, whose options are not in the settings"
        answers.report.left_out[cause] += 1
    if not (form.questions or form.marked.types):
        cause = f"deleting tasks of {shown(form.name)}, whose questions are not in its config or the settings"
        answers.report.left_out[cause] += 1
    return (Label(op="retract", context=context, item=id_of(task)) for task in hook.tasks for context in contexts)


def _parse(payload: bytes) -> _Webhook:
    try:
        return msgspec.convert(parse_any(payload), _Webhook)
    except msgspec.ValidationError as error:
        raise ValueError(f"not a Label Studio webhook: {error}") from None
    except (UnicodeError, OverflowError):
        raise ValueError("the webhook holds invalid Unicode or a number out of range") from None
    except ValueError as error:
        raise ValueError(f"the webhook {error}") from None
