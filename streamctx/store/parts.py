"""Which items are composites, and of which parts."""

import numpy as np

from streamctx.core.columns.arrays import Bools, Ints, get
from streamctx.core.columns.lists import Lists
from streamctx.core.columns.table import Table, column


class Parts(Table):
    """A row for every item. It follows from names alone, so it is the same under any settings."""

    def __init__(self) -> None:
        self.from_one = column(np.int32, 2)  # a composite's parts, plus 1
        self.composites = self.attach(Lists())  # of which an item is a part

    def add(self, composites: Ints, parts: Ints) -> None:
        """Give new composites their parts, of shape (2, n)."""
        self.from_one[:, composites] = parts + 1
        self.composites.extend(parts.ravel(), np.tile(composites, 2))

    def follow_keep(self, renumbered: Ints) -> None:
        """Give parts and composites their new numbers. A part must stay for as long as any of its composites."""
        self.renumber("from_one", np.append(0, renumbered + 1))
        self.composites.renumber_members(renumbered)

    def is_composite(self, items: Ints) -> Bools:
        """Tell which items have parts."""
        is_composite: Bools = self.from_one[0].take(items) > 0
        return is_composite

    def of(self, composites: Ints) -> Ints:
        """Return the parts of composites: (2, n)."""
        parts: Ints = np.subtract(get(self.from_one, composites), 1, dtype=np.intp)
        return parts
