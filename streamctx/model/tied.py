"""Trust as two numbers, evidence for right and for wrong answers, and the reflexive fit that learns them.

The numbers do not depend on the names or count of classes, so they carry between any categorical contexts.
"""

from collections.abc import Sequence

import numpy as np

from streamctx.arrays import Floats
from streamctx.model.base import TrustRule

BASE = 1.0  # right and wrong evidence that every pair starts with
PRIOR = np.array([[5.0], [2.0]])  # prior mean of right and wrong evidence, in challenge and in trust
CHALLENGE_SHAPE = 8.0  # of their Gamma priors
TRUST_SHAPE = 3.0
ANCHOR = 0.3
RELAX = 1.0


def gain(prior: Floats, count: Floats) -> Floats:
    """Return ψ(prior + count) − ψ(prior), from ψ(x) ≈ ln(x + ½) − 1/x."""
    difference: Floats = np.log1p(count / (prior + 0.5)) + count / (prior * (prior + count))
    return difference


def reflexive_step(current: Floats | None, shape: Floats | float, mean: Floats, gains: Floats, costs: Floats) -> Floats:
    """Step the mean of a Gamma variable with this prior shape and mean toward its fixed point."""
    target = (shape + np.maximum(gains, 0)) / (shape / mean + np.maximum(costs, 0))
    stepped: Floats = target if current is None else current * (target / current) ** RELAX
    return stepped


class TiedTrust(TrustRule):
    """Evidence that an annotator answers right, and that they answer wrong."""

    name = "tied"
    size = 2
    terms = 3

    def prior(self, key: str) -> Sequence[float]:
        """Return the prior mean."""
        return list(PRIOR[:, 0])

    def step(self, prior: Floats, current: Floats | None, sums: Floats) -> Floats:
        """Take one step of the reflexive fit."""
        return reflexive_step(current, TRUST_SHAPE, prior, sums[:2], sums[2])

    def evidence(self, prior: Floats, trust: Floats) -> tuple[Floats, Floats]:
        """Return the two numbers."""
        return trust[0], trust[1]
