"""The tables of a block. `Sizes` explains the shapes.

A *node* is a number in the graph, and a *row* is a place in one of these tables.
"""

from typing import ClassVar

import numpy as np

from streamctx.core.columns.arrays import Bools, Floats, Ints
from streamctx.core.columns.queue import Flags
from streamctx.core.columns.table import Table, column
from streamctx.inference.hierarchy.model import Model

_PORTION_STEP = 2.0**-24
"""Portions are multiples of this, so that their sums are exact, and come back to 0 when the labels go."""


CORRECTIONS = 2
"""The rows of `BlockReport.context_corrections`, besides one for each cell."""
PAIR_TOTALS = 2
"""The rows of `BlockReport.pair_totals`."""


class Places(Table):
    """Maps each node of one kind to its row."""

    def __init__(self) -> None:
        self.row_from_one = column(np.int32)

    def rows(self, nodes: Ints) -> Ints:
        """Return the nodes' rows, and -1 for those that have none."""
        return np.subtract(self.row_from_one.take(nodes), 1, dtype=np.intp)

    def existing_rows(self, nodes: Ints) -> Ints:
        """Return the rows of those nodes that have one."""
        rows = self.rows(nodes)
        return rows[rows >= 0]


class ContextPlaces(Places):
    """Also maps each context to its block."""

    def __init__(self) -> None:
        super().__init__()
        self.block = column(np.int32)  # its number, from 1; 0 for a context that is not in the bank


class Nodes(Table):
    """Rows for nodes of one kind. A removed row adds nothing to any sum, and stays until the block is compacted."""

    unstored: ClassVar[tuple[str, ...]] = ("node", "alive")

    def __init__(self, places: Places) -> None:
        self.node = column(np.int32)
        self.alive = column(bool)
        self.waiting = self.attach(Flags(), "waiting")  # for the next sweep
        self.places = places
        self.removed = 0

    def add(self, nodes: Ints) -> Ints:
        """Give nodes new rows, and return them."""
        rows = self.append(len(nodes))
        self.node[rows] = nodes
        self.alive[rows] = True
        self.places.row_from_one[nodes] = rows + 1
        return rows

    def remove(self, rows: Ints) -> None:
        """Mark rows as removed, so that their nodes have none."""
        self.places.row_from_one[self.node[rows]] = 0
        self.alive[rows] = False
        self.waiting.clear(rows)
        self.removed += len(rows)

    def referring_to(self, references: Ints, is_wanted: Bools) -> Ints:
        """Return the live rows whose `references` to another table include a row that `is_wanted` there."""
        refers = np.atleast_2d(is_wanted.take(references[..., : self.size])).any(axis=0)
        return np.flatnonzero(refers & self.alive[: self.size])

    def compact(self) -> Ints:
        """Drop the removed rows. Return the new number of each former row that is kept."""
        alive = self.alive[: self.size]
        renumbered: Ints = alive.cumsum() - 1
        self.keep(alive.nonzero()[0])
        self.places.row_from_one[self.node[: self.size]] = np.arange(1, self.size + 1)
        self.removed = 0
        return renumbered


class Contexts(Nodes):
    """A block's contexts. One waits for a sweep when its sums have changed."""

    unstored = (*Nodes.unstored, "trust_key")

    def __init__(self, model: Model, places: Places) -> None:
        super().__init__(places)
        sizes = model.sizes
        self.trust_key = column(np.int32, sizes.trust_keys)
        self.given = column(float, sizes.cells)  # labels, each by its portion
        self.items = column(np.int64)  # that have labels
        self.gold_items = column(np.int64)
        self.labels_at_start = column(np.int64)  # when its fit last started; -1 before that
        self.pair_sums = column(float, sizes.challenge_terms)
        self.item_sums = column(float, sizes.share * model.shares_by_item)
        self.frame = column(float, sizes.frame)
        self.velocity = column(float, sizes.challenge)
        self.challenge = column(float, sizes.challenge)  # these three lag their targets by up to a threshold
        self.context_stats = column(float, sizes.context_stats)
        self.balance = column(float, sizes.balance)
        self.cold_items = column(np.int64)
        self.cold_gold_items = column(np.int64)
        self.cold_balance = column(float, sizes.balance)  # as it was when its cold items were last revised
        self.cold_corrections = column(float, CORRECTIONS + sizes.cells)  # likewise
        self.cold_gains = column(float, sizes.challenge * bool(model.challenge_rows))  # see `cold.py`
        self.cold_totals = column(float, PAIR_TOTALS)  # the sums of its cold pairs' `BlockReport.pair_totals`
        self.restart_waits = column(bool)  # for its cold items to be woken


