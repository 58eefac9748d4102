"""Read a table with one event a row, or JSON objects with one event each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from streamctx.config.model import ContextSettings
from streamctx.core.events import Column
from streamctx.core.fields import shown
from streamctx.core.label_types import LABEL_TYPES
from streamctx.core.messages import Label
from streamctx.files.answers import Answers
from streamctx.files.columns import Naming, name_key
from streamctx.files.errors import MissingColumnError
from streamctx.files.formats.records import Records, UniformBatch
from streamctx.files.formats.table import Table
from streamctx.files.layouts import ids, other_columns
from streamctx.files.layouts.sides import SIDES, SideColumns, side_columns
from streamctx.files.options import ReadOptions
from streamctx.files.parts import Part, drop_number_formats, extras_column, without_totals
from streamctx.files.report import FileReport, listed
from streamctx.files.values import cell_text, is_true
from streamctx.files.writers.formulas import unescape_formula
from streamctx.ingest.extras import ExtraFields
from streamctx.ingest.parse import to_label
from streamctx.ingest.validate import label_column

_CONTENT = ("text", "sentence", "data", "filename", "url")
_WIDE = "if each rater has a column, pass --wide"
_LIST_TYPES = {field.name: list[field.type] for field in msgspec.structs.fields(Label)}  # type: ignore[name-defined]
_WRONG_TYPE = (msgspec.ValidationError, ValueError, OverflowError, SystemError)


@dataclass(frozen=True)
class Long:
    """A table with a row for each label. `places` has each field's column."""

    table: Table
    naming: Naming
    places: dict[str, int]
    names_annotators: bool
    repeat_advice: str | None
    content: int | None  # the column that shows what an item is, if `id` was taken for the item
    is_message_log: bool = False  # whether the rows are input messages, to be read as a daemon would

    @classmethod
    def of_messages(cls, table: Table, options: ReadOptions) -> "Long":
        """Find the columns of a log of messages."""
        naming = Naming(options.columns, side_names={field: [[(field,)]] for field in (*SIDES, "prompt")})
        return cls(table, naming, naming.locate(table.header), True, None, None, is_message_log=True)

    @classmethod
    def find(cls, table: Table, options: ReadOptions) -> "Long":
        """Find the columns. Raises `MissingColumnError`, or `ValueError` if one is ambiguous."""
        header, naming = table.header, Naming.of(options)
        places = naming.locate(header)
        lacks_annotator = "annotator" not in places and "op" not in places
        keys, content = list(map(name_key, header)), None
        has_sides = places.keys() >= set(SIDES)
        lacks_item = "item" not in places and not has_sides
        if lacks_annotator and lacks_item and "id" in keys and naming.named.keys().isdisjoint(("item", "id")):
            naming = replace(naming, named={**naming.named, "item": header[keys.index("id")]})
            descriptive = (keys.index(key) for key in _CONTENT if key in keys)
            content = next((place for place in descriptive if place not in places.values()), None)
        if lacks_annotator:  # an `id` in one person's file numbers its rows or items, and so do the others'
            naming = replace(naming, named={"id": ""} | dict(naming.named))
            places = naming.locate(header)
        naming.check_named(places, header)
        if "item" not in places and not has_sides:
            _check_for_sides(header, options)
        for field in ("label",) if has_sides else ("item", "label"):
            if field not in places and "op" not in places:
                hint = f"; or, {_WIDE}" if lacks_annotator and not options.gold else ""
                cause = f"found no {field} column among {listed(header)}; name it with --{field}-column{hint}"
                raise MissingColumnError(cause)
        if not (options.gold or has_sides):
            other_columns.check_alternatives(table, naming, places)
        guessed = lacks_annotator and not options.gold and options.annotator is None
        advice = "name the annotator's column with --annotator-column, or the one person with --annotator"
        return cls(table, naming, places, options.gold or not lacks_annotator, advice if guessed else None, content)

    def read(self, answers: Answers) -> list[Part]:
        table, report = self.table, answers.report
        annotator = answers.options.annotator or answers.implied_annotator
        columns = [f"{field} {shown(table.header[place], 40)}" for field, place in self.places.items()]
        if not self.names_annotators:
            if annotator is None:
                cause = f"found no annotator column among {listed(table.header)}; name it with --annotator-column"
                raise report.error(f"{cause}, or name the one person with --annotator; or, {_WIDE}", table.header_line)
            columns.append(f"all by {shown(annotator)}")
        report.layout = f"a row for each label ({', '.join(columns)})"
        parts = list(self._from_records(table, answers) if isinstance(table, Records) else self._from_table(answers))
        if self.is_message_log:
            report.layout, answers.is_message_log = "a row for each message", True
            return parts
        if (sides := answers.options.sides) and self.places.keys() >= set(SIDES):
            parts = [self._with_side_labels(part, sides) for part in parts]
        if not isinstance(table, Records):
            drop_number_formats(parts, sides.keywords if sides else ())
        if not self.names_annotators:
            parts = without_totals([part.filled("annotator", annotator) for part in parts], report)
        return (
            parts
            if "id" in self.naming.named
            else ids.without_false_ids(parts, report, table=not isinstance(table, Records))
        )

    def _with_side_labels(self, part: Part, columns: SideColumns) -> Part:
        cells = {side: getattr(part.rows, side) for side in SIDES}
        headings = {side: self.table.header[self.places[side]] for side in SIDES}
        return part.with_column("label", columns.read_labels(part.rows.label, cells, headings, name_key))

    def _from_table(self, answers: Answers) -> Iterator[Part]:
        places = self.places if self.content is None else self.places | {"content": self.content}
        required = ("op",) if "op" in places else (*self.naming.required, *SIDES)
        last = max(places.get(field, 0) for field in required)
        for lines, cells in self.table.blocks(list(places.values()), needed=last + 1):
            columns: dict[str, Column[Any]] = dict(zip(places, cells, strict=True))
            if self.is_message_log and answers.report.form != "Parquet":
                columns = {field: column.map(unescape_formula) for field, column in columns.items()}
            columns["extras"] = extras_column(columns, len(lines))
            if "content" in columns:
                _record_content(answers, columns["item"].tolist(), columns.pop("content").tolist())
            if self.naming.gold:
                columns["op"] = Column.full("gold", len(lines))
            elif "op" in columns:
                columns["op"] = columns["op"].map(lambda cell: cell.strip().lower() or "label")
            for field in columns.keys() & ({"annotator", "sample"} if "op" in places else {"sample"}):
                columns[field] = columns[field].map(lambda cell: cell.strip() or None)  # a cell cannot be left out
            backfill = columns.pop("backfill", Column.full("", len(lines))).mask(is_true)
            yield Part.of_columns(lines, columns, backfill)

    def _from_records(self, records: Records, answers: Answers) -> Iterator[Part]:
        fixed = {"op": "gold"} if self.naming.gold else {}
        for batch in records.batches():
            keys = sorted(batch.columns if isinstance(batch, UniformBatch) else set().union(*batch.objects))
            with answers.report.failing_at(batch.lines[0]):
                names = {field: keys[place] for field, place in self.naming.locate(keys).items()}
            if self.content is not None:
                shown_keys = (records.header[self.places["item"]], records.header[self.content])
                cells = ([cell_text(record.get(key)) for record in batch.objects] for key in shown_keys)
                _record_content(answers, *cells)
            if isinstance(batch, UniformBatch) and (part := _from_columns(batch, names, fixed)):
                yield part
                continue
            objects = batch.objects
            if fixed or any(names.get(f) != (f if f in keys else None) for f in Label.__struct_fields__):
                objects = [{f: record[key] for f, key in names.items() if key in record} | fixed for record in objects]
            try:
                yield Part.of(batch.lines, msgspec.convert(objects, list[Label]))
            except _WRONG_TYPE:
                yield _one_by_one(batch.lines, objects, answers.report)


