"""Track recent accuracy and change points: of each pair, and of each annotator over their contexts on this instance.

These depend on the order of labels, so they cannot be summed as a tally is. They are searched for in a bounded
sample of labels: when a card is read, or a few at a time for the cards that are published. Labels that
leave memory are first added to histories, from which the search of a subject with cold labels goes on.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Bools, Floats, Ints, get, pieces, totals
from streamctx.core.columns.grouping import distinct, numbered
from streamctx.core.columns.queue import Flags
from streamctx.core.columns.segments import Segments
from streamctx.core.columns.table import Table, column
from streamctx.core.events import event_times
from streamctx.engine.cards.change_points import TUNED, change_point, recent_counts, thinned
from streamctx.engine.cards.history import Histories
from streamctx.engine.cards.leaning import first_changed_labels
from streamctx.engine.fit.fit import Fit
from streamctx.engine.fit.readings import Outcome
from streamctx.inference.protocols import Checks
from streamctx.inference.tally import Tally
from streamctx.store.graph import GOLD

RECENCY_ROWS = [Tally.RECENT_RIGHT, Tally.RECENT_WRONG, Tally.DRIFTED, Tally.DRIFTED_SINCE]

_CHECKED = [Tally.COMPARED, Tally.ON_GOLD, Tally.CONFIRMED]
_SUBJECTS_AT_ONCE = 100  # checking them one by one takes twice as long
_LABELS_AT_ONCE = 2**14  # added to histories; their likelihoods then fit the processor's cache


class _Runs(NamedTuple):
    """Rows of the label table, subject by subject, and each subject's in order of time."""

    rows: Ints
    of_subjects: Segments

    def split(self) -> list[Ints]:
        return np.split(self.rows, self.of_subjects.start[1:])[: len(self.of_subjects)]

    def where(self, is_kept: Bools) -> "_Runs":
        counts = np.bincount(self.of_subjects.owner[is_kept], minlength=len(self.of_subjects))
        return _Runs(self.rows[is_kept], Segments(counts))


class _Findings(Table):
    """The last search of each pair, or of each annotator, that has more labels than count as recent.

    A search has a *basis*, its number of labels and the `_CHECKED` rows of its tally. It is stale once those move.
    """

    def __init__(self) -> None:
        self.found = column(float, len(RECENCY_ROWS))
        self.basis = column(float, 1 + len(_CHECKED))
        self.histories = Histories()  # attached only where labels can leave memory

    def bases(self, nodes: Ints) -> Floats:
        return get(self.basis, nodes)

    def stalest(self, nodes: Ints, basis: Floats, most: int | None) -> tuple[Ints, Ints]:
        """Return the `most` stalest nodes, which then count as searched, and the stale nodes that must wait."""
        *counts, confirmed = np.abs(basis - self.bases(nodes))
        change, labels = np.max(counts, axis=0), basis[0]
        stale = np.flatnonzero((change > TUNED.stale_labels * labels) | (confirmed > TUNED.stale_accuracy * labels))
        stale = stale[np.argsort(-change[stale], kind="stable")]
        chosen = stale[:most]
        self.basis[:, nodes[chosen]] = basis[:, chosen]
        return nodes[chosen], nodes[stale[len(chosen) :]]

    def record(self, nodes: Ints, findings: Floats) -> None:
        self.found[:, nodes] = findings.T

    def record_drift(self, nodes: Ints, since: Ints) -> None:
        """Add a change point to the findings of those nodes that have none."""
        _, _, drifted, drifted_since = self.found
        is_new = drifted[nodes] == 0
        drifted[nodes[is_new]], drifted_since[nodes[is_new]] = 1, since[is_new]

    def compared(self, nodes: Ints) -> Floats:
        """Return how many of nodes' labels could be compared, as of their last search."""
        compared: Floats = self.bases(nodes)[1 + _CHECKED.index(Tally.COMPARED)]
        return compared

    def rows(self, nodes: Ints, labels: Floats) -> Floats:
        """Return nodes' `RECENCY_ROWS`, given each one's number of labels."""
        return np.where(labels > TUNED.recent, get(self.found, nodes), 0)


