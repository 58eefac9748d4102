"""Accuracy, log loss and calibration for classes; error and coverage for real values; and all types together."""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import TypeAlias

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from streamctx.core.messages import Posterior
from streamctx.core.values import Value, as_reals, class_key, is_number, spelling
from streamctx.evaluation.rankings import RankScores, rank_scores
from streamctx.evaluation.texts import TextScores, medoid, text_scores

Key: TypeAlias = tuple[str, str]
"""A context and an item."""

_BINS = 10
_LEAST_PROBABILITY = 1e-6
_TIE = 1e-12
_NORMAL_90 = 1.6449


class Bin(msgspec.Struct):
    """The items whose confidence falls in one tenth of the range."""

    n_items: int
    confidence: float
    accuracy: float


class ClassScores(msgspec.Struct, omit_defaults=True):
    """A tie shares its credit; log loss clips at 1e-6; `ece` is the mean gap of `bins`, weighted by their items."""

    n_items: int
    accuracy: float
    log_loss: float
    ece: float
    bins: list[Bin]
    mae: float | None = None
    """For ratings, how far the likeliest level is from the gold one."""


class RealScores(msgspec.Struct, omit_defaults=True):
    """`coverage` is the share of gold numbers inside the 90% interval that `stddev` implies."""

    n_items: int
    rmse: float
    mae: float
    coverage: float | None = None


