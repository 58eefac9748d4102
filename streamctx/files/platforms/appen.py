"""The full report of CrowdFlower, Figure Eight and Appen: one judgment a row."""

from streamctx.core.fields import listed, shown
from streamctx.files.answers import Answers, Origin
from streamctx.files.cells.values import is_true, structure
from streamctx.files.formats.table import Table
from streamctx.files.platforms.names import answer_columns, event_id, named_columns

_REQUIRED = ("_unit_id", "_worker_id")
_NOT_ANSWERS = ("_gold", "_gold_reason")


def recognises(header: list[str]) -> bool:
    return set(_REQUIRED) <= set(_names(header))


def read(table: Table, answers: Answers) -> str:
    """Read every question as a context. Tainted judgments are retracted, and test questions give gold."""
    names = _names(table.header)
    named = named_columns(names, answers.options)
    item, annotator = named.get("item", "_unit_id"), named.get("annotator", "_worker_id")
    lines_and_rows = list(table.rows(names, needed=max(map(names.index, _REQUIRED)) + 1))
    rows = [row for _, row in lines_and_rows]
    questions = [named["label"]] if "label" in named else _questions(names, rows, answers)
    contexts = {name: answers.options.context if named and len(questions) == 1 else name for name in questions}
    answers.usual_date_order = "mdy"
    gold: dict[tuple[str, str], tuple[int, str]] = {}
    for line, row in lines_and_rows:
        judgment_id = event_id("appen", row.get("_id"))
        origin = Origin(line, row[item], row[annotator], row.get("_created_at"), judgment_id, id_scope="appen")
        for name, context in contexts.items():
            if row.get(f"{name}_gold") and is_true(row.get("_golden", "true")):
                gold[context, row[item]] = line, row[f"{name}_gold"]
        if is_true(row.get("_tainted", "")):
            answers.report.left_out["tainted judgments"] += 1
            answers.retract(origin)
            continue
        for name, context in contexts.items():
            _add(answers, origin, context, row[name])
    for (context, unit), (line, cell) in gold.items():
        if len(cell.splitlines()) > 1 and not answers.questions.is_multiple(context):
            answers.report.left_out[f"gold for {shown(context)} that accepts several answers"] += 1
        else:
            _add(answers, Origin(line, unit, op="gold"), context, cell)
    return f"item {shown(item)}, annotator {shown(annotator)}, labels {listed(questions, 8)}"


def _names(header: list[str]) -> list[str]:
    """Return the header with the platform's own columns in lower case, and without the X that R puts before them."""
    prefixes = ("_", "x_") if "X_unit_id" in header else ("_",)
    return [name.lower().removeprefix("x") if name.lower().startswith(prefixes) else name for name in header]


def _questions(names: list[str], rows: list[dict[str, str]], answers: Answers) -> list[str]:
    candidates = [
        name for name in names if name and not name.startswith(("_", "orig_")) and not name.endswith(_NOT_ANSWERS)
    ]
    with_twins = [name for name in candidates if f"{name}_gold" in names]
    return answer_columns(rows, "_unit_id", {name: name for name in candidates}, with_twins, answers.report)


def _add(answers: Answers, origin: Origin, context: str, cell: str) -> None:
    value = structure(cell)
    if not cell or not isinstance(value, str) or not answers.settings.for_context(context).has_classes:
        answers.add_json(origin, context, value if cell else None)
        return
    ticked = cell.splitlines()
    for text in ticked:
        answers.questions.count_text(context, text)
    answers.choose(origin, context, ticked)
