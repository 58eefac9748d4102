"""Contexts in which some labels give probabilities (soft labels and predictions): a logarithmic opinion pool.

With `u` a label's log probabilities, floored and centred, two terms join the log odds of the labels that name a class:

    soft  = extremising Σ_soft w u / (Σ_labels w + reserve)        w = r / (1 − r²)
    prior = Σ_models τ² u / Σ_models τ / (1 + fading n)

`r` is the correlation of a pair's `u` with the mean of their items' other labels, and `w` is the best weight for a
noisy reading of one signal. `τ`, a model's inverse temperature, makes softmax(τ u) the best prior for the labels and
gold on its items. That prior takes the place of the class balance, as far as τ goes.

Both terms are means and not sums, since probabilities already hold all that their giver knows, which the others mostly
know too. Confusion matrices, challenge and trust are fitted with a soft label as its top class.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Bools, Floats
from streamctx.inference.hierarchy.model import Evidence, ItemUpdate, PairInputs, PairUpdate
from streamctx.inference.hierarchy.tied import expected_margin
from streamctx.labeltypes.categorical.constants import POOLED
from streamctx.labeltypes.categorical.ordinal import Ordinal
from streamctx.labeltypes.categorical.probabilities import FLOOR, TINY, Probabilities, one_hot, softmax, steepest_slope
from streamctx.labeltypes.categorical.robust import Robust

_CORRELATION_RANGE = 0.01, 0.95  # keeps w positive and finite
_TEMPERATURE_RANGE = 0.01, 1.0  # a model that was trained on these labels would seem to deserve more than 1
_MOMENT_SENSITIVITY = 0.1  # moments reach probabilities only through sums over a pair's labels
_LEVERAGE = 2.0  # how far log odds can move for a unit of a table's drift
_USUAL_LOG_ODDS = 3.0  # of a prediction that is in doubt

_CORRELATION, _TEMPERATURE, _OWN_ROWS = range(3)  # of a table; the rows of `Robust` follow


class _Moments(NamedTuple):
    """What a label adds to its pair, with `o` the mean `u` of its item's other labels."""

    own: Floats  # (K, L) u
    others: Floats  # (K, L) o
    compared: Floats  # 1 if there are others; if not, all fields down to `others_squares` are 0
    cross: Floats  # u · o
    own_squares: Floats
    others_squares: Floats
    predictions: Floats  # 1 for a prediction
    curvature: Floats  # of the log likelihood of τ
    newton_numerator: Floats  # its gradient, plus τ times the curvature


class _Opinions(NamedTuple):
    """`L` labels as probabilities. A label that names a class gives it a probability of 1."""

    u: Floats  # (K, L)
    is_soft: Bools
    is_prediction: Bools


class Pooled(Robust):
    """Adds the pool to `Robust` or a subclass. A label's reals are its probabilities, or all 0 if it names a class."""

    takes_predictions = True
    is_capped = True

    def __init__(self, classes: int, tolerance: float) -> None:
        super().__init__(classes, tolerance)
        self.name = f"pooled-{self.name}"
        moments = 2 * classes + len(_Moments._fields) - 2
        self.sizes = replace(self.sizes, table=self.sizes.table + _OWN_ROWS, reals=classes, moments=moments)

    def _as_probabilities(self, evidence: Evidence) -> Floats:
        return np.where(evidence.reals.any(axis=0), evidence.reals, one_hot(evidence.given, self.classes))

    def _opinions(self, evidence: Evidence) -> _Opinions:
        assert evidence.weight is not None
        is_prediction = evidence.weight == 0
        floor = np.where(is_prediction, POOLED.prediction_floor, POOLED.soft_floor).astype(self.float_type)
        logs = np.log(np.maximum(self._as_probabilities(evidence), floor))
        return _Opinions(logs - logs.mean(axis=0), evidence.reals.any(axis=0) & ~is_prediction, is_prediction)

    def _top_classes(self, evidence: Evidence) -> Evidence:
        """Return the evidence that `Robust` reads, in which a soft label is its top class."""
        balance = evidence.balance * (1 - _average_over_models(evidence, 1))
        return replace(evidence, table=evidence.table[_OWN_ROWS:], balance=balance)

    def hard_labels(self, evidence: Evidence) -> Evidence:
        weight = evidence.weighted(np.asarray(~evidence.reals.any(axis=0), self.float_type))
        return replace(self._top_classes(evidence), weight=weight, sources=evidence.labels.sum(weight).round())

    def update_items(self, evidence: Evidence) -> ItemUpdate:
        """Add the moments behind r and τ."""
        opinions, update = self._opinions(evidence), super().update_items(self._top_classes(evidence))
        moments = *_correlation_moments(evidence, opinions), *_temperature_moments(evidence, opinions, update.share)
        return ItemUpdate(update.share, np.maximum(update.sensitivity, _MOMENT_SENSITIVITY), np.vstack(moments))

    def probabilities(self, evidence: Evidence, calibration: Floats) -> Probabilities:
        """Multiply the probabilities from the labels that name a class by the soft labels' pool, and by the prior."""
        (u, is_soft, _), w = self._opinions(evidence), _pool_weight(evidence.table)
        hard = super().probabilities(self.hard_labels(evidence), calibration)
        soft = POOLED.extremising * evidence.total(w * is_soft * u) / (evidence.total(w) + POOLED.reserve)
        prior = _average_over_models(evidence, u) / (1 + POOLED.fading * evidence.sources)
        value = softmax(np.log(np.maximum(hard.value, TINY)) + soft + prior)
        return Probabilities(value, _LEVERAGE * steepest_slope(value))

    def update_pairs(self, pairs: PairInputs) -> PairUpdate:
        """Add r, and a Newton step of τ, to the tables. A model's mistakes say nothing of the annotators' challenge."""
        k, update, precision = self.classes, super().update_pairs(pairs), POOLED.temperature_precision
        sums = _Moments(pairs.moments[:k], pairs.moments[k : 2 * k], *pairs.moments[2 * k :])
        temperature = (sums.newton_numerator + precision) / (sums.curvature + precision)
        table = np.empty((self.sizes.table, *update.table.shape[1:]), update.table.dtype)
        table[_CORRELATION] = np.clip(_correlation(sums, pairs.trust[:, 0]), *_CORRELATION_RANGE)
        table[_TEMPERATURE] = np.clip(temperature, *_TEMPERATURE_RANGE)
        table[_OWN_ROWS:] = update.table
        as_annotator = 1 - sums.predictions / np.maximum(pairs.given.sum(axis=0), 1)
        return update._replace(table=table, challenge_terms=as_annotator * update.challenge_terms)

    def table_drift(self, old: Floats, new: Floats) -> Floats:
        """Add about what the changes of w and τ can do to log odds."""
        of_weight = np.abs(np.log(_pool_weight(new) / _pool_weight(old)))
        of_temperature = _USUAL_LOG_ODDS * np.abs(new[_TEMPERATURE] - old[_TEMPERATURE])
        drift: Floats = super().table_drift(old[_OWN_ROWS:], new[_OWN_ROWS:]) + of_weight + of_temperature
        return drift


