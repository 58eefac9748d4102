"""Read a table, or JSON objects, with one event a row: a label, any input message, or an item to be labelled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import msgspec
import numpy as np

from streamctx.config.model import ContextSettings
from streamctx.core.events import Column
from streamctx.core.fields import listed, shown
from streamctx.core.label_types import LABEL_TYPES
from streamctx.core.messages import Label
from streamctx.files.answers import Answers, Layout
from streamctx.files.cells.values import cell_text, is_true
from streamctx.files.errors import MissingColumnError, Readings, flag
from streamctx.files.formats.records import Records, UniformBatch
from streamctx.files.formats.table import Table
from streamctx.files.layouts import ids, other_columns, tags, unmarked
from streamctx.files.layouts.columns import Naming, choices, escaped, name_key
from streamctx.files.options import ReadOptions
from streamctx.files.parts import Part, drop_number_formats, drop_totals, extras_column
from streamctx.files.report import FileReport
from streamctx.files.sides import SIDES, SideColumns, side_columns
from streamctx.files.writers.delimited import unescape_formula
from streamctx.ingest.extras import ExtraFields
from streamctx.ingest.parse import to_label
from streamctx.ingest.validate import label_column

_CONTENT = ("text", "sentence", "data", "filename", "url")
_MOST_CHOICES = 4  # of columns, that a message offers for a field
_LIST_TYPES = {field.name: list[field.type] for field in msgspec.structs.fields(Label)}  # type: ignore[name-defined]
_WRONG_TYPE = (msgspec.ValidationError, ValueError, OverflowError, SystemError)
_ITEM_FIELDS = {"text": ("text", "sentence", "content"), "url": ("url", "link", "imageurl")}


def find(table: Table, options: ReadOptions) -> Layout:
    """Find the columns. Raises `MissingColumnError`, or `ValueError` if one is ambiguous."""
    header, naming = table.header, Naming.of(options)
    by_tags = options.names_items_by_tags and (not options.gold or tags.are_in(header, options))
    if options.names_items_by_tags and not by_tags:  # gold can have the names that the labels were given
        naming = replace(naming, named={field: name for field, name in naming.named.items() if field != "item"})
    of_tags = tags.places(header, options) if by_tags or not options.gold else {}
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
    if has_sides and of_tags:
        raise ValueError("--tag-columns is for labels of one item, and these have two sides")
    needs_sides = options.settings.for_context(options.context).has_sides and not (options.gold or "op" in places)
    if needs_sides and not has_sides and "label" in places and _as_votes(table, places["label"]):
        raise MissingColumnError("found lists, and no sides", {"if they are rankings": ["--rankings"]})
    if "item" not in places and not (has_sides or by_tags):
        _check_for_sides(header, options)
    for field in ("label",) if has_sides or by_tags else ("item", "label"):
        if field not in places and "op" not in places:
            raise _lacking(field, table, places, options)
    guessed = lacks_annotator and not options.gold and options.annotator is None
    advice = "name the annotator's column with --annotator-column, or the one person with --annotator"
    rows = _Long(table, naming, places | of_tags, options.gold or not lacks_annotator, content)
    return Layout(table, rows.read, rows.names_annotators, advice if guessed else None)


def _lacking(field: str, table: Table, places: dict[str, int], options: ReadOptions) -> MissingColumnError:
    """Return the error for a table that has no column for a field, with the other layouts that it could have."""
    lacks_only_it = {"item", "annotator", "label"} - places.keys() == {field}
    columns = _spare_columns(field, table, places) if lacks_only_it else {}
    if layouts := unmarked.possible_layouts(table, options):
        cause = f"the columns {listed(table.header, 8)} do not show how it is laid out"
        return MissingColumnError(cause, {**layouts, **columns})
    if field == "label" and "annotator" not in places and not options.gold:
        spare = (place for place in range(len(table.header)) if place not in places.values())
        columns = {what: flags for place in spare for what, flags in _as_votes(table, place).items()}
    hint = f"; or, {tags.NAMING_BY_TAGS}" if field == "item" and options.tag_columns else ""
    cause = f"found no {field} column among {listed(table.header)}; name it with --{field}-column{hint}"
    if any(cell.startswith(("[{", "{")) for row in table.head()[:1] for cell in row):
        cause += "; a nested one needs a path, such as 'data[*].id'"
    return MissingColumnError(cause, columns)


def _spare_columns(field: str, table: Table, places: dict[str, int]) -> dict[str, list[str]]:
    """Return the readings that give a field a column that no other has, unless there are too many to offer."""
    taken = {place for own, place in places.items() if own != "id" or field != "item"}
    names = [name for place, name in enumerate(table.header) if place not in taken]
    return choices(field, names if len(names) <= _MOST_CHOICES else [])


def _as_votes(table: Table, place: int) -> dict[str, list[str]]:
    """Return the reading in which a column holds each item's votes, if it has lists or objects."""
    name, path = shown(table.header[place]), escaped(table.header[place])
    openings = {row[place][:1] for row in table.head()}
    if "{" in openings:
        return {f"if {name} has votes by annotator": [f"--label-column={path}.*", f"--annotator-column=key:{path}.*"]}
    return {f"if {name} lists votes": flag("--label-column", f"{path}[*]")} if "[" in openings else {}


