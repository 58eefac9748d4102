"""Real scalar and vector labels: `label = truth + shared offset + the pair's bias + noise`.

Noise is Student's t, with a precision for each pair and a scale for each item. A pair's prior precision is its
annotator's trust over its context's noise variance, the challenge. Dimensions are fitted separately and meet only
in trust. Everything but the frame and the belief is in the context's own unit, so trust has none.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamctx.arrays import Bools, Floats, Ints, get, groups, totals
from streamctx.model.base import Context, Evidence, Model, Sizes, Terms, TrustRule, Truth

GATE = 10.0  # a label fades out between this many robust deviations from its item's median, and twice as many
TAILS = 12.0  # degrees of freedom of a label's noise, and of an item's scale
PRIOR_LABELS = 12.0  # what a pair's prior precision is worth
MOST_LABELS = 200.0  # what its own labels can be worth: two annotators alone cannot be told apart
PRIOR_PAIRS = 1.0  # what an annotator's prior trust is worth
KAPPA = 4.0  # prior noise variance over bias variance
KAPPA_PAIRS = 4.0  # what that is worth
UNIT_PAIRS = 0.25  # what the frame's unit is worth as an estimate of the noise
CORRELATION = 0.05  # assumed between the errors of an item's labels; it widens the standard deviation only

_MAD = 1.4826  # from median absolute deviation to a Gaussian's standard deviation
_FEW = 32  # with this few labels, each one can change the frame
_SENSITIVITY = 0.1
_HUGE = 1e50


def _middles(values: Floats, group: Ints, count: Ints) -> tuple[Floats, Floats]:
    """Return each group's lower and upper median in each row; anything, for a group with no members."""
    if not len(group):
        return np.zeros((len(values), len(count))), np.zeros((len(values), len(count)))
    ranked, start = np.array([row[np.lexsort((row, group))] for row in values]), np.cumsum(count) - count
    low, high = (ranked.take(start + middle, axis=1, mode="clip") for middle in ((count - 1) // 2, count // 2))
    return low, high


def _frame(value: Floats, item: Ints, context: Ints, count: Ints) -> list[Floats]:
    """Return one dimension's rows of the frame."""
    centre = _middles(value[None], context, count)[0][0]
    unit = np.full(len(count), np.inf)
    for middle in (_middles(value[None], item, np.bincount(item))[0][0, item], centre[context]):
        apart = value != middle
        gaps = np.bincount(context[apart], minlength=len(count))
        spread = _MAD * _middles(np.abs(value - middle)[None, apart], context[apart], gaps)[0][0]
        unit = np.minimum(unit, np.where(gaps >= np.where(count == 2, 1, 2), spread, np.inf))  # one dissenter sets none
    group, one = groups(value, context)
    commonest = np.ones(len(count))
    np.maximum.at(commonest, context[one], np.bincount(group))
    labels, known = np.maximum(count, 1), np.isfinite(unit)
    return [
        centre,
        np.where(known, unit, 0),
        1 - (commonest - 1) / labels,
        ~known * np.maximum(abs(centre), 1) / labels,
    ]


class PrecisionTrust(TrustRule):
    """Two sums: of log precision relative to each context's, and of the weight of that evidence."""

    name = "real"
    size = 2
    terms = 2
    reflexive = False

    def prior(self, key: str) -> Sequence[float]:
        """Return no evidence."""
        return (0.0, 0.0)

    def step(self, prior: Floats, sums: Floats) -> Floats:
        """Return the sums: each pair leaves out its own part."""
        return sums

    def evidence(self, prior: Floats, trust: Floats) -> tuple[Floats, Floats]:
        """Put a usual annotator where the categorical prior does."""
        return 2.5 * np.exp(trust[0] / (PRIOR_PAIRS + trust[1])), np.ones(trust.shape[1])


class Real(Model):
    """A robust weighted mean, with a standard deviation.

    The frame holds a context's centre and unit (0 where labels show no spread), a power below 1 that evens the
    weights where many labels share one default value, and the doubt to publish while there is no unit.
    """

    form = "real"
    recalibrates = True
    trust_rule = PrecisionTrust()

    def __init__(self, dimensions: int) -> None:
        d = self.dimensions = dimensions
        self.sizes = Sizes(
            width=d,
            cells=1,
            table=4 * d,
            share=6 * d,
            belief=2 * d,
            summary=0,
            residual=1,
            balance=8 * d,
            challenge=6 * d,
            challenge_terms=10 * d,
            frame=4 * d,
        )

    def _parts(self, stacked: Floats) -> Floats:
        return stacked.reshape(len(stacked) // self.dimensions, self.dimensions, stacked.shape[-1])

    def restarts(self, labels: Ints, labels_at_start: Ints) -> Bools:
        """Renew the frame whenever the labels have doubled or halved, and at every change while they are few."""
        return (labels > 2 * labels_at_start) | (2 * labels < labels_at_start) | (labels <= _FEW)

    def frame(self, value: Floats, item: Ints, context: Ints, contexts: int) -> Floats:
        """Return robust constants, which a wild label cannot move."""
        count = np.bincount(context, minlength=contexts)
        return np.array([_frame(row, item, context, count) for row in value]).swapaxes(0, 1).reshape(-1, contexts)

    def seed(self, evidence: Evidence) -> Truth:
        """Teach pairs nothing, so that the first update weighs labels by the prior."""
        items, labels = len(evidence.count), len(evidence.owner)
        belief, share = np.zeros((self.sizes.belief, items)), np.zeros((self.sizes.share, labels))
        return Truth(belief, share, np.zeros((0, items)), np.zeros(items, int), np.full(items, _SENSITIVITY))

    def vote(self, evidence: Evidence) -> Truth:
        """Return the plain mean and its standard error."""
        mean, count = evidence.mean(evidence.value), evidence.sources
        variance = evidence.total((evidence.value - get(mean, evidence.owner)) ** 2) / np.maximum(count - 1, 1)
        return replace(self._infer(evidence, None), belief=np.concatenate([mean, np.sqrt(variance / count)]))

    def truth(self, evidence: Evidence, temperature: Floats) -> Truth:
        """Return the estimate and its standard deviation."""
        truth = self._infer(evidence, None)
        truth.belief[self.dimensions :] *= np.exp(temperature)
        return truth

    def pin(self, evidence: Evidence, gold: Floats) -> Truth:
        """Measure labels against their gold."""
        return self._infer(evidence, gold)

    def loss(self, evidence: Evidence, truth: Truth, gold: Floats) -> Floats:
        """Return the loss of a Student's t, up to a constant, with a bound so that one wrong gold does little."""
        estimate, stddev = self._parts(truth.belief)
        stddev = np.maximum(stddev, 1 / _HUGE)
        miss = np.minimum(np.abs(gold - estimate) / stddev, _HUGE)
        loss: Floats = np.minimum((TAILS + 1) / 2 * np.log1p(miss**2 / TAILS), 20).mean(axis=0) + np.log(stddev).mean(
            axis=0
        )
        return loss

    def _screen(self, evidence: Evidence, gold: Floats | None) -> tuple[Floats, Floats, Floats, Floats]:
        """Return items' anchors and robust spreads, and labels' offsets in units and gates. No fitted value is used."""
        owner, (centre, unit, *_) = evidence.owner, self._parts(evidence.balance)
        if gold is None:
            low, high = _middles(evidence.value, owner, evidence.count)
            gold = np.where(np.abs(low - centre) <= np.abs(high - centre), low, high)
        offset = evidence.value - get(gold, owner)
        spread = _MAD * _middles(np.abs(offset), owner, evidence.count)[0]
        live, unit = get(unit > 0, owner), np.where(unit > 0, unit, 1)
        with np.errstate(over="ignore"):
            gate = np.clip(2 - np.abs(offset) / get(GATE * np.maximum(spread, unit), owner), 0, 1)
            gate = np.where(live, gate, offset == 0)
            return gold, spread, np.clip(np.where(gate > 0, offset, 0) / get(unit, owner), -_HUGE, _HUGE), gate

    def _infer(self, evidence: Evidence, gold: Floats | None) -> Truth:
        owner, pinned = evidence.owner, gold is not None
        _, unit, power, doubt, log_variance, shared, shift, level_variance = self._parts(evidence.balance)
        raw, learned, precision, bias_variance = self._parts(evidence.table)
        anchor, spread, offset, gate = self._screen(evidence, gold)
        gate, copies = evidence.weighted(gate), 1 if evidence.weight is None else 1 / evidence.weight

        def total(values: Floats) -> Floats:
            return totals(values, owner, len(evidence.count))

        live, variance = unit > 0, np.exp(log_variance)
        wide = np.minimum(spread, _HUGE * unit) / np.where(live, unit, 1)
        # Biases could all rise as items fall. `shift` centres them in this same step; a step later, it would ring.
        bias, power = raw - learned * get(shift, owner) + get(shared, owner), get(power, owner)
        value, kept = offset - bias, total(gate)
        freedom = TAILS + np.maximum(kept - (not pinned), 0)
        standing = gate * (precision * get(variance, owner)) ** power
        residual = value + (not pinned) * get(total(gate * bias) / np.maximum(kept, 1), owner)
        ease = get(1 / np.maximum(1, wide**2 / variance), owner)  # the item's precision, relative to its context's
        free = np.ones_like(gate)  # the part of a label's noise that is left in its residual
        for _ in range(4):
            tail = (TAILS + 1) / (TAILS + precision * ease * residual**2 / np.maximum(free, 1e-3))
            weight = standing * tail**power * (not pinned)
            weight /= get(np.maximum(total(weight), 1e-300), owner)
            estimate = total(weight * value)
            residual = value - get(estimate, owner)
            ease = get(freedom / (TAILS + total(gate * tail * precision * residual**2)), owner)
            noise = 1 / (precision * tail * ease)
            error = total(weight**2 * noise * copies)  # the labels of a group err as one
            free = np.maximum(1 - 2 * weight * copies + get(error, owner) / noise, 0)

        counted = gate * get(live * np.clip(2 - wide / GATE, 0, 1), owner)
        pull = counted * tail**power * ease
        own = pull * (1 - weight**2)
        share = [counted * free, counted * tail * ease * residual**2, own, pull * residual + own * bias]
        share += [pull * pinned, pull * pinned * offset]
        error *= (TAILS + 3) / (TAILS + 1) * freedom / (freedom - 2) * (1 + CORRELATION * np.maximum(kept - 1, 0))
        stddev = unit * np.sqrt(error + total(weight**2 * bias_variance * copies) + level_variance)
        stddev = np.where(live, stddev, np.maximum(doubt, spread)) * (not pinned)
        belief = np.concatenate([anchor + unit * estimate, stddev])
        return replace(self.seed(evidence), belief=belief, share=np.concatenate(share))

    def terms(self, statistics: Floats, challenge: Floats, trust: Floats) -> Terms:
        """Return each pair's part of its context's noise and offsets, and of its annotator's trust."""
        return self._expertise(statistics, challenge, trust)[1]

    def table(self, statistics: Floats, challenge: Floats, trust: Floats) -> Floats:
        """Return each pair's bias before centring, how much of it is learned, its precision and its bias's variance."""
        return self._expertise(statistics, challenge, trust)[0]

    def _expertise(self, statistics: Floats, challenge: Floats, trust: Floats) -> tuple[Floats, Terms]:
        freedom, squares, weight, offsets, gold_weight, gold_offsets = self._parts(statistics[:, 0])
        squares, weight, gold_weight = np.maximum([squares, weight, gold_weight], 0)
        log_variance, kappa, _, shift, power, live = self._parts(challenge)
        variance, learned = np.exp(log_variance), weight / (weight + kappa)
        freedom = np.maximum(freedom - learned, 0)
        freedom, squares = np.array([freedom, squares]) * MOST_LABELS / (freedom + MOST_LABELS)
        seen = freedom / (freedom + PRIOR_LABELS)

        alone = np.log((PRIOR_LABELS + freedom) / (PRIOR_LABELS + squares / variance))
        own = np.array([alone.sum(axis=0), seen.sum(axis=0)]) / np.maximum(live.sum(axis=0), 1)
        elsewhere = trust[:, 0] - own
        prior = variance * np.exp(-np.clip(elsewhere[0] / (PRIOR_PAIRS + np.maximum(elsewhere[1], 0)), -5, 5))
        precision = (PRIOR_LABELS + freedom) / (PRIOR_LABELS * prior + squares)

        say, raw = (precision * variance) ** power, offsets / (weight + kappa)
        bias = raw - learned * shift
        table = np.concatenate([raw, learned, precision, 1 / (precision * (weight + kappa))])
        terms = [seen * log_variance - alone, seen, learned, precision * bias**2]
        terms += [say * gold_weight, say * (gold_offsets - gold_weight * raw), say * gold_weight * learned]
        terms += [say * raw, say * learned, (say * learned) ** 2 / precision]
        return table[:, None], Terms(np.concatenate(terms), own[:, None])

    def first_challenge(self, frame: Floats) -> Floats:
        """Start with noise of one unit, and no offsets."""
        _, unit, power, _ = self._parts(frame)
        return np.concatenate([0 * unit, KAPPA + 0 * unit, 0 * unit, 0 * unit, power, unit > 0])

    def challenge(self, current: Floats, pair_sums: Floats) -> Floats:
        """Step the noise variance, the ratio `kappa`, and the offsets."""
        former, *_, power, live = self._parts(current)
        variances, seen, learned, biases, gold_weight, gold_offsets, gold_learned, raw, voice, _ = self._parts(
            pair_sums
        )
        log_variance = np.maximum(np.clip(variances / (seen + UNIT_PAIRS), former - 2, former + 2), -18)
        kappa = (learned + KAPPA_PAIRS) / (biases + KAPPA_PAIRS / KAPPA)
        shift = raw / np.maximum(voice, 1e-6)
        shared = (gold_offsets + gold_learned * shift) / (gold_weight + KAPPA)
        return np.concatenate([log_variance, kappa, shared, shift, power, live])

    def balance(self, context: Context) -> Floats:
        """Return the frame, the noise variance, the offsets, and the doubt about the context's level."""
        log_variance, kappa, shared, shift, *_ = self._parts(context.challenge)
        *_, gold_weight, _, _, _, voice, squares = np.maximum(self._parts(context.pair_sums), 0)
        crowd = squares / kappa / (voice + 1 / kappa) ** 2
        level = (KAPPA**2 * crowd + np.exp(log_variance) * gold_weight) / (gold_weight + KAPPA) ** 2
        return np.concatenate([context.frame, log_variance, shared, shift, level])

    def table_change(self, old: Floats, new: Floats) -> Floats:
        """Measure a change of bias in standard deviations of the noise, and of precision in logs."""
        (old_bias, _, old_precision, _), (bias, _, precision, _) = self._parts(old[:, 0]), self._parts(new[:, 0])
        drift: Floats = np.abs(bias - old_bias) * np.sqrt(precision) + np.abs(np.log(precision / old_precision))
        change: Floats = drift.max(axis=0, keepdims=True)[None]
        return change

    def balance_change(self, old: Floats, new: Floats) -> Floats:
        """Measure as `table_change` does."""
        *_, log_variance, shared, shift, level = np.abs(self._parts(new - old))
        variance = np.exp(self._parts(new)[4])
        drift: Floats = (log_variance + (shared + shift) / np.sqrt(variance) + level / variance).max(
            axis=0, keepdims=True
        )
        return drift

    def challenge_drift(self, old: Floats, new: Floats) -> Floats:
        """Measure as `table_change` does."""
        log_variance, kappa, shared, shift, *_ = np.abs(self._parts(new - old))
        now = self._parts(new)
        drift: Floats = (log_variance + kappa / now[1] + (shared + shift) / np.exp(now[0] / 2)).max(axis=0)
        return drift

    def distance(self, old: Floats, new: Floats) -> Floats:
        """Measure a change in standard deviations, times 0.4: the probability that one of them holds at the mode."""
        distance: Floats = (0.4 * np.abs(self._parts(new - old)) / np.maximum(self._parts(new)[1], 1e-150)).max(
            axis=(0, 1)
        )
        return distance

    def bias_and_noise(self, table: Floats, context: Context) -> tuple[Floats, Floats]:
        """Return pairs' bias and the standard deviation of their noise, in their labels' units."""
        (raw, learned, precision, _), unit = self._parts(table), self._parts(context.frame)[1]
        return (raw - learned * self._parts(context.challenge)[3]) * unit, unit / np.sqrt(precision)

    def noise(self, context: Context) -> Floats:
        """Return the variance of a usual label's noise, in the labels' units."""
        variance: Floats = np.exp(self._parts(context.challenge)[0]) * self._parts(context.frame)[1] ** 2
        return variance
