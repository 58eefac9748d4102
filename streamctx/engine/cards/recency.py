"""Track recent accuracy and change points: of each pair, and of each annotator over their contexts on this instance.

These depend on the order of labels, so they cannot be summed as a tally is. They are searched for in a bounded
sample of labels: when a card is read, or a few at a time for the cards that are published.
"""

from collections.abc import Callable

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Floats, Ints, get, totals
from streamctx.core.columns.grouping import numbered
from streamctx.core.columns.segments import Segments
from streamctx.core.events import event_times
from streamctx.engine.cards.change_points import TUNED, change_point, recent_counts
from streamctx.engine.fit.fit import Fit
from streamctx.engine.fit.readings import Outcome
from streamctx.inference.protocols import Checks
from streamctx.inference.tally import Tally

RECENCY_ROWS = [Tally.RECENT_RIGHT, Tally.RECENT_WRONG, Tally.DRIFTED, Tally.DRIFTED_SINCE]

_CHECKED = [Tally.COMPARED, Tally.ON_GOLD, Tally.CONFIRMED]
_SUBJECTS_AT_ONCE = 100  # checking them one by one takes twice as long


class _Findings:
    """The last search of each pair, or of each annotator, that has more labels than count as recent.

    A search has a *basis*, its number of labels and the `_CHECKED` rows of its tally. It is stale once those move.
    """

    def __init__(self) -> None:
        self._rows: dict[int, Floats] = {}  # by node, its `RECENCY_ROWS`
        self._bases: dict[int, Floats] = {}

    def bases(self, nodes: Ints) -> Floats:
        unknown = np.zeros(1 + len(_CHECKED))
        return np.array([self._bases.get(node, unknown) for node in nodes.tolist()]).reshape(-1, len(unknown)).T

    def stalest(self, nodes: Ints, basis: Floats, most: int | None) -> tuple[Ints, Ints]:
        """Return the `most` stalest nodes, which then count as searched, and the stale nodes that must wait."""
        *counts, confirmed = np.abs(basis - self.bases(nodes))
        change, labels = np.max(counts, axis=0), basis[0]
        stale = np.flatnonzero((change > TUNED.stale_labels * labels) | (confirmed > TUNED.stale_accuracy * labels))
        stale = stale[np.argsort(-change[stale], kind="stable")]
        chosen = stale[:most]
        self._bases.update(zip(nodes[chosen].tolist(), basis[:, chosen].T, strict=True))
        return nodes[chosen], nodes[stale[len(chosen) :]]

    def record(self, nodes: Ints, findings: Floats) -> None:
        self._rows.update(zip(nodes.tolist(), findings, strict=True))

    def rows(self, nodes: Ints, labels: Floats) -> Floats:
        """Return nodes' `RECENCY_ROWS`, given each one's number of labels."""
        rows = np.zeros((len(RECENCY_ROWS), len(nodes)))
        for at in np.flatnonzero(labels > TUNED.recent).tolist():
            rows[:, at] = self._rows.get(int(nodes[at]), 0)
        return rows


