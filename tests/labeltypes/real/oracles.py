"""The equations of the real-valued model, without gold or groups, written as plainly as possible."""

from collections import defaultdict
from types import SimpleNamespace

import numpy as np

MAD = 1.4826
TAILS = 12


def _middles(values):
    ranked = np.sort(values, axis=0)
    return ranked[(len(ranked) - 1) // 2], ranked[len(ranked) // 2]


def _frame(items):
    """Return a context's centre, unit and power, by dimension."""
    values = np.concatenate(items)
    centre = _middles(values)[0]
    within = np.concatenate([np.abs(item - _middles(item)[0]) for item in items])
    spreads = [[_middles(row[row > 0])[0] for row in gaps.T] for gaps in (within, np.abs(values - centre))]
    commonest = np.array([np.unique(row, return_counts=True)[1].max() for row in values.T])
    power = 1 - (commonest - 1) / len(values)
    return SimpleNamespace(centre=centre, unit=MAD * np.min(spreads, axis=0), power=power)


def _pair(sums, context, trust):
    freedom, squares, weight, offsets = sums
    learned = weight / (weight + context.shrinkage)
    freedom = np.maximum(freedom - learned, 0)
    freedom, squares = freedom * 200 / (freedom + 200), squares * 200 / (freedom + 200)
    noise_weight = freedom / (freedom + 12)
    alone = np.log((12 + freedom) / (12 + squares / context.variance))
    own = np.array([alone.mean(), noise_weight.mean()])
    others = trust - own
    prior = context.variance * np.exp(-others[0] / (1 + max(others[1], 0)))
    precision = (12 + freedom) / (12 * prior + squares)
    raw = offsets / (weight + context.shrinkage)
    size = np.abs(raw - learned * context.shift)
    discount = np.maximum(size / np.sqrt(context.variance) / 2, 1) * np.maximum(size / 2, 1) ** 2
    return SimpleNamespace(
        own=own,
        noise_weight=noise_weight,
        alone=alone,
        learned=learned,
        precision=precision,
        raw=raw,
        bias=raw - learned * context.shift,
        bias_variance=1 / (precision * (weight + context.shrinkage)),
        influence=(precision * context.variance) ** context.power / discount,
    )


def _step_context(context, pairs):
    def total(term):
        return sum(map(term, pairs))

    logs = total(lambda p: p.noise_weight * np.log(context.variance) - p.alone)
    bias_weight = total(lambda p: p.influence * p.learned)
    context.variance = np.exp(logs / (total(lambda p: p.noise_weight) + 0.25))
    context.shrinkage = (total(lambda p: p.learned) + 4) / (total(lambda p: p.precision * p.bias**2) + 1)
    context.shift = total(lambda p: p.influence * p.raw) / np.maximum(bias_weight, 1e-6)
    squares = total(lambda p: (p.influence * p.learned) ** 2 / p.precision)
    context.level_variance = squares / context.shrinkage / (bias_weight + 1 / context.shrinkage) ** 2


def _item(values, pairs, context):
    """Return the estimate, its standard deviation, and what each label adds to its pair's sums."""
    precision, bias_variance = (np.array([getattr(p, name) for p in pairs]) for name in ("precision", "bias_variance"))
    bias = np.array([p.raw - p.learned * context.shift for p in pairs])
    low, high = _middles(values)
    anchor = np.where(np.abs(low - context.centre) <= np.abs(high - context.centre), low, high)
    offset = (values - anchor) / context.unit
    spread = MAD * _middles(np.abs(offset))[0]
    gate = np.clip(2 - np.abs(offset) / (10 * np.maximum(spread, 1)), 0, 1)
    kept = gate.sum(0)
    freedom = TAILS + np.maximum(kept - 1, 0)
    residual, item_precision = offset, 1 / np.maximum(1, spread**2 / context.variance)
    for _ in range(4):
        tail = (TAILS + 1) / (TAILS + precision * item_precision * residual**2)
        weight = gate * (precision * context.variance * tail) ** context.power
        weight /= weight.sum(0)
        estimate = (weight * (offset - bias)).sum(0)
        residual = offset - bias - estimate
        item_precision = freedom / (TAILS + (gate * tail * precision * residual**2).sum(0))
    noise = 1 / (precision * tail * item_precision)
    error = (weight**2 * noise).sum(0)
    free = np.maximum(1 - 2 * weight + error / noise, 0)
    counted = gate * np.clip(2 - spread / 10, 0, 1)
    label_weight = counted * tail**context.power * item_precision
    own = label_weight * (1 - weight**2)
    shares = np.stack(
        [counted * free, counted * tail * item_precision * residual**2, own, label_weight * residual + own * bias],
        axis=1,
    )
    error *= (TAILS + 3) / (TAILS + 1) * freedom / (freedom - 2) * (1 + 0.35 * kept)
    variance = error + (weight**2 * bias_variance).sum(0) + context.level_variance
    return anchor + context.unit * estimate, context.unit * np.sqrt(variance), shares


def real_values(labels, sweeps):
    """Return each item's estimate and standard deviation, by dimension."""
    by_item = defaultdict(dict)
    for m in labels:
        by_item[m.context, m.item][m.annotator] = np.atleast_1d(m.label)
    values = {key: np.array(list(given.values())) for key, given in by_item.items()}
    contexts = {name: _frame([v for (c, _), v in values.items() if c == name]) for name, _ in by_item}
    for context in contexts.values():
        context.variance, context.shrinkage, context.shift = 1, 4, 0
    nothing = np.zeros((4, np.size(labels[0].label)))
    sums = {(c, j): nothing for (c, _), given in by_item.items() for j in given}
    trust, published = defaultdict(lambda: np.zeros(2)), {}
    for _ in range(sweeps):
        pairs = {(c, j): _pair(sums[c, j], contexts[c], trust[j]) for c, j in sums}
        for annotator in trust:
            trust[annotator] = sum(pair.own for (_, j), pair in pairs.items() if j == annotator)
        for name, context in contexts.items():
            _step_context(context, [pair for (c, _), pair in pairs.items() if c == name])
        sums = dict.fromkeys(sums, nothing)
        for (c, i), given in by_item.items():
            estimate, stddev, shares = _item(values[c, i], [pairs[c, j] for j in given], contexts[c])
            published[c, i] = estimate, stddev
            for j, share in zip(given, shares, strict=True):
                sums[c, j] = sums[c, j] + share
    return published
