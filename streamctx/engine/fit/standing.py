"""The labels that count, with their names and as they are published."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np

from streamctx.core.columns.arrays import Ints
from streamctx.engine.fit.fit import Fit
from streamctx.engine.fit.readings import Outcome
from streamctx.store.graph import GOLD

StandingLabel: TypeAlias = tuple[str, str, str, str | float | list[float]]
"""Context, item, annotator and label."""


def standing_labels(fit: Fit, items: Ints) -> Iterable[StandingLabel]:
    """Return those of some items, without gold and predictions."""
    graph, counted = fit.graph, fit.counted(items)
    annotators = graph.pairs.annotator[fit.labels.pair[counted.rows]]
    at = np.flatnonzero((annotators != GOLD) & (counted.read.outcome != Outcome.PREDICTION))
    names = *graph.item_keys(items[counted.owner[at]]), graph.annotators.names.at(annotators[at])
    return zip(*names, fit.census.published(counted.read, at), strict=True)
