"""Zooniverse's classifications CSV: one classification a row, with its answers as JSON."""

from typing import Any

from streamctx.files.parts import is_true
from streamctx.files.platforms.answers import Answers, Source, event_id, rename
from streamctx.files.table import Table
from streamctx.ingest.parse import parse_json
from streamctx.values import spelling

_REQUIRED = ("classification_id", "user_name", "workflow_id", "annotations", "subject_ids")
_NAMES = (*_REQUIRED, "created_at", "gold_standard")


def recognises(header: list[str]) -> bool:
    """Tell whether Zooniverse wrote this header."""
    return set(_REQUIRED) <= set(rename(header, _NAMES))


def read(table: Table, answers: Answers) -> None:
    """Read every task of every workflow as a context."""
    names = rename(table.header, _NAMES)
    for line, row in table.rows(names, needed=max(map(names.index, _REQUIRED)) + 1):
        try:
            annotations = parse_json(row["annotations"])
        except ValueError as error:
            answers.report.skip(line, f"`annotations` {error}")
            continue
        if not _are_tasks(annotations) or not row["workflow_id"]:
            answers.report.skip(line, "the row needs a `workflow_id`, and a list of tasks in `annotations`")
            continue
        source = Source(
            line,
            item=";".join(sorted(map(spelling, row["subject_ids"].split(";")))),
            annotator=row["user_name"],
            time=row.get("created_at"),
            id=event_id("zooniverse", row["classification_id"]),
            gold=is_true(row.get("gold_standard", "")),
        )
        for task in annotations:
            if task.get("value") and _are_tasks(task["value"]):
                annotations.extend(task["value"])  # a combined task; the loop goes on to its parts
            else:
                answers.add_json(
                    source, f"workflow{spelling(row['workflow_id'])}/{str(task['task']).strip()}", task.get("value")
                )


def _are_tasks(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(task, dict) and "task" in task for task in value)
