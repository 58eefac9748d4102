"""Trust as two numbers, evidence for right and for wrong answers, and what the models that use it have in common.

The numbers do not depend on the names or count of classes, so they carry between contexts of any type that uses them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Floats
from streamctx.inference.hierarchy.model import Step, TrustRule
from streamctx.inference.hierarchy.reflexive import GammaPrior, RowSums, newton_step, plain_target

PRIOR = np.array([[5.0], [2.0]])
"""The prior mean of right and of wrong evidence, in challenge and in trust, as in the published model."""

CHALLENGE_SHAPE = 8.0  # of their Gamma priors; firmer than the published 1, which lets sparse data collapse the fit
TRUST_SHAPE = 3.0


class Gain(NamedTuple):
    """What `n` counts add to a pseudo-count `a`."""

    value: Floats  # ψ(a + n) − ψ(a)
    fall: Floats  # minus its derivative by a


def gain(prior: Floats, count: Floats, out: Floats | None = None) -> Gain:
    """Work out a gain, in `out` if that is given, from ψ(x) ≈ ln(x + ½) − 1/x. With p = a + n:

    value = ln((p + ½) / (a + ½)) + n / (a p)        fall = n / ((a + ½) (p + ½)) + n (a + p) / (a p)²
    """
    value, fall = np.empty((2, *count.shape), count.dtype) if out is None else out
    posterior = prior + count
    product = prior * posterior
    of_inverse = count / product

    # In place from here on: this is the innermost step of a fit.
    np.add(prior, posterior, out=fall)
    fall *= of_inverse
    fall /= product
    posterior += 0.5
    shifted_prior = np.add(prior, 0.5, out=product)
    np.log(np.divide(posterior, shifted_prior, out=value), out=value)
    value += of_inverse
    posterior *= shifted_prior
    fall += np.divide(count, posterior, out=posterior)
    return Gain(value, fall)


def row_sums(value: Floats, gains: Gain, costs: Gain) -> RowSums:
    """Return what a Newton step of some pseudo-counts needs, from the gains of their cells and of their rows."""
    scaled = value * gains.value
    return RowSums(scaled, scaled - value**2 * gains.fall, costs.value, costs.fall)


class TiedTrust(TrustRule):
    """Evidence that an annotator answers right, and that they answer wrong.

    The terms are the two gains, the cost, the two gains' slopes and the cost's fall, as in `RowSums`.
    """

    name = "tied"
    size = 2
    terms = 6
    sent_terms = 3

    @staticmethod
    def terms_of(trust: Floats, gains: Gain, costs: Gain) -> Floats:
        """Return pairs' terms, from their gains by right and by wrong answers."""
        sums = row_sums(trust, gains, costs)
        return np.concatenate([sums.gains, [sums.costs], sums.gain_slopes, [sums.cost_falls]])[:, None]

    def prior(self, key: str) -> Sequence[float]:
        """Return the prior mean."""
        return list(PRIOR[:, 0])

    def target(self, prior: Floats, sums: Floats) -> Floats:
        """Take one plain step of the reflexive fit."""
        return plain_target(GammaPrior(TRUST_SHAPE, prior), sums[:2], sums[2])

    def step(self, prior: Floats, sums: Floats, trust: Floats, velocity: Floats) -> Step:
        """Take a Newton step."""
        row = RowSums(gains=sums[:2], costs=sums[2], gain_slopes=sums[3:5], cost_falls=sums[5])
        return newton_step(GammaPrior(TRUST_SHAPE, prior), row, trust, velocity)

    def evidence(self, prior: Floats, trust: Floats) -> tuple[Floats, Floats]:
        """Return the two numbers."""
        return trust[0], trust[1]


def lead_of(trust: Floats) -> Floats:
    """Return by how much trust puts right answers ahead of wrong ones, where 1 is an unknown annotator's lead."""
    (right, wrong), (usual_right, usual_wrong) = trust, PRIOR
    lead: Floats = (right - wrong) / (right + wrong) * (usual_right + usual_wrong) / (usual_right - usual_wrong)
    return lead
