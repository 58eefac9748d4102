"""Real scalar and vector labels: `label = truth + shared offset + the pair's bias + noise`.

Noise is Student's t, with a precision for each pair and a scale for each item. A pair's prior precision is its
annotator's trust over its context's noise variance, the challenge. Dimensions are fitted separately and meet only
in trust.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from streamctx.core.columns.arrays import Array, Bools, Floats, Ints
from streamctx.core.columns.segments import Segments
from streamctx.inference.hierarchy.model import (
    ContextInputs,
    Evidence,
    ItemUpdate,
    Model,
    PairInputs,
    PairUpdate,
    Sizes,
    Step,
    TrustRule,
    relative_drift,
)
from streamctx.labeltypes.real.frame import frame_of, one_for_each_annotator
from streamctx.labeltypes.real.items import infer
from streamctx.labeltypes.real.parts import Balance, Challenge, Expertise, Frame, Share, Terms, split

PRIOR_LABELS = 12.0  # what a pair's prior precision is worth
MOST_LABELS = 200.0  # what its own labels can be worth: two annotators alone cannot be told apart
PRIOR_PAIRS = 1.0  # what an annotator's prior trust is worth
KAPPA = 4.0  # prior noise variance over bias variance
KAPPA_PAIRS = 4.0  # what that is worth
UNIT_PAIRS = 0.25  # what the frame's unit is worth as an estimate of the noise
SENSITIVITY = 0.2  # of every item, as in `ItemUpdate`

_FEW = 32  # with this few labels, each one can change the frame
_MOST_LOG_TRUST = 5.0
_LONGEST_STEP = 2.0  # of the log variance
_LEAST_LOG_VARIANCE = -18.0
_LEAST_VOICE = 1e-6
_USUAL_ODDS = 2.5  # of trust: where the categorical prior puts an unknown annotator

T = TypeVar("T")


class PrecisionTrust(TrustRule):
    """Two sums: of log precision against each context's, and of the weight of that evidence."""

    name = "real"
    size = 2
    terms = 2
    sent_terms = 2

    def prior(self, key: str) -> Sequence[float]:
        """Return no evidence."""
        return (0.0, 0.0)

    def target(self, prior: Floats, sums: Floats) -> Floats:
        """Return the sums: each pair leaves out its own part."""
        return sums

    def step(self, prior: Floats, sums: Floats, trust: Floats, velocity: Floats) -> Step:
        """Go straight to the target."""
        return Step(sums, velocity, relative_drift(trust, sums))

    def evidence(self, prior: Floats, trust: Floats) -> tuple[Floats, Floats]:
        """Scale the usual odds by the annotator's precision."""
        return _USUAL_ODDS * np.exp(_log_trust(trust)), np.ones(trust.shape[1])


def _log_trust(sums: Floats) -> Floats:
    log_precision, weight = sums
    mean: Floats = log_precision / (PRIOR_PAIRS + np.maximum(weight, 0))
    return mean


