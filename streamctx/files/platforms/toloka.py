"""Toloka's assignments TSV: one task of an assignment a row."""

from streamctx.core.fields import shown
from streamctx.files.answers import Answers, Origin
from streamctx.files.cells.values import structure
from streamctx.files.formats.table import Table
from streamctx.files.platforms.names import OwnColumns, event_id, item_of

_WORKER, _ASSIGNMENT, _TASK, _STATUS, _STARTED = (
    f"ASSIGNMENT:{name}" for name in ("worker_id", "assignment_id", "task_id", "status", "started")
)
COLUMNS = OwnColumns((_WORKER,), (_ASSIGNMENT, _TASK, _STATUS, _STARTED), prefixes=("OUTPUT:", "INPUT:", "GOLDEN:"))


def read(table: Table, answers: Answers) -> str:
    """Read every output field as a context."""
    names = COLUMNS.respell(table.header)
    outputs, inputs, golden = (sorted(n for n in names if n.startswith(prefix)) for prefix in COLUMNS.prefixes)
    known_gold = set()
    for line, row in COLUMNS.rows(table):
        item = row.get(_TASK) or item_of(row[name] for name in inputs)
        answer_id = event_id("toloka", row.get(_ASSIGNMENT), item)
        origin = Origin(line, item, row[_WORKER], row.get(_STARTED), answer_id, id_scope="toloka")
        for name in golden:
            if row[name] and (item, name, row[name]) not in known_gold:
                known_gold.add((item, name, row[name]))
                answers.add_json(Origin(line, item, op="gold"), name.removeprefix("GOLDEN:"), structure(row[name]))
        status = row.get(_STATUS, "").upper() or "SUBMITTED"
        if status in ("SUBMITTED", "APPROVED", "ACCEPTED", "SKIPPED"):
            for name in outputs:
                value = structure(row[name]) if row[name] and status != "SKIPPED" else None
                answers.add_json(origin, name.removeprefix("OUTPUT:"), value)
        elif status in ("REJECTED", "EXPIRED", "ACTIVE"):
            answers.report.left_out[f"tasks of {status.lower()} assignments"] += 1
            if status == "REJECTED":
                answers.retract(origin)
        else:
            answers.report.skip(line, f"the status {shown(status)} is not one of Toloka's")
    return f"item {shown(_TASK) if _TASK in names else 'the inputs'}, annotator {shown(_WORKER)}"
