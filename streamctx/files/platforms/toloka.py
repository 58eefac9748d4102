"""Toloka's assignments TSV: one task of an assignment a row."""

import csv
import re

from streamctx.core.fields import shown
from streamctx.files.answers import Answers, Origin
from streamctx.files.cells.values import structure
from streamctx.files.formats.table import Table
from streamctx.files.platforms.names import OwnColumns, event_id, item_of

_WORKER, _ASSIGNMENT, _TASK, _STATUS, _STARTED = (
    f"ASSIGNMENT:{name}" for name in ("worker_id", "assignment_id", "task_id", "status", "started")
)
COLUMNS = OwnColumns((_WORKER,), (_ASSIGNMENT, _TASK, _STATUS, _STARTED), prefixes=("OUTPUT:", "INPUT:", "GOLDEN:"))
_QUOTED = re.compile(r'"[^"]*"|\\,')
_NO_ARRAY = re.compile(r", |^[\d.,+-]+$|^[\[{]")  # a sentence, numbers or JSON


def read(table: Table, answers: Answers) -> str:
    """Read every output field as a context."""
    names = COLUMNS.respell(table.header)
    outputs, inputs, golden = (sorted(n for n in names if n.startswith(prefix)) for prefix in COLUMNS.prefixes)
    known_gold = set()
    rows = list(COLUMNS.rows(table))
    arrays = {name.partition(":")[2] for name in outputs + golden if any(_is_joined(row[name]) for _, row in rows)}
    for line, row in rows:
        item = row.get(_TASK) or item_of(row[name] for name in inputs)
        answer_id = event_id("toloka", row.get(_ASSIGNMENT), item)
        origin = Origin(line, item, row[_WORKER], row.get(_STARTED), answer_id, id_scope="toloka")
        for name in golden:
            if row[name] and (item, name, row[name]) not in known_gold:
                known_gold.add((item, name, row[name]))
                _add(answers, Origin(line, item, op="gold"), name.removeprefix("GOLDEN:"), row[name], arrays)
        status = row.get(_STATUS, "").upper() or "SUBMITTED"
        if status in ("SUBMITTED", "APPROVED", "ACCEPTED", "SKIPPED"):
            for name in outputs:
                _add(answers, origin, name.removeprefix("OUTPUT:"), "" if status == "SKIPPED" else row[name], arrays)
        elif status in ("REJECTED", "EXPIRED", "ACTIVE"):
            answers.report.left_out[f"tasks of {status.lower()} assignments"] += 1
            if status == "REJECTED":
                answers.retract(origin)
        else:
            answers.report.skip(line, f"the status {shown(status)} is not one of Toloka's")
    return f"item {shown(_TASK) if _TASK in names else 'the inputs'}, annotator {shown(_WORKER)}"


def _is_joined(cell: str) -> bool:
    """Tell whether a cell holds several elements of an array, which Toloka joins with bare commas."""
    bare = _QUOTED.sub("x", cell)
    return "," in bare and not _NO_ARRAY.search(bare)


def _add(answers: Answers, origin: Origin, context: str, cell: str, arrays: set[str]) -> None:
    declared, value = answers.settings.for_context(context), structure(cell) if cell else None
    if isinstance(value, str) and (declared.options or (context in arrays and declared.has_open_classes)):
        value = next(csv.reader([" ".join(cell.splitlines())], escapechar="\\"))
    answers.add_json(origin, context, value)