class PooledOrdinal(Pooled, Ordinal):
    """Ratings, of which some give probabilities."""


def _pool_weight(table: Floats) -> Floats:
    w: Floats = table[_CORRELATION] / (1 - table[_CORRELATION] ** 2)
    return w


def _average_over_models(evidence: Evidence, by_label: Floats | float) -> Floats:
    """Return Σ τ² · value / Σ τ over each item's predictions, or 0 where it has none."""
    temperature = evidence.table[_TEMPERATURE] * (evidence.weight == 0)
    total: Floats = evidence.labels.sum(temperature**2 * by_label)
    return total / np.maximum(evidence.labels.sum(temperature), TINY)


def _correlation_moments(evidence: Evidence, opinions: _Opinions) -> tuple[Floats, ...]:
    """Return the first six `_Moments`."""
    labels, weight = evidence.labels, evidence.weighted(evidence.table[_CORRELATION] + POOLED.base_weight)

    def over_others(by_label: Floats) -> Floats:
        return labels.spread(labels.sum(by_label)) - evidence.over_own_samples(by_label)

    compared = labels.spread(~evidence.lone) & ~opinions.is_prediction
    own = compared * opinions.u
    others = compared * over_others(weight * opinions.u) / np.maximum(over_others(weight), FLOOR)
    products = (own * others).sum(axis=0), (own**2).sum(axis=0), (others**2).sum(axis=0)
    return own, others, compared.astype(own.dtype), *products


def _temperature_moments(evidence: Evidence, opinions: _Opinions, likelihood: Floats) -> tuple[Floats, ...]:
    """Return the last three `_Moments`, given items' likelihood of each class. Only labels and gold can test τ."""
    labels, temperature, u = evidence.labels, evidence.table[_TEMPERATURE], opinions.u
    prior = softmax(temperature * u)
    posterior = softmax(temperature * u + labels.spread(np.log(np.maximum(likelihood, FLOOR))))
    posterior = np.where(labels.spread(evidence.has_gold), one_hot(labels.spread(evidence.gold[0]), len(u)), posterior)
    is_tested = opinions.is_prediction & labels.spread((evidence.sources > 0) | evidence.has_gold)
    expected = (prior * u).sum(axis=0)
    curvature = is_tested * ((prior * u**2).sum(axis=0) - expected**2)
    gradient = is_tested * ((posterior * u).sum(axis=0) - expected)
    return opinions.is_prediction.astype(u.dtype), curvature, gradient + temperature * curvature


def _correlation(sums: _Moments, trust: Floats) -> Floats:
    """Return r: Pearson's, so that a shared leaning is no skill, and shrunk toward what trust suggests."""
    count = np.maximum(sums.compared, 1)
    cross = sums.cross - (sums.own * sums.others).sum(axis=0) / count
    own_squares = sums.own_squares - (sums.own**2).sum(axis=0) / count
    others_squares = sums.others_squares - (sums.others**2).sum(axis=0) / count
    measured = cross / np.sqrt((own_squares + 1) * (others_squares + 1))  # labels that never vary get 0
    expected = np.clip(POOLED.prior_correlation * expected_margin(trust), 0, POOLED.most_prior_correlation)
    shrunk: Floats = ((count - 1) * measured + POOLED.prior_labels * expected) / (count - 1 + POOLED.prior_labels)
    return shrunk
