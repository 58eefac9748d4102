"""Score classes and ratings against gold, beside majority vote."""

from collections.abc import Mapping, Sequence
from typing import IO, cast

import numpy as np

from streamctx.core.label_types import LabelType
from streamctx.core.messages import Posterior
from streamctx.core.values import class_key, is_number, spelling
from streamctx.labeltypes.base.metrics import OURS, Case, GivenLabels, Metrics
from streamctx.labeltypes.categorical.scores import TIE_WITHIN, ClassScores, class_scores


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
        from streamctx.labeltypes.categorical.plot import plot_reliability  # needs an extra

        plot_reliability(scores, file, image_format)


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
            least = max(by_class.values()) - TIE_WITHIN
            likeliest = [level_of[class_key(name)] for name, probability in by_class.items() if probability >= least]
            errors.append(np.abs(np.array(likeliest) - level_of[class_key(truth)]).mean())
    return float(np.mean(errors)) if errors else None


METRICS = ClassMetrics()
