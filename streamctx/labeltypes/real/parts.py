"""The named parts of the arrays of the model of real values. Each part has one row for each dimension.

All but the frame are measured in the context's own unit, so that trust has no unit.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from streamctx.core.columns.arrays import Floats

T = TypeVar("T")


class Frame(NamedTuple):
    """A context's location and scale, from medians, which a wild label cannot move."""

    centre: Floats
    unit: Floats  # 0 where labels show no spread
    power: Floats  # below 1 where many labels share one default value, to even the weights
    fallback_stddev: Floats  # published while there is no unit


class Challenge(NamedTuple):
    """What a context's pairs read."""

    log_variance: Floats  # of a usual label's noise
    shrinkage: Floats  # noise variance over bias variance
    shared: Floats  # the offset that all annotators have, which only gold can show
    shift: Floats  # the weighted mean of the raw biases, which is taken off them
    power: Floats
    has_unit: Floats  # 1 or 0


class Balance(NamedTuple):
    """What a context's items read: its frame, part of its challenge, and the variance of its common offset."""

    centre: Floats
    unit: Floats
    power: Floats
    fallback_stddev: Floats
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

    freedom: Floats  # degrees of freedom, for the noise
    squares: Floats  # the weighted square of its residual
    weight: Floats  # for the bias
    offsets: Floats  # its weighted offset from its item's estimate
    gold_weight: Floats  # `weight` and `offsets` again, if its item has gold
    gold_offsets: Floats


class Terms(NamedTuple):
    """What a pair adds to its context's sums. Its *influence* is its relative precision, to the frame's power.

    That is less where its bias is far from the others', so that an annotator on another scale does not set the level.
    """

    log_variance: Floats
    noise_weight: Floats  # of `log_variance`, from 0 to 1
    learned: Floats
    bias_squares: Floats
    gold_weight: Floats  # this one and the rest are multiplied by its influence
    gold_offsets: Floats
    gold_learned: Floats
    raw_bias: Floats
    bias_weight: Floats  # `learned`: the weight of `raw_bias` in the context's shift
    bias_weight_variance: Floats  # the square of that, times its noise variance


def split(parts: Callable[..., T], stacked: Floats, dimensions: int) -> T:
    """View an array of shape (parts × dimensions, n) as its parts."""
    return parts(*stacked.reshape(len(stacked) // dimensions, dimensions, stacked.shape[-1]))
