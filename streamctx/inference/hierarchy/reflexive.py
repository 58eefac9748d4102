"""The reflexive fit of challenge and trust, and two ways to speed it up that keep its fixed point.

Neither has a conjugate posterior. Each gets a Gamma whose log-gradient matches the target's at its own mean x. With
α a pair's prior pseudo-count, α' its posterior one, A and A' their sums over the row, and a Gamma(a, b) prior:

    gain = ψ(α') − ψ(α)        cost = ψ(A') − ψ(A)        x ← (a + Σ_pairs x · gain) / (b + Σ_pairs cost)

That plain step crawls along two ridges: the scale of a row, and the one on which challenge and trust trade evidence.
"""

from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Floats
from streamctx.inference.hierarchy.model import Step, relative_drift


class _Pace(NamedTuple):
    relaxation: float
    momentum: float


_PLAIN_PACE = _Pace(relaxation=1.5, momentum=0.8)
_NEWTON_PACE = _Pace(relaxation=0.7, momentum=0.55)  # challenge and trust each correct the same error
_PLAIN_CAUTION = 1.5  # on its drift: the fixed point is further off than a plain step shows
_LONGEST_STEP = 1.0  # in logs
_LONGEST_RESCALING = 0.25  # a row whose proportions are still wrong would otherwise shrink to nothing
_LEAST_CURVATURE = 1e-4
_NEWTON_SLACK = 20.0  # a Newton step counts as drift when it is this many times what a plain step may be


class GammaPrior(NamedTuple):
    """The prior of some pseudo-counts."""

    shape: Floats | float
    mean: Floats


def plain_target(prior: GammaPrior, gains: Floats, costs: Floats) -> Floats:
    """Return the next x, from Σ x · gain and Σ cost."""
    mean: Floats = (prior.shape + np.maximum(gains, 0)) / (prior.shape / prior.mean + np.maximum(costs, 0))
    return mean


def overshoot(value: Floats, target: Floats, velocity: Floats) -> Step:
    """Go further than the plain step to `target`."""
    step = _with_momentum(np.log(target / value), velocity, _PLAIN_PACE)
    return Step(value * np.exp(step), step, _PLAIN_CAUTION * relative_drift(value, target))


class RowSums(NamedTuple):
    """Sums over pairs, for rows of pseudo-counts: the first axis runs along a row, and the last over nodes."""

    gains: Floats  # Σ x · gain
    gain_slopes: Floats  # its derivative by ln x
    costs: Floats  # Σ cost, one for each row
    cost_falls: Floats  # minus its derivative by A


def newton_step(prior: GammaPrior, sums: RowSums, value: Floats, velocity: Floats) -> Step:
    """Step each row toward its own fixed point, with all else held.

    In logs, the plain step d has the Jacobian −diag(D) + 1 uᵀ. The Sherman-Morrison formula inverts that:

        step = (d + Σ (u d / D) / (1 − Σ (u / D))) / D
    """
    target = plain_target(prior, sums.gains, sums.costs)
    plain = np.log(target / value)
    diagonal = np.maximum(1 - sums.gain_slopes / (prior.shape + np.maximum(sums.gains, 0)), 0) + _LEAST_CURVATURE
    coupling = value * sums.cost_falls / (prior.shape / prior.mean + np.maximum(sums.costs, 0)) / diagonal
    along_row = (coupling * plain).sum(axis=0) / np.maximum(1 - coupling.sum(axis=0), _LEAST_CURVATURE)
    rescaling = _shortened(along_row / diagonal, _LONGEST_RESCALING)
    newton = _shortened(plain / diagonal + rescaling, _LONGEST_STEP)

    step = _with_momentum(newton, velocity, _NEWTON_PACE)
    change = np.maximum(np.abs(target - value), np.abs(newton) * value / _NEWTON_SLACK) / (1 + value)
    return Step(value * np.exp(step), step, change.reshape(-1, change.shape[-1]).max(axis=0))


def _shortened(step: Floats, longest: float) -> Floats:
    """Shorten each row's step, but keep its direction."""
    shortened: Floats = step / np.maximum(np.abs(step).max(axis=0) / longest, 1)
    return shortened


def _with_momentum(step: Floats, velocity: Floats, pace: _Pace) -> Floats:
    """Add momentum, except where the direction has turned."""
    momentum = pace.momentum * velocity * (velocity * step > 0)
    paced: Floats = np.clip(pace.relaxation * step + momentum, -_LONGEST_STEP, _LONGEST_STEP)
    return paced
