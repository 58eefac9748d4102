"""Read the columns of a table that hold its items' tags."""

from collections.abc import Sequence
from typing import TypeAlias

import msgspec
import numpy as np

from streamctx.core.events import Column
from streamctx.core.fields import listed, shown
from streamctx.files.answers import Answers
from streamctx.files.errors import MissingColumnError
from streamctx.files.layouts.columns import name_key
from streamctx.files.options import ReadOptions
from streamctx.files.parts import TAG_FIELD, Part
from streamctx.ingest.extras import ExtraFields

TaggedItems: TypeAlias = dict[tuple[str, str], tuple[int, str]]
"""By context and item, the first line that has its tags, and those in JSON."""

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
    first: TaggedItems = {}
    options = answers.options
    for part in answers.parts if options.tag_columns and not (options.gold or options.items) else ():
        for line, op, context, item, extras in part.cells("op", "context", "item", "extras"):
            if op != "item" and extras.tags and (name := str(item or "").strip()):
                known = first.setdefault((answers.context_of(context), name), (line, extras.tags))
                if known[1] != extras.tags:
                    raise answers.report.error(_conflict(name, *known, extras.tags, answers), line)
    return first


def add_items(answers: Answers, tagged: TaggedItems) -> None:
    """Add a row for each tagged item: in its context or, if that has turned out to have options, in theirs."""
    questions = answers.questions
    of_options = {name: questions.option_contexts(name).values() for name in questions.multiple()} if tagged else {}
    rows = [
        (line, context, item, ExtraFields(tags=tags))
        for (question, item), (line, tags) in tagged.items()
        for context in of_options.get(question, [question])
    ]
    if rows:
        lines, *columns = zip(*rows, strict=True)
        named = dict(zip(("context", "item", "extras"), map(Column.of, columns), strict=True))
        answers.parts.append(Part.of_columns(np.array(lines), named).filled("op", "item"))


def _conflict(item: str, first_line: int, first: str, other: str, answers: Answers) -> str:
    before, after = map(msgspec.json.decode, (first, other))
    name = next(name for name in before | after if before.get(name) != after.get(name))
    values = (
        f"{shown(after.get(name, ''))} here, but {shown(before.get(name, ''))} in {answers.report.unit} {first_line}"
    )
    return f"the {shown(name)} of the item {shown(item)} is {values}; if those are two items, {NAMING_BY_TAGS}"
