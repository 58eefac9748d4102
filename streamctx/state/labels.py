"""The label table: which event wins, whatever the order in which events arrive."""

from dataclasses import dataclass

import numpy as np

from streamctx.arrays import NO_ROWS, Bools, Ints, add, distinct, pack, starts_of_runs
from streamctx.events import NO_TIME, Column, Events, Kind
from streamctx.state.answers import IGNORED, NOTHING, SKIP, Answers, Layout
from streamctx.state.graph import GOLD, NO_CONTEXT, Graph
from streamctx.state.tables import Index, Lists, Table, column


@dataclass(frozen=True)
class Change:
    """What a batch of events altered."""

    items: Ints  # whose votes or gold changed
    pairs: Ints  # whose counts or exclusion changed
    annotators: Ints  # who were excluded or included
    layouts: dict[int, Layout]  # the former layout, by context


class Versions(Table):
    """Rows that each hold the version of the event that won them."""

    def __init__(self) -> None:
        self.time = column(np.int64)
        self.order = column(np.int64)

    def reach(self, size: int) -> None:
        """Make sure that there are `size` rows; any event beats a new one."""
        first = self.size
        super().reach(size)
        self.time[first : self.size] = NO_TIME

    def beaten(self, rows: Ints, time: Ints, order: Ints) -> Bools:
        """Tell where the given versions are higher than the rows'."""
        held = self.time[rows]
        beaten: Bools = (time > held) | ((time == held) & (order > self.order[rows]))
        return beaten

    def contest(self, rows: Ints, time: Ints, order: Ints) -> Ints:
        """Let events compete for rows, and return the places of those that won."""
        won = _latest(rows, time, order)
        won = won[self.beaten(rows[won], time[won], order[won])]
        self.time[rows[won]], self.order[rows[won]] = time[won], order[won]
        return won


class Ids(Table):
    """What is known of each event `id`. Row 0 is "no id"."""

    def __init__(self) -> None:
        self.key = column(np.int64)
        self.time = column(np.int64)  # of its newest version
        self.retracted = column(bool)
        self.labels = Lists()  # the label rows that it has ever won
        self._index = Index()
        self.rows(np.zeros(1, np.int64))

    def rows(self, keys: Ints) -> Ints:
        """Return each id's row, adding the new ones."""
        rows, new = self._index.numbers(keys)
        added = self.add(len(new))
        self.key[added], self.time[added] = new, NO_TIME
        self.labels.reach(self.size)
        return rows

    @property
    def nbytes(self) -> int:
        """The memory in use."""
        return super().nbytes + self.labels.nbytes + self._index.nbytes


class PairCounts(Table):
    """Each pair's standing answers, and whether it is excluded."""

    def __init__(self) -> None:
        self.counts = column(np.int32, 3)  # skips, answers that cannot be read, labels
        self.excluded = column(bool)


