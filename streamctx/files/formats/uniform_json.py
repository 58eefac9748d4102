"""Encode JSON Lines as columns straight from their bytes, if every line has the same keys and no nested values.

Such a line is a row of cells between commas, each a fixed key and then a value. Only the distinct values are parsed,
which is several times faster than making an object of each line.
"""

import re
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamctx.core.events import Column
from streamctx.files.formats.regular_csv import Buffer

_Atom = str | int | float | bool | None
_FLAT_OBJECT = msgspec.json.Decoder(dict[str, _Atom])
_ATOMS = msgspec.json.Decoder(list[_Atom])
_KEY = re.compile(rb'\s*\{?\s*"(?:[^"\\]|\\.)*+"\s*:\s*')
_COMMA, _QUOTE, _BACKSLASH, _NEWLINE, _CLOSING_BRACE = b',"\\\n}'
_BETWEEN_VALUES = "\n,"  # a JSON string cannot hold a line feed, so an unclosed one cannot swallow the next value


def encode(text: str) -> dict[str, Column[Any]] | None:
    """Return the values of each key, a row for each line; or `None` unless the lines are valid and uniform.

    >>> {key: column.tolist() for key, column in encode('{"a": 1, "b": "x"}\\n{"a": 2, "b": null}\\n').items()}
    {'a': [1, 2], 'b': ['x', None]}
    """
    try:
        return _columns(text)
    except (msgspec.DecodeError, ValueError):
        return None


def _columns(text: str) -> dict[str, Column[Any]] | None:
    keys = list(_FLAT_OBJECT.decode(text[: text.index("\n")]))
    if not keys or "\0" in text:
        return None
    buffer, width = Buffer(text), len(keys)
    bounds = _member_bounds(buffer.data, width)
    if bounds is None:
        return None
    closing_braces = bounds[width::width] - 1
    if (buffer.data[closing_braces] != _CLOSING_BRACE).any():
        return None

    columns = {}
    for place, key in enumerate(keys):
        starts = bounds[place:-1:width] + 1
        ends = closing_braces if place == width - 1 else bounds[place + 1 :: width]
        prefix = _KEY.match(buffer.data[starts[0] : ends[0]].tobytes())
        if prefix is None or not buffer.all_start_with(starts, ends, prefix[0]):
            return None
        cells = buffer.column(starts + prefix.end(), ends)
        if cells is None:
            return None
        values = _ATOMS.decode(f"[{_BETWEEN_VALUES.join(cells.values)}]")
        if len(values) != len(cells.values):
            return None
        columns[key] = Column(values, cells.codes)
    return columns


def _member_bounds(data: NDArray[np.uint8], width: int) -> NDArray[np.int64] | None:
    """Find the line feeds and the commas between members, or return `None` unless every line has `width` members."""
    is_newline = data == _NEWLINE
    n_lines = np.count_nonzero(is_newline) - 1
    bounds = np.flatnonzero(is_newline | (data == _COMMA))
    if len(bounds) > n_lines * width + 1:  # some commas are inside strings
        quotes = np.flatnonzero(data == _QUOTE)
        quotes = quotes[data[quotes - 1] != _BACKSLASH]
        bounds = bounds[np.searchsorted(quotes, bounds) % 2 == 0]
    if len(bounds) != n_lines * width + 1 or not is_newline[bounds[::width]].all():
        return None
    return bounds
