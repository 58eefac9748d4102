"""The reflexive fit of challenge and trust, and its acceleration.

Neither has a conjugate posterior. Each gets a Gamma whose log-gradient matches the target's at its own mean. With
α a pair's prior pseudo-count, α' its posterior one, A and A' their sums over the row, and a Gamma(a, b) prior:

    mean ← (a + Σ_pairs mean · [ψ(α') − ψ(α)]) / (b + Σ_pairs [ψ(A') − ψ(A)])

A pair's *gain* carries the mean at which it was evaluated, so the step stays stable on sums of mixed age.
"""

import numpy as np

from streamctx.arrays import Floats

_RELAXATION = 1.5
_MOMENTUM = 0.8


def reflexive_step(shape: Floats | float, prior_mean: Floats, gains: Floats, costs: Floats) -> Floats:
    """Return the next mean, from the two sums over pairs."""
    mean: Floats = (shape + np.maximum(gains, 0)) / (shape / prior_mean + np.maximum(costs, 0))
    return mean


def accelerate(value: Floats, target: Floats, velocity: Floats) -> tuple[Floats, Floats]:
    """Overshoot the plain step to `target`, in logs, with momentum that is dropped where the direction turns.

    The plain step crawls along the ridge on which challenge and trust trade evidence. This has the same fixed point.
    Returns the new value and velocity.
    """
    step = np.log(target / value)
    step = np.clip(_RELAXATION * step + _MOMENTUM * velocity * (velocity * step > 0), -1, 1)
    return value * np.exp(step), step
