"""Contexts in which some labels give probabilities: soft labels, and models' predictions.

With `u` a label's log probabilities, floored and centred, two terms join the log odds of the labels that name a class:

    soft  = GAIN Σ_soft w u / (Σ_labels w + RESERVE)        w = r / (1 − r²)
    prior = Σ_models τ · τ u / Σ_models τ

`r` is the correlation of a pair's `u` with the mean of their items' other labels, weighted by r + VOICE, and w is the
best weight for a noisy reading of one signal. The pool is a mean and not a sum, since probabilities already hold all
that their giver knows, which the others mostly know too. For the same reason models are averaged.

`τ` is a model's temperature: it makes softmax(τ u) the best prior for the labels and gold on the model's items. The
prior takes the place of the class balance, as far as τ goes.

Confusion matrices, challenge and trust are fitted as ever but capped, with a soft label as its top class.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Bools, Floats
from streamctx.core.columns.segments import Segments
from streamctx.inference.hierarchy.model import ContextInputs, Evidence, ItemUpdate, PairInputs, PairUpdate, Step
from streamctx.inference.hierarchy.tied import lead_of
from streamctx.labeltypes.categorical.few_classes import FewClasses, Probabilities
from streamctx.labeltypes.categorical.probabilities import FLOOR, TINY, one_hot, softmax, spread
from streamctx.labeltypes.categorical.robust import Robust

SOFT_FLOOR = 0.01  # people who say 0 are wrong about this often
GAIN = 1.4  # above 1, since an average of opinions is less sure than their agreement warrants
RESERVE = 0.15  # of weight, so that a pool of poor annotators says little
VOICE = 0.2  # that all have in judging others; without it, whichever camp is ahead on a split item silences the other
PRIOR_CORRELATION = 0.5  # of an annotator who is not known yet
PRIOR_LABELS = 3.0  # what that is worth

PREDICTION_FLOOR = 1e-4
TEMPERATURE_PRECISION = 10.0  # of a Gaussian prior about 1
FADING = 0.35  # beside n labels, a prediction counts 1 / (1 + FADING n): it often shares their mistakes

_CORRELATIONS = 0.01, 0.95
_TEMPERATURES = 0.01, 1.0  # one that was trained on these labels would seem to deserve more
_LEAST_SPREAD = 1.0  # added to sums of squares, so that labels which never vary show no correlation
_MOST_EXPECTED = 0.75  # r, from trust alone
_SENSITIVITY = 0.1  # of moments, which reach probabilities only through sums over a pair's labels
_LEVERAGE = 2.0  # how far log odds can move for a unit of a table's drift
_USUAL_LOG_ODDS = 3.0  # of a prediction that is in doubt

_CORRELATION, _TEMPERATURE, _OWN_ROWS = range(3)  # of a table; the plain model's rows follow


class _Moments(NamedTuple):
    """What a label adds to its pair, with `o` the others' mean. The first two have a row for each class."""

    own: Floats  # u
    others: Floats  # o
    compared: Floats  # 1 if there are others; all that come before `predictions` are 0 if not
    cross: Floats  # u · o
    own_squares: Floats
    others_squares: Floats
    predictions: Floats  # 1 for one
    curvature: Floats  # of the log likelihood of τ
    pull: Floats  # its gradient, plus τ times the curvature


class _Given(NamedTuple):
    """What `L` labels say."""

    logs: Floats  # (K, L) u; a label that names a class gives it a probability of 1
    is_soft: Bools
    is_prediction: Bools


def _weight(table: Floats) -> Floats:
    """Return w."""
    weight: Floats = table[_CORRELATION] / (1 - table[_CORRELATION] ** 2)
    return weight


