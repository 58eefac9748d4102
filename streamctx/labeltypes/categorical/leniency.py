"""How far above the truth an annotator rates, and how widely their ratings scatter about that."""

import numpy as np

from streamctx.core.columns.arrays import Floats
from streamctx.inference.estimates import CARD_DECIMALS
from streamctx.inference.protocols import Fields
from streamctx.labeltypes.categorical.classes import Classes

_PRIOR_RATINGS = 2.0  # with no bias, so that a few ratings say little


def leniency_and_spread(grades: Floats, domains: list[Classes]) -> Fields:
    """Return `bias` and `noise`, in the units of `mean`, of those pairs that have a checked rating on a scale.

    `grades` counts each pair's checked ratings, with shape (true level, given level, pairs).
    """
    fields: Fields = {"bias": [None] * len(domains), "noise": [None] * len(domains)}
    for place, domain in enumerate(domains):
        counts = grades[: len(domain.names), : len(domain.names), place]
        if not domain.is_ordered or (ratings := counts.sum()) < 0.5:
            continue
        levels = np.array([domain.level_of[name] for name in domain.names])
        error = levels - levels[:, None]
        bias = (counts * error).sum() / (ratings + _PRIOR_RATINGS)
        variance = (counts * (error - bias) ** 2).sum() / ratings
        fields["bias"][place] = round(float(bias), CARD_DECIMALS)
        fields["noise"][place] = round(float(np.sqrt(variance)), CARD_DECIMALS)
    return fields
