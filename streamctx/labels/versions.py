"""The versions that decide whether a label stands: its own, its id's, its item's retraction and exclusions."""

from typing import NamedTuple

import numpy as np

from streamctx.columns.arrays import NO_ROWS, Bools, Ints
from streamctx.columns.grouping import distinct, is_among, starts_of_runs
from streamctx.columns.index import Index
from streamctx.columns.lists import Lists
from streamctx.columns.table import Table, column
from streamctx.events import NO_TIME, Events, Kind, moments
from streamctx.labels.graph import NO_CONTEXT, Graph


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

    def beaten(self, rows: Ints, time: Ints, order: Ints) -> Bools:
        """Tell where the given versions are higher than the rows'."""
        held = self.time.take(rows)
        beaten: Bools = (time > held) | ((time == held) & (order > self.order.take(rows)))
        return beaten

    def contest(self, rows: Ints, time: Ints, order: Ints) -> Ints:
        """Let events compete for rows, and return the places of those that won."""
        won = self.beaten(rows, time, order).nonzero()[0]
        if len(distinct(rows)) < len(rows):
            highest_first = won[np.lexsort((order[won], time[won], rows[won]))[::-1]]
            won = highest_first[starts_of_runs(rows[highest_first])]
        rows = rows.take(won)
        self.time[rows] = time.take(won)
        self.order[rows] = order.take(won)
        return won


class Ids(Table):
    """What is known of each event `id`. Row 0 is "no id"."""

    def __init__(self) -> None:
        self.key = column(np.int64)
        self.time = column(np.int64)  # of its newest version
        self.retracted = column(bool)
        self.labels = self.attach(Lists())  # the label rows that it has ever won
        self._index = Index()
        self.rows(np.zeros(1, np.int64))

    def rows(self, keys: Ints) -> Ints:
        """Return each id's row, adding the new ones."""
        rows, new = self._index.numbers(keys)
        added = self.append(len(new))
        self.key[added] = keys[new]
        self.time[added] = NO_TIME
        return rows

    def apply(self, events: Events) -> tuple[Ints, Ints]:
        """Return each event's id row, and the label rows whose ids got a newer version or were retracted."""
        if not events.id_key.any():
            return np.zeros(len(events), np.int32), NO_ROWS
        rows = self.merge(events)
        return rows, self.labels.members(distinct(rows))

    def merge(self, events: Events) -> Ints:
        """Record what events say of ids, and return each event's id row."""
        kind = events.kind
        ignores_id = (kind == Kind.RETRACT_LABEL) | (kind == Kind.RETRACT_ITEM) | (kind == Kind.ERASE)
        rows = self.rows(np.where(ignores_id, 0, events.id_key))
        is_version = (rows > 0) & np.isin(kind, (Kind.LABEL, Kind.GOLD, Kind.ID_VERSION))
        np.maximum.at(self.time, rows[is_version], events.time[is_version])
        self.retracted[rows[(rows > 0) & (kind == Kind.RETRACT_ID)]] = True
        return rows

    def events(self, versions_of: Bools | None = None) -> Events:
        """Return the retraction of every id that has one, and the newest version of some ids or of all."""
        has_version = self.time[: self.size] != NO_TIME if versions_of is None else versions_of
        versioned, retracted = np.flatnonzero(has_version), np.flatnonzero(self.retracted)
        rows = np.concatenate([versioned, retracted])
        kind = np.repeat(np.array([Kind.ID_VERSION, Kind.RETRACT_ID], np.uint8), [len(versioned), len(retracted)])
        return Events.of(kind, self.time[rows], id_key=self.key[rows])

    @property
    def nbytes(self) -> int:
        """The memory in use."""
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
        """Look again at some annotators' pairs, and at the new ones. Return those whose exclusion changed."""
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
        covered[at] = moments(time[at]) >= self.since[pairs[at]]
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
