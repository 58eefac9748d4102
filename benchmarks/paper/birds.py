"""Birds of CUB-200: attributes are contexts, images are items, and three labels must recover the vote of five."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.cases import Case, DataError, label_events, load
from benchmarks.paper.methods import CLASSES, METHODS, Trial, add_legend, draw, estimate, means, truth_errors
from benchmarks.report import Report
from streamctx.core.columns.arrays import Floats, Ints
from streamctx.core.events import Column

_SHOWN = 3  # labels an item
_CUB_COLUMNS = "image_id attribute_id is_present certainty_id worker_id"


@dataclass(frozen=True)
class Size:
    """How much of the data a trial uses; the defaults are the paper's."""

    images: int = 10
    annotators: int = 10
    contexts: int = 17


SWEEPS = {"images": (1, 2, 3, 5, 10, 20, 50), "annotators": (3, 5, 10, 20, 40), "contexts": (2, 5, 17, 50, 150)}


@dataclass(frozen=True)
class Birds:
    """Labels as numbers, with the vote of all labels of each one's item: 0, 1, or 0.5 for a tie."""

    attribute: Ints
    image: Ints
    annotator: Ints
    label: Ints
    vote: Floats

    @classmethod
    def of(cls, attribute: Ints, image: Ints, annotator: Ints, label: Ints) -> "Birds":
        """Work out the votes. Of an annotator's repeated answers, the first counts."""
        _, item = np.unique(attribute * (image.max() + 1) + image, return_inverse=True)
        _, rows = np.unique(item * (annotator.max() + 1) + annotator, return_index=True)
        lead = np.bincount(item[rows], 2 * label[rows] - 1)
        return cls(attribute[rows], image[rows], annotator[rows], label[rows], (np.sign(lead)[item[rows]] + 1) / 2)

    def case(self, rows: Ints) -> Case:
        """Return some labels as a case. Items on which the vote is tied have no gold."""
        columns = [list(map(str, part[rows])) for part in (self.attribute, self.image, self.annotator, self.label)]
        votes = zip(columns[0], columns[1], self.vote[rows].tolist(), strict=True)
        gold = {(attribute, image): CLASSES[int(vote)] for attribute, image, vote in votes if vote != 0.5}
        return Case("birds", label_events(*map(Column.of, columns)), gold, classes=CLASSES)


def read_cub(path: Path) -> Birds:
    """Read attributes/labels.txt of CUB-200 (2010), which has a line for each answer of each worker."""
    try:
        table = np.loadtxt(path, np.int64, ndmin=2)
    except (OSError, ValueError) as error:
        raise DataError(f"cannot read {path} as lines of whole numbers, `{_CUB_COLUMNS}`: {error}") from None
    if table.shape[1] != len(_CUB_COLUMNS.split()) or table.min() < 0 or table[:, 2].max() > 1:
        raise DataError(f"{path} must have lines of `{_CUB_COLUMNS}`, with is_present 0 or 1")
    return Birds.of(table[:, 1], table[:, 0], table[:, 4], table[:, 2])


def read_case(directory: Path) -> Birds:
    """Read birds from a case directory."""
    labels = load(directory).labels
    names = (
        Column.of(part.tolist()).codes.astype(np.int64) for part in (labels.context, labels.item, labels.annotator)
    )
    attribute, image, annotator = names
    return Birds.of(attribute, image, annotator, labels.label.numbers(lambda label: label == CLASSES[1]))


def sample(birds: Birds, size: Size, rng: np.random.Generator) -> Case:
    """Draw attributes and images, keep their busiest annotators, and show three of each item's labels at most."""
    rows = np.arange(len(birds.label))
    for part, number in ((birds.attribute, size.contexts), (birds.image, size.images)):
        present = np.flatnonzero(np.bincount(part[rows]))
        rows = rows[np.isin(part[rows], rng.permutation(present)[:number])]
    annotators, counts = np.unique(birds.annotator[rows], return_counts=True)
    busiest = annotators[np.lexsort((rng.random(len(counts)), -counts))[: size.annotators]]
    return birds.case(rows[np.isin(birds.annotator[rows], busiest)]).thinned(_SHOWN, rng)


def trials(birds: Birds, size: Size, seeds: int) -> list[Trial]:
    """Return the truth errors for each seed from 0."""
    cases = [case for seed in range(seeds) if (case := sample(birds, size, np.random.default_rng(seed))).gold]
    if not cases:
        raise DataError("the birds' votes are all tied, so there is no truth to score")
    return [truth_errors(case, estimate(case)) for case in cases]


def run(report: Report, birds: Birds, seeds: int) -> None:
    """Vary each size in turn, as far as the data allows."""
    parts = {"images": birds.image, "annotators": birds.annotator, "contexts": birds.attribute}
    most = {field: len(np.unique(part)) for field, part in parts.items()}
    default = Size(**{field: min(value, most[field]) for field, value in vars(Size()).items()})
    figure = Figure(figsize=(12, 4), layout="constrained")
    for (field, values), axes in zip(SWEEPS.items(), figure.subplots(1, len(SWEEPS), sharey=True), strict=True):
        possible = sorted({min(value, most[field]) for value in values})
        axes.set(xscale="log", xlabel=field)
        draw(axes, {value: trials(birds, replace(default, **{field: value}), seeds) for value in possible})
    figure.axes[0].set_ylabel("error against the vote of all labels")
    add_legend(figure)
    report.plot("paper-birds", figure)
    everyone = replace(default, annotators=most["annotators"])
    sizes = dict.fromkeys([default, everyone, replace(everyone, contexts=most["contexts"])])
    rows = ([*vars(size).values(), *means(trials(birds, size, seeds)).values()] for size in sizes)
    report.table("birds", ["Images", "Annotators", "Contexts", *METHODS], rows)
