"""Label Studio's JSON: tasks with their annotations, or annotations with their tasks as cloud storage gets them."""

from collections.abc import Iterator
from typing import Any

import msgspec

from streamctx.core.fields import shown
from streamctx.files.answers import Answers
from streamctx.files.formats.records import Records
from streamctx.files.platforms.label_studio.form import Entry, Form, project_name
from streamctx.files.platforms.label_studio.payloads import INVALID, Annotation, Id, Task, id_of
from streamctx.files.report import FileReport


def recognises(header: list[str]) -> bool:
    return not {"annotations", "result"}.isdisjoint(header)


def is_own(record: dict[str, Any]) -> bool:
    """Tell whether an object is a task or an annotation."""
    has_annotations = isinstance(record.get("annotations"), list) and "id" in record
    return (has_annotations and not {"data", "project"}.isdisjoint(record)) or _is_annotation(record)


def _is_annotation(record: dict[str, Any]) -> bool:
    return isinstance(record.get("result"), list) and {"task", "completed_by"} <= record.keys()


def read(table: Records, answers: Answers) -> str:
    """Read every question of every project as a context."""
    forms: dict[Id | None, Form] = {}
    for line, record in table.one_by_one():
        try:
            for project, entry in _entries(line, record, answers.report):
                if project not in forms:
                    forms[project] = Form(project_name(project), answers)
                forms[project].add(entry)
        except INVALID as error:
            answers.report.skip(line, f"not a Label Studio task or annotation: {error}")
    for form in forms.values():
        form.finish(whole_project=True)
    return "item the task's 'id', annotator 'completed_by'"


def _entries(line: int, record: dict[str, Any], report: FileReport) -> Iterator[tuple[Id | None, Entry]]:
    """Yield the annotations in an object, each after its project."""
    if _is_annotation(record):
        alone = msgspec.convert(record, Annotation)
        task = alone.task if isinstance(alone.task, Task) else Task(alone.task or "")
        yield id_of(alone.project or task.project), Entry(line, task.id, alone, task.data)
        return
    task = msgspec.convert(record, Task)
    for given in task.annotations:
        try:
            annotation = msgspec.convert(given, Annotation)
            yield id_of(task.project), Entry(line, task.id, annotation, task.data, task.updated_at)
        except INVALID as error:
            report.skip(line, f"an annotation of task {shown(task.id)} cannot be read: {error}")