class Labels(Versions):
    """One row for each (item, annotator) ever named, holding its highest event.

    A row stands unless its id was retracted or has a newer version, its item was retracted later, or its
    annotator is excluded. Each of these only compares maxima, which is why order and repetition do not matter.
    """

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.item = column(np.int32)
        self.pair = column(np.int32)
        self.id = column(np.int32)
        self.answer = column(np.int32)  # of the highest event
        self.standing = column(np.int32)  # the same, or NOTHING
        self.of_item = Lists()
        self.of_pair = Lists()
        self.answers = Answers(graph)
        self.ids = Ids()
        self.retractions = Versions()  # of whole items; it ends where the items did at the last one
        self.pairs = PairCounts()
        self.exclusions: dict[tuple[int, int], tuple[int, int, bool]] = {}  # (context, annotator): version, excluded
        self.graph = graph

    def apply(self, events: Events) -> Change:
        """Merge a batch into the table."""
        context, annotator = self.graph.context_rows(events.context), self.graph.annotator_rows(events.annotator)
        kind, first_pair = events.kind, self.graph.pairs.size
        ids, by_id = self._apply_ids(events)
        touched = [by_id]
        if len(at := np.flatnonzero((kind <= Kind.RETRACT_LABEL) | (kind == Kind.GOLD))):
            labels = events if len(at) == len(events) else events.take(at)
            touched.append(self._apply_labels(labels, context[at], annotator[at], ids[at]))
        if len(at := np.flatnonzero(kind == Kind.RETRACT_ITEM)):
            items = self.item_rows(context[at], events.item.take(at))
            self.retractions.reach(self.graph.items.size)
            won = self.retractions.contest(items, events.time[at], events.order[at])
            touched.append(self.of_item.members(items[won]))
        at = np.flatnonzero((kind == Kind.EXCLUDE) | (kind == Kind.INCLUDE))
        toggled = self._apply_exclusions(events, at, context, annotator, first_pair)
        touched.append(self.of_pair.members(toggled))
        rows = distinct(np.concatenate(touched))
        return self._count(rows, self._stands(rows), np.append(toggled, self._excluded_near(rows)), annotator[at])

    def item_rows(self, context: Ints, names: Column[str]) -> Ints:
        """Return each row's item, adding the new ones."""
        items = self.graph.item_rows(context, names)
        self.of_item.reach(self.graph.items.size)
        return items

    def _apply_ids(self, events: Events) -> tuple[Ints, Ints]:
        """Return each event's id row, and the label rows whose ids got a newer version or were retracted."""
        if not events.id_key.any():
            return np.zeros(len(events), np.int32), NO_ROWS
        ids, kind = self.ids, events.kind
        rows = ids.rows(np.where((kind == Kind.RETRACT_LABEL) | (kind == Kind.RETRACT_ITEM), 0, events.id_key))
        versions = (rows > 0) & np.isin(kind, (Kind.LABEL, Kind.GOLD, Kind.ID_VERSION))
        np.maximum.at(ids.time, rows[versions], events.time[versions])
        ids.retracted[rows[(rows > 0) & (kind == Kind.RETRACT_ID)]] = True
        return rows, ids.labels.members(distinct(rows))

    def _apply_labels(self, events: Events, context: Ints, annotator: Ints, ids: Ints) -> Ints:
        """Let labels, skips, gold and their retractions compete for rows; return the rows that changed hands."""
        rows = self._rows(events, context, annotator)
        won = self.contest(rows, events.time, events.order)
        rows, ids = rows[won], ids[won]
        answers = self.answers.read(context, events.label)
        self.answer[rows] = np.where(events.kind == Kind.RETRACT_LABEL, NOTHING, answers)[won]
        if (moved := ids != self.id[rows]).any():  # untouched pages of the id column take no memory
            self.id[rows[moved]] = ids[moved]
            self.ids.labels.append(ids[moved & (ids > 0)], rows[moved & (ids > 0)])
        return rows

    def reinstate(self, events: Events, stands: Bools) -> tuple[Ints, Change]:
        """Add rows as a snapshot held them, one an event, standing or not as they then did. Return them in order."""
        context, annotator = self.graph.context_rows(events.context), self.graph.annotator_rows(events.annotator)
        rows = self._apply_labels(events, context, annotator, self.ids.rows(events.id_key))
        if len(rows) != len(events):
            raise ValueError("the snapshot's labels are in the table already")
        return rows, self._count(rows, stands, distinct(self.pair[rows]), NO_ROWS)

    def review(self) -> Change:
        """Look again at rows that do not stand, once all that is known of ids and exclusions has been applied."""
        rows = np.flatnonzero(self.standing[: self.size] != self.answer[: self.size])
        return self._count(rows, self._stands(rows), NO_ROWS, NO_ROWS)

    def _rows(self, events: Events, context: Ints, annotator: Ints) -> Ints:
        """Return the row of each event's (item, annotator), adding the new ones."""
        first_item = self.graph.items.size
        item = self.item_rows(context, events.item)
        pair = self.graph.pair_rows(context, np.where(events.kind == Kind.GOLD, GOLD, annotator))
        self.of_pair.reach(self.graph.pairs.size)
        self.pairs.reach(self.graph.pairs.size)
        known = self.of_item.members(distinct(item[item < first_item]))
        keys = np.concatenate([pack(self.item[known], self.pair[known]), pack(item, pair)])
        unique, inverse = np.unique(keys, return_inverse=True)
        rows = np.full(len(unique), -1)
        rows[inverse[: len(known)]] = known
        new = rows < 0
        added = rows[new] = self.add(int(new.sum()))
        self.item[added], self.pair[added] = unique[new] >> 32, unique[new].astype(np.int32)
        self.of_item.append(self.item[added], added)
        self.of_pair.append(self.pair[added], added)
        return rows[inverse[len(known) :]]

    def _apply_exclusions(self, events: Events, at: Ints, context: Ints, annotator: Ints, first_pair: int) -> Ints:
        """Record exclusions and inclusions; return the pairs, old or new, that changed sides."""
        for row in at.tolist():
            key = int(context[row]), int(annotator[row])
            entry = int(events.time[row]), int(events.order[row]), bool(events.kind[row] == Kind.EXCLUDE)
            self.exclusions[key] = max(entry, self.exclusions.get(key, entry))
        if not self.exclusions:
            return NO_ROWS
        graph = self.graph
        self.pairs.reach(graph.pairs.size)
        named = graph.pairs_of_annotator.members(distinct(annotator[at]))
        pairs = distinct(np.concatenate([named, np.arange(first_pair, graph.pairs.size)]))
        keys = zip(graph.pairs.context[pairs].tolist(), graph.pairs.name[pairs].tolist(), strict=True)
        excluded = np.array([self.is_excluded(*key) for key in keys], bool)
        toggled: Ints = pairs[excluded != self.pairs.excluded[pairs]]
        self.pairs.excluded[pairs] = excluded
        return toggled

    def is_excluded(self, context: int, annotator: int) -> bool:
        """Tell whether the latest word on an annotator, in this context or in all, is `exclude`."""
        never = (NO_TIME, 0, False)
        return max(self.exclusions.get((where, annotator), never) for where in (context, NO_CONTEXT))[2]

    def _stands(self, rows: Ints) -> Bools:
        return self.current(rows) & ~self.pairs.excluded[self.pair[rows]]

    def current(self, rows: Ints) -> Bools:
        """Tell which rows would stand if nobody were excluded."""
        time, ids = self.time[rows], self.id[rows]
        current: Bools = ~self.ids.retracted[ids] & (time >= self.ids.time[ids])
        at = np.flatnonzero(self.item[rows] < self.retractions.size)
        current[at] &= self.retractions.beaten(self.item[rows[at]], time[at], self.order[rows[at]])
        return current

    def _excluded_near(self, rows: Ints) -> Ints:
        """Return the excluded pairs on the items of these rows. Their cards still count labels, and hits on gold."""
        if not self.exclusions:
            return NO_ROWS
        pairs = self.pair[self.of_item.members(distinct(self.item[rows]))]
        excluded: Ints = pairs[self.pairs.excluded[pairs]]
        return excluded

    def _count(self, rows: Ints, stands: Bools, other_pairs: Ints, annotators: Ints) -> Change:
        """Let rows stand or not, and count the difference."""
        old, new = self.standing[rows], np.where(stands, self.answer[rows], NOTHING)
        differs = old != new
        rows, old, new = rows[differs], old[differs], new[differs]
        self.standing[rows] = new
        pair, counts, voted = self.pair[rows], self.pairs.counts, np.zeros(len(rows), bool)
        for answers, step in ((old, -1), (new, 1)):
            term = self.answers.term[answers]
            voted |= term > IGNORED
            some = term != NOTHING
            places = (np.minimum(term[some], IGNORED + 1).astype(np.intp) - SKIP) * counts.shape[1] + pair[some]
            add(counts.reshape(-1), places, np.full(len(places), step))
        pairs = distinct(np.concatenate([pair, other_pairs]))
        return Change(distinct(self.item[rows[voted]]), pairs, annotators, self.answers.replace(old, new))

    @property
    def nbytes(self) -> int:
        """The memory in use."""
        parts = (self.of_item, self.of_pair, self.answers, self.ids, self.retractions, self.pairs)
        return super().nbytes + sum(part.nbytes for part in parts)


def _latest(rows: Ints, time: Ints, order: Ints) -> Ints:
    """Return the place of the highest version for each row."""
    if len(distinct(rows)) == len(rows):
        return np.arange(len(rows))
    highest_first = np.lexsort((order, time, rows))[::-1]
    return highest_first[starts_of_runs(rows[highest_first])]
