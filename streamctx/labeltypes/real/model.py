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
from streamctx.inference.hierarchy.constants import FIT
from streamctx.inference.hierarchy.model import (
    ContextInputs,
    Evidence,
    ItemUpdate,
    Model,
    PairInputs,
    PairUpdate,
    Sizes,
)
from streamctx.inference.hierarchy.trust import Step, TrustRule, relative_drift
from streamctx.labeltypes.real.constants import REAL
from streamctx.labeltypes.real.frame import frame_of, one_for_each_annotator
from streamctx.labeltypes.real.items import infer
from streamctx.labeltypes.real.parts import Balance, Challenge, Expertise, Frame, Share, Terms, split

_LONGEST_STEP = 2.0  # of the log variance
_LEAST_LOG_VARIANCE = -18.0
_LEAST_WEIGHT = 1e-6
_USUAL_ODDS = FIT.right_evidence / FIT.wrong_evidence  # of an unknown annotator, on the scale of other label types

T = TypeVar("T")


class PrecisionTrust(TrustRule):
    """Trust is two sums over an annotator's pairs: of log precision relative to the context, and of its weight."""

    name = "real"
    size = 2
    terms = 2
    sent_terms = 2

    def prior(self, key: str) -> Sequence[float]:
        return (0.0, 0.0)

    def target(self, prior: Floats, sums: Floats) -> Floats:
        """Return the sums themselves. A pair subtracts its own part when it reads them."""
        return sums

    def step(self, prior: Floats, sums: Floats, trust: Floats, velocity: Floats) -> Step:
        return Step(sums, velocity, relative_drift(trust, sums))

    def evidence(self, prior: Floats, trust: Floats) -> tuple[Floats, Floats]:
        """Scale the usual odds by the annotator's precision."""
        return _USUAL_ODDS * np.exp(_log_trust(trust)), np.ones(trust.shape[1])


def _log_trust(sums: Floats) -> Floats:
    log_precision, weight = sums
    mean: Floats = log_precision / (REAL.prior_pairs + np.maximum(weight, 0))
    return mean


