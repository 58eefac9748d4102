"""How many of gold's marks are found. A span must be exact; a box must overlap by half. Both need their class."""

from collections.abc import Sequence
from statistics import mode
from typing import Any

import msgspec
import numpy as np

from streamctx.core.values import class_key, from_marks
from streamctx.labeltypes.base.metrics import OURS, Case, GivenLabels, Metrics
from streamctx.labeltypes.marks.bank import GEOMETRIES
from streamctx.labeltypes.marks.clustering import candidates_of
from streamctx.labeltypes.marks.codec import Mark, Marks, read_marks
from streamctx.labeltypes.marks.constants import MARKS
from streamctx.labeltypes.marks.geometry import overlap


class MarkScores(msgspec.Struct):
    """Shares of all the items' marks together."""

    n_items: int
    precision: float
    recall: float
    f1: float


def are_right(marks: Sequence[Mark], truth: Sequence[Mark]) -> list[bool]:
    """Tell which marks match one of the truth's. They are paired one to one, the closest first.

    >>> are_right([Mark((0, 0, 9, 9), "a"), Mark((0, 0, 10, 10), "A")], [Mark((0, 0, 10, 10), "a")])
    [False, True]
    """
    is_right, is_found = [False] * len(marks), [False] * len(truth)
    if not (marks and truth):
        return is_right
    extent, true_extent = (np.array([mark.extent for mark in side], float).T for side in (marks, truth))
    match = overlap(extent[:, :, None], true_extent[:, None])
    at, true_at = np.nonzero(match >= (1 if len(extent) == GEOMETRIES["spans"].numbers else MARKS.right_overlap))
    for _, own, true in sorted(zip(-match[at, true_at], at.tolist(), true_at.tolist(), strict=True)):
        if not (is_right[own] or is_found[true]) and _may_be_one_class(marks[own].name, truth[true].name):
            is_right[own] = is_found[true] = True
    return is_right


def _may_be_one_class(name: str, other: str) -> bool:
    return not (name and other) or class_key(name) == class_key(other)


def mark_scores(results: Sequence[Marks], truths: Sequence[Marks]) -> MarkScores:
    """Score each item's marks against its gold. Where there is nothing to count, a share is 1."""
    hits = sum(sum(are_right(marks, truth)) for marks, truth in zip(results, truths, strict=True))
    given, true = sum(map(len, results)), sum(map(len, truths))
    shares = (hits / total if total else 1.0 for total in (given, true, (given + true) / 2))
    return MarkScores(len(results), *shares)


def majority(labels: Sequence[Marks], label_type: str, *, keeps_ties: bool = False) -> Marks:
    """Return the candidates that most labels have, each with its commonest class and its commonest or mean extent."""
    geometry = GEOMETRIES[label_type]
    candidate = candidates_of(labels, [1] * len(labels), geometry)
    members: dict[int, list[Mark]] = {}
    for mark in sorted(mark for marks in labels for mark in marks):
        members.setdefault(candidate[mark], []).append(mark)
    kept = []
    for marks in (marks for marks in members.values() if 2 * len(marks) + keeps_ties > len(labels)):
        extents, names = zip(*marks, strict=True)
        extent = tuple(np.mean(extents, axis=0).tolist()) if geometry.is_continuous else mode(extents)
        kept.append(Mark(extent, mode(names)))
    return tuple(kept)


class MarksMetrics(Metrics[MarkScores]):
    """The baseline is the majority, over the same candidates."""

    columns = (("precision", "precision", ".4f"), ("recall", "recall", ".4f"), ("f1", "F1", ".4f"))

    def score(self, cases: Sequence[Case], labels: GivenLabels | None) -> dict[str, MarkScores]:
        truths = [read_marks(case.truth, str(case.posterior.type)) for case in cases]
        results = [_marks_in(case.posterior.label, str(case.posterior.type)) for case in cases]
        scores = {OURS: mark_scores(results, truths)}
        if labels is not None:
            votes = [majority(labels[case.key], str(case.posterior.type)) for case in cases]
            scores["majority vote"] = mark_scores(votes, truths)
        return scores


def _marks_in(published: Any, label_type: str) -> Marks:
    return read_marks(from_marks(published), label_type)


METRICS = MarksMetrics()
