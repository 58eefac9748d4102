"""Real-valued cases: error beside the mean's and the median's, and how often the standard deviation covers gold."""

from collections import defaultdict
from collections.abc import Callable
from statistics import fmean
from typing import Any

import numpy as np
from scipy.special import ndtri

from benchmarks.accuracy.categorical import STREAM
from benchmarks.cases import Case
from benchmarks.fitting import Posteriors, fit, published
from benchmarks.report import Report
from streamctx.core.columns.arrays import Floats
from streamctx.core.values import as_reals
from streamctx.labeltypes.base.metrics import Key
from streamctx.labeltypes.real.metrics import real_scores

_LEVELS = (0.5, 0.95)
_GOLD_GIVEN = 0.1  # the share of the gold that the engine gets, where the worth of gold is measured


def _truths(case: Case) -> list[tuple[float, ...]]:
    return [as_reals(truth) for truth in case.gold.values() if truth is not None]


def _estimates(case: Case, posteriors: Posteriors) -> list[Floats]:
    return [np.asarray(posteriors[key].label) for key in case.gold]


def rmse(case: Case, posteriors: Posteriors) -> float:
    """Return the error over all the numbers of the gold."""
    return real_scores(_estimates(case, posteriors), _truths(case)).rmse


def coverage(case: Case, posteriors: Posteriors, level: float) -> float:
    """Return the share of gold numbers inside the normal interval of this level."""
    miss: Floats = np.abs(np.hstack(_estimates(case, posteriors)) - np.hstack(_truths(case)))
    stddev: Floats = np.hstack([posteriors[key].stddev or 0.0 for key in case.gold])
    return float(np.mean(miss <= ndtri((1 + level) / 2) * stddev))


def plain_rmse(case: Case, average: Callable[..., Any]) -> float:
    """Return the error of an unweighted average of each item's labels."""
    given: dict[Key, list[tuple[float, ...]]] = defaultdict(list)
    for key, label in zip(case.keys.tolist(), case.labels.label.tolist(), strict=True):
        if label is not None:
            given[key].append(as_reals(label))
    return real_scores([average(given[key], axis=0) for key in case.gold], _truths(case)).rmse


def show(report: Report, name: str, groups: dict[str, list[Case]]) -> None:
    """Tabulate the cases, and the mean of each group that has several."""
    rows: list[list[object]] = []
    for group, cases in groups.items():
        ratios = []
        for case in cases:
            default = published(fit(case))
            variants = (
                rmse(case, published(engine)) for engine in (fit(case, stream=STREAM), fit(case, share_trust=False))
            )
            errors = np.array([rmse(case, default), *variants, plain_rmse(case, np.median)])
            ratios.append((errors / plain_rmse(case, np.mean)).tolist())
            covered = (f"{coverage(case, default, level):.0%}" for level in _LEVELS)
            rows.append([case.name, f"{errors[0]:.4g}", *ratios[-1], *covered])
        if len(cases) > 1:
            rows.append([f"**{group}**", None, *map(fmean, zip(*ratios, strict=True)), *[None] * len(_LEVELS)])
    header = ["Case", "RMSE", "Ratio to the mean's", "As a stream", "Trust not shared", "The median's"]
    report.table(name, [*header, *(f"In the {level:.0%} interval" for level in _LEVELS)], rows)


def gold(report: Report, cases: list[Case]) -> None:
    """Show what giving the engine some of the gold does for the other gold items."""
    rows = []
    for whole in cases:
        case, level = whole.with_gold_given(_GOLD_GIVEN, np.random.default_rng(0)), _LEVELS[-1]
        fits = [published(fit(given)) for given in (whole, case)]
        errors = (f"{rmse(case, posteriors):.4g}" for posteriors in fits)
        rows.append([case.name, *errors, *(f"{coverage(case, posteriors, level):.0%}" for posteriors in fits)])
    report.table("real-gold", ["Case", "RMSE", "With gold", f"In the {_LEVELS[-1]:.0%} interval", "With gold"], rows)
