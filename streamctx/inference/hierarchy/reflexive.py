"""The reflexive fit of challenge and trust, and two ways to speed it up that keep its fixed point.

Neither has a conjugate posterior. Each gets a Gamma whose log-gradient matches the target's at its own mean x. With
α a pair's prior pseudo-count, α' its posterior one, A and A' their sums over the row, and a Gamma(a, b) prior:

    gain = ψ(α') − ψ(α)        cost = ψ(A') − ψ(A)        x ← (a + Σ_pairs x · gain) / (b + Σ_pairs cost)

That plain step crawls along two ridges: the scale of a row, and the one on which challenge and trust trade evidence.
"""

from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Floats
from streamctx.inference.hierarchy.constants import FIT
from streamctx.inference.hierarchy.trust import Step, relative_drift

_LEAST_CURVATURE = 1e-4


class GammaPrior(NamedTuple):
    """The prior of some pseudo-counts."""

    shape: Floats | float
    mean: Floats


def plain_target(prior: GammaPrior, gains: Floats, costs: Floats) -> Floats:
    """Return the next x, from Σ x · gain and Σ cost."""
    return (prior.shape + np.maximum(gains, 0)) / (prior.shape / prior.mean + np.maximum(costs, 0))


def overshoot(value: Floats, target: Floats, velocity: Floats) -> Step:
    """Return an over-relaxed step toward `target`, with momentum."""
    step = _with_momentum(np.log(target / value), velocity, FIT.plain_relaxation, FIT.plain_momentum)
    return Step(value * np.exp(step), step, FIT.plain_drift_factor * relative_drift(value, target))


class RowSums(NamedTuple):
    """Sums over pairs, for rows of pseudo-counts: the first axis runs along a row, and the last over nodes."""

    gains: Floats  # Σ x · gain
    gain_slopes: Floats  # its derivative by ln x
    costs: Floats  # Σ cost, one for each row
    cost_declines: Floats  # minus its derivative by A


def newton_step(prior: GammaPrior, sums: RowSums, value: Floats, velocity: Floats) -> Step:
    """Step each row toward its own fixed point, with all else held.

    In logs, the plain step d has the Jacobian −diag(D) + 1 uᵀ. The Sherman-Morrison formula inverts that:

        step = (d + Σ (u d / D) / (1 − Σ (u / D))) / D
    """
    target = plain_target(prior, sums.gains, sums.costs)
    plain = np.log(target / value)
    diagonal = np.maximum(1 - sums.gain_slopes / (prior.shape + np.maximum(sums.gains, 0)), 0) + _LEAST_CURVATURE
    coupling = value * sums.cost_declines / (prior.shape / prior.mean + np.maximum(sums.costs, 0)) / diagonal
    along_row = (coupling * plain).sum(axis=0) / np.maximum(1 - coupling.sum(axis=0), _LEAST_CURVATURE)
    rescaling = _shortened(along_row / diagonal, FIT.longest_rescaling)
    newton = _shortened(plain / diagonal + rescaling, FIT.longest_step)

    step = _with_momentum(newton, velocity, FIT.newton_relaxation, FIT.newton_momentum)
    drift = relative_drift(value, target).reshape(-1, value.shape[-1]).max(axis=0)
    return Step(value * np.exp(step), step, drift)


def _shortened(step: Floats, longest: float) -> Floats:
    """Shorten each row's step, but keep its direction."""
    shortened: Floats = step / np.maximum(np.abs(step).max(axis=0) / longest, 1)
    return shortened


def _with_momentum(step: Floats, velocity: Floats, relaxation: float, momentum: float) -> Floats:
    """Scale a step, and add part of the last move where that had the same sign."""
    carried = momentum * velocity * (velocity * step > 0)
    paced: Floats = np.clip(relaxation * step + carried, -FIT.longest_step, FIT.longest_step)
    return paced