class Pooled(FewClasses):
    """Adds to a plain model. A label's reals are its probabilities, or all 0 if it names a class."""

    trust_rule = Robust.trust_rule
    takes_predictions = True

    def __init__(self, plain: Robust) -> None:
        super().__init__(plain.classes)
        self._plain = plain
        self.name = f"pooled-{plain.name}"
        self.float_type = plain.float_type
        moments = 2 * self.classes + len(_Moments._fields) - 2
        self.sizes = replace(plain.sizes, table=plain.sizes.table + _OWN_ROWS, reals=self.classes, moments=moments)

    def _given(self, evidence: Evidence) -> _Given:
        assert evidence.weight is not None
        has_probabilities, is_prediction = evidence.reals.any(axis=0), evidence.weight == 0
        probabilities = np.where(has_probabilities, evidence.reals, one_hot(evidence.given, self.classes))
        floor = np.where(is_prediction, PREDICTION_FLOOR, SOFT_FLOOR).astype(self.float_type)
        logs = np.log(np.maximum(probabilities, floor))
        return _Given(logs - logs.mean(axis=0), has_probabilities & ~is_prediction, is_prediction)

    def _prior(self, evidence: Evidence, given: _Given) -> Floats:
        """Return what predictions add to items' log odds."""
        temperature = evidence.table[_TEMPERATURE] * given.is_prediction
        prior: Floats = evidence.labels.sum(temperature**2 * given.logs)
        return prior / np.maximum(evidence.labels.sum(temperature), TINY)

    def _as_votes(self, evidence: Evidence) -> Evidence:
        """Return the plain model's evidence, with soft labels as their top classes."""
        temperature = evidence.table[_TEMPERATURE] * (evidence.weight == 0)
        reliance = evidence.labels.sum(temperature**2) / np.maximum(evidence.labels.sum(temperature), TINY)
        return replace(evidence, table=evidence.table[_OWN_ROWS:], balance=evidence.balance * (1 - reliance))

    def plain(self, evidence: Evidence) -> tuple[Robust, Evidence]:
        """See `FewClasses`."""
        weight = evidence.weighted(np.asarray(~evidence.reals.any(axis=0), self.float_type))
        return self._plain, replace(
            self._as_votes(evidence), weight=weight, sources=evidence.labels.sum(weight).round()
        )

    def seed(self, evidence: Evidence) -> Floats:
        """Return the plain model's."""
        return self._plain.seed(evidence)

    def update_items(self, evidence: Evidence) -> ItemUpdate:
        """Return the plain model's shares under the prior, and what labels show of their pairs' w and τ."""
        given, by_votes = self._given(evidence), self._plain.update_items(self._as_votes(evidence))
        log_likelihood = np.log(np.maximum(by_votes.share, FLOOR))
        share = by_votes.share.sum(axis=0) * softmax(log_likelihood + self._prior(evidence, given))
        moments = *self._agreement(evidence, given), *self._fit_of_predictions(evidence, given, log_likelihood)
        return ItemUpdate(share, np.maximum(by_votes.sensitivity, _SENSITIVITY), np.vstack(moments))

    def _agreement(self, evidence: Evidence, given: _Given) -> tuple[Floats, ...]:
        """Return the moments behind r."""
        labels, weight = evidence.labels, evidence.weighted(evidence.table[_CORRELATION] + VOICE)
        compared = labels.spread(~evidence.lone) & ~given.is_prediction
        weight_of_others = np.maximum(labels.spread(labels.sum(weight)) - evidence.over_own_samples(weight), FLOOR)
        voice = weight * given.logs
        others = compared * (labels.spread(labels.sum(voice)) - evidence.over_own_samples(voice)) / weight_of_others
        own = compared * given.logs
        return (
            own,
            others,
            compared.astype(own.dtype),
            *((a * b).sum(axis=0) for a, b in ((own, others), (own, own), (others, others))),
        )

    def _fit_of_predictions(self, evidence: Evidence, given: _Given, log_likelihood: Floats) -> tuple[Floats, ...]:
        """Return the moments behind τ. An item with neither labels nor gold says nothing of it."""
        labels, temperature, logs = evidence.labels, evidence.table[_TEMPERATURE], given.logs
        prior = softmax(temperature * logs)
        posterior = softmax(temperature * logs + labels.spread(log_likelihood))
        gold = one_hot(labels.spread(evidence.gold[0]), self.classes)
        posterior = np.where(labels.spread(evidence.has_gold), gold, posterior)
        is_tested = given.is_prediction & labels.spread((evidence.sources > 0) | evidence.has_gold)
        expected = (prior * logs).sum(axis=0)
        curvature = is_tested * ((prior * logs**2).sum(axis=0) - expected**2)
        gradient = is_tested * ((posterior * logs).sum(axis=0) - expected)
        return given.is_prediction.astype(logs.dtype), curvature, gradient + temperature * curvature

    def probabilities(self, evidence: Evidence, correlation: Floats | float) -> Probabilities:
        """Multiply what the labels that name a class say by the soft labels' pool, and by the prior."""
        given, weight = self._given(evidence), _weight(evidence.table)
        plain, of_plain = self.plain(evidence)
        by_classes = plain.probabilities(of_plain, correlation)
        soft = GAIN * evidence.total(weight * given.is_soft * given.logs) / (evidence.total(weight) + RESERVE)
        prior = self._prior(evidence, given) / (1 + FADING * evidence.sources)
        value = softmax(np.log(np.maximum(by_classes.value, TINY)) + soft + prior)
        return Probabilities(value, _LEVERAGE * spread(value))

    def _moments(self, pairs: PairInputs) -> _Moments:
        k = self.classes
        return _Moments(pairs.moments[:k], pairs.moments[k : 2 * k], *pairs.moments[2 * k :])

    def _correlation(self, pairs: PairInputs) -> Floats:
        """Return r: Pearson's, so that a shared leaning is no skill, and shrunk toward what trust suggests."""
        sums = self._moments(pairs)
        count = np.maximum(sums.compared, 1)

        def centred(products: Floats, first: Floats, second: Floats) -> Floats:
            about_means: Floats = products - (first * second).sum(axis=0) / count
            return about_means

        own_spread = centred(sums.own_squares, sums.own, sums.own) + _LEAST_SPREAD
        others_spread = centred(sums.others_squares, sums.others, sums.others) + _LEAST_SPREAD
        measured = centred(sums.cross, sums.own, sums.others) / np.sqrt(own_spread * others_spread)
        expected = PRIOR_CORRELATION * lead_of(pairs.trust[:, 0])
        shrunk = ((count - 1) * measured + PRIOR_LABELS * np.clip(expected, 0, _MOST_EXPECTED)) / (
            count - 1 + PRIOR_LABELS
        )
        correlation: Floats = np.clip(shrunk, *_CORRELATIONS)
        return correlation

    def update_pairs(self, pairs: PairInputs) -> PairUpdate:
        """Add r and τ to the plain model's tables. A model's mistakes teach nothing of the annotators' challenge."""
        update, sums, correlation = self._plain.update_pairs(pairs), self._moments(pairs), self._correlation(pairs)
        temperature = (sums.pull + TEMPERATURE_PRECISION) / (sums.curvature + TEMPERATURE_PRECISION)
        table = np.empty((self.sizes.table, *update.table.shape[1:]), update.table.dtype)
        table[_CORRELATION] = correlation
        table[_TEMPERATURE] = np.clip(temperature, *_TEMPERATURES)
        table[_OWN_ROWS:] = update.table
        as_annotator = 1 - sums.predictions / np.maximum(pairs.given.sum(axis=0), 1)
        return update._replace(table=table, challenge_terms=as_annotator * update.challenge_terms)

    def table_drift(self, old: Floats, new: Floats) -> Floats:
        """Add about what the changes of w and τ can do to log odds."""
        of_weight = np.abs(np.log(_weight(new) / _weight(old)))
        of_temperature = _USUAL_LOG_ODDS * np.abs(new[_TEMPERATURE] - old[_TEMPERATURE])
        drift: Floats = self._plain.table_drift(old[_OWN_ROWS:], new[_OWN_ROWS:]) + of_weight + of_temperature
        return drift

    def confusion(self, pairs: PairInputs) -> Floats:
        """Return the plain model's, as do all that follow."""
        return self._plain.confusion(pairs)

    def first_challenge(self, frame: Floats) -> Floats:
        return self._plain.first_challenge(frame)

    def challenge_target(self, contexts: ContextInputs) -> Floats:
        return self._plain.challenge_target(contexts)

    def step_challenge(self, contexts: ContextInputs, velocity: Floats) -> Step:
        return self._plain.step_challenge(contexts, velocity)

    def census(self, contexts: ContextInputs) -> Floats:
        return self._plain.census(contexts)

    def reads_census(self, given: Floats, runs: Segments, census: Floats) -> Bools:
        return self._plain.reads_census(given, runs, census)

    def balance(self, contexts: ContextInputs) -> Floats:
        return self._plain.balance(contexts)
