"""The named parts of the real-valued model's arrays. Each part has one row for each dimension.

All but the frame are in the context's own unit, so trust has none.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from streamctx.core.columns.arrays import Floats

T = TypeVar("T")


class Frame(NamedTuple):
    """A context's robust constants, which a wild label cannot move."""

    centre: Floats
    unit: Floats  # 0 where labels show no spread
    power: Floats  # below 1 where many labels share one default value, to even the weights
    doubt: Floats  # the standard deviation to publish while there is no unit


class Challenge(NamedTuple):
    """What a context's pairs read."""

    log_variance: Floats  # of a usual label's noise
    kappa: Floats  # noise variance over bias variance
    shared: Floats  # the offset that all annotators have, which only gold can show
    shift: Floats  # the mean of the raw biases
    power: Floats
    has_unit: Floats  # 1 or 0


class Balance(NamedTuple):
    """What a context's items read: its frame, part of its challenge, and the doubt about its level."""

    centre: Floats
    unit: Floats
    power: Floats
    doubt: Floats
    log_variance: Floats
    shared: Floats
    shift: Floats
    level_variance: Floats


class Expertise(NamedTuple):
    """A pair's table."""

    raw_bias: Floats  # before centring
    learned: Floats  # the part of it that comes from labels, and not from the prior
    precision: Floats
    bias_variance: Floats


class Share(NamedTuple):
    """What a label adds to its pair's statistics."""

    freedom: Floats  # degrees of it, for the noise
    squares: Floats
    weight: Floats  # for the bias
    offsets: Floats
    gold_weight: Floats
    gold_offsets: Floats


class Terms(NamedTuple):
    """What a pair adds to its context's sums. Its *say* is its precision against a usual one, to the frame's power."""

    log_variance: Floats
    seen: Floats  # the weight of that
    learned: Floats
    bias_squares: Floats
    gold_weight: Floats  # this one and the rest are weighed by say
    gold_offsets: Floats
    gold_learned: Floats
    raw_bias: Floats
    voice: Floats  # `learned`
    voice_variance: Floats


def split(parts: Callable[..., T], stacked: Floats, dimensions: int) -> T:
    """View an array of shape (parts × dimensions, n) as its parts."""
    return parts(*stacked.reshape(len(stacked) // dimensions, dimensions, stacked.shape[-1]))
