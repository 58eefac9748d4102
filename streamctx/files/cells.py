"""Encode the columns of well-formed CSV straight from its bytes, making a string only for each distinct cell.

This is several times faster than the `csv` module, which is left whatever is irregular.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamctx.events import Column

_WORD = 8
_LONGEST_CELL = 32 * _WORD
_KEEP_BYTES = np.array([2 ** (8 * length) - 1 for length in range(_WORD + 1)], np.uint64)
_SLOT_BITS = 18
_MIX = np.uint64(0x9E3779B97F4A7C15)
_QUOTE, _NEWLINE, _RETURN = b'"\n\r'


def encode(
    text: str, separator: str, width: int, places: Sequence[int]
) -> tuple[NDArray[np.int64], list[Column[str]]] | None:
    """Return each row's line, from 0, and the columns at `places`; or `None` unless every row is `width` cells."""
    if "\0" in text:
        return None
    padded = b"\n" + text.encode(errors="surrogatepass") + bytes(_LONGEST_CELL + _WORD)
    data = np.frombuffer(padded, np.uint8)
    bounds = np.flatnonzero((data == ord(separator)) | (data == _NEWLINE))
    newlines = bounds[data[bounds] == _NEWLINE]
    returns = np.flatnonzero(data == _RETURN) if "\r" in text else newlines[:0]
    if quoted := '"' in text:
        quotes = np.flatnonzero(data == _QUOTE)
        beside = np.concatenate([data[quotes[::2] - 1], data[quotes[1::2] + 1]])
        if len(quotes) % 2 or not np.isin(beside, (ord(separator), _NEWLINE, _RETURN, _QUOTE)).all():
            return None
        bounds = bounds[np.searchsorted(quotes, bounds) % 2 == 0]
        returns = returns[np.searchsorted(quotes, returns) % 2 == 0]
    breaks = bounds[::width]
    if not np.array_equal(breaks, bounds[data[bounds] == _NEWLINE]) or (data[returns + 1] != _NEWLINE).any():
        return None
    row_ends = breaks[1:] - (data[breaks[1:] - 1] == _RETURN) if len(returns) else breaks[1:]
    if (row_ends - breaks[:-1] == width).any():
        return None  # a row of nothing but separators

    words = np.ndarray(len(padded) - _WORD, "<u8", padded, strides=(1,))  # the eight bytes at every offset
    columns = []
    for place in places:
        starts = bounds[place:-1:width] + 1
        ends = row_ends if place == width - 1 else bounds[place + 1 :: width]
        if quoted:
            inset = data[starts] == _QUOTE
            starts, ends = starts + inset, ends - inset
        if (column := _column(words, starts, ends - starts)) is None:
            return None
        columns.append(column.map(lambda cell: cell.replace('""', '"')) if quoted else column)
    return np.searchsorted(newlines, breaks[:-1]) if quoted else np.arange(len(breaks) - 1), columns


def _column(words: NDArray[np.uint64], starts: NDArray[np.int64], lengths: NDArray[np.int64]) -> Column[str] | None:
    if (longest := int(lengths.max())) > _LONGEST_CELL:
        return None
    cells = [words[starts + at] & _KEEP_BYTES[np.clip(lengths - at, 0, _WORD)] for at in range(0, longest or 1, _WORD)]
    keys = cells[0]
    for word in cells[1:]:
        keys = (keys ^ (keys >> np.uint64(29))) * _MIX + word
    firsts, codes = _distinct(keys)
    if len(cells) > 1 and not all(np.array_equal(word[firsts][codes], word) for word in cells):
        return None  # two cells share a hash
    distinct = np.stack([word[firsts] for word in cells], axis=1).astype("<u8").view(f"S{_WORD * len(cells)}")
    return Column(b"\0".join(distinct.ravel().tolist()).decode(errors="surrogatepass").split("\0"), codes)


def _distinct(keys: NDArray[np.uint64]) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """Return the first row of each distinct key, in order of appearance, and each row's place among them."""
    rows, slots = np.arange(len(keys), dtype=np.int32), ((keys * _MIX) >> np.uint64(64 - _SLOT_BITS)).astype(np.intp)
    table = np.empty(2**_SLOT_BITS, np.int32)
    table[slots[::-1]] = rows[::-1]  # of repeated slots, the last assignment stays
    first_row = table[slots]
    if not np.array_equal(keys[first_row], keys):
        return _distinct_by_sorting(keys)
    firsts = np.flatnonzero(first_row == rows)
    table[slots[firsts]] = rows[: len(firsts)]
    return firsts, table[slots]


def _distinct_by_sorting(keys: NDArray[np.uint64]) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """Do the same, several times more slowly, for keys so many that two share a slot."""
    order = np.argsort(keys)
    ordered = keys[order]
    groups = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1]]))
    firsts = np.minimum.reduceat(order, groups)
    appearance = np.argsort(firsts)
    ranks, codes = np.empty(len(groups), np.int32), np.empty(len(keys), np.int32)
    ranks[appearance] = np.arange(len(groups))
    codes[order] = np.repeat(ranks, np.diff(groups, append=len(keys)))
    return firsts[appearance], codes
