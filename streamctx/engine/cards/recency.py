"""Annotators' recent accuracy, and falls in it: for each pair, and over an annotator's contexts on this instance.

Unlike a tally this depends on the order of labels, so it is worked out afresh from a bounded number of them: when it
is read, or a few at a time for cards that are published.
"""

from collections.abc import Callable

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Floats, Ints, get, totals
from streamctx.core.columns.grouping import numbered
from streamctx.core.columns.segments import Segments
from streamctx.core.events import moments
from streamctx.engine.cards.change_points import RECENT, SUSPICION, fall, recent_counts
from streamctx.engine.fit.fit import Fit
from streamctx.engine.fit.readings import Outcome
from streamctx.inference.protocols import Checks
from streamctx.inference.tally import Tally

RECENCY_ROWS = [Tally.RECENT_RIGHT, Tally.RECENT_WRONG, Tally.DRIFTED, Tally.DRIFTED_SINCE]

_LATEST, _EARLIER = 200, 400  # labels that are looked at: the last ones, and some spread over the rest
_EARLIER_IF_SUSPECT = 4000
_BASIS = [Tally.LABELS, Tally.COMPARED, Tally.ON_GOLD, Tally.CONFIRMED]
_UNHEEDED_LABELS = 1e-4  # the share by which counts may change before another look
_UNHEEDED_ACCURACY = 0.005
_SUBJECTS_AT_ONCE = 100
_SHORTLIST = 5  # annotators whose tallies are worked out, for each that may be looked at


class _Findings:
    """What has been found of the pairs, or the annotators, that have more labels than count as recent."""

    def __init__(self) -> None:
        self._bases: dict[int, Floats] = {}  # by node, some rows of its tally at the last look
        self._rows: dict[int, Floats] = {}

    def stalest(self, nodes: Ints, tally: Floats, most: int | None) -> tuple[Ints, Ints]:
        """Return those to look at now, which then count as up to date, and those that must wait."""
        unknown, basis = np.zeros(len(_BASIS)), tally[_BASIS]
        former = np.array([self._bases.get(node, unknown) for node in nodes.tolist()]).reshape(-1, len(_BASIS)).T
        *counts, confirmed = np.abs(basis - former)
        change, labels = np.max(counts, axis=0), tally[Tally.LABELS]
        stale = np.flatnonzero((change > _UNHEEDED_LABELS * labels) | (confirmed > _UNHEEDED_ACCURACY * labels))
        stale = stale[np.argsort(-change[stale], kind="stable")]
        chosen = stale[:most]
        self._bases.update(zip(nodes[chosen].tolist(), basis[:, chosen].T, strict=True))
        return nodes[chosen], nodes[stale[len(chosen) :]]

    def record(self, nodes: Ints, findings: Floats) -> None:
        self._rows.update(zip(nodes.tolist(), findings, strict=True))

    def rows(self, nodes: Ints, labels: Floats) -> Floats:
        """Return the rows of recency of nodes that now have so many labels."""
        rows = np.zeros((len(RECENCY_ROWS), len(nodes)))
        for at in np.flatnonzero(labels > RECENT).tolist():
            rows[:, at] = self._rows.get(int(nodes[at]), 0)
        return rows


