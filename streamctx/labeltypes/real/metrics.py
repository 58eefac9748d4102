"""Score numbers and vectors against gold, beside the mean of the labels."""

from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from streamctx.core.values import as_reals
from streamctx.labeltypes.base.metrics import OURS, Case, GivenLabels, Metrics

_NORMAL_90 = 1.6449


class RealScores(msgspec.Struct, omit_defaults=True):
    """`coverage` is the share of gold numbers inside the 90% interval that `stddev` implies."""

    n_items: int
    rmse: float
    mae: float
    coverage: float | None = None


def real_scores(
    estimates: Sequence[ArrayLike], truths: Sequence[ArrayLike], stddevs: Sequence[ArrayLike] | None = None
) -> RealScores:
    """Score numbers or vectors, with every number counting alike."""
    errors = np.abs(np.hstack(estimates) - np.hstack(truths))
    coverage = None if stddevs is None else float(np.mean(errors <= _NORMAL_90 * np.hstack(stddevs)))
    return RealScores(len(truths), float(np.sqrt(np.mean(errors**2))), float(errors.mean()), coverage)


def _numbers(case: Case) -> ArrayLike:
    return np.asarray(case.posterior.label)


def _true_numbers(case: Case) -> tuple[float, ...]:
    assert case.truth is not None
    return as_reals(case.truth)


class RealMetrics(Metrics[RealScores]):
    """Gold of another length than its posterior is not scored."""

    columns = (("rmse", "RMSE", ".5g"), ("mae", "MAE", ".5g"), ("coverage", "in 90%", ".4f"))

    def can_score(self, case: Case) -> bool:
        return not isinstance(case.posterior.label, str) and len(_true_numbers(case)) == np.size(_numbers(case))

    def score(self, cases: Sequence[Case], labels: GivenLabels | None) -> dict[str, RealScores]:
        truths = list(map(_true_numbers, cases))
        stddevs = [np.broadcast_to(case.posterior.stddev or 0.0, np.size(_numbers(case))) for case in cases]
        scores = {OURS: real_scores(list(map(_numbers, cases)), truths, stddevs)}
        if labels is not None:
            scores["mean"] = real_scores([np.mean(labels[case.key], axis=0) for case in cases], truths)
        return scores


METRICS = RealMetrics()
