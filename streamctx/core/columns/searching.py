"""Finding names by their text, and rows by any test."""

from collections.abc import Callable, Collection

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Bools, Ints


def found_in(texts: Collection[str], search: str) -> Bools:
    """Tell which texts contain `search`, ignoring case.

    >>> found_in(["Straße 7", "avenue"], "STRASSE").tolist()
    [True, False]
    """
    sought = search.casefold()
    return np.fromiter((sought in text.casefold() for text in texts), bool, len(texts))


def scan(size: int, keep: Callable[[Ints], Ints], start: int, least: int) -> Ints:
    """Return at least `least` wanted rows from `start` on, or all that there are. `keep` filters a range of rows."""
    found, step = NO_ROWS, least
    while len(found) < least and start < size:
        found = np.append(found, keep(np.arange(start, min(start + step, size))))
        start, step = start + step, 2 * step
    return found
