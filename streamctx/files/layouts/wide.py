"""Read a table with a row for each item and a column for each rater.

An empty cell is no label, and not a skip: most raters see only some of the items.
"""

from functools import partial
from typing import Any

import numpy as np

from streamctx.core.events import Column
from streamctx.core.fields import listed
from streamctx.core.values import is_blank
from streamctx.files.answers import Answers, Layout
from streamctx.files.formats.table import Block, Table
from streamctx.files.layouts import raters, tags
from streamctx.files.layouts.columns import Naming
from streamctx.files.layouts.raters import Rater
from streamctx.files.layouts.wide_columns import WideColumns
from streamctx.files.options import ReadOptions
from streamctx.files.parts import Part, drop_number_formats, drop_totals, extras_column


def find(table: Table, options: ReadOptions) -> Layout | None:
    """Find the columns, or return `None` if the table is not wide."""
    if not options.is_wide:
        if options.columns.get("annotator") or options.columns.get("label"):
            return None
        if Naming(options.columns).score(table.header) == 1 and not raters.numbered_places(table.header):
            return None
    if options.header is False or (options.wide and options.header is None and _starts_with_data(table)):
        table = table.without_header()
    if WideColumns.find(table.header, table.head(), options) is None:
        return None
    table = table.whole()
    if (wide := WideColumns.find(table.header, table.head(), options)) is None:
        return None
    advice = "choose with --item-column ('' numbers the rows), or add --context-column"
    return Layout(table, partial(_read, table, wide), repeat_advice=None if "item" in options.columns else advice)


def _read(table: Table, wide: WideColumns, answers: Answers) -> None:
    _describe(table, wide, by_tags=answers.options.names_items_by_tags)
    names = [rater.annotator for rater in wide.raters if isinstance(rater.annotator, int)]
    places = sorted({*wide.places.values(), *names, *(rater.place for rater in wide.raters)})
    done = 0
    for block in table.blocks(places, needed=wide.places.get("item", 0) + 1):
        answers.parts.append(_part(wide, block, places, done, answers))
        done += len(block.lines)
    drop_number_formats(answers.parts)
    drop_totals(answers.parts, answers.report)


def _part(wide: WideColumns, block: Block, places: list[int], done: int, answers: Answers) -> Part:
    cells = dict(zip(places, block.columns, strict=True))
    shared: dict[str, Column[Any]] = {field: cells[place] for field, place in wide.places.items()}
    if answers.options.names_items_by_tags:
        shared["item"] = tags.item_names(shared)
    shared["extras"] = extras_column(shared, len(block.lines))
    if "item" not in shared:
        numbers = range(done + 1, done + 1 + len(block.lines))
        shared["item"] = Column.of([f"{answers.report.row_prefix}{number}" for number in numbers])

    def is_label(cell: str) -> bool:
        declared = cell in answers.settings.class_names
        return declared or not (is_blank(cell) or answers.options.is_missing(cell))

    rows = [np.flatnonzero(cells[rater.place].numbers(is_label)) for rater in wide.raters]
    stacks = [_fields(rater, cells, shared, at) for rater, at in zip(wide.raters, rows, strict=True)]
    row = np.concatenate(rows)
    columns = {field: Column(column.values, column.codes[row]) for field, column in shared.items()}
    columns |= {field: Column.concat([stack[field] for stack in stacks]) for field in stacks[0]}
    return Part.of_columns(block.lines[row], columns).take(np.argsort(row, kind="stable"))


def _describe(table: Table, columns: WideColumns, *, by_tags: bool) -> None:
    header, report, fields = table.header, table.report, table.describe(columns.places)
    if "item" not in columns.places:
        fields.append("items named by their tags" if by_tags else "items numbered by row")
    fields.append(f"labels {listed([header[rater.place] for rater in columns.raters], 8)}")
    if names := [header[rater.annotator] for rater in columns.raters if isinstance(rater.annotator, int)]:
        fields.append(f"annotators {listed(dict.fromkeys(names), 8)}")
    headless = "" if table.header_line or not table.may_lack_header else " and no header"
    report.layout = f"a column for each rater{headless} ({'; '.join(fields)})"
    if columns.note:
        report.note(columns.note)


def _fields(rater: Rater, cells: dict[int, Column[str]], shared: dict[str, Column[Any]], rows: Any) -> dict[str, Any]:
    """Return one rater's label, annotator and context columns, for the rows that they labelled."""
    who = rater.annotator
    fields = {
        "label": cells[rater.place].take(rows),
        "annotator": cells[who].take(rows) if isinstance(who, int) else Column.full(who, len(rows)),
    }
    if rater.context is not None:
        groups = shared["context"].take(rows) if "context" in shared else Column.full("", len(rows))
        fields["context"] = groups.map(lambda group: f"{group.strip()}/{rater.context}".lstrip("/"))
    return fields


def _starts_with_data(table: Table) -> bool:
    """Tell whether the row that was taken for the header holds labels. Raises `ValueError` if it could be either."""
    if not table.may_lack_header or raters.numbered_places(table.header):
        return False
    names = list(filter(None, table.header[1:]))  # the first may be an item
    recurring = raters.count_label_like(table.header, list(zip(*table.head(), strict=True)))
    counts_up = len(names) > 1 and all(map(str.isdecimal, names)) and set(np.diff(list(map(float, names)))) == {1}
    if len(set(names)) < len(names) or (recurring == len(names) and not counts_up):
        return True
    if not recurring:
        return False
    raise ValueError("the first row may hold raters' names or labels; say which with --header or --no-header")
