"""A second crowd for the speed of files, on which Crowd-Kit converges in a few iterations and so is a harder peer.

Every item has five labels, from annotators who are drawn with replacement by a heavy-tailed activity. Each annotator
has one accuracy in all contexts, and their mistakes fall evenly on the other classes.
"""

import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np

_LABELS_AN_ITEM = 5
_ANNOTATORS = 2000


class Shape(NamedTuple):
    contexts: int = 50
    classes: int = 2
    prefix: str = "x"  # of every name; with none, all names are integers


def shapes(labels: int) -> dict[str, Shape]:
    """Return the shapes to measure, by title."""
    return {
        "integer ids": Shape(prefix=""),
        "text ids": Shape(),
        "10 classes": Shape(classes=10),
        f"{labels // 50:,} contexts": Shape(contexts=labels // 50),
    }


def write_csv(shape: Shape, labels: int, path: Path, rng: np.random.Generator) -> Path:
    """Save a crowd of about so many labels."""
    n_items = labels // _LABELS_AN_ITEM
    item = np.arange(n_items).repeat(_LABELS_AN_ITEM)
    activity = rng.pareto(1.5, _ANNOTATORS) + 1
    annotator = rng.choice(_ANNOTATORS, len(item), p=activity / activity.sum())
    is_wrong = rng.random(len(item)) > rng.beta(7, 3, _ANNOTATORS)[annotator]
    truth = rng.integers(0, shape.classes, n_items)[item]
    label = (truth + is_wrong * rng.integers(1, shape.classes, len(item))) % shape.classes
    columns = {"context": item % shape.contexts, "item": item, "annotator": annotator, "label": label}
    names = ([f"{shape.prefix}{number}" for number in column.tolist()] for column in columns.values())
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(zip(*names, strict=True))
    return path
