"""What a `final` context freezes when its first annotators have no skill, and when one class truly prevails."""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamctx import Aggregator

ITEMS = 400
ALWAYS_YES = None  # in place of an accuracy

_STEPS = [*range(10), *range(10, ITEMS + 1, 30)]  # an item at a time, and later 30


class Frozen(NamedTuple):
    """Items that are settled."""

    items: int
    wrong: int


class Project:
    """A `final` context of yes-or-no items."""

    def __init__(self, seed: int, share_of_yes: float = 0.5) -> None:
        self.crowd, self._rng = Aggregator(final=True, classes=["no", "yes"]), np.random.default_rng(seed)
        self._is_yes = self._rng.random(ITEMS) < share_of_yes

    def label(self, accuracies: Mapping[str, float | None]) -> Frozen:
        """Have some annotators label all items, and let the fit converge and freeze after each step."""
        for start, end in pairwise(_STEPS):
            for item in range(start, end):
                for annotator, accuracy in accuracies.items():
                    says_yes = accuracy is None or self._is_yes[item] == (self._rng.random() < accuracy)
                    self.crowd.update(item, annotator, "yes" if says_yes else "no")
            self.crowd.posterior(start)
        settled = self.crowd.posteriors(status="settled")
        return Frozen(len(settled), sum((each.label == "yes") != self._is_yes[int(each.item)] for each in settled))
