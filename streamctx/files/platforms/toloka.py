"""Toloka's assignments TSV: one task of an assignment a row."""

from collections.abc import Sequence
from typing import Any

from streamctx.core.fields import shown
from streamctx.files.answers import Answers, Origin
from streamctx.files.formats.table import Table
from streamctx.files.platforms.names import event_id, item_of, rename
from streamctx.files.values import structure

NAME = "Toloka assignments"
NAMEABLE: tuple[str, ...] = ()

_WORKER, _ASSIGNMENT, _TASK, _STATUS, _STARTED = _NAMES = tuple(
    f"ASSIGNMENT:{name}" for name in ("worker_id", "assignment_id", "task_id", "status", "started")
)
_PREFIXES = ("INPUT:", "OUTPUT:", "GOLDEN:")


def recognises(header: list[str], objects: Sequence[dict[str, Any]]) -> bool:
    names = rename(header, _NAMES, _PREFIXES)
    return _WORKER in names and any(name.startswith("OUTPUT:") for name in names)


def read(table: Table, answers: Answers) -> str:
    """Read every output field as a context."""
    table = table.whole()
    names = rename(table.header, _NAMES, _PREFIXES)
    inputs, outputs, golden = (sorted(name for name in names if name.startswith(prefix)) for prefix in _PREFIXES)
    known_gold = set()
    for line, row in table.rows(names, needed=names.index(_WORKER) + 1):
        item = row.get(_TASK) or item_of(row[name] for name in inputs)
        answer_id = event_id("toloka", row.get(_ASSIGNMENT), item)
        origin = Origin(line, item, row[_WORKER], row.get(_STARTED), answer_id, id_scope="toloka")
        for name in golden:
            if row[name] and (item, name, row[name]) not in known_gold:
                known_gold.add((item, name, row[name]))
                answers.add_json(Origin(line, item, op="gold"), name.removeprefix("GOLDEN:"), _value(row[name]))
        status = row.get(_STATUS, "").upper() or "SUBMITTED"
        if status in ("SUBMITTED", "APPROVED", "ACCEPTED", "SKIPPED"):
            for name in outputs:
                value = None if status == "SKIPPED" else _value(row[name])
                answers.add_json(origin, name.removeprefix("OUTPUT:"), value)
        elif status in ("REJECTED", "EXPIRED", "ACTIVE"):
            answers.report.left_out[f"tasks of {status.lower()} assignments"] += 1
            if status == "REJECTED":
                answers.retract(origin)
        else:
            answers.report.skip(line, f"the status {shown(status)} is not one of Toloka's")
    return f"item {shown(_TASK) if _TASK in names else 'the inputs'}, annotator {shown(_WORKER)}"


def _value(cell: str) -> Any:
    return structure(cell) if cell else None
