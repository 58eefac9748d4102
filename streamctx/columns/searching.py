"""What a search finds: text that holds the words sought, whatever their case."""

from collections.abc import Collection

import numpy as np

from streamctx.columns.arrays import Bools


def found_in(texts: Collection[str], search: str) -> Bools:
    """Tell which texts a search finds.

    >>> found_in(["Straße 7", "avenue"], "STRASSE").tolist()
    [True, False]
    """
    sought = search.casefold()
    return np.fromiter((sought in text.casefold() for text in texts), bool, len(texts))