def _check_for_sides(header: list[str], options: ReadOptions) -> None:
    """Raise `MissingColumnError` with advice, if a table that has no item was meant to have two sides."""
    if options.sides and not options.gold:
        cause = f"found no item column, nor both sides, among {listed(header)}"
        raise MissingColumnError(f"{cause}; name them with --left-column and --right-column")
    for name in () if options.sides else LABEL_TYPES:
        naming = Naming.of(replace(options, sides=side_columns(ContextSettings(type=name))))
        if naming.has_sides(header) and naming.has("label", header):
            raise MissingColumnError(f"found no item column, but two sides; to read those, pass --type {name}")


def _from_columns(batch: UniformBatch, names: dict[str, str], fixed: dict[str, str]) -> Part | None:
    """Take each field from the column that `names` gives it, or return `None` if a value has the wrong type."""
    if not names.keys().isdisjoint(ExtraFields._fields):
        return None
    n_rows = len(batch.lines)
    columns = {field: Column.full(value, n_rows) for field, value in fixed.items()}
    for field, key in names.items():
        given = batch.columns[key]
        try:
            values = msgspec.convert(given.values, _LIST_TYPES[field])
        except _WRONG_TYPE:
            return None
        distinct = label_column(values) if field == "label" else Column.of(values)  # 1 and 1.0 are one value
        columns[field] = Column(distinct.values, distinct.codes.take(given.codes))
    backfill = columns.pop("backfill").mask(bool) if "backfill" in columns else None
    return Part.of_columns(np.arange(n_rows) + batch.lines[0], columns, backfill)


def _record_content(answers: Answers, items: list[str], contents: list[str]) -> None:
    answers.item_contents.update(zip(map(str.strip, items), (" ".join(text.split()) for text in contents), strict=True))


def _one_by_one(lines: Sequence[int], objects: Sequence[dict[str, Any]], report: FileReport) -> Part:
    """Convert objects singly, skipping any with a field of the wrong type. A nested label or sample becomes text."""
    kept, labels = [], []
    for line, record in zip(lines, objects, strict=True):
        label = record.get("label")
        is_numbers = isinstance(label, list) and all(isinstance(part, int | float) for part in label)
        try:
            spelt = {"label": cell_text(label)} if isinstance(label, list | dict) and not is_numbers else {}
            if isinstance(sample := record.get("sample"), list | dict | bool):
                spelt["sample"] = cell_text(sample)
            labels.append(to_label(record | spelt))
            kept.append(line)
        except (ValueError, RecursionError) as error:
            report.skip(line, str(error))
    return Part.of(kept, labels)
