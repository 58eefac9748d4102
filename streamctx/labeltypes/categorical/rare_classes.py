"""Labels that name a rare class, in a context with few classes. They stay out of the fit, and cost only themselves.

Nothing is learned about a rare class, so its probability follows from its item's votes. With `K` fitted classes:

    p_rare = odds^votes / Σ_classes odds^votes        odds = K · the prior odds of a right answer

The fitted classes share what is left, in the proportions that the fit gives them. A rating that is off the scale has
no probability, unless its item has no other.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Floats, Ints, totals
from streamctx.core.columns.segments import Segments
from streamctx.core.columns.table import Table, column
from streamctx.inference.hierarchy.block import Block
from streamctx.inference.hierarchy.membership import Encoded
from streamctx.inference.hierarchy.tied import PRIOR
from streamctx.labeltypes.categorical.classes import Classes
from streamctx.labeltypes.categorical.probabilities import softmax


class RareClass(NamedTuple):
    """A rare class on one item."""

    tag: int
    labels: int
    probability: float  # 0 on a gold item


class _Items(Table):
    def __init__(self) -> None:
        self.has_any = column(bool)
        self.classes = column(object)  # a list of `RareClass`, the likeliest first


class RareClassLabels:
    """The rare classes of a block's items. A label of one is encoded with the cell `K + the tag of its class`."""

    def __init__(self, block: Block, classes: int) -> None:
        self._of_items: _Items | None = None  # until there is a rare class
        self._encoded: dict[int, list[RareClass]] = {}  # by place, from `set_aside` until `place`
        self._block = block
        self._classes = classes

    def set_aside(self, encoded: Encoded, domains: Mapping[int, Classes]) -> Encoded:
        """Record the labels of rare classes, and return the other labels. `domains` are by context node."""
        is_fitted, owner = encoded.given < self._classes, encoded.labels.owner
        if is_fitted.all():
            return encoded
        weight = np.ones(len(owner)) if encoded.weight is None else encoded.weight
        for place in np.unique(owner[~is_fitted]).tolist():
            at = encoded.labels.places(np.array([place]))
            domain = domains[int(self._block.graph.items.context[encoded.items[place]])]
            rare = self._weigh(encoded.given[at], weight[at], domain, has_gold=encoded.has_gold[place])
            self._encoded[place] = rare
        pair, owner = encoded.pair[is_fitted], owner[is_fitted]
        return replace(
            encoded,
            labels=Segments(np.bincount(owner, minlength=len(encoded.items))),
            pair=pair,
            given=encoded.given[is_fitted],
            value=encoded.value[:, is_fitted],
            weight=self._block.graph.weights(pair, owner, weight[is_fitted] > 0, weight[is_fitted] != 1),
            reals=None if encoded.reals is None else encoded.reals[:, is_fitted],
        )

    def _weigh(self, given: Ints, weight: Floats, domain: Classes, *, has_gold: bool) -> list[RareClass]:
        """Return an item's rare classes, from the cell and weight of each of its labels."""
        k = self._classes
        cells = np.union1d(np.arange(k), given)
        place = cells.searchsorted(given)
        votes, labels = totals(weight.astype(float), place, len(cells)), np.bincount(place)
        if self._block.common.settings.model == "vote":
            probability = votes / votes.sum()
        else:
            probability = softmax(np.log(k * PRIOR[0, 0] / PRIOR[1, 0]) * votes)
        is_off = np.array([cell >= k and domain.name_of_tag[cell - k] in domain.off_scale for cell in cells.tolist()])
        if is_off.any() and votes[~is_off].any() and self._block.common.settings.model != "vote":
            probability = probability * ~is_off / probability[~is_off].sum()
        ranked = k + np.argsort(-probability[k:], kind="stable")
        columns = cells - k, labels, probability * (not has_gold)
        return list(map(RareClass, *(values[ranked].tolist() for values in columns)))

    def place(self, items: Ints) -> None:
        """Give what `set_aside` last recorded to the rows of its items."""
        for place, rare in self._encoded.items():
            if self._of_items is None:
                self._of_items = self._block.items.attach(_Items())
            self._of_items.has_any[items[place]], self._of_items.classes[items[place]] = True, rare
        self._encoded = {}

    def among(self, items: Ints) -> list[tuple[int, list[RareClass]]]:
        """Return the place in `items` of each item row that has rare classes, with those classes."""
        if self._of_items is None:
            return []
        places = np.flatnonzero(self._of_items.has_any.take(items))
        return list(zip(places.tolist(), self._of_items.classes[items[places]].tolist(), strict=True))

    def forget(self, items: Ints) -> None:
        if self._of_items is not None:
            self._of_items.has_any[items], self._of_items.classes[items] = False, None
