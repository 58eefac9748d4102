"""The reliability plot. Importing this needs matplotlib, from the `plot` extra."""

from collections.abc import Mapping
from typing import IO

from matplotlib.figure import Figure

from streamctx.labeltypes.categorical.scores import ClassScores


def plot_reliability(methods: Mapping[str, ClassScores], file: IO[bytes], image_format: str) -> None:
    """Draw each method's accuracy against its confidence. A marker's area is its share of the items."""
    figure = Figure(figsize=(5.5, 5.5), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.6", linestyle="--", linewidth=1, label="perfect calibration")
    for name, scores in methods.items():
        confidence, accuracy = [b.confidence for b in scores.bins], [b.accuracy for b in scores.bins]
        (line,) = axes.plot(confidence, accuracy, linewidth=1.2, label=f"{name} (ECE {scores.ece:.3f})")
        areas = [8 + 500 * b.n_items / scores.n_items for b in scores.bins]
        axes.scatter(confidence, accuracy, areas, color=line.get_color(), alpha=0.6, clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Confidence", ylabel="Share of items that are right", aspect="equal")
    axes.set_title("Reliability (marker area: share of items)", pad=14)
    axes.legend(loc="upper left", frameon=False)
    figure.savefig(file, format=image_format, dpi=150)
