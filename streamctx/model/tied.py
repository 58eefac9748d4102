"""Trust as two numbers, evidence for right and for wrong answers, and the reflexive fit that learns them.

The numbers do not depend on the names or count of classes, so they carry between any categorical contexts.
"""

from collections.abc import Sequence

import numpy as np

from streamctx.arrays import Floats
from streamctx.model.base import TrustRule
from streamctx.model.reflexive import reflexive_step

PRIOR = np.array([[5.0], [2.0]])
"""The prior mean of right and of wrong evidence, in challenge and in trust, as in the published model."""

CHALLENGE_SHAPE = 8.0  # of their Gamma priors; firmer than the published 1, which lets sparse data collapse the fit
TRUST_SHAPE = 3.0

ANCHOR = 0.35
"""The part of an item's weight that follows its weighted vote, so that the fit cannot drift away from the labels."""


def gain(prior: Floats, count: Floats) -> Floats:
    """Return ψ(prior + count) − ψ(prior), from ψ(x) ≈ ln(x + ½) − 1/x."""
    posterior = prior + count
    difference: Floats = np.log((posterior + 0.5) / (prior + 0.5))
    posterior *= prior
    difference += count / posterior
    return difference


class TiedTrust(TrustRule):
    """Evidence that an annotator answers right, and that they answer wrong."""

    name = "tied"
    size = 2
    terms = 3

    def prior(self, key: str) -> Sequence[float]:
        """Return the prior mean."""
        return list(PRIOR[:, 0])

    def step(self, prior: Floats, sums: Floats) -> Floats:
        """Take one step of the reflexive fit."""
        return reflexive_step(TRUST_SHAPE, prior, sums[:2], sums[2])

    def evidence(self, prior: Floats, trust: Floats) -> tuple[Floats, Floats]:
        """Return the two numbers."""
        return trust[0], trust[1]
