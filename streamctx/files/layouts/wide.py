"""Read a table with a column for each rater, or else for each item, question or class.

An empty cell is no label, and not a skip: most raters see only some of the items.
"""

from functools import partial
from typing import Any

import numpy as np

from streamctx.core.columns.grouping import unique_pairs
from streamctx.core.events import Column
from streamctx.core.fields import listed
from streamctx.core.values import is_blank
from streamctx.files.answers import Answers, Layout
from streamctx.files.formats.records import Records
from streamctx.files.formats.table import Block, Table
from streamctx.files.layouts import counts, raters, tags, unmarked
from streamctx.files.layouts.columns import Naming
from streamctx.files.layouts.wide_columns import WideColumns
from streamctx.files.options import ReadOptions
from streamctx.files.parts import Part, drop_number_formats, drop_totals, extras_column


def find(table: Table, options: ReadOptions) -> Layout | None:
    """Find the columns, or return `None` unless a flag or the table's marks show that it is wide."""
    if not options.has_label_columns:
        if options.columns.get("annotator") or options.columns.get("label"):
            return None
        if Naming(options.columns).score(table.header) == 1 and not raters.numbered_places(table.header):
            return None
    elif options.header is False or (options.header is None and unmarked.starts_with_data(table)):
        table = table.without_header()
    wide = WideColumns.find(table.header, table.head(), options)
    if wide and isinstance(table, Records):  # later objects may have more keys
        table = table.whole()
        wide = WideColumns.find(table.header, table.head(), options)
    if wide is None:
        return None
    advice = "choose with --item-column ('' numbers the rows), or add --context-column"
    is_guessed = not ("item" in options.columns or wide.raters[0].item)
    return Layout(table, partial(read, table, wide), not options.questions, advice if is_guessed else None)


def read(table: Table, wide: WideColumns, answers: Answers) -> None:
    """Add a table's labels."""
    _describe(table, wide, answers.options)
    is_marked = wide.are_named or wide.raters[0].item or answers.options.has_label_columns
    answers.is_wide, answers.has_unmarked_raters = True, not is_marked
    places = sorted({*wide.places.values(), *wide.places_of_names, *(rater.place for rater in wide.raters)})
    done = 0
    for block in table.blocks(places, needed=wide.places.get("item", 0) + 1):
        answers.parts.append(_part(wide, block, places, done, answers))
        done += len(block.lines)
    drop_number_formats(answers.parts)
    drop_totals(answers.parts, answers.report)
    if answers.options.questions:
        answers.fill("annotator", answers.default_annotator)
    if answers.options.counts:
        answers.parts = counts.as_votes(answers.parts, answers.report)
    for number, part in enumerate(answers.parts if answers.options.counts or answers.options.anonymous else ()):
        names = [answers.anonymous(*subject) for _, *subject in part.cells("context", "item")]
        answers.parts[number] = part.with_column("annotator", Column.of(names))


def _part(wide: WideColumns, block: Block, places: list[int], done: int, answers: Answers) -> Part:
    cells = dict(zip(places, block.columns, strict=True))
    shared: dict[str, Column[Any]] = {field: cells[place] for field, place in wide.places.items()}
    if answers.options.names_items_by_tags:
        shared["item"] = tags.item_names(shared)
    shared["extras"] = extras_column(shared, len(block.lines))
    numbers = range(done + 1, done + 1 + len(block.lines))
    if wide.raters[0].item:
        names = shared.get("annotator", Column.full("", len(numbers))).map(str.strip).tolist()
        numbered = (f"{answers.report.prefix}{number}" for number in numbers)
        shared["annotator"] = Column.of([name or number for name, number in zip(names, numbered, strict=True)])
    elif "item" not in shared:
        shared["item"] = Column.of([f"{answers.report.row_prefix}{number}" for number in numbers])

    def is_label(cell: str) -> bool:
        declared = cell in answers.settings.class_names
        return declared or not (is_blank(cell) or answers.options.is_missing(cell))

    labels = Column.concat([cells[rater.place] for rater in wide.raters]).unified()
    filled = np.flatnonzero(labels.mask(is_label))
    filled = filled[np.argsort(filled % len(numbers), kind="stable")]  # row by row
    rater, row = np.divmod(filled, len(numbers))
    columns = {field: column.take(row) for field, column in shared.items()} | {"label": labels.take(filled)}
    if wide.places_of_names:
        columns["annotator"] = Column.concat([cells[place] for place in wide.places_of_names]).take(filled)
    else:
        stands_for = Column.of([each.item or each.annotator for each in wide.raters])
        columns["item" if wide.raters[0].item else "annotator"] = stands_for.take(rater)
    questions = Column.of([each.context for each in wide.raters]).take(rater)
    columns["context"] = _contexts(columns.get("context", Column.full("", len(row))), questions)
    return Part.of_columns(block.lines[row], columns)


def _contexts(groups: Column[str], questions: Column[str | None]) -> Column[str]:
    """Return each label's context: its row's, followed by its column's question if it has one."""

    def name(question: str | None, group: str) -> str:
        return f"{group.strip()}/{question}".lstrip("/") if question else group

    of_question, of_group, codes = unique_pairs(questions.codes, groups.codes)
    names = [name(questions.values[q], groups.values[g]) for q, g in zip(of_question, of_group, strict=True)]
    return Column(names, codes.astype(np.int32))


def _describe(table: Table, columns: WideColumns, options: ReadOptions) -> None:
    header, report, fields = table.header, table.report, table.describe(columns.places)
    kinds = {"item": columns.raters[0].item, "class": options.counts, "question": options.questions}
    each = next(filter(kinds.get, kinds), "rater")
    if "item" not in columns.places and each != "item":
        fields.append("items named by their tags" if options.names_items_by_tags else "items numbered by row")
    fields.append(f"labels {listed([header[rater.place] for rater in columns.raters], 8)}")
    if names := [header[place] for place in columns.places_of_names]:
        fields.append(f"annotators {listed(dict.fromkeys(names), 8)}")
    headless = "" if table.header_line or not table.may_lack_header else " and no header"
    report.layout = f"a column for each {each}{headless} ({'; '.join(fields)})"
    cells, of_labels = raters.by_column(header, table.head()), [rater.place for rater in columns.raters]
    others = [] if options.rater_columns or options.label_columns else columns.others(cells)
    if columns.are_named and (others := raters.with_answers(header, cells, others)):
        others = sorted(set(others) & set(raters.alike(cells, others + of_labels)))
    if others:
        flag = "--rater-columns" if each == "rater" else "--label-columns"
        report.note(f"passed over {listed([header[place] for place in others], 8)}; {flag} chooses")
