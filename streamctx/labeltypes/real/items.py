"""The update of real-valued items: a weighted mean under Student's t, after wild labels are screened out.

With `r` a label's residual, `τ` its pair's precision, `λ` its item's and ν = `REAL.tails`, these are iterated:

    tail = (ν + 1) / (ν + τ λ r²)                  weight ∝ gate · (τ · tail)^power
    λ = (ν + labels − 1) / (ν + Σ tail · τ r²)     estimate = Σ weight · (label − bias)

An item with gold takes that for its estimate.
"""

from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Floats
from streamctx.inference.hierarchy.model import Evidence
from streamctx.labeltypes.real.constants import REAL
from streamctx.labeltypes.real.frame import MAD, at_rank, lower_median, one_for_each_annotator, sorted_within
from streamctx.labeltypes.real.parts import Balance, Expertise, Share, split

HUGE = 1e50  # units; its square is still finite

_TINY = 1e-300


class Inferred(NamedTuple):
    """The update of `n` items with `L` labels."""

    estimate: Floats  # (dimensions, n)
    stddev: Floats  # (dimensions, n)
    share: Share  # of (dimensions, L)


class _Screened(NamedTuple):
    anchor: Floats  # by item: its gold or its median
    spread: Floats  # by item: the robust deviation of its labels
    offset: Floats  # by label: from the anchor, in units
    gate: Floats  # by label: from 1 down to 0 for a wild one


def _screen(evidence: Evidence, context: Balance) -> _Screened:
    """Measure labels from their items' gold or medians, and gate the wild ones. No fitted value is used."""
    labels = evidence.labels
    value, annotators = one_for_each_annotator(evidence.value, labels, evidence.samples)
    in_order = sorted_within(value, annotators)
    low, high = (at_rank(in_order, annotators, rank) for rank in ((annotators.count - 1) // 2, annotators.count // 2))
    median = np.where(np.abs(low - context.centre) <= np.abs(high - context.centre), low, high)
    anchor = np.where(evidence.has_gold, evidence.gold, median)
    offset = evidence.value - labels.spread(anchor)
    spread = MAD * lower_median(np.abs(value - annotators.spread(anchor)), annotators)
    has_unit = context.unit > 0
    unit = np.where(has_unit, context.unit, 1)
    with np.errstate(over="ignore"):
        gate = np.clip(2 - np.abs(offset) / labels.spread(REAL.gate * np.maximum(spread, unit)), 0, 1)
        gate = np.where(labels.spread(has_unit), gate, offset == 0)
        in_units = np.clip(np.where(gate > 0, offset, 0) / labels.spread(unit), -HUGE, HUGE)
    return _Screened(anchor, spread, in_units, evidence.weighted(gate))


def infer(evidence: Evidence) -> Inferred:
    """Return items' estimates and standard deviations, and their labels' shares."""
    dimensions, total, by_label = len(evidence.value), evidence.labels.sum, evidence.labels.spread
    context, pair = split(Balance, evidence.balance, dimensions), split(Expertise, evidence.table, dimensions)
    anchor, spread, offset, gate = _screen(evidence, context)
    is_estimated, has_unit = ~evidence.has_gold, context.unit > 0
    copies = 1 if evidence.weight is None else 1 / evidence.weight  # the labels of a group err as one
    variance, power, tails = np.exp(context.log_variance), by_label(context.power), REAL.tails

    # Biases could all rise as items fall. `shift` centres them in this same step; a step later, it would oscillate.
    bias = pair.raw_bias - pair.learned * by_label(context.shift) + by_label(context.shared)
    value = offset - bias
    kept = total(gate)
    freedom = tails + np.maximum(kept - is_estimated, 0)
    base_weight = gate * (pair.precision * by_label(variance)) ** power * by_label(is_estimated)
    spread_in_units = np.minimum(spread, HUGE * context.unit) / np.where(has_unit, context.unit, 1)

    residual = offset
    item_precision = by_label(1 / np.maximum(1, spread_in_units**2 / variance))
    for _ in range(REAL.iterations):
        tail = (tails + 1) / (tails + pair.precision * item_precision * residual**2)
        weight = base_weight * tail**power
        weight /= by_label(np.maximum(total(weight), _TINY))
        estimate = total(weight * value)
        residual = value - by_label(estimate)
        item_precision = by_label(freedom / (tails + total(gate * tail * pair.precision * residual**2)))
    noise = 1 / (pair.precision * tail * item_precision)
    error = total(weight**2 * noise * copies)  # the variance of the estimate
    noise_in_residual = np.maximum(1 - 2 * weight * copies + by_label(error) / noise, 0)

    counted = evidence.over_own_samples(np.ones_like(gate)) * gate  # the pair's sums share it out between samples
    counted *= by_label(has_unit * np.clip(2 - spread_in_units / REAL.gate, 0, 1))
    label_weight = counted * tail**power * item_precision
    bias_weight = label_weight * (1 - evidence.over_own_samples(weight) ** 2)  # a lone label shows no bias
    gold_weight = label_weight * by_label(evidence.has_gold)
    share = Share(
        freedom=counted * noise_in_residual,
        squares=counted * tail * item_precision * residual**2,
        weight=bias_weight,
        offsets=label_weight * residual + bias_weight * bias,
        gold_weight=gold_weight,
        gold_offsets=gold_weight * offset,
    )

    error *= (tails + 3) / (tails + 1) * freedom / (freedom - 2)  # the variance of both t distributions
    error *= 1 + REAL.shared_error * kept  # which no number of labels averages away
    stddev = context.unit * np.sqrt(error + total(weight**2 * pair.bias_variance * copies) + context.level_variance)
    stddev = np.where(has_unit, stddev, np.maximum(context.fallback_stddev, spread))
    return Inferred(anchor + context.unit * estimate, stddev * is_estimated, share)
