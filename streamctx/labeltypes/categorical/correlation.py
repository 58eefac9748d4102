"""The default model's calibration: ρ and the overlap.

The *overlap* is the share of a context's items that the giver of a typical label has labelled: 1 in a panel of judges.

ρ is the correlation between two labels of an item being right, given its truth. With `s` a label's residual,
[label = m] − x_mm, and each sum taken over items and over true classes `m` by q:

    ρ = (Σ s_i s_j / (n − 1) − misfit) / (Σ s_i² − misfit)        misfit = (Σ s_i)² / Σ n

An item weighs (n − 3) / n in those sums, since two classes fit any three labels exactly.
"""

import numpy as np

from streamctx.core.columns.arrays import Floats, get
from streamctx.inference.hierarchy.block import Batch, Block
from streamctx.inference.hierarchy.calibration import Calibrator
from streamctx.inference.hierarchy.model import ContextInputs
from streamctx.labeltypes.categorical.constants import ROBUST
from streamctx.labeltypes.categorical.probabilities import one_hot, softmax
from streamctx.labeltypes.categorical.robust import ORDINARY, SQUARED_LABELS, Robust


def _terms(block: Block, batch: Batch) -> Floats:
    """Return each item's weighted n, Σ s_i, Σ s_i s_j / (n − 1) and Σ s_i², and its labels that the fit overrules."""
    model = block.model
    assert isinstance(model, Robust)
    evidence = model.hard_labels(block.evidence(batch))
    q, n = softmax(model.logits(evidence).posterior), np.maximum(evidence.sources, 1)
    s = (one_hot(batch.given, model.classes) - get(block.pairs.detail, batch.pair)) * evidence.table[ORDINARY]
    of_item = evidence.total(s)
    first = (q * of_item).sum(axis=0)
    square = (q * evidence.total(s**2)).sum(axis=0)
    cross = ((q * of_item**2).sum(axis=0) - square) / np.maximum(n - 1, 1)
    weight = np.maximum(n - 3, 0) / n

    is_vote = None if evidence.weight is None else np.ceil(evidence.weight)
    labels = evidence.labels.count if is_vote is None else evidence.labels.sum(block.portioned(batch, is_vote))
    overruled = labels * (1 - (q * evidence.votes).sum(axis=0) / n)
    return np.array([weight * n, weight * first, weight * cross, weight * square, overruled])


def _estimate(sums: Floats, contexts: ContextInputs) -> Floats:
    labels, first, cross, square, overruled = sums
    misfit = first**2 / np.maximum(labels, 1e-3)  # a residual that is there on average is not correlation
    prior_weight = ROBUST.correlation_weight
    measured = (cross - misfit + prior_weight * ROBUST.correlation) / (square - misfit + prior_weight)
    # In a weak crowd the fit takes shared errors for the truth, which hides ρ.
    given = np.maximum(contexts.given.sum(axis=0), 1)
    correlation = np.maximum(measured, ROBUST.overruled * (overruled / given) ** 2)
    overlap = contexts.pair_sums[SQUARED_LABELS] / given / np.maximum(contexts.items, 1)
    return np.array([correlation, np.clip(overlap, 0, 1)])


CORRELATION = Calibrator(size=5, first=(ROBUST.correlation, 0.0), terms=_terms, estimate=_estimate, log_odds=(5.0, 0.3))
