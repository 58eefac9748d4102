"""How far a pair's words can be trusted: their accuracy is one less their word error rate against the other texts.

Labels are marked once, when their item's texts are aligned, so the fit only has to weigh pairs, challenge and trust.
"""

import numpy as np

from streamctx.core.columns.arrays import Floats
from streamctx.inference.hierarchy.agreement import AGREEMENT_TERMS, MARKS, Agreement
from streamctx.inference.hierarchy.model import ContextInputs, Evidence, ItemUpdate, Sizes

_SENSITIVITY = 0.25  # as in `ItemUpdate`: the steepest that a logistic gets


class WordAccuracy(Agreement):
    """A label's value is the number of its text in its item's alignment, and its reals are its `Marks`."""

    name = "text"
    value_type = np.int8
    sizes = Sizes(
        cells=1, value=1, reals=MARKS, table=1, share=MARKS, balance=0, challenge=2, challenge_terms=AGREEMENT_TERMS
    )

    def seed(self, evidence: Evidence) -> Floats:
        """Return the marks."""
        return evidence.reals

    def update_items(self, evidence: Evidence) -> ItemUpdate:
        """Return the marks, which nothing moves."""
        return ItemUpdate(evidence.reals, np.full(len(evidence), _SENSITIVITY))

    def balance(self, contexts: ContextInputs) -> Floats:
        """Return nothing."""
        return np.zeros((0, len(contexts.items)))

    def balance_drift(self, old: Floats, new: Floats) -> Floats:
        """Return none."""
        return np.zeros(old.shape[1])
