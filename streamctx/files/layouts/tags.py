"""Read the columns of a table that hold its items' tags."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import msgspec
import numpy as np

from streamctx.core.descriptions import Tags
from streamctx.core.events import Column
from streamctx.core.fields import listed, shown
from streamctx.files.answers import Answers
from streamctx.files.errors import MissingColumnError
from streamctx.files.layouts.columns import name_key
from streamctx.files.options import ReadOptions
from streamctx.files.parts import TAG_FIELD, Part
from streamctx.ingest.extras import ExtraFields, as_json

TaggedItems: TypeAlias = dict[tuple[str, str], tuple[int, Tags]]
"""By context and item, the first line that has any of its tags, and all of those."""

NAMING_BY_TAGS = "--item-column '' names each item by its tags"


def places(header: Sequence[str], options: ReadOptions) -> dict[str, int]:
    """Return the column of each tag, under a field of its own. Raises `MissingColumnError`."""
    keys, found = list(map(name_key, header)), {}
    for name in options.tag_columns:
        if name not in header and keys.count(name_key(name)) != 1:
            raise MissingColumnError(f"there is no column {shown(name)} (--tag-columns) among {listed(header)}")
        found[TAG_FIELD + name] = header.index(name) if name in header else keys.index(name_key(name))
    return found


def are_in(header: Sequence[str], options: ReadOptions) -> bool:
    """Tell whether a table has every column of tags, and there are some."""
    return bool(options.tag_columns) and set(map(name_key, options.tag_columns)) <= set(map(name_key, header))


def item_names(columns: dict[str, Column[str]]) -> Column[str]:
    """Name each row's item by the values of its tags. A row that lacks one names none."""
    values = (column.map(str.strip).tolist() for field, column in columns.items() if field.startswith(TAG_FIELD))
    return Column.of(list(zip(*values, strict=True))).map(lambda own: "/".join(own) if all(own) else "")


def of_items(answers: Answers) -> TaggedItems:
    """Return the tags that labels' rows give their items. Raises `FileError` if an item's rows differ."""
    tagged: TaggedItems = {}
    options = answers.options
    for part in answers.parts if options.tag_columns and not (options.gold or options.items) else ():
        labels = part.take(part.where("annotator", lambda name: bool(str(name or "").strip())))
        first_lines: dict[tuple[Any, ...], int] = {}
        for line, *cells in labels.cells("context", "item", "extras"):
            first_lines.setdefault(tuple(cells), line)
        for (context, item, extras), line in first_lines.items():
            if extras.tags and (name := str(item or "").strip()):
                with answers.report.failing_at(line):
                    first, known = tagged.setdefault((answers.context_of(context), name), (line, {}))
                    _merge(known, msgspec.json.decode(extras.tags), name, answers.report.place(first))
    return tagged


def _merge(known: Tags, cells: Tags, item: str, first_place: str) -> None:
    for name, value in cells.items():
        if value and known.setdefault(name, value) != value:
            values = f"{shown(value)} here, but {shown(known[name])} before, from {first_place}"
            cause = f"the {shown(name)} of the item {shown(item)} is {values}"
            raise ValueError(f"{cause}; if those are two items, {NAMING_BY_TAGS}")


def add_items(answers: Answers, tagged: TaggedItems) -> None:
    """Add a row for each tagged item: in its context or, if that has turned out to have options, in theirs."""
    questions = answers.questions
    of_options = {name: questions.option_contexts(name).values() for name in questions.multiple()} if tagged else {}
    rows = [
        (line, context, item, ExtraFields(tags=as_json(tags)))
        for (question, item), (line, tags) in tagged.items()
        for context in of_options.get(question, [question])
    ]
    if rows:
        lines, *columns = zip(*rows, strict=True)
        named = dict(zip(("context", "item", "extras"), map(Column.of, columns), strict=True))
        answers.parts.append(Part.of_columns(np.array(lines), named).filled("op", "item"))
