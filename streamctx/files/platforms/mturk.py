"""Mechanical Turk's batch results CSV: one assignment a row, with any number of answers."""

from collections.abc import Iterator, Sequence
from typing import Any

from streamctx.files.answers import Answers, Origin
from streamctx.files.formats.table import Table
from streamctx.files.platforms import crowd_html
from streamctx.files.platforms.mturk_inputs import MturkAssignment, pair_with_inputs
from streamctx.files.platforms.names import event_id, item_of, rename
from streamctx.files.values import structure

NAME = "Mechanical Turk batch results"
NAMEABLE: tuple[str, ...] = ()

_NAMES = ("HITId", "WorkerId", "AssignmentId", "AssignmentStatus", "SubmitTime", "Reject", "Answer.taskAnswers")
_PREFIXES = ("Input.", "Answer.")
_BLANK = ("", "{}")  # an empty text box is written as {}
_BOOLEANS = {"true": True, "false": False}


def recognises(header: list[str], objects: Sequence[dict[str, Any]]) -> bool:
    names = rename(header, _NAMES, _PREFIXES)
    return {"HITId", "WorkerId"} <= set(names) and any(name.startswith("Answer.") for name in names)


def read(table: Table, answers: Answers) -> str:
    """Read every answer's name as a context, and the HIT as the item, unless the answer is about particular inputs."""
    assignments = list(_assignments(table.whole(), answers))
    pairs = pair_with_inputs(assignments, answers.options.pair_inputs, answers.report)
    for origin, inputs, given in assignments:
        for name, value in sorted(given.items()):
            context, about = pairs.get(name, (name, None))
            item = origin.item if about is None else item_of(inputs[column] for column in about)
            if item or value is not None:
                crowd_html.add(answers, origin._replace(item=item), context, value)
    return f"item {'the paired inputs, else ' if pairs else ''}'HITId', annotator 'WorkerId'"


def _assignments(table: Table, answers: Answers) -> Iterator[MturkAssignment]:
    names = rename(table.header, _NAMES, _PREFIXES)
    inputs = sorted(name for name in names if name.startswith("Input."))
    for line, row in table.rows(names, needed=max(map(names.index, ("HITId", "WorkerId"))) + 1):
        assignment_id = event_id("mturk", row.get("AssignmentId"))
        origin = Origin(line, row["HITId"], row["WorkerId"], row.get("SubmitTime"), assignment_id, id_scope="mturk")
        if row.get("AssignmentStatus", "").lower() == "rejected" or row.get("Reject"):
            answers.report.left_out["rejected assignments"] += 1
            answers.retract(origin)
            continue
        try:
            given = crowd_html.grouped(dict(_fields(row)))
        except ValueError as error:
            answers.report.skip(line, f"`Answer.taskAnswers` {error}")
        else:
            yield MturkAssignment(origin, {name.removeprefix("Input."): row[name] for name in inputs}, given)


def _fields(row: dict[str, str]) -> Iterator[tuple[str, Any]]:
    """Yield the answers under dotted names, whether they have a column each or share a cell of JSON."""
    for name, cell in row.items():
        if name == "Answer.taskAnswers":
            yield from crowd_html.fields(cell or "[]")
        elif name.startswith("Answer."):
            value = None if cell in _BLANK else _BOOLEANS.get(cell.lower(), structure(cell))
            yield name.removeprefix("Answer."), value
