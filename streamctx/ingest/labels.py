"""Check the `label` of an event against the limits, and give it the form that the journal keeps."""

import math

from streamctx import labeltypes
from streamctx.config.model import ContextSettings
from streamctx.core.fields import check_names, check_numbers, shown
from streamctx.core.values import LARGEST_REAL, Value, has_probabilities, names_and_probabilities, tag_of

_ROUNDING = 0.0501  # by which probabilities may miss a sum of 1: ten of them, to two decimals


def read_label(value: Value, settings: ContextSettings) -> Value:
    """Return a label in the form that the journal keeps.

    Equal numbers get one form, since a tie between events is broken by a hash of it.
    """
    if settings.traits.has_marks:
        return labeltypes.codec_of(settings).normal_form(settings, value)
    if isinstance(value, str):
        return labeltypes.codec_of(settings).check_text(settings, value)
    if has_probabilities(value):
        _check_probabilities(*names_and_probabilities(value))
    if tag_of(value):
        return value
    if isinstance(value, tuple):
        check_numbers(len(value))
        return tuple(float(number) + 0.0 for number in value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if not abs(value) <= LARGEST_REAL:
        raise ValueError(f"is not finite, or is larger than the limit of {LARGEST_REAL:g}")
    if abs(value) < 2**63:
        return int(value) if value == int(value) else value
    return float(value) if float(value) == value else str(value)


def _check_probabilities(names: tuple[str, ...], probabilities: tuple[float, ...]) -> None:
    check_names(names, "classes")
    for name, probability in zip(names, probabilities, strict=True):
        if not 0 <= probability < math.inf:
            cause = "a negative probability" if probability < 0 else "a probability that is not a finite number"
            raise ValueError(f"gives {shown(name)} {cause}")
    if abs((total := sum(probabilities)) - 1) > _ROUNDING:
        raise ValueError(f"has probabilities that sum to {total:.6g}, not 1")
