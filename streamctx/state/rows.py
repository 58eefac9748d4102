"""The tables that hold variational parameters. `Sizes` in the model package explains the shapes.

Float columns are the fit, and go into snapshots; the others are derived from the label table.
"""

import numpy as np

from streamctx.arrays import Ints
from streamctx.model.base import Sizes
from streamctx.model.calibration import TEMPERATURES
from streamctx.state.tables import Table, column


class Places(Table):
    """Where each node of one kind has its row in its bank; 0 if it has none."""

    def __init__(self) -> None:
        self.slot = column(np.int32)


class ContextPlaces(Places):
    """Each context's bank and size."""

    def __init__(self) -> None:
        super().__init__()
        self.bank = column(np.int32)  # from 1
        self.classes = column(np.int32)
        self.labels = column(np.int64)
        self.items = column(np.int64)
        self.labels_at_start = column(np.int64)


class ItemPlaces(Places):
    """What is kept of each item whatever its bank."""

    def __init__(self) -> None:
        super().__init__()
        self.labels = column(np.int32)
        self.sources = column(np.int32)  # annotators, with a group counting as one
        self.gold = column(np.int32)  # its row among the bank's gold; 0 if it has none
        self.top = column(np.int64)  # the class to publish; -1 before the first update
        self.sensitivity = column(np.float32)
        self.regrade = column(bool)  # whether its belief may have changed since its labels were graded


class LabelPlaces(Places):
    """Where each label is counted."""

    def __init__(self) -> None:
        super().__init__()
        self.cell = column(np.int32)  # 0 if it does not count


class Placement:
    """The places of all nodes."""

    def __init__(self) -> None:
        self.contexts = ContextPlaces()
        self.items = ItemPlaces()
        self.pairs = Places()
        self.labels = LabelPlaces()


class Slots(Table):
    """A bank's table. Row 0 is never used, so that 0 can mean "none"."""

    def add(self, count: int) -> Ints:
        """Return `count` unused rows."""
        self.reach(1)
        return super().add(count)


class ContextRows(Slots):
    """The parameters of contexts."""

    def __init__(self, sizes: Sizes) -> None:
        self.frame = column(float, sizes.frame)
        self.pair_sums = column(float, sizes.challenge_terms)
        self.item_sums = column(float, sizes.summary)
        self.gold_loss = column(float, len(TEMPERATURES))
        self.agreement = column(float, 2, sizes.cells)  # the first two sums of `CellRows.agreement`
        self.counts = column(float, sizes.cells + 1 if sizes.census else 0)
        self.velocity = column(float, sizes.challenge)  # the challenge's last step
        self.challenge = column(float, sizes.challenge)  # these five as last propagated
        self.census = column(float, sizes.census)
        self.balance = column(float, sizes.balance)
        self.calibration = column(float, sizes.calibration)
        self.temperature = column(float)


class PairRows(Slots):
    """The terms that each pair has added to the sums of its context and annotator."""

    def __init__(self, sizes: Sizes, terms: int, keys: int) -> None:
        self.trust = column(np.int32, keys)  # rows of the trust table
        self.challenge_terms = column(float, sizes.challenge_terms)
        self.trust_terms = column(float, terms, keys)
        self.lesson = column(float, sizes.lesson)  # as last propagated


class CellRows(Table):
    """Statistics and tables. A pair in slot `s` has the `sizes.cells` rows from `s * sizes.cells`."""

    def __init__(self, sizes: Sizes) -> None:
        self.statistics = column(float, sizes.share)
        self.table = column(float, sizes.table)  # as last propagated
        self.agreement = column(float, 3)  # sums of 1, a and a², where a is the share of an item's others who agree
        self.on_gold = column(np.int32, 3)  # labels on gold items: that gave this class, rightly, and that should have
        self.grades = column(float, sizes.grade)


class ItemRows(Slots):
    """The parameters of items."""

    def __init__(self, sizes: Sizes, *, dense: bool) -> None:
        self.votes = column(np.int32, sizes.cells if dense else 0)
        self.share = column(float, sizes.share if dense else 0)
        self.grade = column(np.float32, sizes.grade if dense else 0)
        self.summary = column(float, sizes.summary)
        self.residual = column(np.float32, sizes.residual)
        self.belief = column(float, sizes.belief)
        self.published = column(np.float32 if dense else float, sizes.belief)


class LabelRows(Slots):
    """What sparse and real-valued models keep for each label."""

    def __init__(self, sizes: Sizes) -> None:
        self.value = column(float, sizes.width)
        self.share = column(float, sizes.share)
        self.grade = column(np.float32, sizes.grade)


class GoldRows(Slots):
    """Gold answers and, for models that fit the gold, how they fared against each without knowing it."""

    def __init__(self, sizes: Sizes) -> None:
        self.value = column(float, sizes.width)
        self.losses = column(float, len(TEMPERATURES))
        self.score = column(float, 3)  # whether it was right, its confidence, its loss
