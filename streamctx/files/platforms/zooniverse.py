"""Zooniverse's classifications CSV: one classification a row, with its answers as JSON."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from streamctx.core.fields import listed, shown
from streamctx.core.values import spelling
from streamctx.files.answers import Answers, Origin
from streamctx.files.cells.values import is_true
from streamctx.files.formats.table import Table
from streamctx.files.platforms.names import OwnColumns, event_id
from streamctx.ingest.parse import parse_json

COLUMNS = OwnColumns(
    required=("classification_id", "user_name", "workflow_id", "annotations", "subject_ids"),
    optional=("created_at", "gold_standard", "workflow_version"),
)
_UNKNOWN = "unknown answer label"


class _Answer(NamedTuple):
    origin: Origin
    task: str
    version: str
    wording: str
    value: Any


def read(table: Table, answers: Answers) -> str:
    """Read every task of every workflow as a context."""
    given = list(_answers(table, answers))
    shapes = _shapes(given)
    for answer, shape, context in zip(given, shapes, _contexts(given, shapes, answers), strict=True):
        if shape == "a survey" and answer.value is not None:
            answers.choose(answer.origin, context, (str(mark["choice"]) for mark in answer.value))
            if any(mark.get("answers") for mark in answer.value):
                answers.unsupported(context, "follow-up answers")
        else:
            answers.add_json(answer.origin, context, answer.value)
    return "item 'subject_ids', annotator 'user_name'"


def _answers(table: Table, answers: Answers) -> Iterator[_Answer]:
    for line, row in COLUMNS.rows(table):
        try:
            tasks = parse_json(row["annotations"])
        except ValueError as error:
            answers.report.skip(line, f"`annotations` {error}")
            continue
        if not _all_have(tasks, "task") or not row["workflow_id"]:
            answers.report.skip(line, "the row needs a `workflow_id`, and a list of tasks in `annotations`")
            continue
        origin = Origin(
            line,
            item=";".join(sorted(map(spelling, row["subject_ids"].split(";")))),
            annotator=row["user_name"],
            time=row.get("created_at"),
            id=event_id("zooniverse", row["classification_id"]),
            id_scope="zooniverse",
            op="gold" if is_true(row.get("gold_standard", "")) else "label",
        )
        for task in tasks:
            if task.get("value") and _all_have(task["value"], "task"):
                tasks.extend(task["value"])  # a combined task; the loop goes on to its parts
            elif task.get("value") and _all_have(task["value"], "select_label"):
                for select in task["value"]:  # of a dropdown. What was typed in has no `label`.
                    answer = select.get("label", None if select.get("option") else select.get("value"))
                    tasks.append({"task": f"{task['task']}/{select['select_label']}", "value": answer})
            elif _UNKNOWN in (task["value"] if isinstance(task.get("value"), list) else [task.get("value")]):
                answers.report.left_out[f"answers that the export gives as {_UNKNOWN!r}"] += 1
            else:
                name = f"workflow{spelling(row['workflow_id'])}/{str(task['task']).strip()}"
                wording = " ".join(str(task.get("task_label") or "").split())
                yield _Answer(origin, name, row.get("workflow_version", ""), wording, task.get("value"))


def _all_have(value: Any, key: str) -> bool:
    return isinstance(value, list) and all(isinstance(part, dict) and key in part for part in value)


def _shapes(given: list[_Answer]) -> list[str]:
    """Return each answer's shape. An empty answer takes that of others to its task, in the same version if possible."""
    usual: dict[tuple[str, ...], str] = {}
    for answer in given:
        if answer.value not in (None, []):
            usual.setdefault((answer.task, answer.version), _shape(answer.value))
            usual.setdefault((answer.task,), _shape(answer.value))
    shapes = []
    for answer in given:
        shape = usual.get((answer.task, answer.version)) or usual.get((answer.task,))
        takes_usual = answer.value is None or (answer.value == [] and shape != "one answer")
        shapes.append(shape if shape and takes_usual else _shape(answer.value))
    return shapes


def _shape(value: Any) -> str:
    if not isinstance(value, list):
        return "one answer"
    if value and _all_have(value, "choice"):
        return "a survey"
    return "marks" if any(isinstance(part, dict) for part in value) else "a list"


def _contexts(given: list[_Answer], shapes: list[str], answers: Answers) -> list[str]:
    """Return each answer's context. A task that changes its shape or wording gets a new one, named for the version."""
    split = answers.options.split_wordings
    forms = [(shape, answer.wording.casefold() if split else "") for answer, shape in zip(given, shapes, strict=True)]
    names: defaultdict[str, dict[tuple[str, str], str]] = defaultdict(dict)
    wordings: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for answer, form in sorted(zip(given, forms, strict=True), key=lambda pair: _version_order(pair[0].version)):
        known = names[answer.task]
        if form not in known:
            name = f"{answer.task}@{answer.version}" if known else answer.task
            known[form] = f"{name}#{len(known) + 1}" if name in known.values() else name
        if answer.wording:
            wordings[known[form]].setdefault(answer.wording.casefold(), answer.wording)
    for task, known in names.items():
        if len(known) > 1:
            apart = ", ".join(f"{shown(name)} ({shape})" for (shape, _), name in known.items())
            answers.report.note(f"{shown(task)} is a different question in different versions, kept apart as {apart}")
    for context, texts in wordings.items():
        if len(texts) > 1:
            pooled = listed(texts.values(), 5, length=100)
            answers.report.note(f"{shown(context)} pools the questions {pooled}; --split-wordings keeps them apart")
    return [names[answer.task][form] for answer, form in zip(given, forms, strict=True)]


@lru_cache(maxsize=1000)
def _version_order(version: str) -> list[int]:
    return list(map(int, re.findall(r"\d{1,9}", version)))
