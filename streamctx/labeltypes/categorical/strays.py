"""Labels that name a rare class, in a context with few classes. They stay out of the fit, and cost only themselves.

Nothing is learned about a rare class, so its probability follows from its item's votes. With `K` fitted classes:

    p_rare = odds^votes / Σ_classes odds^votes        odds = 2.5 K

The fitted classes share what is left, in the proportions that the fit gives them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Floats, Ints
from streamctx.core.columns.grouping import is_among
from streamctx.inference.hierarchy.block import Block
from streamctx.inference.hierarchy.tied import PRIOR
from streamctx.labeltypes.categorical.probabilities import softmax

_PRIOR_ODDS = float(PRIOR[0, 0] / PRIOR[1, 0])  # of a right answer


class Stray(NamedTuple):
    """A rare class on one item."""

    key: str
    labels: int
    probability: float


def weigh(keys: Sequence[str], weights: Floats, fitted_votes: Floats, *, by_vote: bool) -> list[Stray]:
    """Return an item's strays, the likeliest first, from the key and weight of each label that names one."""
    different, place = np.unique(np.array(keys, object), return_inverse=True)  # numpy's strings lose a last NUL
    votes = np.concatenate([np.bincount(place, weights), fitted_votes])
    log_odds = np.log(_PRIOR_ODDS * len(fitted_votes))
    probability = votes / votes.sum() if by_vote else softmax(log_odds * votes)
    strays = map(Stray, different.tolist(), np.bincount(place).tolist(), probability.tolist())
    return sorted(strays, key=lambda stray: -stray.probability)


class Strays:
    """The strays of a block's items."""

    def __init__(self, block: Block) -> None:
        self.of_item: dict[int, list[Stray]] = {}  # by item node
        self._block = block

    @property
    def nodes(self) -> Ints:
        """The item nodes that have any."""
        return np.fromiter(self.of_item, np.intp, len(self.of_item))

    def among(self, items: Ints) -> list[tuple[int, list[Stray]]]:
        """Return the place of each of some item rows that has strays, with them."""
        if not self.of_item:
            return []
        nodes = self._block.items.node[items]
        return [(place, self.of_item[nodes[place]]) for place in np.flatnonzero(is_among(nodes, self.nodes)).tolist()]

    def forget(self, items: Ints) -> None:
        """Drop the strays of item rows."""
        for place, _ in self.among(items):
            del self.of_item[self._block.items.node[items[place]]]
