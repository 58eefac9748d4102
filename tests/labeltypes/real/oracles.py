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
    learned = weight / (weight + context.kappa)
    freedom = np.maximum(freedom - learned, 0)
    freedom, squares = freedom * 200 / (freedom + 200), squares * 200 / (freedom + 200)
    seen = freedom / (freedom + 12)
    alone = np.log((12 + freedom) / (12 + squares / context.variance))
    own = np.array([alone.mean(), seen.mean()])
    others = trust - own
    prior = context.variance * np.exp(-others[0] / (1 + max(others[1], 0)))
    precision = (12 + freedom) / (12 * prior + squares)
    raw = offsets / (weight + context.kappa)
    return SimpleNamespace(
        own=own,
        seen=seen,
        alone=alone,
        learned=learned,
        precision=precision,
        raw=raw,
        bias=raw - learned * context.shift,
        bias_variance=1 / (precision * (weight + context.kappa)),
        say=(precision * context.variance) ** context.power,
    )


def _step_context(context, pairs):
    def total(term):
        return sum(map(term, pairs))

    logs = total(lambda p: p.seen * np.log(context.variance) - p.alone)
    voice = total(lambda p: p.say * p.learned)
    context.variance = np.exp(logs / (total(lambda p: p.seen) + 0.25))
    context.kappa = (total(lambda p: p.learned) + 4) / (total(lambda p: p.precision * p.bias**2) + 1)
    context.shift = total(lambda p: p.say * p.raw) / np.maximum(voice, 1e-6)
    squares = total(lambda p: (p.say * p.learned) ** 2 / p.precision)
    context.level_variance = squares / context.kappa / (voice + 1 / context.kappa) ** 2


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
    residual = offset - bias + (gate * bias).sum(0) / np.maximum(kept, 1)
    ease, free = 1 / np.maximum(1, spread**2 / context.variance), 1
    for _ in range(4):
        tail = (TAILS + 1) / (TAILS + precision * ease * residual**2 / np.maximum(free, 1e-3))
        weight = gate * (precision * context.variance * tail) ** context.power
        weight /= weight.sum(0)
        estimate = (weight * (offset - bias)).sum(0)
        residual = offset - bias - estimate
        ease = freedom / (TAILS + (gate * tail * precision * residual**2).sum(0))
        noise = 1 / (precision * tail * ease)
        error = (weight**2 * noise).sum(0)
        free = np.maximum(1 - 2 * weight + error / noise, 0)
    counted = gate * np.clip(2 - spread / 10, 0, 1)
    pull = counted * tail**context.power * ease
    own = pull * (1 - weight**2)
    shares = np.stack([counted * free, counted * tail * ease * residual**2, own, pull * residual + own * bias], axis=1)
    error *= (TAILS + 3) / (TAILS + 1) * freedom / (freedom - 2) * (1 + 0.05 * np.maximum(kept - 1, 0))
    variance = error + (weight**2 * bias_variance).sum(0) + context.level_variance
    return anchor + context.unit * estimate, context.unit * np.sqrt(variance), shares


def real_values(labels, sweeps):
    """Return each item's estimate and standard deviation, by dimension."""
    by_item = defaultdict(dict)
    for m in labels:
        by_item[m.context, m.item][m.annotator] = np.atleast_1d(m.label)
    values = {key: np.array(list(said.values())) for key, said in by_item.items()}
    contexts = {name: _frame([v for (c, _), v in values.items() if c == name]) for name, _ in by_item}
    for context in contexts.values():
        context.variance, context.kappa, context.shift = 1, 4, 0
    nothing = np.zeros((4, np.size(labels[0].label)))
    sums = {(c, j): nothing for (c, _), said in by_item.items() for j in said}
    trust, published = defaultdict(lambda: np.zeros(2)), {}
    for _ in range(sweeps):
        pairs = {(c, j): _pair(sums[c, j], contexts[c], trust[j]) for c, j in sums}
        for annotator in trust:
            trust[annotator] = sum(pair.own for (_, j), pair in pairs.items() if j == annotator)
        for name, context in contexts.items():
            _step_context(context, [pair for (c, _), pair in pairs.items() if c == name])
        sums = dict.fromkeys(sums, nothing)
        for (c, i), said in by_item.items():
            estimate, stddev, shares = _item(values[c, i], [pairs[c, j] for j in said], contexts[c])
            published[c, i] = estimate, stddev
            for j, share in zip(said, shares, strict=True):
                sums[c, j] = sums[c, j] + share
    return published