class Recency:
    """Gives the `RECENCY_ROWS` of tallies. Only labels that name a class can be checked."""

    def __init__(self, fit: Fit, tallies: Callable[[Ints], Floats]) -> None:
        """`tallies` returns pairs' tallies, of which only the `_CHECKED` rows are needed."""
        self._fit, self._graph, self._tallies = fit, fit.graph, tallies
        self._of_pairs, self._of_annotators = _Findings(), _Findings()

    def _labels(self, pairs: Ints) -> Floats:
        has_classes = self._fit.has_classes(self._graph.pairs.context.take(pairs))
        return np.where(has_classes, self._fit.pairs.standing[Outcome.READABLE].take(pairs), 0.0)

    def _labels_here(self, annotators: Ints) -> Floats:
        pairs, owner = self._graph.pairs.of_annotator.grouped(annotators)
        return totals(self._labels(pairs), owner, len(annotators))

    def of_pairs(self, pairs: Ints, tally: Floats) -> Floats:
        """Return pairs' `RECENCY_ROWS`, given the other rows of their tallies."""
        rows = self._of_pairs.rows(pairs, labels := self._labels(pairs))
        large = np.flatnonzero(labels > TUNED.recent)
        annotators, place = numbered(self._graph.pairs.annotator.take(pairs[large]))
        is_all = self._labels_here(annotators).take(place) == labels[large]  # so only its annotator was searched
        rows[:, large[is_all]] = self.of_annotators(annotators)[:, place[is_all]]
        is_all_recent = (labels <= TUNED.recent) & self._fit.has_classes(self._graph.pairs.context.take(pairs))
        right = np.clip(tally[Tally.CONFIRMED], 0, tally[Tally.COMPARED])
        rows[:2, is_all_recent] = np.array([right, tally[Tally.COMPARED] - right])[:, is_all_recent]
        return rows

    def of_annotators(self, annotators: Ints) -> Floats:
        """Return annotators' `RECENCY_ROWS` over all of their contexts here."""
        return self._of_annotators.rows(annotators, self._labels_here(annotators))

    def update(self, annotators: Ints, *, only_a_few: bool = False) -> Ints:
        """Search the labels of distinct annotators, and of their pairs, where stale. Return the annotators left."""
        labels = self._labels_here(annotators)
        annotators, labels = annotators[labels > TUNED.recent], labels[labels > TUNED.recent]
        if not len(annotators):
            return NO_ROWS
        order = np.argsort(-np.abs(labels - self._of_annotators.bases(annotators)[0]), kind="stable")
        listed, most = (np.sort(order[: TUNED.shortlist]), TUNED.searches) if only_a_few else (np.sort(order), None)
        return np.union1d(np.delete(annotators, listed), self._update_stalest(annotators[listed], most))

    def _update_stalest(self, annotators: Ints, most: int | None) -> Ints:
        graph = self._graph
        pairs, owner = graph.pairs.of_annotator.grouped(annotators)
        basis = np.vstack([labels := self._labels(pairs), self._tallies(pairs)[_CHECKED]])
        overall = totals(basis, owner, len(annotators))
        stale, annotators_left = self._of_annotators.stalest(annotators, overall, most)
        self._of_annotators.record(stale, self._search(*graph.pairs.of_annotator.grouped(stale)))

        is_part = (labels > TUNED.recent) & (labels < overall[0].take(owner))
        stale_pairs, pairs_left = self._of_pairs.stalest(pairs[is_part], basis[:, is_part], most)
        self._of_pairs.record(stale_pairs, self._search(stale_pairs, np.arange(len(stale_pairs))))
        self._fit.updated.pairs.mark(np.concatenate([graph.pairs.of_annotator.members(stale), stale_pairs]))
        return np.union1d(annotators_left, graph.pairs.annotator.take(pairs_left))

    def _search(self, pairs: Ints, subject: Ints) -> Floats:
        """Return (subjects, `RECENCY_ROWS`), given pairs and the number of each one's subject, counting from 0."""
        fit, labels = self._fit, self._fit.labels
        subject_of = np.zeros(self._graph.pairs.size if len(pairs) else 0, np.intp)
        subject_of[pairs] = subject
        rows = labels.of_pairs(pairs)
        items = labels.item.take(rows)
        can_be_checked = (fit.items.own_sources.take(items) > 1) | fit.items.has_gold.take(items)
        rows = rows[labels.stands.take(rows) & can_be_checked]
        subjects = subject_of.take(labels.pair.take(rows))
        rows = rows[np.lexsort((labels.order.take(rows), event_times(labels.time.take(rows)), subjects))]
        counts = Segments(np.bincount(subjects, minlength=subject.max(initial=-1) + 1))
        runs = np.split(rows, counts.start[1:])[: len(counts)]
        found = []
        for start in range(0, len(runs), _SUBJECTS_AT_ONCE):
            some = runs[start : start + _SUBJECTS_AT_ONCE]
            for run, sample in zip(some, self._checks(list(map(_thinned, some))), strict=True):
                found.append(self._finding(run, *sample))
        return np.array(found).reshape(-1, len(RECENCY_ROWS))

    def _finding(self, run: Ints, rows: Ints, checks: Checks) -> tuple[float, float, float, float]:
        """Return a subject's `RECENCY_ROWS`, given all of its label rows in order, and a sample with its checks."""
        if not len(rows):
            return 0, 0, 0, 0
        if change_point(checks, TUNED.suspicion) is None:
            return *recent_counts(checks), 0, 0
        [(rows, checks)] = self._checks([_thinned(run, TUNED.earlier_read_on_suspicion)])
        place = change_point(checks)
        since = 0 if place is None else event_times(self._fit.labels.time[rows[[place]]])[0]
        return *recent_counts(checks), float(place is not None), float(since)

    def _checks(self, runs: list[Ints]) -> list[tuple[Ints, Checks]]:
        """Return those rows of each run that can be checked, and their checks."""
        labels, rows = self._fit.labels, np.concatenate(runs)
        items, pairs = labels.item.take(rows), labels.pair.take(rows)
        columns = np.full((len(Checks._fields), len(rows)), np.nan)
        for report, at in self._fit.reports(self._fit.contexts_of(items)):
            columns[:, at] = report.checks(items[at], pairs[at])
        places = np.split(np.arange(len(rows)), np.cumsum(list(map(len, runs)))[:-1])
        known = [at[~np.isnan(columns[0, at])] for at in places]
        return [(rows[at], Checks(*get(columns, at))) for at in known]


def _thinned(run: Ints, kept: int = TUNED.earlier_read) -> Ints:
    """Return the latest rows of a run, after at most `kept` that are spread evenly over the rest."""
    earlier = len(run) - TUNED.latest_read
    if earlier <= kept:
        return run
    return np.concatenate([run[np.arange(kept) * earlier // kept], run[earlier:]])