class Pairs(Nodes):
    """A block's pairs. One waits for a sweep when its statistics, challenge or trust have changed."""

    unstored = (*Nodes.unstored, "context", "trust", "served")

    def __init__(self, model: Model, places: Places) -> None:
        super().__init__(places)
        sizes = model.sizes
        self.context = column(np.int32)  # its row
        self.trust = column(np.int32, sizes.trust_keys)  # rows of the trust table
        self.given = column(float, sizes.cells)  # labels, each by its portion
        self.on_gold = column(np.int32)  # labels on gold items
        self.statistics = column(float, sizes.share, sizes.cells)
        self.moments = column(float, sizes.moments)
        self.table = column(model.float_type, sizes.table, sizes.cells)  # as items read it
        self.detail = column(model.float_type, sizes.detail)
        self.challenge_terms = column(model.float_type, sizes.challenge_terms)
        self.trust_terms = column(model.float_type, model.trust_rule.terms, sizes.trust_keys)
        self.served = column(np.int64)  # the number of the last sweep under a budget that updated it
        self.behind_challenge = self.attach(Flags(), "behind challenge")  # whose terms predate its last step
        self.behind_trust = self.attach(Flags(), "behind trust")  # or their trust's
        self.cold_labels = column(np.int32)
        self.cold_table = column(np.float32, sizes.table, sizes.cells)  # when its cold items were last revised
        self.cold_correction = column(np.float32)  # likewise


class Items(Nodes):
    """A block's items. One waits for a sweep when its inputs have drifted enough to matter."""

    unstored = (*Nodes.unstored, "context", "start", "count", "sources", "has_gold", "gold")  # they follow from labels

    def __init__(self, model: Model, places: Places) -> None:
        super().__init__(places)
        self.context = column(np.int32)  # its row
        self.start = column(np.uint32)  # of its labels in the pool
        self.count = column(np.int32)
        self.sources = column(np.float32)
        self.has_gold = column(bool)
        self.gold = column(model.value_type, max(model.sizes.value, 1))
        self.share = column(model.float_type, model.sizes.share * model.shares_by_item)
        self.neighbours = column(model.float_type, model.sizes.neighbours)
        self.residual = column(np.float32)  # the drift that has reached it since it was updated
        self.sensitivity = column(np.float32)
        self.stale = self.attach(Flags(), "stale")  # whose summary must be computed again before it is read
        self.outdated = self.attach(Flags(), "outdated")  # that become stale when a sweep has room for them
        self.recently_updated = self.attach(Flags(), "updated")  # since the report last read this flag


class LabelPool(Table):
    """A block's labels, with each item's side by side. Replacing an item's labels leaves a hole."""

    unstored = ("pair", "given", "value", "reals", "weight", "portion")  # they follow from the label table

    def __init__(self, model: Model) -> None:
        self.pair = column(np.int32)  # its row
        self.given = column(np.uint8)
        self.value = column(model.value_type, model.sizes.value)
        self.reals = column(model.float_type, model.sizes.reals)
        self.moments = column(model.float_type, model.sizes.moments)
        self.weight = column(model.float_type)
        self.share = column(model.float_type, model.sizes.share * (not model.shares_by_item))
        self.portion = column(np.float32)  # an annotator's samples of an item share 1, in their pair's sums
        self.holes = 0
        self.has_weights = model.takes_predictions  # until then all are 1, and the column is never written
        self.has_portions = False  # likewise

    def set_weights(self, places: slice, weight: Floats | None, portion: Floats | None) -> None:
        """Give the newest labels their weights and portions; `None` stands for all 1."""
        if weight is not None and not self.has_weights:
            self.weight[: places.start], self.has_weights = 1, True
        if portion is not None and not self.has_portions:
            self.portion[: places.start], self.has_portions = 1, True
        if self.has_weights:
            self.weight[places] = 1 if weight is None else weight
        if self.has_portions:
            self.portion[places] = 1 if portion is None else np.ceil(portion / _PORTION_STEP) * _PORTION_STEP
