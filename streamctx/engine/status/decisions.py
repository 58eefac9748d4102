"""Decide whether an item needs more labels: it is open, settled or escalated."""

from dataclasses import dataclass
from typing import get_args

import numpy as np

from streamctx import labeltypes
from streamctx.config.model import ContextSettings
from streamctx.core.columns.arrays import Bools, Floats, Ints
from streamctx.core.messages import Status
from streamctx.engine.fit.fit import Fit
from streamctx.inference.protocols import Report

STATUSES: tuple[Status, ...] = get_args(Status)
OPEN, SETTLED, ESCALATED = range(3)


@dataclass(frozen=True)
class _Constants:
    """All are set by judgement."""

    min_annotators: int = 2  # where settings give none. Higher: items cost more labels before they settle.
    max_annotators: int = 20  # where settings give none. Higher: unsure items cost more before they are escalated.
    reopening_doubt: float = 1.25  # reopens a settled item, as a multiple of the limit. Higher: fewer reopen.


_TUNED = _Constants()


def decide(fit: Fit, report: Report, items: Ints, former: Ints, is_held_back: Bools) -> Ints:
    """Return the statuses of a report's items, given their former ones. Only gold settles one that is held back."""
    fewest, most = annotator_ranges(fit, items)
    sources = fit.items.sources(items)
    is_sure = report.is_sure(items, np.where(former == SETTLED, _TUNED.reopening_doubt, 1)) & (sources >= fewest)
    is_sure &= ~is_held_back
    return np.where(is_sure | fit.items.has_gold.take(items), SETTLED, np.where(sources >= most, ESCALATED, OPEN))


def annotator_ranges(fit: Fit, items: Ints) -> Floats:
    """Return the fewest sources with which items can settle, and the number at which they are escalated: (2, n)."""
    return fit.map_settings(_annotator_range, fit.contexts_of(items)).T


def _annotator_range(settings: ContextSettings) -> tuple[float, float]:
    can_settle = labeltypes.codec_of(settings).can_settle(settings)
    default_most = max(_TUNED.max_annotators, settings.min_annotators or 0) if can_settle else np.inf
    most = settings.max_annotators or default_most
    return settings.min_annotators or min(_TUNED.min_annotators, most), most
