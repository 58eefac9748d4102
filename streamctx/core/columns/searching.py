"""Finding names by their text, and rows by any test."""

from collections.abc import Callable, Collection

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Bools, Ints


def found_in(texts: Collection[str], search: str) -> Bools:
    """Tell which texts hold the words sought, whatever their case.

    >>> found_in(["Straße 7", "avenue"], "STRASSE").tolist()
    [True, False]
    """
    sought = search.casefold()
    return np.fromiter((sought in text.casefold() for text in texts), bool, len(texts))


def scan(size: int, keep: Callable[[Ints], Ints], start: int, least: int) -> Ints:
    """Find at least so many rows from `start` on, if there are that many. `keep` returns the wanted among some."""
    found, step = NO_ROWS, least
    while len(found) < least and start < size:
        found = np.append(found, keep(np.arange(start, min(start + step, size))))
        start, step = start + step, 2 * step
    return found
