"""Score classes and ratings against gold, beside majority vote."""

from collections.abc import Mapping, Sequence
from typing import IO, cast

import msgspec
import numpy as np

from streamctx.core.label_types import LabelType
from streamctx.core.messages import Posterior
from streamctx.core.values import class_key, is_number, spelling
from streamctx.labeltypes.base.metrics import OURS, Case, GivenLabels, Metrics

_BINS = 10
_LEAST_PROBABILITY = 1e-6
_TIE_WITHIN = 1e-12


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
    best = [name for name, probability in probabilities.items() if probability >= confidence - _TIE_WITHIN]
    return confidence, probabilities.get(truth, 0.0), (truth in best) / len(best)


class ClassMetrics(Metrics[ClassScores]):
    """Ratings are also scored on their distance from the gold level."""

    columns = (
        ("accuracy", "accuracy", ".4f"),
        ("log_loss", "log loss", ".4f"),
        ("ece", "ECE", ".4f"),
        ("mae", "MAE", ".4f"),
    )
    can_plot = True

    def gold_type(self, label_type: LabelType) -> LabelType:
        """Read levels as plain classes, which need no declared order."""
        return "categorical"

    def can_score(self, case: Case) -> bool:
        return bool(case.posterior.probabilities) and not isinstance(case.truth, tuple)

    def score(self, cases: Sequence[Case], labels: GivenLabels | None) -> dict[str, ClassScores]:
        posteriors = [case.posterior for case in cases]
        truths = [spelling(cast("str | float", case.truth)) for case in cases]
        methods = {OURS: [posterior.probabilities or {} for posterior in posteriors]}
        if any(posterior.votes for posterior in posteriors):
            methods["majority vote"] = list(map(_vote_shares, posteriors))
        scores = {}
        for method, probabilities in methods.items():
            scores[method] = class_scores(list(zip(probabilities, truths, strict=True)))
            scores[method].mae = _level_error(posteriors, truths, probabilities)
        return scores

    def plot(self, scores: Mapping[str, ClassScores], file: IO[bytes], image_format: str) -> None:
        """Draw each method's accuracy against its confidence. A marker's area is its share of the items."""
        from matplotlib.figure import Figure  # from the `plot` extra

        figure = Figure(figsize=(5.5, 5.5), layout="constrained")
        axes = figure.subplots()
        axes.plot([0, 1], [0, 1], color="0.6", linestyle="--", linewidth=1, label="perfect calibration")
        for name, own in scores.items():
            confidence, accuracy = [b.confidence for b in own.bins], [b.accuracy for b in own.bins]
            (line,) = axes.plot(confidence, accuracy, linewidth=1.2, label=f"{name} (ECE {own.ece:.3f})")
            areas = [8 + 500 * b.n_items / own.n_items for b in own.bins]
            axes.scatter(confidence, accuracy, areas, color=line.get_color(), alpha=0.6, clip_on=False)
        axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Confidence", ylabel="Share of items that are right", aspect="equal")
        axes.set_title("Reliability (marker area: share of items)", pad=14)
        axes.legend(loc="upper left", frameon=False)
        figure.savefig(file, format=image_format, dpi=150)


def _vote_shares(posterior: Posterior) -> dict[str, float]:
    """Return each class's share of the votes. An item that has only a prediction ties."""
    votes = posterior.votes or dict.fromkeys(posterior.probabilities or (), 1)
    total = sum(votes.values()) or 1
    return {name: number / total for name, number in votes.items()}


def _level_error(posteriors: list[Posterior], truths: list[str], probabilities: list[dict[str, float]]) -> float | None:
    """Return the mean distance of the likeliest levels from the gold, over the items that are ratings."""
    errors = []
    for posterior, truth, by_class in zip(posteriors, truths, probabilities, strict=True):
        if posterior.mean is None:
            continue
        names = list(posterior.probabilities or ())
        if all(map(is_number, [truth, *names])):
            level_of = {class_key(name): float(name) for name in [truth, *names]}
        else:
            level_of = {class_key(name): place for place, name in enumerate(names)}
        if class_key(truth) in level_of:
            least = max(by_class.values()) - _TIE_WITHIN
            likeliest = [level_of[class_key(name)] for name, probability in by_class.items() if probability >= least]
            errors.append(np.abs(np.array(likeliest) - level_of[class_key(truth)]).mean())
    return float(np.mean(errors)) if errors else None


METRICS = ClassMetrics()