class Recency:
    """Only labels that name a class can be checked."""

    def __init__(self, fit: Fit, tallies: Callable[[Ints], Floats]) -> None:
        """`tallies` gives those of pairs, as far as they are about checks."""
        self._fit, self._graph, self._tallies = fit, fit.graph, tallies
        self._of_pairs, self._of_annotators = _Findings(), _Findings()
        self._labels_seen: dict[int, float] = {}  # by annotator, when they were last up to date

    def _labels(self, pairs: Ints) -> Floats:
        has_classes = self._fit.has_classes(self._graph.pairs.context.take(pairs))
        labels: Floats = np.where(has_classes, self._fit.pairs.standing[Outcome.READABLE].take(pairs), 0.0)
        return labels

    def _labels_here(self, annotators: Ints) -> Floats:
        pairs, owner = self._graph.pairs.of_annotator.grouped(annotators)
        return totals(self._labels(pairs), owner, len(annotators))

    def of_pairs(self, pairs: Ints, tally: Floats) -> Floats:
        """Return pairs' `RECENCY_ROWS`, given the other rows of their tallies."""
        rows = self._of_pairs.rows(pairs, labels := self._labels(pairs))
        large = np.flatnonzero(labels > RECENT)
        annotators, place = numbered(self._graph.pairs.annotator.take(pairs[large]))
        is_all = self._labels_here(annotators).take(place) == labels[large]  # so only the annotator was looked at
        rows[:, large[is_all]] = self.of_annotators(annotators)[:, place[is_all]]
        is_all_recent = (labels <= RECENT) & self._fit.has_classes(self._graph.pairs.context.take(pairs))
        right = np.clip(tally[Tally.CONFIRMED], 0, tally[Tally.COMPARED])
        rows[:2, is_all_recent] = np.array([right, tally[Tally.COMPARED] - right])[:, is_all_recent]
        return rows

    def of_annotators(self, annotators: Ints) -> Floats:
        """Return the same over all of their contexts here."""
        return self._of_annotators.rows(annotators, self._labels_here(annotators))

    def examine(self, annotators: Ints, most: int | None = None) -> Ints:
        """Bring different annotators and their pairs up to date, or the `most` stalest of each. Return who is left."""
        labels = self._labels_here(annotators)
        annotators, labels = annotators[labels > RECENT], labels[labels > RECENT]
        if not len(annotators):
            return NO_ROWS
        seen = np.array([self._labels_seen.get(annotator, 0) for annotator in annotators.tolist()])
        order = np.argsort(-np.abs(labels - seen), kind="stable")
        listed = np.sort(order[: None if most is None else _SHORTLIST * most])
        left = self._examine(annotators[listed], labels[listed], most)
        done = listed[~np.isin(annotators[listed], left)]
        self._labels_seen.update(zip(annotators[done].tolist(), labels[done].tolist(), strict=True))
        return np.delete(annotators, done)

    def _examine(self, annotators: Ints, labels: Floats, most: int | None) -> Ints:
        graph = self._graph
        pairs, owner = graph.pairs.of_annotator.grouped(annotators)
        tally = self._tallies(pairs)
        stale, annotators_left = self._of_annotators.stalest(annotators, totals(tally, owner, len(annotators)), most)
        self._of_annotators.record(stale, self._look(*graph.pairs.of_annotator.grouped(stale)))

        is_part = (self._labels(pairs) > RECENT) & (self._labels(pairs) < labels.take(owner))
        stale_pairs, pairs_left = self._of_pairs.stalest(pairs[is_part], tally[:, is_part], most)
        self._of_pairs.record(stale_pairs, self._look(stale_pairs, np.arange(len(stale_pairs))))
        self._fit.updated.pairs.mark(np.concatenate([graph.pairs.of_annotator.members(stale), stale_pairs]))
        return np.union1d(annotators_left, graph.pairs.annotator.take(pairs_left))

    def _look(self, pairs: Ints, subject: Ints) -> Floats:
        """Given the pairs of subjects that are numbered from 0, return their recency: (subjects, rows)."""
        fit, labels = self._fit, self._fit.labels
        subject_of = np.zeros(self._graph.pairs.size if len(pairs) else 0, np.intp)
        subject_of[pairs] = subject
        rows = labels.of_pairs(pairs)
        items = labels.item.take(rows)
        rows = rows[
            labels.stands.take(rows) & ((fit.items.own_sources.take(items) > 1) | fit.items.has_gold.take(items))
        ]
        subjects = subject_of.take(labels.pair.take(rows))
        rows = rows[np.lexsort((labels.order.take(rows), moments(labels.time.take(rows)), subjects))]
        counts = Segments(np.bincount(subjects, minlength=subject.max(initial=-1) + 1))
        runs = np.split(rows, counts.start[1:])[: len(counts)]
        found = []
        for start in range(0, len(runs), _SUBJECTS_AT_ONCE):
            some = runs[start : start + _SUBJECTS_AT_ONCE]
            for run, looked_at in zip(some, self._checks(list(map(_thinned, some))), strict=True):
                found.append(self._finding(run, *looked_at))
        return np.array(found).reshape(-1, len(RECENCY_ROWS))

    def _finding(self, run: Ints, rows: Ints, checks: Checks) -> tuple[float, float, float, float]:
        """Take all of a subject's label rows in order, and those that were looked at."""
        if not len(rows):
            return 0, 0, 0, 0
        if fall(checks, SUSPICION) is None:
            return *recent_counts(checks), 0, 0
        [(rows, checks)] = self._checks([_thinned(run, _EARLIER_IF_SUSPECT)])
        place = fall(checks)
        since = 0 if place is None else moments(self._fit.labels.time[rows[[place]]])[0]
        return *recent_counts(checks), float(place is not None), float(since)

    def _checks(self, runs: list[Ints]) -> list[tuple[Ints, Checks]]:
        """Return those rows of each run that can be checked, and their checks."""
        labels, rows = self._fit.labels, np.concatenate(runs)
        items, pairs = labels.item.take(rows), labels.pair.take(rows)
        columns = np.full((len(Checks._fields), len(rows)), np.nan)
        for report, at in self._fit.reports(self._graph.items.context.take(items)):
            columns[:, at] = report.checks(items[at], pairs[at])
        places = np.split(np.arange(len(rows)), np.cumsum(list(map(len, runs)))[:-1])
        known = [at[~np.isnan(columns[0, at])] for at in places]
        return [(rows[at], Checks(*get(columns, at))) for at in known]


def _thinned(run: Ints, kept: int = _EARLIER) -> Ints:
    earlier = len(run) - _LATEST
    if earlier <= kept:
        return run
    return np.concatenate([run[np.arange(kept) * earlier // kept], run[earlier:]])
