"""Toloka's assignments TSV: one task of an assignment a row."""

from contextlib import suppress
from typing import Any

from streamctx.files.platforms.answers import Answers, Source, event_id, item_of, rename
from streamctx.files.table import Table
from streamctx.ingest.fields import shown
from streamctx.ingest.parse import parse_json

_WORKER, _ASSIGNMENT, _TASK, _STATUS, _STARTED = _NAMES = tuple(
    f"ASSIGNMENT:{name}" for name in ("worker_id", "assignment_id", "task_id", "status", "started")
)
_PREFIXES = ("INPUT:", "OUTPUT:", "GOLDEN:")


def recognises(header: list[str]) -> bool:
    """Tell whether Toloka wrote this header."""
    names = rename(header, _NAMES, _PREFIXES)
    return _WORKER in names and any(name.startswith("OUTPUT:") for name in names)


def read(table: Table, answers: Answers) -> None:
    """Read every output field as a context."""
    names = rename(table.header, _NAMES, _PREFIXES)
    inputs, outputs, golden = (sorted(name for name in names if name.startswith(prefix)) for prefix in _PREFIXES)
    known_gold = set()
    for line, row in table.rows(names, needed=names.index(_WORKER) + 1):
        item = row.get(_TASK) or item_of(row[name] for name in inputs)
        source = Source(line, item, row[_WORKER], row.get(_STARTED), event_id("toloka", row.get(_ASSIGNMENT), item))
        for name in golden:
            if row[name] and (item, name, row[name]) not in known_gold:
                known_gold.add((item, name, row[name]))
                answers.add_json(Source(line, item, gold=True), name.removeprefix("GOLDEN:"), _value(row[name]))
        status = row.get(_STATUS, "").upper() or "SUBMITTED"
        if status in ("SUBMITTED", "APPROVED", "ACCEPTED", "SKIPPED"):
            for name in outputs:
                answers.add_json(
                    source, name.removeprefix("OUTPUT:"), None if status == "SKIPPED" else _value(row[name])
                )
        elif status in ("REJECTED", "EXPIRED", "ACTIVE"):
            answers.report.left_out[f"tasks of {status.lower()} assignments"] += 1
            if status == "REJECTED" and source.id:
                answers.retract(source)
        else:
            answers.report.skip(line, f"the status {shown(status)} is not one of Toloka's")


def _value(cell: str) -> Any:
    if cell.startswith(("[", "{")):
        with suppress(ValueError):
            return parse_json(cell)
    return cell or None
