"""ρ, the default model's calibration: how far one label's being right goes with another's, given the item's truth.

With `s` a label's surprise, [label = m] − x_mm, and each sum taken over items and over true classes `m` by q:

    ρ = (Σ s_i s_j / (n − 1) − misfit) / (Σ s_i² − misfit)        misfit = (Σ s_i)² / Σ n
"""

import numpy as np

from streamctx.core.columns.arrays import Floats, get
from streamctx.inference.hierarchy.block import Batch, Block
from streamctx.inference.hierarchy.model import ContextInputs
from streamctx.inference.hierarchy.survey import Calibrator
from streamctx.labeltypes.categorical.few_classes import FewClasses
from streamctx.labeltypes.categorical.probabilities import one_hot, softmax
from streamctx.labeltypes.categorical.robust import ORDINARY, Robust

CORRELATION = 0.05  # the prior for ρ
CORRELATION_WEIGHT = 30.0  # about 25 items of 10 labels
OVERRULED = 0.35  # ρ is at least this times the square of the share of labels that the model overrules

_FITTED_EXACTLY = 3  # labels: two classes fit any three, so those show no correlation
_SUMS = 6


def _terms(block: Block, batch: Batch) -> Floats:
    assert isinstance(block.model, FewClasses)
    model, evidence = block.model.plain(block.evidence(batch))
    assert isinstance(model, Robust)
    logits, sources = model.logits(evidence), np.maximum(evidence.sources, 1)
    q = softmax(logits.posterior)
    surprise = (one_hot(batch.given, model.classes) - get(block.pairs.detail, batch.pair)) * evidence.table[ORDINARY]
    of_item = evidence.total(surprise)
    first = (q * of_item).sum(axis=0)
    square = (q * evidence.total(surprise**2)).sum(axis=0)
    cross = ((q * of_item**2).sum(axis=0) - square) / np.maximum(sources - 1, 1)

    telling = np.maximum(sources - _FITTED_EXACTLY, 0) / sources
    silent = logits.weight * (1 - 1 / sources) * (sources <= _FITTED_EXACTLY)
    is_vote = None if evidence.weight is None else np.ceil(evidence.weight)
    labels = evidence.labels.count if is_vote is None else evidence.labels.sum(block.portioned(batch, is_vote))
    overruled = labels * (1 - (q * evidence.votes).sum(axis=0) / sources)
    return np.array([telling * sources, telling * first, telling * cross, telling * square, silent, overruled])


def _estimate(sums: Floats, contexts: ContextInputs) -> Floats:
    labels, first, cross, square, silent, overruled = sums
    misfit = first**2 / np.maximum(labels, 1e-3)  # a surprise that is there on average is not correlation
    measured = (cross - misfit + CORRELATION_WEIGHT * CORRELATION) / (square - misfit + CORRELATION_WEIGHT)
    # Where labelling stops at agreement, the items with many labels are the contested ones, which hide ρ.
    # So they can rule out the prior only in proportion to their share of the context.
    unmeasured = CORRELATION * np.maximum(silent, 0) / np.maximum(contexts.item_sums.sum(axis=0), 0.5)
    # In a weak crowd the fit takes shared errors for the truth, which hides ρ too.
    overruled_share = overruled / np.maximum(contexts.given.sum(axis=0), 1)
    correlation: Floats = np.maximum.reduce([measured, unmeasured, OVERRULED * overruled_share**2])
    return correlation


CALIBRATOR = Calibrator(size=_SUMS, first=CORRELATION, terms=_terms, estimate=_estimate)
