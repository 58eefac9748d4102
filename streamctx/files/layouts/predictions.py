"""Read a file of models' predictions: with the probabilities in one cell, or with a column for each class."""

import re
from dataclasses import replace
from functools import partial

from streamctx.core.events import Column
from streamctx.core.fields import listed
from streamctx.core.values import Value, from_probabilities
from streamctx.files.answers import Answers, Layout
from streamctx.files.cells.values import as_number, is_number
from streamctx.files.errors import MissingColumnError
from streamctx.files.formats.table import Table
from streamctx.files.layouts import long
from streamctx.files.layouts.columns import Naming, name_key
from streamctx.files.options import ReadOptions
from streamctx.files.parts import Part, drop_number_formats

_MODEL = ("model", "modelname", "modelid", "classifier")
_PREFIX = re.compile(r"(p|prob|proba|probability)[_ .:]", re.IGNORECASE)


def find(table: Table, options: ReadOptions) -> Layout:
    """Find the columns. Flags such as `--item-column` are for the labels, so any that name no column are ignored."""
    header, head = table.header, table.head()
    keys = list(map(name_key, header))
    named = {field: name for field, name in options.columns.items() if not name or name_key(name) in keys}
    if model := next((header[keys.index(key)] for key in _MODEL if key in keys), None):
        named["annotator"] = model
    for place, name in enumerate(header):
        if any(row[place].startswith("{") for row in head):
            return long.find(table, replace(options, columns=named | {"label": name}))

    places = Naming(named).locate(header, ("context", "item", "annotator", "time"))
    if "item" not in places and "id" in keys:
        places["item"] = keys.index("id")
    others = (place for place, name in enumerate(header) if name and place not in places.values())
    classes = [place for place in others if keys[place] != "label" and _holds_probabilities(head, place)]
    if "item" not in places or len(classes) < 2:
        needs = 'an item column, and probabilities: a column for each class, or cells such as {"cat": 0.8, "dog": 0.2}'
        raise MissingColumnError(f"predictions need {needs}; found {listed(header)}")
    classes = [place for place in classes if _PREFIX.match(header[place])] or classes
    return Layout(table, partial(_read, table, places, classes), names_annotators="annotator" in places)


def _holds_probabilities(head: list[list[str]], place: int) -> bool:
    """Tell whether most of a column's cells are numbers from 0 to 1, so that a bad cell costs only its row."""
    cells = [row[place] for row in head if row[place]]
    return sum(is_number(cell) and 0 <= _number(cell) <= 1 for cell in cells) > len(cells) / 2


def _number(cell: str) -> float:
    if not cell.strip():
        return 0.0
    return as_number(cell) if is_number(cell) else float("nan")


def _read(table: Table, places: dict[str, int], classes: list[int], answers: Answers) -> None:
    """Read a table with a row for each prediction, and a column for each class."""
    headings = (table.header[place] for place in classes)
    names = [name[prefix.end() :] if (prefix := _PREFIX.match(name)) else name for name in headings]
    answers.report.layout = f"a column for each class ({listed(names, 10)})"
    wanted = [*places.values(), *classes]
    for lines, cells in table.blocks(wanted, needed=max(wanted) + 1):
        rows = zip(*(column.map(_number).tolist() for column in cells[len(places) :]), strict=True)
        labels: list[Value] = [from_probabilities(dict(zip(names, row, strict=True))) for row in rows]
        columns = dict(zip(places, cells, strict=False))
        answers.parts.append(Part.of_columns(lines, columns | {"label": Column.of(labels)}))
    drop_number_formats(answers.parts)
    if "annotator" not in places:
        answers.fill("annotator", answers.default_annotator)
