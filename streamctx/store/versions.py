"""The versions that decide whether a label stands: its own, and those of retractions and exclusions."""

from collections.abc import Collection
from functools import partial
from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Bools, Ints, pack
from streamctx.core.columns.grouping import distinct, is_among, numbered, starts_of_runs
from streamctx.core.columns.index import Index
from streamctx.core.columns.table import Table, column
from streamctx.core.events import Events, Kind, event_times
from streamctx.core.times import NO_TIME
from streamctx.store.graph import Graph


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

    def keep_items(self, renumbered: Ints) -> None:
        """Follow the items' `keep`, in a table that has a row for each of the first items."""
        self.keep(np.flatnonzero(renumbered[: self.size] >= 0))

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

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.item = column(np.int32)
        self.pair = column(np.int32)
        self._index = Index()
        graph.items.on_keep(partial(self._follow, "item"))
        graph.pairs.on_keep(partial(self._follow, "pair"))

    def _follow(self, name: str, renumbered: Ints) -> None:
        self.renumber(name, renumbered)
        self.keep(np.flatnonzero(self.item[: self.size] >= 0))
        self._index = Index(pack(self.item[: self.size], self.pair[: self.size]))

    def forget(self, pairs: Ints) -> None:
        """Remove the retractions of some pairs."""
        self.keep(np.flatnonzero(~is_among(self.pair[: self.size], pairs)))
        self._index = Index(pack(self.item[: self.size], self.pair[: self.size]))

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

    def covers(self, time: int) -> bool:
        """Tell whether it excludes a label of a time."""
        return self.excludes and time >= self.since


_NO_RULING = Ruling(NO_TIME, 0, excludes=False)


_RULING_BYTES = 500


class Exclusions(Table):
    """The latest ruling on each annotator, in a context or in all, and which pairs that excludes."""

    def __init__(self, graph: Graph) -> None:
        self.of_pair = column(bool)
        self.since = column(np.int64)  # as in the ruling, where the pair is excluded; else 0
        self.rulings: dict[str, dict[str, Ruling]] = {}  # by annotator and then context, which is blank for all
        self._graph = graph
        graph.pairs.attach(self, stored_as="exclusion")

    def record(self, events: Events) -> None:
        """Record some rulings. Annotators go by name, since a ruling outlasts their stay in memory."""
        columns = (events.annotator, events.context, events.time, events.order, events.kind, events.label)
        for annotator, context, time, order, kind, since in zip(*(each.tolist() for each in columns), strict=True):
            ruling = Ruling(time, order, kind == Kind.EXCLUDE, since if isinstance(since, int) else NO_TIME)
            own = self.rulings.setdefault(annotator, {})
            own[context] = max(ruling, own.get(context, ruling))

    def forget(
        self, *, contexts: Collection[str] = (), annotators: Collection[str] = (), kept_in: Collection[str] = ()
    ) -> None:
        """Forget all rulings in some contexts, and those on some annotators that are not in the contexts `kept_in`."""
        for annotator, own in list(self.rulings.items()):
            for context in [
                name for name in own if name in contexts or (annotator in annotators and name not in kept_in)
            ]:
                del own[context]
            if not own:
                del self.rulings[annotator]

    def enforce(self, pairs: Ints) -> Ints:
        """Apply the rulings to some pairs, which may repeat. Return those whose exclusion changed."""
        if not (self.rulings or self.of_pair.take(pairs).any()):
            return NO_ROWS
        pairs = distinct(pairs)
        excluded, since = self._latest(self._graph.pairs.context[pairs], self._graph.pairs.annotator[pairs])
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
        return self._latest(contexts, annotators)[0]

    def ruling_on(self, context: str, annotator: str) -> Ruling:
        """Return the latest ruling on an annotator, in a context or in all."""
        own = self.rulings.get(annotator, {})
        return max(own.get(context, _NO_RULING), own.get("", _NO_RULING))

    def _latest(self, contexts: Ints, annotators: Ints) -> tuple[Bools, Ints]:
        """Return whether each annotator is excluded in a context, and if so since when."""
        excluded, since = np.zeros(len(contexts), bool), np.zeros(len(contexts), np.int64)
        if self.rulings:
            different, place = numbered(annotators)
            names = self._graph.annotators.names.at(different)
            at = np.flatnonzero(np.array([name in self.rulings for name in names], bool).take(place))
            for row, context in zip(at.tolist(), self._graph.contexts.names.at(contexts[at]), strict=True):
                if (ruling := self.ruling_on(context, names[place[row]])).excludes:
                    excluded[row], since[row] = True, ruling.since
        return excluded, since

    @property
    def ruling_bytes(self) -> int:
        """The memory of the rulings, by estimate."""
        return _RULING_BYTES * len(self.rulings)
