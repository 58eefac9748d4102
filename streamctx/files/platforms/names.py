"""What the importers share: finding an export's columns, and naming its items and ids."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from hashlib import blake2b
from typing import NamedTuple

from streamctx.core.fields import listed, shown
from streamctx.core.values import spelling
from streamctx.files.cells.values import is_free_text
from streamctx.files.errors import MissingColumnError, flag
from streamctx.files.formats.table import Table
from streamctx.files.layouts.columns import Naming, name_key, words
from streamctx.files.options import ReadOptions
from streamctx.files.report import FileReport

_LONGEST_ITEM = 2000
_LINE_BREAK = re.compile(r"\r{1,2}\n|\r")
_INPUT_WORDS = frozenset({"audio", "html", "id", "image", "img", "ocr", "sentence", "text", "title", "url", "video"})
_ADDRESS = re.compile(r"\w+://|/\w+/|.*\.(jpe?g|png|gif|tiff?|wav|mp[34]|pdf|txt)$", re.IGNORECASE)


class OwnColumns(NamedTuple):
    """The columns that a platform names itself. They are recognised in whatever case they have since been given."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    prefixes: tuple[str, ...] = ()  # of the columns that a project names; the first marks an answer

    def respell(self, header: list[str]) -> list[str]:
        """Return a header with these names and prefixes spelt as the platform writes them."""
        own = {name_key(name): name for name in (*self.required, *self.optional) if name not in header}
        names = [own.get(name_key(name), name) for name in header]
        for prefix in self.prefixes:
            names = [prefix + n[len(prefix) :] if n.lower().startswith(prefix.lower()) else n for n in names]
        return names

    def are_in(self, header: list[str]) -> bool:
        """Tell whether a header has the required columns and, if answers have a prefix, an answer."""
        names = self.respell(header)
        has_answer = not self.prefixes or any(name.startswith(self.prefixes[0]) for name in names)
        return has_answer and set(self.required) <= set(names)

    def rows(self, table: Table) -> Iterator[tuple[int, dict[str, str]]]:
        """Yield each row's line, and its cells by the respelt names."""
        names = self.respell(table.header)
        return table.rows(names, needed=max(map(names.index, self.required)) + 1)


def item_of(inputs: Iterable[str]) -> str:
    """Name an item by the inputs that were shown. A long name is cut short, and ends in a hash of the whole."""
    parts = list(inputs)
    name = _LINE_BREAK.sub("\n", " | ".join(parts)) if any(parts) else ""
    if len(name) <= _LONGEST_ITEM:
        return name
    return f"{name[:100]}…{blake2b(name.encode(errors='replace'), digest_size=12).hexdigest()}"


def event_id(platform: str, *parts: object) -> str | None:
    """Return an id with its source as the prefix, or `None` if a part is missing."""
    if any(part in (None, "") for part in parts):
        return None
    return "/".join(spelling(str(part)) for part in (platform, *parts))


def named_columns(header: list[str], options: ReadOptions) -> dict[str, str]:
    """Return the columns that the user named for the item, the annotator and the label."""
    named = {field: name for field in ("item", "annotator", "label") if (name := options.columns.get(field))}
    naming = Naming(named)
    places = naming.locate(header, named)
    naming.check_named(places, header)
    return {field: header[place] for field, place in places.items()}


def answer_columns(
    rows: Sequence[dict[str, str]], item: str, candidates: Mapping[str, str], known: Collection[str], report: FileReport
) -> list[str]:
    """Return the `candidates` that are `known` to be answers or that differ within an item, since inputs cannot.

    Each comes with its context. Where everyone agreed, an answer looks like an input: such columns are named, and if
    there are no others, this raises `MissingColumnError`.
    """
    found = [name for name in candidates if name in known or _differs_within_an_item(rows, item, name)]
    doubtful = [name for name in candidates if name not in found and _could_be_classes(rows, item, name)]
    if found or not rows:
        if doubtful:
            report.note(f"took {listed(doubtful, 8)} for inputs, as no item has two values; --label-column reads one")
        return found
    cause = f"no item has two different answers, so any of {listed(doubtful or candidates)} could be the label"
    readings = {
        f"if the label is {shown(name)}": [*flag("--label-column", name), *flag("--context", candidates[name])]
        for name in doubtful
    }
    raise MissingColumnError(f"{cause}; name it with --label-column", readings)


def _differs_within_an_item(rows: Sequence[dict[str, str]], item: str, name: str) -> bool:
    first: dict[str, str] = {}
    return any(first.setdefault(row[item], row[name]) != row[name] for row in rows)


def _could_be_classes(rows: Sequence[dict[str, str]], item: str, name: str) -> bool:
    counts = Counter(filter(None, {row[item]: row[name] for row in rows}.values()))
    named_as_input = not _INPUT_WORDS.isdisjoint(words(name)[-1:])
    return bool(counts) and not (named_as_input or is_free_text(counts) or any(map(_ADDRESS.match, counts)))
