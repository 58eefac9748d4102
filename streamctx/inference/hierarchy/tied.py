"""Trust as two numbers, evidence for right and for wrong answers: a confusion matrix whose cells are tied together.

The numbers do not depend on the names or count of classes, so they carry between contexts of any type that uses them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Floats
from streamctx.inference.hierarchy.constants import FIT
from streamctx.inference.hierarchy.reflexive import GammaPrior, RowSums, newton_step, plain_target
from streamctx.inference.hierarchy.trust import Step, TrustRule

PRIOR = np.array([[FIT.right_evidence], [FIT.wrong_evidence]])
"""The prior mean of right and of wrong evidence, in challenge and in trust: (2, 1)."""


class Gain(NamedTuple):
    """The gain in a pseudo-count `a` from `n` more counts, as `reflexive` defines it."""

    value: Floats  # ψ(a + n) − ψ(a)
    decline: Floats  # minus its derivative by a


def gain(prior: Floats, count: Floats, out: Floats | None = None) -> Gain:
    """Return the gain of `prior` from `count`, in `out` if given. With p = a + n and ψ(x) ≈ ln(x + ½) − 1/x:

    value = ln((p + ½) / (a + ½)) + n / (a p)        decline = n / ((a + ½) (p + ½)) + n (a + p) / (a p)²
    """
    value, decline = np.empty((2, *count.shape), count.dtype) if out is None else out
    posterior = prior + count
    product = prior * posterior
    of_inverse = count / product

    # In place from here on: this is the innermost step of a fit.
    np.add(prior, posterior, out=decline)
    decline *= of_inverse
    decline /= product
    posterior += 0.5
    shifted_prior = np.add(prior, 0.5, out=product)
    np.log(np.divide(posterior, shifted_prior, out=value), out=value)
    value += of_inverse
    posterior *= shifted_prior
    decline += np.divide(count, posterior, out=posterior)
    return Gain(value, decline)


def row_sums(value: Floats, gains: Gain, costs: Gain) -> RowSums:
    """Return what a Newton step of some pseudo-counts needs, from the gains of their cells and of their rows."""
    scaled = value * gains.value
    return RowSums(scaled, scaled - value**2 * gains.decline, costs.value, costs.decline)


class TiedTrust(TrustRule):
    """Evidence that an annotator answers right, and that they answer wrong.

    The terms are the two gains, the cost, the two gains' slopes and the cost's decline, as in `RowSums`.
    """

    name = "tied"
    size = 2
    terms = 6
    sent_terms = 3

    @staticmethod
    def terms_of(trust: Floats, gains: Gain, costs: Gain) -> Floats:
        """Return pairs' terms, from their gains by right and by wrong answers."""
        sums = row_sums(trust, gains, costs)
        return np.concatenate([sums.gains, [sums.costs], sums.gain_slopes, [sums.cost_declines]])[:, None]

    def prior(self, key: str) -> Sequence[float]:
        return list(PRIOR[:, 0])

    def target(self, prior: Floats, sums: Floats) -> Floats:
        return plain_target(GammaPrior(FIT.trust_shape, prior), sums[:2], sums[2])

    def step(self, prior: Floats, sums: Floats, trust: Floats, velocity: Floats) -> Step:
        row = RowSums(gains=sums[:2], costs=sums[2], gain_slopes=sums[3:5], cost_declines=sums[5])
        return newton_step(GammaPrior(FIT.trust_shape, prior), row, trust, velocity)

    def evidence(self, prior: Floats, trust: Floats) -> tuple[Floats, Floats]:
        return trust[0], trust[1]


def expected_margin(trust: Floats) -> Floats:
    """Return the margin of right over wrong answers that trust expects, as a multiple of an unknown annotator's."""
    (right, wrong), (usual_right, usual_wrong) = trust, PRIOR
    lead: Floats = (right - wrong) / (right + wrong) * (usual_right + usual_wrong) / (usual_right - usual_wrong)
    return lead
