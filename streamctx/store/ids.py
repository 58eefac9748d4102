"""The newest version of each `id` in each scope, and whether it has been retracted."""

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Bools, Ints
from streamctx.core.columns.grouping import distinct
from streamctx.core.columns.index import Index
from streamctx.core.columns.lists import Lists
from streamctx.core.columns.table import Table, column
from streamctx.core.events import SHARED, Events, Kind, id_order
from streamctx.core.id_keys import EVERYWHERE
from streamctx.core.times import NO_TIME
from streamctx.store.graph import Graph


class Ids(Table):
    """A row for each id in each scope. Row 0 is "no id".

    A label is superseded by a retraction or a newer version of its id: in its own scope, or in one that overlaps it.
    Two scopes overlap only if one of them is `EVERYWHERE`.
    """

    def __init__(self) -> None:
        self.key = column(np.int64)
        self.scope = column(np.int64)
        self.time = column(np.int64)  # of its newest version
        self.order = column(np.int64)  # its `id_order`
        self.retracted = column(bool)
        self.labels = self.attach(Lists())  # the label rows that it has ever won
        self._index = Index()  # by key plus scope
        self._scoped = _ScopedRows()
        self._has_unscoped = False  # whether any id has a row for `EVERYWHERE`
        self.rows(np.zeros(1, np.int64), np.zeros(1, np.int64))
        self.on_keep(self._index_again)

    def _index_again(self, _: Ints) -> None:
        self._index, self._scoped = Index(self.key[: self.size] + self.scope[: self.size]), _ScopedRows()

    def partitions(self, graph: Graph, rows: Ints) -> Ints:
        """Return the partition that stores each id: that of the context whose scope it has, or else `SHARED`."""
        contexts = graph.contexts
        if graph.partitions == 1:
            return np.zeros(len(rows), np.intp)
        context = Index(contexts.id_scope[: contexts.size]).find(self.scope[rows])
        context[self._index.find(self.key[rows] + EVERYWHERE) >= 0] = -1  # it may supersede a label anywhere
        return np.where(context < 0, SHARED, contexts.partition.take(context))

    def of_partition(self, graph: Graph, partition: int) -> Ints:
        """Return the rows that a partition, or `SHARED`, stores."""
        rows = np.arange(1, self.size)
        own: Ints = rows[self.partitions(graph, rows) == partition]
        return own

    def rows(self, keys: Ints, scopes: Ints) -> Ints:
        """Return the row of each id in its scope, adding the new ones. A key of 0 is no id."""
        scopes = np.where(keys == 0, EVERYWHERE, scopes)
        rows, new = self._index.numbers(keys + scopes)
        added = self.append(len(new))
        self.key[added] = keys[new]
        self.scope[added] = scopes[new]
        self.time[added] = NO_TIME
        self._has_unscoped |= bool(keys[new][scopes[new] == EVERYWHERE].any())
        return rows

    def apply(self, events: Events) -> tuple[Ints, Ints]:
        """Return each event's id row, and the label rows whose ids may have got a newer version or been retracted."""
        if not events.id_key.any():
            return np.zeros(len(events), np.int32), NO_ROWS
        rows = self.merge(events)
        named = distinct(rows)
        overlapping, _ = self._overlapping(named)
        return rows, self.labels.members(np.concatenate([named, distinct(overlapping)]))

    def merge(self, events: Events) -> Ints:
        """Record what events say of ids, and return each event's id row."""
        kind = events.kind
        ignores_id = (kind == Kind.RETRACT_LABEL) | (kind == Kind.RETRACT_ITEM) | (kind == Kind.ERASE)
        rows = self.rows(np.where(ignores_id, 0, events.id_key), events.id_scope)
        is_version = (rows > 0) & np.isin(kind, (Kind.LABEL, Kind.GOLD, Kind.ID_VERSION))
        self.raise_versions(rows[is_version], events.time[is_version], events.order[is_version])
        self.retracted[rows[(rows > 0) & (kind == Kind.RETRACT_ID)]] = True
        return rows

    def raise_versions(self, rows: Ints, time: Ints, order: Ints) -> None:
        """Keep the newest of some versions for each row, unless it has a newer one. Rows may repeat."""
        self.order[rows[(time > self.time[rows]) & (self.order[rows] != 0)]] = 0
        np.maximum.at(self.time, rows, time)
        order = id_order(order)
        at = np.flatnonzero((order != 0) & (time == self.time[rows]))  # a column that is never written takes no memory
        np.maximum.at(self.order, rows[at], order[at])

    def forget_versions(self, rows: Ints) -> None:
        self.time[rows], self.order[rows] = NO_TIME, 0

    def are_superseded(self, rows: Ints, time: Ints, order: Ints) -> Bools:
        """Tell which labels' ids are retracted or have a newer version, given the id row and the version of each."""
        rivals, place = self._with_overlapping(rows)
        time, order, newest = time[place], id_order(order)[place], self.time[rivals]
        is_older = (time < newest) | ((time == newest) & (order < self.order[rivals]))
        superseded = np.zeros(len(rows), bool)
        superseded[place[self.retracted[rivals] | is_older]] = True
        return superseded

    def reached_by(self, keys: Ints, scopes: Ints) -> tuple[Ints, Ints]:
        """Return the rows that a version of each of some ids would bear on, and for each the place of that id."""
        own, wider = self._index.find(keys + scopes), self._index.find(keys + EVERYWHERE)
        unscoped = np.flatnonzero(scopes == EVERYWHERE)
        if len(unscoped):
            self._scoped.catch_up(self)
        narrower, owner = self._scoped.of(keys[unscoped])
        places = np.arange(len(keys))
        rows, places = np.concatenate([own, wider, narrower]), np.concatenate([places, places, unscoped[owner]])
        return rows[rows > 0], places[rows > 0]

    def _with_overlapping(self, rows: Ints) -> tuple[Ints, Ints]:
        """Return some rows and those of the same ids in overlapping scopes, and for each the place in `rows`."""
        overlapping, place = self._overlapping(rows)
        return np.concatenate([rows, overlapping]), np.concatenate([np.arange(len(rows)), place])

    def _overlapping(self, rows: Ints) -> tuple[Ints, Ints]:
        if not self._has_unscoped:
            return NO_ROWS, NO_ROWS
        keys, is_scoped = self.key[rows], self.scope[rows] != EVERYWHERE
        scoped, unscoped = np.flatnonzero(is_scoped), np.flatnonzero(~is_scoped)
        wider = self._index.find(keys[scoped] + EVERYWHERE)
        self._scoped.catch_up(self)
        narrower, owner = self._scoped.of(keys[unscoped])
        return np.concatenate([wider[wider >= 0], narrower]), np.concatenate([scoped[wider >= 0], unscoped[owner]])

    def overlapping_versions(self, events: Events) -> Events:
        """Return what other instances must be told of ids, given some events that have just been applied.

        A version in a context's own scope does not cross, yet it supersedes the labels that have that id in the scope
        `EVERYWHERE`, as those of formats 1 and 2 do. So whoever sees both journals it again with no context.
        """
        if not (self._has_unscoped and events.id_key.any()):
            return Events.empty()
        is_version = events.is_version_of_id
        unscoped = self._index.find(events.id_key[is_version & (events.id_scope == EVERYWHERE)] + EVERYWHERE)
        at = np.flatnonzero(is_version & ~events.crosses)
        wider = self._index.find(events.id_key[at] + EVERYWHERE)
        at = at[(wider >= 0) & (self.time[wider] != NO_TIME)]
        return Events.concat([self.events(distinct(self._overlapping(unscoped)[0])), events.versions_of_ids(at)])

    def events(self, among: Ints | None = None) -> Events:
        """Return the newest version and any retraction of some rows' ids, or of all."""
        rows = np.arange(self.size) if among is None else among
        versioned, retracted = rows[self.time[rows] != NO_TIME], rows[self.retracted[rows]]
        rows = np.concatenate([versioned, retracted])
        kind = np.repeat(np.array([Kind.ID_VERSION, Kind.RETRACT_ID], np.uint8), [len(versioned), len(retracted)])
        time, order = self.time[rows], self.order[rows]
        return Events.of(kind, time, order=order, id_key=self.key[rows], id_scope=self.scope[rows])

    @property
    def nbytes(self) -> int:
        return super().nbytes + self._index.nbytes + self._scoped.nbytes


class _ScopedRows:
    """Finds an id's rows in all scopes but `EVERYWHERE`. It takes no memory until an id is used there."""

    def __init__(self) -> None:
        self._index = Index()  # by key alone
        self._rows = Lists()
        self._seen = 0  # rows of the table

    def catch_up(self, ids: Ids) -> None:
        new = self._seen + np.flatnonzero(ids.scope[self._seen : ids.size] != EVERYWHERE)
        self._seen = ids.size
        if len(new):
            numbers, _ = self._index.numbers(ids.key[new])
            self._rows.ensure_size(self._index.size)
            self._rows.extend(numbers, new)

    def of(self, keys: Ints) -> tuple[Ints, Ints]:
        """Return the rows of some ids, and for each the place of its key."""
        numbers = self._index.find(keys)
        known = np.flatnonzero(numbers >= 0)
        rows, owner = self._rows.grouped(numbers[known])
        return rows, known[owner]

    @property
    def nbytes(self) -> int:
        return self._index.nbytes + self._rows.nbytes
