"""How the importers name items, ids and a platform's own columns."""

import re
from collections.abc import Iterable
from hashlib import blake2b

from streamctx.core.values import spelling
from streamctx.files.columns import Naming, name_key
from streamctx.files.options import ReadOptions

_LONGEST_ITEM = 2000
_LINE_BREAK = re.compile(r"\r{1,2}\n|\r")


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


def rename(header: list[str], known: Iterable[str], prefixes: Iterable[str] = ()) -> list[str]:
    """Return a header with a platform's own names, and prefixes of names, spelt as it writes them."""
    names = {name_key(name): name for name in known if name not in header}
    renamed = [names.get(name_key(name), name) for name in header]
    for prefix in prefixes:
        renamed = [prefix + n[len(prefix) :] if n.lower().startswith(prefix.lower()) else n for n in renamed]
    return renamed


def named_columns(header: list[str], options: ReadOptions) -> dict[str, str]:
    """Return the columns that the user named for the item, the annotator and the label."""
    named = {field: name for field in ("item", "annotator", "label") if (name := options.columns.get(field))}
    naming = Naming(named)
    places = naming.locate(header, named)
    naming.check_named(places, header)
    return {field: header[place] for field, place in places.items()}