class Evaluation(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Scores by method, and counts of the gold items that could not be scored."""

    categorical: dict[str, ClassScores]
    real: dict[str, RealScores]
    pairwise: dict[str, RankScores] = {}
    text: dict[str, TextScores] = {}
    n_missing: int
    """Gold items with no posterior, or with one of another type or length."""
    n_pinned: int
    """Gold items whose posterior was pinned by gold, and so would flatter the model."""


def is_text(posterior: Posterior) -> bool:
    """Tell whether a posterior is a consensus text."""
    return isinstance(posterior.label, str) and not posterior.probabilities


def evaluate(
    posteriors: Iterable[Posterior],
    gold: Mapping[Key, Value],
    means: Mapping[Key, Sequence[float]] | None = None,
    compared: Container[str] = (),
    texts: Mapping[Key, Sequence[str]] | None = None,
) -> Evaluation:
    """Score posteriors beside majority vote and, where they are given, items' `means` and the medoid of their `texts`.

    The items of `compared` contexts are candidates. They are scored on their order, and their means are win rates.
    """
    classes: list[tuple[Posterior, str]] = []
    written: list[tuple[Posterior, str]] = []
    reals: list[tuple[Posterior, tuple[float, ...]]] = []
    ranked: list[tuple[Posterior, tuple[float, ...]]] = []
    n_pinned = 0
    for posterior in posteriors:
        if (truth := gold.get((posterior.context, posterior.item))) is None:
            continue
        if "gold" in posterior.flags:
            n_pinned += 1
        elif is_text(posterior):
            written.append((posterior, str(truth)))
        elif posterior.probabilities:
            if not isinstance(truth, tuple):
                classes.append((posterior, spelling(truth)))
        elif len(numbers := as_reals(truth)) == np.size(posterior.label):
            (ranked if posterior.context in compared else reals).append((posterior, numbers))
    return Evaluation(
        categorical=_of_classes(classes) if classes else {},
        real=_of_reals(reals, means) if reals else {},
        pairwise=_of_candidates(ranked, means) if ranked else {},
        text=_of_texts(written, texts) if written else {},
        n_missing=len(gold) - len(classes) - len(reals) - len(ranked) - len(written) - n_pinned,
        n_pinned=n_pinned,
    )


def _of_classes(cases: list[tuple[Posterior, str]]) -> dict[str, ClassScores]:
    beliefs = {"streamctx": [p.probabilities or {} for p, _ in cases]}
    if any(p.votes for p, _ in cases):  # an item that has only a prediction ties
        beliefs["majority vote"] = [_shares(p.votes or dict.fromkeys(p.probabilities or (), 1)) for p, _ in cases]
    scores = {}
    for method, believed in beliefs.items():
        scores[method] = class_scores([(belief, truth) for belief, (_, truth) in zip(believed, cases, strict=True)])
        scores[method].mae = _level_error(cases, believed)
    return scores


def _of_reals(
    cases: list[tuple[Posterior, tuple[float, ...]]], means: Mapping[Key, Sequence[float]] | None
) -> dict[str, RealScores]:
    truths = [truth for _, truth in cases]
    stddevs = [np.broadcast_to(p.stddev or 0.0, len(truth)) for p, truth in cases]
    scores = {"streamctx": real_scores([p.label for p, _ in cases], truths, stddevs)}
    if means is not None:
        scores["mean"] = real_scores([means[p.context, p.item] for p, _ in cases], truths)
    return scores


def _of_candidates(
    cases: list[tuple[Posterior, tuple[float, ...]]], win_rates: Mapping[Key, Sequence[float]] | None
) -> dict[str, RankScores]:
    order = {(p.context, p.item): truth[0] for p, truth in cases}
    scores = {"streamctx": rank_scores({(p.context, p.item): np.asarray(p.label).item() for p, _ in cases}, order)}
    if win_rates is not None:
        scores["win rate"] = rank_scores({key: win_rates.get(key, [0.5])[0] for key in order}, order)
    return scores


def _of_texts(cases: list[tuple[Posterior, str]], texts: Mapping[Key, Sequence[str]] | None) -> dict[str, TextScores]:
    truths = [truth for _, truth in cases]
    scores = {"streamctx": text_scores([str(p.label) for p, _ in cases], truths)}
    if texts is not None:
        scores["medoid"] = text_scores([medoid(texts[p.context, p.item]) for p, _ in cases], truths)
    return scores


def _shares(votes: Mapping[str, int]) -> dict[str, float]:
    total = sum(votes.values()) or 1
    return {name: number / total for name, number in votes.items()}


def _level_error(classes: list[tuple[Posterior, str]], beliefs: list[dict[str, float]]) -> float | None:
    """Return the mean distance of the likeliest levels from the gold, over the items that are ratings."""
    errors = []
    for (posterior, truth), belief in zip(classes, beliefs, strict=True):
        if posterior.mean is None:
            continue
        names = list(posterior.probabilities or ())
        if all(map(is_number, [truth, *names])):
            level_of = {class_key(name): float(name) for name in [truth, *names]}
        else:
            level_of = {class_key(name): place for place, name in enumerate(names)}
        if class_key(truth) in level_of:
            least = max(belief.values()) - _TIE
            likeliest = [level_of[class_key(name)] for name, probability in belief.items() if probability >= least]
            errors.append(np.abs(np.array(likeliest) - level_of[class_key(truth)]).mean())
    return float(np.mean(errors)) if errors else None


def class_scores(cases: Sequence[tuple[Mapping[str, float], str]]) -> ClassScores:
    """Score pairs of class probabilities and the true class.

    >>> class_scores([({"cat": 0.75, "dog": 0.25}, "Cat"), ({"cat": 0.5, "dog": 0.5}, "dog")]).accuracy
    0.75
    """
    confidence, of_truth, credit = np.array([_outcome(*case) for case in cases]).T
    place = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    members = [place == number for number in np.unique(place)]
    bins = [Bin(int(rows.sum()), float(confidence[rows].mean()), float(credit[rows].mean())) for rows in members]
    return ClassScores(
        n_items=len(cases),
        accuracy=float(credit.mean()),
        log_loss=float(-np.log(np.maximum(of_truth, _LEAST_PROBABILITY)).mean()) + 0.0,
        ece=sum(b.n_items * abs(b.confidence - b.accuracy) for b in bins) / len(cases),
        bins=bins,
    )


def _outcome(probabilities: Mapping[str, float], truth: str) -> tuple[float, float, float]:
    """Return the confidence, the probability of the truth, and the credit for the answer."""
    if truth not in probabilities:
        truth = next((name for name in probabilities if class_key(name) == class_key(truth)), truth)
    confidence = max(probabilities.values())
    best = [name for name, probability in probabilities.items() if probability >= confidence - _TIE]
    return confidence, probabilities.get(truth, 0.0), (truth in best) / len(best)


def real_scores(
    estimates: Sequence[ArrayLike], truths: Sequence[ArrayLike], stddevs: Sequence[ArrayLike] | None = None
) -> RealScores:
    """Score numbers or vectors, with every number counting alike."""
    errors = np.abs(np.hstack(estimates) - np.hstack(truths))
    coverage = None if stddevs is None else float(np.mean(errors <= _NORMAL_90 * np.hstack(stddevs)))
    return RealScores(len(truths), float(np.sqrt(np.mean(errors**2))), float(errors.mean()), coverage)
