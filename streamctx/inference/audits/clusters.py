"""Find the *clusters* of an audit: items that were drawn together, for sharing a value of some tag.

Their errors can be alike, so they tell less of a rate than as many items drawn apart. No record of draws is needed:
items drawn apart fall on a tag's values as a Poisson process does, and those drawn together far more evenly.
"""

from collections.abc import Sequence

import numpy as np

from streamctx.core.columns.arrays import Floats, Ints, totals
from streamctx.core.descriptions import Tags
from streamctx.core.events import Column
from streamctx.inference.audits.constants import RATES


def clusters_of(audited: Sequence[Tags]) -> Ints:
    """Number the clusters of audited items from 0, by the finest tag that has some. Otherwise each item is its own.

    >>> clusters_of([{"prompt": prompt, "system": system} for prompt in "pqrst" for system in "ab"]).tolist()
    [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]
    """
    found = []
    for name in sorted({name for tags in audited for name in tags}):
        clusters = Column.of([tags.get(name, place) for place, tags in enumerate(audited)]).codes.astype(np.intp)
        sizes = np.bincount(clusters)
        shared = sizes[sizes > 1]
        is_usual = len(shared) >= RATES.least_clusters and 2 * shared.sum() >= len(audited)
        if is_usual and shared.var() < RATES.cluster_dispersion * shared.mean():
            found.append(clusters)
    return max(found, key=np.max, default=np.arange(len(audited)))


def design_effects(gold: Floats, without_gold: Floats, clusters: Ints) -> Floats:
    """Return how much clusters raise the variance of each class's rate, given audited items' values: (K, n)."""
    if len(np.unique(clusters)) == len(clusters):
        return np.ones(len(gold))
    y, f = (values - values.mean(axis=-1, keepdims=True) for values in (gold, without_gold))
    slope = ((y * f).sum(axis=-1) + RATES.ridge) / ((f * f).sum(axis=-1) + RATES.ridge)
    errors = y - slope[:, None] * f
    together = np.square(totals(errors, clusters, int(clusters.max()) + 1)).sum(axis=-1) + RATES.unseen_error
    effects: Floats = np.maximum(together / (np.square(errors).sum(axis=-1) + RATES.unseen_error), 1)
    return effects
