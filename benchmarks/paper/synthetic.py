"""Crowds drawn from the published model itself, so that truth and expertise are both known."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from matplotlib.figure import Figure

from benchmarks.cases import Case, label_events
from benchmarks.paper.methods import (
    CLASSES,
    METHODS,
    Sweep,
    Trial,
    add_legend,
    column,
    draw,
    estimate,
    means,
    truth_errors,
)
from benchmarks.report import Report, standard_error, with_error
from streamctx.core.columns.arrays import Floats
from streamctx.core.events import Column
from streamctx.labeltypes.base.metrics import Key


@dataclass(frozen=True)
class Size:
    """The size of a crowd; the defaults are the paper's."""

    labels: int = 2  # an item
    items: int = 10  # a context
    annotators: int = 80
    contexts: int = 20


SWEEPS = {
    "labels": ("labels an item", (1, 2, 3, 5, 10)),
    "items": ("items a context", (2, 5, 10, 20, 50)),
    "annotators": ("annotators", (5, 20, 40, 80, 160)),
    "contexts": ("contexts", (2, 5, 10, 20, 50)),
}
MEASURES = ("truth error", "expertise RMSE")


def sample(size: Size, rng: np.random.Generator) -> tuple[Case, Floats]:
    """Return labels, and for each its annotator's specificity and sensitivity in its context."""
    right = np.eye(2, dtype=bool)
    shape, scale = np.where(right, 4, 1), np.where(right, 1, 1 / 2)
    challenge = rng.gamma(shape, scale, (size.contexts, 1, 2, 2))
    trust = rng.gamma(shape, scale, (1, size.annotators, 2, 2))
    alpha = challenge + trust + 1
    says_one = rng.beta(alpha[..., 1], alpha[..., 0])  # (context, annotator, true class)

    context = np.repeat(np.arange(size.contexts), size.items)
    truth = (rng.random(len(context)) < rng.random(size.contexts)[context]).astype(int)
    item = np.repeat(np.arange(len(context)), size.labels)
    annotator = rng.random((len(context), size.annotators)).argsort(axis=1)[:, : size.labels].ravel()
    label = rng.random(len(item)) < says_one[context[item], annotator, truth[item]]

    names = (Column.of(list(map(str, numbers))) for numbers in (context[item], item, annotator, label.astype(int)))
    gold: dict[Key, str] = {(str(c), str(i)): CLASSES[z] for i, (c, z) in enumerate(zip(context, truth, strict=True))}
    expertise = np.stack([1 - says_one[..., 0], says_one[..., 1]], axis=-1)
    return Case("synthetic", label_events(*names), gold, classes=CLASSES), expertise[context[item], annotator]


@cache
def trial(size: Size, seed: int) -> tuple[Trial, Trial]:
    """Return the truth errors, and the expertise RMSEs over the (context, annotator) pairs that have a label."""
    case, expertise = sample(size, np.random.default_rng(seed))
    estimates = estimate(case, expertise=True)
    pairs = Column.of(list(zip(case.labels.context.tolist(), case.labels.annotator.tolist(), strict=True)))
    _, once = np.unique(pairs.codes, return_index=True)
    rmse = {
        method: float(np.sqrt(np.mean((found.expertise - expertise)[once] ** 2)))
        for method, found in estimates.items()
        if len(found.expertise)
    }
    return truth_errors(case, estimates), rmse


def trials(size: Size, seeds: int) -> tuple[list[Trial], list[Trial]]:
    """Return both measures for each seed from 0."""
    results = [trial(size, seed) for seed in range(seeds)]
    return [errors for errors, _ in results], [rmse for _, rmse in results]


def run(report: Report, seeds: int) -> None:
    """Measure the defaults, then vary each size in turn."""
    errors, rmse = trials(Size(), seeds)
    report.table(
        "synthetic-defaults",
        ["Method", "Truth error", "Standard error", "Against MV", "Expertise RMSE"],
        (
            [
                method,
                means(errors)[method],
                standard_error(column(errors, method)),
                None if method == "MV" else with_error(column(errors, method) - column(errors, "MV")),
                means(rmse).get(method),
            ]
            for method in METHODS
        ),
    )

    figure, rows = Figure(figsize=(12, 6.4), layout="constrained"), []
    panels = figure.subplots(2, len(SWEEPS), sharey="row", sharex="col")
    for (field, (title, values)), pair in zip(SWEEPS.items(), panels.T, strict=True):
        results = {value: trials(replace(Size(), **{field: value}), seeds) for value in values}
        for place, axes in enumerate(pair):
            sweep: Sweep = {value: measures[place] for value, measures in results.items()}
            axes.set_xscale("log")
            draw(axes, sweep)
        pair[1].set_xlabel(title)
        rows += [[f"{title}: {value}", *_summary(both[0]), *_summary(both[1])] for value, both in results.items()]
    for axes, measure in zip(panels[:, 0], MEASURES, strict=True):
        axes.set_ylabel(measure)
    add_legend(figure)
    report.plot("paper-synthetic", figure)
    header = ["Varied", "Error: best baseline", "MB", "robust", "RMSE: best baseline", "MB", "robust"]
    report.table("synthetic-sweeps", header, rows)


def _summary(measured: list[Trial]) -> list[object]:
    """Return the best baseline, majority vote included, and the two models."""
    found = means(measured)
    ours = [found.pop("MB"), found.pop("robust")]
    best = min(found, key=found.__getitem__)
    return [f"{found[best]:.3f} ({best})", *ours]
