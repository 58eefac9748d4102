"""Read a table of items that are to be labelled, with a row for each."""

from dataclasses import dataclass
from typing import Any

from streamctx.core.events import Column
from streamctx.core.fields import shown
from streamctx.files.answers import Answers
from streamctx.files.columns import Naming, name_key
from streamctx.files.errors import MissingColumnError
from streamctx.files.formats.table import Table
from streamctx.files.options import ReadOptions
from streamctx.files.parts import Part, drop_number_formats, extras_column
from streamctx.files.report import listed

_OWN_NAMES = {"text": ("text", "sentence", "content"), "url": ("url", "link", "imageurl")}


@dataclass(frozen=True)
class Items:
    """A table of items. `places` has the column of the item and, if there are any, of its context, text and URL."""

    table: Table
    places: dict[str, int]
    names_annotators: bool = True
    repeat_advice: None = None

    @classmethod
    def find(cls, table: Table, options: ReadOptions) -> "Items":
        """Find the columns. If none has a usual name for an item, `id` is the item."""
        keys = list(map(name_key, table.header))
        places = Naming(options.columns).locate(table.header, only=("context", "item"))
        if "item" not in places and "id" in keys:
            places["item"] = keys.index("id")
        if "item" not in places:
            raise MissingColumnError(f"found no item column among {listed(table.header)}; name it with --item-column")
        for field, names in _OWN_NAMES.items():
            if found := [keys.index(name) for name in names if name in keys]:
                places[field] = found[0]
        return cls(table, places)

    def read(self, answers: Answers) -> list[Part]:
        header, parts = self.table.header, []
        named = (f"{field} {shown(header[place], 40)}" for field, place in self.places.items())
        answers.report.layout = f"a row for each item ({', '.join(named)})"
        for lines, cells in self.table.blocks(list(self.places.values()), needed=self.places["item"] + 1):
            columns: dict[str, Column[Any]] = dict(zip(self.places, cells, strict=True))
            if "text" in columns:
                columns["text"] = columns["text"].map(str.strip)
            columns["extras"] = extras_column(columns, len(lines))
            parts.append(Part.of_columns(lines, columns | {"op": Column.full("item", len(lines))}))
        drop_number_formats(parts)
        return parts
