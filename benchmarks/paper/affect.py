"""Headline affect: the same labels with the emotion as context, and with the headline as context."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.cases import Case, load
from benchmarks.paper.methods import METHODS, Sweep, add_legend, draw, estimate, means, truth_errors
from benchmarks.report import Report

_CONTEXTS = ("emotion", "headline")
_TABULATED = (1, 2, 3, 5)


def by_labels_an_item(case: Case, seeds: int) -> Sweep:
    """Return the truth errors on random samples of each size. The whole set needs only one trial."""
    most, sweep = int(np.bincount(case.keys.codes).max()), {}
    for labels in range(1, most + 1):
        samples = (case.thinned(labels, np.random.default_rng(seed)) for seed in range(1 if labels == most else seeds))
        sweep[labels] = [truth_errors(sample, estimate(sample)) for sample in samples]
    return sweep


def run(report: Report, data: Path, seeds: int) -> None:
    """Vary the labels an item, under both choices of context."""
    figure, rows = Figure(figsize=(11, 4.4), layout="constrained"), []
    for context, axes in zip(_CONTEXTS, figure.subplots(1, 2, sharey=True), strict=True):
        sweep = by_labels_an_item(load(data / "multi" / f"affect-by-{context}"), seeds)
        draw(axes, sweep)
        axes.set(title=f"{context} as context", xlabel="labels an item")
        shown = [labels for labels in sweep if labels in _TABULATED or labels == max(sweep)]
        rows += [[context, labels, *means(sweep[labels]).values()] for labels in shown]
    figure.axes[0].set_ylabel("truth error")
    add_legend(figure)
    report.plot("paper-affect", figure)
    report.table("affect", ["Context", "Labels an item", *METHODS], rows)