class RealValues(Model):
    """A robust weighted mean, with a standard deviation. The module `parts` names what its arrays hold."""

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
        """Restart, and so renew the frame, when the labels have doubled or halved, and always while they are few."""
        return (labels > 2 * labels_at_start) | (2 * labels < labels_at_start) | (labels <= REAL.few_labels)

    def frame(self, value: Array, labels: Segments, items: Segments, samples: Ints | None) -> Floats:
        value, labels = one_for_each_annotator(value, labels, samples)
        return np.concatenate(frame_of(value, labels, Segments(items.sum(labels.count))))

    def seed(self, evidence: Evidence) -> Floats:
        """Return empty shares, so that the first update weighs labels by the prior."""
        return np.zeros((self.sizes.share, len(evidence.given)))

    def update_items(self, evidence: Evidence) -> ItemUpdate:
        return ItemUpdate(np.concatenate(infer(evidence).share), np.full(len(evidence), REAL.sensitivity))

    def update_pairs(self, pairs: PairInputs) -> PairUpdate:
        """Return each pair's `Expertise`, and its terms for its context's noise and offsets and for trust."""
        sums, context = self.split(Share, pairs.statistics[:, 0]), self.split(Challenge, pairs.challenge)
        weight, gold_weight = np.maximum(sums.weight, 0), np.maximum(sums.gold_weight, 0)
        variance = np.exp(context.log_variance)
        learned = weight / (weight + context.shrinkage)
        raw_bias = sums.offsets / (weight + context.shrinkage)

        freedom = np.maximum(sums.freedom - learned, 0)
        discount = REAL.most_labels / (freedom + REAL.most_labels)
        freedom, squares = discount * freedom, discount * np.maximum(sums.squares, 0)
        noise_weight = freedom / (freedom + REAL.prior_labels)
        log_precision_alone = np.log((REAL.prior_labels + freedom) / (REAL.prior_labels + squares / variance))
        dimensions = np.maximum(context.has_unit.sum(axis=0), 1)
        trust_terms = np.array([log_precision_alone, noise_weight]).sum(axis=1) / dimensions

        log_trust = _log_trust(pairs.trust[:, 0] - pairs.trust_terms[:, 0])  # from the annotator's other contexts
        prior_variance = variance * np.exp(-np.clip(log_trust, -REAL.most_log_trust, REAL.most_log_trust))
        precision = (REAL.prior_labels + freedom) / (REAL.prior_labels * prior_variance + squares)
        table = Expertise(raw_bias, learned, precision, bias_variance=1 / (precision * (weight + context.shrinkage)))

        influence = (precision * variance) ** context.power
        bias = raw_bias - learned * context.shift
        influence /= np.maximum(np.abs(bias) / (REAL.bias_reach * np.sqrt(variance)), 1)
        influence /= np.maximum(np.abs(bias) / REAL.bias_gate, 1) ** 2
        terms = Terms(
            log_variance=noise_weight * context.log_variance - log_precision_alone,
            noise_weight=noise_weight,
            learned=learned,
            bias_squares=precision * bias**2,
            gold_weight=influence * gold_weight,
            gold_offsets=influence * (sums.gold_offsets - gold_weight * raw_bias),
            gold_learned=influence * gold_weight * learned,
            raw_bias=influence * raw_bias,
            bias_weight=influence * learned,
            bias_weight_variance=(influence * learned) ** 2 / precision,
        )
        return PairUpdate(np.concatenate(table)[:, None], np.concatenate(terms), trust_terms[:, None])

    def first_challenge(self, frame: Floats) -> Floats:
        """Start with noise of one unit, and no offsets."""
        _, unit, power, _ = self.split(Frame, frame)
        zeros = np.zeros_like(unit)
        return np.concatenate(Challenge(zeros, zeros + REAL.shrinkage, zeros, zeros, power, (unit > 0).astype(float)))

    def challenge_target(self, contexts: ContextInputs) -> Floats:
        former, sums = self.split(Challenge, contexts.challenge), self.split(Terms, contexts.pair_sums)
        log_variance = sums.log_variance / (sums.noise_weight + REAL.unit_pairs)
        step = np.clip(log_variance - former.log_variance, -_LONGEST_STEP, _LONGEST_STEP)
        shift = sums.raw_bias / np.maximum(sums.bias_weight, _LEAST_WEIGHT)
        bias_squares = sums.bias_squares + REAL.shrinkage_pairs / REAL.shrinkage
        target = former._replace(
            log_variance=np.maximum(former.log_variance + step, _LEAST_LOG_VARIANCE),
            shrinkage=(sums.learned + REAL.shrinkage_pairs) / bias_squares,
            shared=(sums.gold_offsets + sums.gold_learned * shift) / (sums.gold_weight + REAL.shrinkage),
            shift=shift,
        )
        return np.concatenate(target)

    def step_challenge(self, contexts: ContextInputs, velocity: Floats) -> Step:
        """Go straight to the target. Drift is in the units of `table_drift`."""
        target = self.challenge_target(contexts)
        new, change = self.split(Challenge, target), self.split(Challenge, np.abs(target - contexts.challenge))
        of_offsets = (change.shared + change.shift) / np.exp(new.log_variance / 2)
        return Step(target, velocity, (change.log_variance + change.shrinkage / new.shrinkage + of_offsets).max(axis=0))

    def balance(self, contexts: ContextInputs) -> Floats:
        """Return a `Balance`. The variance of the common offset has one part from the crowd and one from the gold."""
        challenge = self.split(Challenge, contexts.challenge)
        sums = self.split(Terms, np.maximum(contexts.pair_sums, 0))
        bias_variance = 1 / challenge.shrinkage
        by_crowd = sums.bias_weight_variance * bias_variance / (sums.bias_weight + bias_variance) ** 2
        by_gold = np.exp(challenge.log_variance) * sums.gold_weight
        level_variance = (REAL.shrinkage**2 * by_crowd + by_gold) / (sums.gold_weight + REAL.shrinkage) ** 2
        fitted = challenge.log_variance, challenge.shared, challenge.shift, level_variance
        return np.concatenate([contexts.frame, *fitted])

    def table_drift(self, old: Floats, new: Floats) -> Floats:
        """Measure a change of bias in standard deviations of the noise, and of precision in logs."""
        before, after = self.split(Expertise, old[:, 0]), self.split(Expertise, new[:, 0])
        of_bias = np.abs(after.raw_bias - before.raw_bias) * np.sqrt(after.precision)
        drift: Floats = (of_bias + np.abs(np.log(after.precision / before.precision))).max(axis=0, keepdims=True)
        return drift

    def balance_drift(self, old: Floats, new: Floats) -> Floats:
        change, variance = self.split(Balance, np.abs(new - old)), np.exp(self.split(Balance, new).log_variance)
        of_offsets = (change.shared + change.shift) / np.sqrt(variance)
        drift: Floats = (change.log_variance + of_offsets + change.level_variance / variance).max(axis=0)
        return drift
