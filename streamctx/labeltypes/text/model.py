"""The model of text: a pair's accuracy is one less their word error rate against the items' other texts.

Labels are marked once, when their item's texts are aligned, so the fit only has to weigh pairs, challenge and trust.
"""

import numpy as np

from streamctx.core.columns.arrays import Floats
from streamctx.inference.hierarchy.agreement import AGREEMENT_TERMS, MARKS, Agreement
from streamctx.inference.hierarchy.model import Evidence, ItemUpdate, Sizes

_SENSITIVITY = 0.25  # as in `ItemUpdate`: the steepest that a logistic gets


class WordAccuracy(Agreement):
    """A label's value is the number of its text in its item's alignment, and its reals are its `Marks`."""

    name = "text"
    value_type = np.int8
    sizes = Sizes(
        cells=1, value=1, reals=MARKS, table=1, share=MARKS, balance=0, challenge=2, challenge_terms=AGREEMENT_TERMS
    )

    def seed(self, evidence: Evidence) -> Floats:
        return evidence.reals

    def update_items(self, evidence: Evidence) -> ItemUpdate:
        """Return the marks, which do not depend on the fit."""
        return ItemUpdate(evidence.reals, np.full(len(evidence), _SENSITIVITY))
