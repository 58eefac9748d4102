"""The two kinds of item in a block of comparisons: candidates, and the matchups between them."""

from streamctx.core.columns.arrays import Bools, Ints
from streamctx.core.columns.grouping import distinct
from streamctx.core.columns.queue import Flags
from streamctx.inference.hierarchy.block import Block


class Members:
    """Finds candidates and matchups in memory. Methods take rows."""

    def __init__(self, block: Block) -> None:
        self.parts = block.graph.items.ensure_parts()
        self._block = block
        self._candidates = block.items.attach(Flags())

    def place(self, items: Ints) -> None:
        """Take note of items that are new, or are being loaded."""
        self._candidates.mark(items[~self.is_matchup(items)])

    def is_matchup(self, items: Ints) -> Bools:
        """Tell which items are matchups. The others are candidates."""
        return self.parts.is_composite(self._block.items.node.take(items))

    def candidates(self, contexts: Ints) -> Ints:
        """Return the candidates of some contexts, in order of row, without going through their matchups."""
        items, found = self._block.items, self._candidates.peek()
        candidates: Ints = found[items.alive.take(found) & self._block.contexts.among(contexts)[items.context[found]]]
        return candidates

    def candidates_of(self, matchups: Ints) -> Ints:
        """Return the candidates of matchups: (2, n)."""
        return self._block.items.places.rows(self.parts.of(self._block.items.node.take(matchups)))

    def matchups_of(self, candidates: Ints) -> Ints:
        nodes = self.parts.composites.members(self._block.items.node.take(candidates))
        return distinct(self._block.items.places.existing_rows(nodes))