def of_messages(table: Table, options: ReadOptions) -> Layout:
    """Find the columns of a log of messages."""
    naming = Naming(options.columns, side_names={field: [[(field,)]] for field in (*SIDES, "prompt")})
    return Layout(table, _Long(table, naming, naming.locate(table.header)).read_messages)


def of_items(table: Table, options: ReadOptions) -> Layout:
    """Find the columns of items to be labelled: the item, which may be `id`, and any context, text, URL and tags."""
    table = table.whole()
    keys = list(map(name_key, table.header))
    places = Naming(options.columns).locate(table.header, only=("context", "item"))
    if "item" not in places and not options.names_items_by_tags:
        if "id" not in keys:
            raise MissingColumnError(f"found no item column among {listed(table.header)}; name it with --item-column")
        places["item"] = keys.index("id")
    for field, names in _ITEM_FIELDS.items():
        if found := [keys.index(name) for name in names if name in keys]:
            places[field] = found[0]
    if "tags" in keys and any(row[keys.index("tags")].startswith("{") for row in table.head()):
        places["tags"] = keys.index("tags")
    return Layout(table, partial(_read_items, table, places | tags.places(table.header, options)))


def _read_items(table: Table, places: dict[str, int], answers: Answers) -> None:
    answers.report.layout = f"a row for each item ({', '.join(table.describe(places))})"
    for lines, cells in table.blocks(list(places.values()), needed=places.get("item", 0) + 1):
        columns: dict[str, Column[Any]] = dict(zip(places, cells, strict=True))
        if "text" in columns:
            columns["text"] = columns["text"].map(str.rstrip)  # marks count from its first character
        if "item" not in columns:
            columns["item"] = tags.item_names(columns)
        columns["extras"] = extras_column(columns, len(lines))
        answers.parts.append(Part.of_columns(lines, columns).filled("op", "item"))
    drop_number_formats(answers.parts)


@dataclass(frozen=True)
class _Long:
    """A table with a row for each event. `places` has each field's column."""

    table: Table
    naming: Naming
    places: dict[str, int]
    names_annotators: bool = True
    content: int | None = None  # the column that shows what an item is, if `id` was taken for the item

    def read_messages(self, answers: Answers) -> None:
        """Read the rows as a daemon would."""
        answers.report.layout, answers.is_message_log = "a row for each message", True
        answers.parts.extend(self._parts(answers))

    def read(self, answers: Answers) -> None:
        table, report, annotator = self.table, answers.report, answers.default_annotator
        columns = table.describe(self.places)
        if not self.names_annotators:
            if annotator is None:
                cause = f"found no annotator column among {listed(table.header)}; name it with --annotator-column"
                raise report.error(cause, table.header_line, self._possible_annotators(answers.options))
            columns.append(f"all by {shown(annotator)}")
        report.layout = f"a row for each label ({', '.join(columns)})"
        answers.parts.extend(self._parts(answers))
        with report.failing_at(None):
            if (sides := answers.options.sides) and self.places.keys() >= set(SIDES):
                answers.parts = [self._with_side_labels(part, sides) for part in answers.parts]
            if not (self.naming.gold or answers.options.predictions) and "label" in self.places:
                other_columns.check(table, self.places, answers)
        if not isinstance(table, Records):
            drop_number_formats(answers.parts, sides.keywords if sides else ())
        if not self.names_annotators:
            answers.fill("annotator", annotator)
            drop_totals(answers.parts, report)
        if "id" not in self.naming.named:
            ids.drop_false_ids(answers, keep_doubtful=report.form == "JSON")

    def _possible_annotators(self, options: ReadOptions) -> Readings:
        return {
            **_spare_columns("annotator", self.table, self.places),
            "if it is all one person's work": ["--annotator", "{file}"],
            **(_as_votes(self.table, self.places["label"]) or {"if each row is somebody else's": ["--anonymous"]}),
            **unmarked.possible_layouts(self.table, replace(options, columns=self.naming.named)),
        }

    def _with_side_labels(self, part: Part, columns: SideColumns) -> Part:
        cells = {side: getattr(part.rows, side) for side in SIDES}
        headings = {side: self.table.header[self.places[side]] for side in SIDES}
        return part.with_column("label", columns.read_labels(part.rows.label, cells, headings, name_key))

    def _parts(self, answers: Answers) -> Iterator[Part]:
        if isinstance(self.table, Records):
            yield from self._from_records(self.table, answers)
            return
        places = self.places if self.content is None else self.places | {"content": self.content}
        required = ("op",) if "op" in places else (*self.naming.required, *SIDES)
        last = max(places.get(field, 0) for field in required)
        for lines, cells in self.table.blocks(list(places.values()), needed=last + 1):
            columns: dict[str, Column[Any]] = dict(zip(places, cells, strict=True))
            if answers.is_message_log and answers.report.form != "Parquet":
                columns = {field: column.map(unescape_formula) for field, column in columns.items()}
            if answers.options.names_items_by_tags and "item" not in columns:
                columns["item"] = tags.item_names(columns)
            columns["extras"] = extras_column(columns, len(lines))
            if "content" in columns:
                _record_content(answers, columns["item"].tolist(), columns.pop("content").tolist())
            if self.naming.gold:
                columns["op"] = Column.full("gold", len(lines))
                for field in columns.keys() & {"context", "item"}:  # as `streamctx audit` wrote them
                    columns[field] = columns[field].map(unescape_formula)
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
            raise MissingColumnError("found no item column, but two sides", {"to read those": ["--type", name]})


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
