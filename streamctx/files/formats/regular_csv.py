"""Cut well-formed CSV into columns straight from its bytes, making a string only for each distinct cell.

This is several times faster than the `csv` module, which reads whatever is irregular.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamctx.core.events import Column

_WORD = 8
_LONGEST_CELL = 32 * _WORD
_KEEP_BYTES = np.array([2 ** (8 * length) - 1 for length in range(_WORD + 1)], np.uint64)
_MANY_COLUMNS, _SPARSE = 100, 0.05  # of a table with more columns, and a smaller share filled, only those cells are cut
_SLOT_BITS = 20
_MIX = np.uint64(0x9E3779B97F4A7C15)
_QUOTE, _NEWLINE, _RETURN = b'"\n\r'


class Buffer:
    """Lines of text with no NUL, as bytes from which columns are cut. A line feed is put before the first line."""

    def __init__(self, text: str) -> None:
        padded = b"".join([b"\n", text.encode(errors="surrogatepass"), bytes(_LONGEST_CELL + _WORD)])
        self.data = np.frombuffer(padded, np.uint8)
        self._words = np.ndarray(len(padded) - _WORD, "<u8", padded, strides=(1,))  # the eight bytes at every offset

    def column(self, starts: NDArray[np.int64], ends: NDArray[np.int64]) -> Column[str] | None:
        """Return the cells between these offsets, or `None` if one is too long or two share a hash."""
        lengths = ends - starts
        if (longest := int(lengths.max())) > _LONGEST_CELL:
            return None
        words = [
            self._words[starts + at] & _KEEP_BYTES.take(lengths - at, mode="clip")
            for at in range(0, longest or 1, _WORD)
        ]
        keys = words[0]
        for word in words[1:]:
            keys = (keys ^ (keys >> np.uint64(29))) * _MIX + word
        firsts, codes = _distinct(keys)
        if len(words) > 1 and not all(np.array_equal(word[firsts].take(codes), word) for word in words):
            return None
        distinct = np.stack([word[firsts] for word in words], axis=1).astype("<u8").view(f"S{_WORD * len(words)}")
        return Column(b"\0".join(distinct.ravel().tolist()).decode(errors="surrogatepass").split("\0"), codes)

    def all_start_with(self, starts: NDArray[np.int64], ends: NDArray[np.int64], prefix: bytes) -> bool:
        """Tell whether every cell between these offsets begins with `prefix`."""
        if (ends - starts).min() < len(prefix):
            return False
        for at in range(0, len(prefix), _WORD):
            piece = prefix[at : at + _WORD]
            found = self._words[starts + at] & _KEEP_BYTES[len(piece)]
            if (found != int.from_bytes(piece, "little")).any():
                return False
        return True


def encode(
    text: str, separator: str, width: int, places: Sequence[int]
) -> tuple[NDArray[np.int64], list[Column[str]]] | None:
    """Return each row's line, from 0, and the columns at `places`; or `None` unless every row is `width` cells."""
    if "\0" in text:
        return None
    buffer = Buffer(text)
    data = buffer.data
    is_newline = data == _NEWLINE
    bounds = np.flatnonzero(is_newline | (data == ord(separator)))
    returns = np.flatnonzero(data == _RETURN) if "\r" in text else bounds[:0]
    if quoted := '"' in text:
        quotes = np.flatnonzero(data == _QUOTE)
        beside = np.concatenate([data[quotes[::2] - 1], data[quotes[1::2] + 1]])
        if len(quotes) % 2 or not np.isin(beside, (ord(separator), _NEWLINE, _RETURN, _QUOTE)).all():
            return None
        bounds = bounds[np.searchsorted(quotes, bounds) % 2 == 0]
        returns = returns[np.searchsorted(quotes, returns) % 2 == 0]
    breaks = bounds[::width]
    if not np.array_equal(breaks, bounds.compress(is_newline.take(bounds))) or (data[returns + 1] != _NEWLINE).any():
        return None

    def before_return(ends: NDArray[np.int64]) -> NDArray[np.int64]:
        return ends - (data[ends - 1] == _RETURN) if len(returns) else ends

    if (before_return(breaks[1:]) - breaks[:-1] == width).any():
        return None  # a row of nothing but separators

    def cut(before: NDArray[np.int64], after: NDArray[np.int64]) -> Column[str] | None:
        """Return the cells between these bounds."""
        starts, ends = before + 1, before_return(after)
        if not quoted:
            return buffer.column(starts, ends)
        inset = data[starts] == _QUOTE
        column = buffer.column(starts + inset, ends - inset)
        return column and column.map(lambda cell: cell.replace('""', '"'))

    lines = np.searchsorted(np.flatnonzero(is_newline), breaks[:-1]) if quoted else np.arange(len(breaks) - 1)
    if len(places) > _MANY_COLUMNS and len(filled := np.flatnonzero(np.diff(bounds) > 1)) < _SPARSE * len(bounds):
        filled = filled[np.isin(filled % width, places)]
        if len(filled) and (cells := cut(bounds[filled], bounds[filled + 1])):
            return lines, _sparse_columns(cells, filled, (len(lines), width), places)
    columns = []
    for place in places:
        if (column := cut(bounds[place:-1:width], bounds[place + 1 :: width])) is None:
            return None
        columns.append(column)
    return lines, columns


def _sparse_columns(
    cells: Column[str], filled: NDArray[np.int64], shape: tuple[int, int], places: Sequence[int]
) -> list[Column[str]]:
    """Deal the filled cells, which are numbered row by row, into the columns at `places`."""
    row, place = np.divmod(filled, shape[1])
    values, codes = [[""] for _ in range(shape[1])], np.zeros(shape[::-1], np.int32)
    for cell, own_row, own_place in zip(cells.tolist(), row.tolist(), place.tolist(), strict=True):
        codes[own_place, own_row] = len(values[own_place])
        values[own_place].append(cell)
    return [Column(values[place], codes[place]) for place in places]


def _distinct(keys: NDArray[np.uint64]) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """Return the first row of each distinct key, in order of appearance, and each row's place among them."""
    rows = np.arange(len(keys), dtype=np.int32)
    bits = min(_SLOT_BITS, (8 * len(keys)).bit_length())
    slots = ((keys * _MIX) >> np.uint64(64 - bits)).view(np.int64)
    table = np.empty(2**bits, np.int32)
    table[slots[::-1]] = rows[::-1]  # of repeated slots, the last assignment stays
    first_row = table.take(slots)

    collided = np.flatnonzero(keys.take(first_row) != keys)  # the few rows whose slot an earlier key took
    if len(collided):
        _, first, inverse = np.unique(keys[collided], return_index=True, return_inverse=True)
        first_row[collided] = collided[first][inverse]

    firsts = np.flatnonzero(first_row == rows)
    code_of_first = np.empty(len(keys), np.int32)
    code_of_first[firsts] = rows[: len(firsts)]
    return firsts, code_of_first.take(first_row)
