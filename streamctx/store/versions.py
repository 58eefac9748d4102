"""The versions that decide whether a label stands: its own, and those of retractions and exclusions."""

from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Bools, Ints, pack
from streamctx.core.columns.grouping import distinct, is_among, starts_of_runs
from streamctx.core.columns.index import Index
from streamctx.core.columns.table import Table, column
from streamctx.core.events import NO_TIME, Events, Kind, event_times
from streamctx.store.graph import NO_CONTEXT, Graph


class Versions(Table):
    """Rows that each hold the version of the event that won them."""

    def __init__(self) -> None:
        self.time = column(np.int64)
        self.order = column(np.int64)

    def ensure_size(self, size: int) -> None:
        """Make sure that there are `size` rows; any event beats a new one."""
        first = self.size
        super().ensure_size(size)
        self.time[first : self.size] = NO_TIME

    def are_older_than(self, rows: Ints, time: Ints, order: Ints) -> Bools:
        """Tell which rows hold a lower version than the one given for each."""
        held = self.time.take(rows)
        older: Bools = (time > held) | ((time == held) & (order > self.order.take(rows)))
        return older

    def keep_highest(self, rows: Ints, time: Ints, order: Ints) -> Ints:
        """Give each row the highest version offered for it, if that beats its own. Return the places of the winners."""
        won = self.are_older_than(rows, time, order).nonzero()[0]
        if len(distinct(rows)) < len(rows):
            highest_first = won[np.lexsort((order[won], time[won], rows[won]))[::-1]]
            won = highest_first[starts_of_runs(rows[highest_first])]
        rows = rows.take(won)
        self.time[rows] = time.take(won)
        self.order[rows] = order.take(won)
        return won


class AnnotatorRetractions(Versions):
    """The latest retraction of all an annotator's samples of an item, for each (item, pair) that has one."""

    def __init__(self) -> None:
        super().__init__()
        self.item = column(np.int32)
        self.pair = column(np.int32)
        self._index = Index()

    def record(self, item: Ints, pair: Ints, time: Ints, order: Ints) -> None:
        """Keep the highest retraction for each (item, pair)."""
        if len(item):
            rows, new = self._index.numbers(pack(item, pair))
            added = self.append(len(new))
            self.item[added], self.pair[added] = item[new], pair[new]
            self.keep_highest(rows, time, order)

    def cover(self, item: Ints, pair: Ints, time: Ints, order: Ints) -> Bools:
        """Tell which labels, given by item, pair and version, are no later than such a retraction."""
        rows = self._index.find(pack(item, pair))
        covered: Bools = rows >= 0
        covered[covered] = ~self.are_older_than(rows[covered], time[covered], order[covered])
        return covered

    @property
    def nbytes(self) -> int:
        return super().nbytes + self._index.nbytes


class Ruling(NamedTuple):
    """An `exclude` or an `include`. Of two, the larger wins."""

    time: int
    order: int
    excludes: bool
    since: int = NO_TIME  # labels from before this time are spared


_NO_RULING = Ruling(NO_TIME, 0, excludes=False)


class Exclusions(Table):
    """The latest ruling on each annotator, in a context or in all, and which pairs that excludes."""

    def __init__(self, graph: Graph) -> None:
        self.of_pair = column(bool)
        self.since = column(np.int64)  # as in the ruling, where the pair is excluded; else 0
        self.rulings: dict[tuple[int, int], Ruling] = {}  # by (context, annotator)
        self._pairs = graph.pairs
        self._pairs.attach(self)

    def record(self, events: Events, at: Ints, context: Ints, annotator: Ints) -> None:
        """Record the rulings at some places of a batch."""
        for row in at.tolist():
            key = int(context[row]), int(annotator[row])
            ruling = Ruling(int(events.time[row]), int(events.order[row]), bool(events.kind[row] == Kind.EXCLUDE))
            if isinstance(since := events.label.values[events.label.codes[row]], int):
                ruling = ruling._replace(since=since)
            self.rulings[key] = max(ruling, self.rulings.get(key, ruling))

    def enforce(self, annotators: Ints, first_new_pair: int) -> Ints:
        """Apply the rulings to some annotators' pairs, and to new pairs. Return the pairs whose exclusion changed."""
        if not self.rulings:
            return NO_ROWS
        new_pairs = np.arange(first_new_pair, self._pairs.size)
        pairs = distinct(np.concatenate([self._pairs.of_annotator.members(annotators), new_pairs]))
        rulings = self._latest(self._pairs.context[pairs], self._pairs.annotator[pairs])
        excluded = np.array([ruling.excludes for ruling in rulings], bool)
        since = np.array([ruling.since for ruling in rulings], np.int64) * excluded
        changed: Ints = pairs[(excluded != self.of_pair[pairs]) | (since != self.since[pairs])]
        self.of_pair[pairs] = excluded
        self.since[pairs] = since
        return changed

    def cover(self, pairs: Ints, time: Ints) -> Bools:
        """Tell which labels are excluded, given the pair and the version of each."""
        covered: Bools = self.of_pair.take(pairs)
        at = np.flatnonzero(covered)
        covered[at] = event_times(time[at]) >= self.since[pairs[at]]
        return covered

    def excludes(self, contexts: Ints, annotators: Ints) -> Bools:
        """Tell whether the latest ruling on each annotator, in that context or in all, is `exclude`."""
        is_excluded = is_among(annotators, np.array([annotator for _, annotator in self.rulings], np.intp))
        at = np.flatnonzero(is_excluded)
        is_excluded[at] = [ruling.excludes for ruling in self._latest(contexts[at], annotators[at])]
        return is_excluded

    def _latest(self, contexts: Ints, annotators: Ints) -> list[Ruling]:
        return [
            max(
                self.rulings.get((context, annotator), _NO_RULING),
                self.rulings.get((NO_CONTEXT, annotator), _NO_RULING),
            )
            for context, annotator in zip(contexts.tolist(), annotators.tolist(), strict=True)
        ]
