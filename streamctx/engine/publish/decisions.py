"""Whether to keep paying for an item: open, settled or escalated."""

from typing import get_args

import numpy as np

from streamctx import labeltypes
from streamctx.config.model import ContextSettings
from streamctx.core.columns.arrays import Floats, Ints
from streamctx.core.messages import Status
from streamctx.engine.fit.fit import Fit
from streamctx.inference.protocols import Report

STATUSES: tuple[Status, ...] = get_args(Status)
OPEN, SETTLED, ESCALATED = range(3)

_FEWEST = 2
_MOST = 20
_SLACK = 1.25  # a settled item reopens when its doubt is this many times the limit


def decide(fit: Fit, report: Report, items: Ints, former: Ints) -> Ints:
    """Return the statuses of a report's items, given their former ones."""
    fewest, most = annotator_ranges(fit, items)
    sources = fit.items.sources(items)
    is_sure = report.is_sure(items, np.where(former == SETTLED, _SLACK, 1)) & (sources >= fewest)
    return np.where(is_sure | fit.items.has_gold.take(items), SETTLED, np.where(sources >= most, ESCALATED, OPEN))


def annotator_ranges(fit: Fit, items: Ints) -> Floats:
    """Return the fewest sources with which items can settle, and the number at which they are escalated: (2, n)."""
    contexts = fit.graph.contexts
    profile = contexts.profile.take(fit.graph.items.context.take(items))
    return np.array(list(map(_annotator_range, contexts.profiles))).T.take(profile, axis=1)


def _annotator_range(settings: ContextSettings) -> tuple[float, float]:
    usual_most = (
        max(_MOST, settings.min_annotators or 0) if labeltypes.codec_of(settings).can_settle(settings) else np.inf
    )
    most = settings.max_annotators or usual_most
    return settings.min_annotators or min(_FEWEST, most), most