class RealValues(Model):
    """A robust weighted mean, with a standard deviation. `parts` names what its arrays hold."""

    trust_rule = PrecisionTrust()
    value_type = np.float64

    def __init__(self, dimensions: int) -> None:
        self.dimensions = dimensions
        self.name = f"real-{dimensions}"
        self.sizes = Sizes(
            cells=1,
            value=dimensions,
            table=len(Expertise._fields) * dimensions,
            share=len(Share._fields) * dimensions,
            balance=len(Balance._fields) * dimensions,
            challenge=len(Challenge._fields) * dimensions,
            challenge_terms=len(Terms._fields) * dimensions,
            frame=len(Frame._fields) * dimensions,
        )

    def split(self, parts: Callable[..., T], stacked: Floats) -> T:
        """View one of the model's arrays as its parts."""
        return split(parts, stacked, self.dimensions)

    def restarts(self, labels: Ints, labels_at_start: Ints) -> Bools:
        """Renew the frame whenever the labels have doubled or halved, and at every change while they are few."""
        return (labels > 2 * labels_at_start) | (2 * labels < labels_at_start) | (labels <= _FEW)

    def frame(self, value: Array, labels: Segments, items: Segments, samples: Ints | None) -> Floats:
        """Return the contexts' frames."""
        value, labels = one_for_each_annotator(value, labels, samples)
        return np.concatenate(frame_of(value, labels, Segments(items.sum(labels.count))))

    def seed(self, evidence: Evidence) -> Floats:
        """Teach pairs nothing, so that the first update weighs labels by the prior."""
        return np.zeros((self.sizes.share, len(evidence.given)))

    def update_items(self, evidence: Evidence) -> ItemUpdate:
        """Return what labels say of their pairs' noise and bias."""
        return ItemUpdate(np.concatenate(infer(evidence).share), np.full(len(evidence), SENSITIVITY))

    def update_pairs(self, pairs: PairInputs) -> PairUpdate:
        """Return each pair's expertise, its part of its context's noise and offsets, and of its annotator's trust."""
        sums, context = self.split(Share, pairs.statistics[:, 0]), self.split(Challenge, pairs.challenge)
        weight, gold_weight = np.maximum(sums.weight, 0), np.maximum(sums.gold_weight, 0)
        variance = np.exp(context.log_variance)
        learned = weight / (weight + context.kappa)
        raw_bias = sums.offsets / (weight + context.kappa)

        freedom = np.maximum(sums.freedom - learned, 0)
        discount = MOST_LABELS / (freedom + MOST_LABELS)
        freedom, squares = discount * freedom, discount * np.maximum(sums.squares, 0)
        seen = freedom / (freedom + PRIOR_LABELS)
        log_precision_alone = np.log((PRIOR_LABELS + freedom) / (PRIOR_LABELS + squares / variance))
        trust_terms = np.array([log_precision_alone, seen]).sum(axis=1) / np.maximum(context.has_unit.sum(axis=0), 1)

        log_trust_elsewhere = _log_trust(pairs.trust[:, 0] - pairs.trust_terms[:, 0])
        prior_variance = variance * np.exp(-np.clip(log_trust_elsewhere, -_MOST_LOG_TRUST, _MOST_LOG_TRUST))
        precision = (PRIOR_LABELS + freedom) / (PRIOR_LABELS * prior_variance + squares)
        table = Expertise(raw_bias, learned, precision, bias_variance=1 / (precision * (weight + context.kappa)))

        say = (precision * variance) ** context.power
        terms = Terms(
            log_variance=seen * context.log_variance - log_precision_alone,
            seen=seen,
            learned=learned,
            bias_squares=precision * (raw_bias - learned * context.shift) ** 2,
            gold_weight=say * gold_weight,
            gold_offsets=say * (sums.gold_offsets - gold_weight * raw_bias),
            gold_learned=say * gold_weight * learned,
            raw_bias=say * raw_bias,
            voice=say * learned,
            voice_variance=(say * learned) ** 2 / precision,
        )
        return PairUpdate(np.concatenate(table)[:, None], np.concatenate(terms), trust_terms[:, None])

    def first_challenge(self, frame: Floats) -> Floats:
        """Start with noise of one unit, and no offsets."""
        _, unit, power, _ = self.split(Frame, frame)
        zeros = np.zeros_like(unit)
        return np.concatenate(Challenge(zeros, zeros + KAPPA, zeros, zeros, power, (unit > 0).astype(float)))

    def challenge_target(self, contexts: ContextInputs) -> Floats:
        """Return the noise variance, `kappa` and the offsets that the sums point to."""
        former, sums = self.split(Challenge, contexts.challenge), self.split(Terms, contexts.pair_sums)
        step = np.clip(
            sums.log_variance / (sums.seen + UNIT_PAIRS) - former.log_variance, -_LONGEST_STEP, _LONGEST_STEP
        )
        shift = sums.raw_bias / np.maximum(sums.voice, _LEAST_VOICE)
        target = former._replace(
            log_variance=np.maximum(former.log_variance + step, _LEAST_LOG_VARIANCE),
            kappa=(sums.learned + KAPPA_PAIRS) / (sums.bias_squares + KAPPA_PAIRS / KAPPA),
            shared=(sums.gold_offsets + sums.gold_learned * shift) / (sums.gold_weight + KAPPA),
            shift=shift,
        )
        return np.concatenate(target)

    def step_challenge(self, contexts: ContextInputs, velocity: Floats) -> Step:
        """Go straight to the target. Drift is measured as for tables."""
        target = self.challenge_target(contexts)
        new, change = self.split(Challenge, target), self.split(Challenge, np.abs(target - contexts.challenge))
        of_offsets = (change.shared + change.shift) / np.exp(new.log_variance / 2)
        return Step(target, velocity, (change.log_variance + change.kappa / new.kappa + of_offsets).max(axis=0))

    def balance(self, contexts: ContextInputs) -> Floats:
        """Return what items read. The level is the mean of the biases, of which the crowd and the gold each tell."""
        challenge = self.split(Challenge, contexts.challenge)
        sums = self.split(Terms, np.maximum(contexts.pair_sums, 0))
        by_crowd = sums.voice_variance / challenge.kappa / (sums.voice + 1 / challenge.kappa) ** 2
        by_gold = np.exp(challenge.log_variance) * sums.gold_weight
        level_variance = (KAPPA**2 * by_crowd + by_gold) / (sums.gold_weight + KAPPA) ** 2
        return np.concatenate(
            [contexts.frame, challenge.log_variance, challenge.shared, challenge.shift, level_variance]
        )

    def table_drift(self, old: Floats, new: Floats) -> Floats:
        """Measure a change of bias in standard deviations of the noise, and of precision in logs."""
        before, after = self.split(Expertise, old[:, 0]), self.split(Expertise, new[:, 0])
        of_bias = np.abs(after.raw_bias - before.raw_bias) * np.sqrt(after.precision)
        drift: Floats = (of_bias + np.abs(np.log(after.precision / before.precision))).max(axis=0, keepdims=True)
        return drift

    def balance_drift(self, old: Floats, new: Floats) -> Floats:
        """Measure as `table_drift` does."""
        change, variance = self.split(Balance, np.abs(new - old)), np.exp(self.split(Balance, new).log_variance)
        of_offsets = (change.shared + change.shift) / np.sqrt(variance)
        drift: Floats = (change.log_variance + of_offsets + change.level_variance / variance).max(axis=0)
        return drift