class Recency:
    """Gives the `RECENCY_ROWS` of tallies. Only labels that name a class can be checked."""

    def __init__(self, fit: Fit, tallies: Callable[[Ints], Floats]) -> None:
        """`tallies` returns pairs' tallies, of which only the `_CHECKED` rows are needed."""
        self._fit, self._graph, self._tallies = fit, fit.graph, tallies
        self._of_pairs = fit.graph.pairs.attach(_Findings(), "recency")
        self._of_annotators = fit.graph.annotators.attach(_Findings(), "recency")
        self._in_histories = Flags()  # of the label table
        self._keeps_histories = fit.footprints is not None
        if self._keeps_histories:
            fit.labels.attach(self._in_histories, "in histories")
            for findings in (self._of_pairs, self._of_annotators):
                findings.attach(findings.histories, "history")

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

    def _update_stalest(self, annotators: Ints, most: int | None, *, are_leaving: bool = False) -> Ints:
        graph, search = self._graph, partial(self._search, are_leaving=are_leaving)
        pairs, owner = graph.pairs.of_annotator.grouped(annotators)
        basis = np.vstack([labels := self._labels(pairs), self._tallies(pairs)[_CHECKED]])
        overall = totals(basis, owner, len(annotators))
        stale, annotators_left = self._of_annotators.stalest(annotators, overall, most)
        search(self._of_annotators, stale, *graph.pairs.of_annotator.grouped(stale))

        is_part = (labels > TUNED.recent) & (labels < overall[0].take(owner))
        stale_pairs, pairs_left = self._of_pairs.stalest(pairs[is_part], basis[:, is_part], most)
        search(self._of_pairs, stale_pairs, stale_pairs, np.arange(len(stale_pairs)))
        self._fit.updated.pairs.mark(np.concatenate([graph.pairs.of_annotator.members(stale), stale_pairs]))
        return np.union1d(annotators_left, graph.pairs.annotator.take(pairs_left))

    def _search(self, findings: _Findings, nodes: Ints, pairs: Ints, subject: Ints, *, are_leaving: bool) -> None:
        """Record the findings of some nodes, given their pairs and the place of each one's node."""
        rows, subjects, has_cold = self._checkable(pairs, subject, self._fit.labels.of_pairs(pairs))
        runs = self._runs(rows, subjects, len(has_cold))
        has_history, split = has_cold | are_leaving, runs.split()
        changed = first_changed_labels(self._fit, split, findings.compared(nodes))
        whole, with_history = np.flatnonzero(~has_history), np.flatnonzero(has_history)
        findings.record(nodes[whole], self._search_whole([split[at] for at in whole.tolist()]))
        if len(with_history):
            split = runs.where(~self._in_histories.marked.take(runs.rows)).split()
            later = [split[at] for at in with_history.tolist()]
            findings.record(nodes[with_history], self._search_on(findings.histories, nodes[with_history], later))
        findings.record_drift(nodes[changed >= 0], self._times(changed[changed >= 0]))

    def _checkable(self, pairs: Ints, subject: Ints, rows: Ints) -> tuple[Ints, Ints, Bools]:
        """Return those of all some pairs' `rows` that can be checked, their subjects, and who has cold labels."""
        fit, labels, count = self._fit, self._fit.labels, int(subject.max(initial=-1)) + 1
        subject_of = np.zeros(self._graph.pairs.size if len(pairs) else 0, np.intp)
        subject_of[pairs] = subject
        rows, has_cold = rows[labels.stands.take(rows)], np.zeros(count, bool)
        if self._keeps_histories:
            in_memory = np.bincount(subject_of.take(labels.pair.take(rows)), minlength=count)
            has_cold = in_memory < totals(get(fit.pairs.standing, pairs).sum(axis=0), subject, count)
        items = labels.item.take(rows)
        rows = rows[(fit.items.own_sources.take(items) > 1) | fit.items.has_gold.take(items)]
        return rows, subject_of.take(labels.pair.take(rows)), has_cold

    def _runs(self, rows: Ints, subjects: Ints, count: int) -> _Runs:
        rows = rows[np.lexsort((self._fit.labels.order.take(rows), self._times(rows), subjects))]
        return _Runs(rows, Segments(np.bincount(subjects, minlength=count)))

    def _times(self, rows: Ints) -> Ints:
        return event_times(self._fit.labels.time.take(rows))

    def add_to_histories(self, leaving: Ints) -> None:
        """Add to their histories some label rows that are about to leave memory, and their annotators' earlier ones."""
        fit, graph = self._fit, self._graph
        annotators = distinct(fit.annotators_of(leaving))
        annotators = annotators[annotators != GOLD]
        if not self._keeps_histories or not len(annotators := annotators[self._labels_here(annotators) > 0]):
            return
        latest = np.full(graph.annotators.size, np.iinfo(np.int64).min)
        np.maximum.at(latest, fit.annotators_of(leaving), self._times(leaving))
        pairs, owner = graph.pairs.of_annotator.grouped(annotators)
        rows, were_added = fit.labels.of_pairs(pairs), self._in_histories.marked.copy()
        checks, is_read = np.full((len(Checks._fields), fit.labels.size), np.nan), np.zeros(fit.labels.size, bool)
        levels = (self._of_annotators, annotators, owner), (self._of_pairs, pairs, np.arange(len(pairs)))
        for findings, nodes, subject in levels:
            own, subjects, has_cold = self._checkable(pairs, subject, rows)
            findings.histories.clear(nodes[~has_cold])  # so that they forget any labels that have been retracted
            is_due = self._times(own) <= latest.take(fit.annotators_of(own))
            is_added = np.where(were_added.take(own), ~has_cold.take(subjects), is_due)
            runs = self._runs(own[is_added], subjects[is_added], len(has_cold))
            unread = runs.rows[~is_read.take(runs.rows)]
            checks[:, unread], is_read[unread] = self._check_columns(unread), True
            self._in_histories.mark(runs.rows)
            findings.histories.replace(nodes, self._extended(findings.histories, nodes, runs, get(checks, runs.rows)))

        # Those whose last labels leave are searched now, which is far quicker by their histories.
        staying = fit.annotators_of(rows[~fit.labels.among(leaving).take(rows)])
        are_last = ~graph.annotators.among(staying).take(annotators) & (self._labels_here(annotators) > TUNED.recent)
        if are_last.any():
            self._update_stalest(annotators[are_last], None, are_leaving=True)

    def _extended(self, histories: Histories, nodes: Ints, runs: _Runs, checks: Floats) -> Histories:
        """Return a copy of some histories, with further labels added as far as those could be checked."""
        is_known, extended = ~np.isnan(checks[0]), histories.copy_of(nodes)
        (rows, of_subjects), checks = runs.where(is_known), checks[:, is_known]
        for some in pieces(np.arange(len(nodes)), of_subjects.count + TUNED.recent, _LABELS_AT_ONCE):
            at = of_subjects.places(some)
            extended.extend(some, Segments(of_subjects.count[some]), Checks(*get(checks, at)), self._times(rows[at]))
        return extended

    def _search_on(self, histories: Histories, nodes: Ints, runs: list[Ints]) -> Floats:
        """Return (nodes, `RECENCY_ROWS`) from their histories, and the run of each one's later labels."""
        found, at = np.zeros((len(nodes), len(RECENCY_ROWS))), np.arange(len(nodes))
        for kept in (TUNED.earlier_read, TUNED.earlier_read_on_suspicion):
            samples = [thinned(runs[place], kept) for place in at.tolist()]
            sample = _Runs(np.concatenate([NO_ROWS, *samples]), Segments(np.array(list(map(len, samples)))))
            extended = self._extended(histories, nodes[at], sample, self._check_columns(sample.rows))
            found[at] = extended.findings().T
            was_thinned = sample.of_subjects.count < [len(runs[place]) for place in at.tolist()]
            if not len(at := at[was_thinned & (extended.evidence[: len(at)] >= TUNED.suspicion)]):
                break
        return found

    def _search_whole(self, runs: list[Ints]) -> Floats:
        """Return (subjects, `RECENCY_ROWS`), given the run of all of each one's labels."""
        found = []
        for start in range(0, len(runs), _SUBJECTS_AT_ONCE):
            some = runs[start : start + _SUBJECTS_AT_ONCE]
            for run, sample in zip(some, self._checks(list(map(thinned, some))), strict=True):
                found.append(self._finding(run, *sample))
        return np.array(found).reshape(-1, len(RECENCY_ROWS))

    def _finding(self, run: Ints, rows: Ints, checks: Checks) -> tuple[float, float, float, float]:
        """Return a subject's `RECENCY_ROWS`, given all of its label rows in order, and a sample with its checks."""
        if not len(rows):
            return 0, 0, 0, 0
        if change_point(checks, TUNED.suspicion) is None:
            return *recent_counts(checks), 0, 0
        [(rows, checks)] = self._checks([thinned(run, TUNED.earlier_read_on_suspicion)])
        place = change_point(checks)
        since = 0 if place is None else event_times(self._fit.labels.time[rows[[place]]])[0]
        return *recent_counts(checks), float(place is not None), float(since)

    def _checks(self, runs: list[Ints]) -> list[tuple[Ints, Checks]]:
        """Return those rows of each run that can be checked, and their checks."""
        columns = self._check_columns(rows := np.concatenate(runs))
        places = np.split(np.arange(len(rows)), np.cumsum(list(map(len, runs)))[:-1])
        known = [at[~np.isnan(columns[0, at])] for at in places]
        return [(rows[at], Checks(*get(columns, at))) for at in known]

    def _check_columns(self, rows: Ints) -> Floats:
        """Return the `Checks` of label rows, as one array."""
        items, pairs = self._fit.labels.item.take(rows), self._fit.labels.pair.take(rows)
        columns = np.full((len(Checks._fields), len(rows)), np.nan)
        for report, at in self._fit.reports(self._fit.contexts_of(items)):
            columns[:, at] = report.checks(items[at], pairs[at])
        return columns
