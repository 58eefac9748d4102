"""Real-valued cases: error beside the mean's and the median's, and how often the standard deviation covers gold."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from scipy.special import ndtri

from benchmarks.accuracy.categorical import STREAM
from benchmarks.cases import Case
from benchmarks.fitting import Posteriors, fit, published
from benchmarks.report import Report
from streamctx.arrays import Floats
from streamctx.evaluation.scores import Key, real_scores
from streamctx.values import as_reals

LEVELS = (0.5, 0.9, 0.95)


@dataclass(frozen=True)
class Errors:
    """RMSEs over all the numbers of a case's gold, and the share of them inside the interval of each level."""

    robust: float
    mean: float
    median: float
    stream: float
    unshared: float
    coverage: dict[float, float]

    @property
    def ratio(self) -> float:
        """The default model's RMSE over the plain mean's."""
        return self.robust / self.mean


def measure(case: Case) -> Errors:
    """Fit and score a scalar or vector case."""
    truths = [as_reals(truth) for truth in case.gold.values() if truth is not None]
    given: dict[Key, list[tuple[float, ...]]] = defaultdict(list)
    for key, label in zip(case.keys.tolist(), case.labels.label.tolist(), strict=True):
        if label is not None:
            given[key].append(as_reals(label))

    def plain(average: Callable[..., Any]) -> float:
        return real_scores([average(given[key], axis=0) for key in case.gold], truths).rmse

    def fitted(posteriors: Posteriors) -> float:
        return real_scores([posteriors[key].label for key in case.gold], truths).rmse

    default = published(fit(case))
    miss: Floats = np.abs(np.hstack([default[key].label for key in case.gold]) - np.hstack(truths))
    stddev: Floats = np.hstack([default[key].stddev or 0.0 for key in case.gold])
    return Errors(
        robust=fitted(default),
        mean=plain(np.mean),
        median=plain(np.median),
        stream=fitted(published(fit(case, stream=STREAM))),
        unshared=fitted(published(fit(case, share_trust=False))),
        coverage={level: float(np.mean(miss <= ndtri((1 + level) / 2) * stddev)) for level in LEVELS},
    )


def show(report: Report, name: str, groups: dict[str, list[Case]]) -> None:
    """Tabulate the cases, and the mean of each group that has several."""
    rows: list[list[object]] = []
    for group, cases in groups.items():
        measured, ratios = list(map(measure, cases)), []
        for case, errors in zip(cases, measured, strict=True):
            ratios.append(
                [rmse / errors.mean for rmse in (errors.robust, errors.median, errors.stream, errors.unshared)]
            )
            rows.append(
                [case.name, f"{errors.robust:.4g}", *ratios[-1], *map("{:.0%}".format, errors.coverage.values())]
            )
        if len(cases) > 1:
            rows.append([f"**{group}**", None, *map(fmean, zip(*ratios, strict=True)), *[None] * len(LEVELS)])
    header = ["Case", "RMSE", "Ratio to the mean's", "The median's", "As a stream", "Trust not shared"]
    report.table(name, [*header, *(f"In the {level:.0%} interval" for level in LEVELS)], rows)
