"""Label Studio's CSV, TSV and JSON-MIN: one annotation a row, with a column for each control among the task's data."""

import re
from pathlib import PurePath
from typing import Any

import msgspec

from streamctx.core.fields import listed, shown
from streamctx.files.answers import Answers
from streamctx.files.cells.values import structure
from streamctx.files.formats.table import Table
from streamctx.files.layouts.columns import Naming
from streamctx.files.options import DEFAULT_CONTEXT
from streamctx.files.platforms.label_studio.form import SUPPORTED, Entry, Form, project_name
from streamctx.files.platforms.label_studio.payloads import INVALID, Annotation
from streamctx.files.platforms.names import OwnColumns, answer_columns, named_columns

_OWN = OwnColumns(("annotation_id", "annotator", "id"), ("created_at", "updated_at", "lead_time", "agreement"))
_EXPORT_NAME = re.compile(r"project-(\d+)-at-")


def recognises(header: list[str]) -> bool:
    """Require `lead_time` too of a table that has an `item` column, since that may be a plain table."""
    names = _OWN.respell(header)
    return _OWN.are_in(header) and ("lead_time" in names or "item" not in names)


def read(table: Table, answers: Answers) -> str:
    """Read every control as a context."""
    names = _OWN.respell(table.header)
    named = named_columns(names, answers.options)
    item, annotator = named.get("item") or _usual_item(names, named), named.get("annotator", "annotator")
    annotated = [(line, row) for line, row in _OWN.rows(table) if row["annotation_id"] or row["annotator"]]
    controls = [named["label"]] if "label" in named else _controls(names, [row for _, row in annotated], answers)
    is_one_context = bool(named) and len(controls) == 1
    form = Form(answers.options.context if is_one_context else _project(answers), answers)
    of_tasks = [name for name in names if name not in (*controls, *_OWN.required, *_OWN.optional)]
    for line, row in annotated:
        cells = {"" if is_one_context else name: structure(row[name]) for name in controls if row[name]}
        for control, cell in cells.items():
            if isinstance(cell, str):  # one choice and a text area's text look the same
                answers.questions.count_text(form.context(control), cell)
        fields = {"id": row["annotation_id"] or None, "completed_by": row[annotator]}
        fields |= {name: row.get(name) for name in ("created_at", "updated_at")}
        results = [result for control, cell in cells.items() for result in _results(control, cell)]
        try:
            annotation = msgspec.convert(fields | {"result": results}, Annotation)
        except INVALID as error:
            answers.report.skip(line, f"an annotation of task {shown(row['id'])} cannot be read: {error}")
            continue
        data = {name: structure(row[name]) for name in of_tasks}
        form.add(Entry(line, row[item], annotation, data))
    form.finish(whole_project=True)
    return f"item {shown(item)}, annotator {shown(annotator)}, labels {listed(controls, 8)}"


def _usual_item(names: list[str], named: dict[str, str]) -> str:
    """Return the item's column: the task's `id` or, if the user has named columns, one named like an item."""
    place = Naming({}).locate(names, ["item"]).get("item") if named else None
    return "id" if place is None or names[place] in named.values() else names[place]


def _project(answers: Answers) -> str:
    """Return the project's name, from `--context` or from the name that Label Studio gave the download."""
    if answers.options.context != DEFAULT_CONTEXT:
        return answers.options.context
    number = _EXPORT_NAME.search(PurePath(answers.report.file).name)
    return project_name(number[1] if number else None)


def _controls(names: list[str], rows: list[dict[str, str]], answers: Answers) -> list[str]:
    others = (name for name in names if name and name not in (*_OWN.required, *_OWN.optional))
    columns = {name: list(map(structure, {row[name] for row in rows})) for name in others}
    known = [name for name, cells in columns.items() if any(map(_is_result, cells))]
    candidates = [name for name, cells in columns.items() if name in known or all(isinstance(c, str) for c in cells)]
    contexts = {name: f"{_project(answers)}/{name.strip()}" for name in candidates}
    return answer_columns(rows, "id", contexts, known, answers.report)


def _is_result(cell: Any) -> bool:
    """Tell whether a cell has the shape of an answer, and not of a task's data."""
    values = cell if isinstance(cell, list) else [cell]
    keys = {key for value in values if isinstance(value, dict) for key in value}
    is_texts = isinstance(cell, dict) and keys == {"text"} and isinstance(cell["text"], list)
    return is_texts or any(key in (*SUPPORTED, "selected", "original_width") or key.endswith("labels") for key in keys)


def _results(control: str, cell: Any) -> list[dict[str, Any]]:
    """Return a cell as the results that the JSON export would have for it."""
    values = [{"choices": [cell]}] if isinstance(cell, str) else cell if isinstance(cell, list) else [cell]
    keys = sorted({key for value in values if isinstance(value, dict) for key in value})
    if len(values) == len(keys) == 1 and (kind := "pairwise" if keys == ["selected"] else keys[0]) in SUPPORTED:
        return [{"from_name": control, "type": kind, "value": values[0]}]
    if kind := next((key for key in keys if key.endswith("labels")), ""):
        regions = (value for value in values if isinstance(value, dict))
        return [_image_size(region) | {"from_name": control, "type": kind, "value": region} for region in regions]
    return [{"from_name": control, "type": "textarea" if keys == ["text"] else "structured"}]


def _image_size(region: dict[str, Any]) -> dict[str, Any]:
    """Return the fields that a flat export moves from a result into its value."""
    return {key: value for key, value in region.items() if key.startswith("original_")}
