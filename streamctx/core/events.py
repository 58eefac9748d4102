"""Validated, versioned events in columns: the unit of the journal, and the engine's only input."""

from __future__ import annotations

import itertools
import zlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from itertools import chain
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamctx.core.columns.arrays import Array, Bools, Ints
from streamctx.core.columns.grouping import by_number, numbered
from streamctx.core.id_keys import id_key, scope_key, scope_of_context
from streamctx.core.times import NO_TIME
from streamctx.core.values import Value

T = TypeVar("T", bound=Hashable)
U = TypeVar("U", bound=Hashable)

CLOCK_SKEW = 300_000_000
"""A `time` more than this many microseconds ahead of its arrival counts as missing, so it cannot lock a label."""

SHARED = -1
"""The partition number of the snapshot that all partitions share, which holds what crosses contexts."""

_BACKFILL = -(2**62)
_RETRACTION_FIRST = 2**63 - 1
_IN_A_LOG = 2**62  # orders from here on are positions in a database's log


class Kind(IntEnum):
    """What an event does. The numbers are stored in journals."""

    LABEL = 0  # context, item, annotator, sample, label; a label of None is a skip
    RETRACT_LABEL = 1  # context, item, annotator; it takes all their samples
    RETRACT_ITEM = 2  # context, item
    RETRACT_ID = 3  # id, id_scope
    GOLD = 4  # context, item, label; a label of None withdraws it
    EXCLUDE = 5  # annotator, and a context or none; the label is the time from which it holds, or None
    INCLUDE = 6
    ID_VERSION = 7  # id, id_scope: a version with no label: a deleted row, or one that is elsewhere or compacted away
    DECLARE = 8  # context; the label is a JSON object of its settings and `closed`, in which null unsets
    ITEM = 9  # context, item; the label is a `Description`
    FREEZE = 10  # context, item; the label is its posterior and the conditions under which that holds, in JSON
    LEASE = 11  # context, item, annotator; `time` is when it ends
    ERASE = 12  # `id_key` stands for an annotator or a context, and `order` is the stage reached
    CHANGE = 13  # a copy of an event for `store.history`: `variant` has its kind, and `sample` its author
    TOKEN = 14  # annotator; `sample` is its hash, `time` when it ends, and the label its `Grant` in JSON, or None


class Variant(IntEnum):
    """What sets an event apart from others of its kind. The numbers are stored in journals."""

    PLAIN = 0
    FIRST = 1  # a label that does not replace its annotator's earlier one
    SAMPLED = 2  # gold for an item that was drawn at random
    FOREIGN = 3  # a declaration, as it is known to instances that do not hold its context
    ONE_SAMPLE = 4  # a retraction that takes only its own sample


@dataclass(frozen=True, slots=True)
class Column(Generic[T]):
    """A dictionary-encoded column: row `r` holds `values[codes[r]]`. Values may repeat or go unused."""

    values: list[T]
    codes: NDArray[np.int32]

    @staticmethod
    def of(rows: Sequence[U]) -> Column[U]:
        """Encode a list of rows."""
        code: defaultdict[U, int] = defaultdict(itertools.count().__next__)
        codes = np.fromiter(map(code.__getitem__, rows), np.int32, len(rows))
        return Column(list(code), codes)

    @staticmethod
    def of_numbers(rows: Ints) -> Column[int]:
        """Encode an array of integers. The values come out sorted."""
        different, codes = numbered(rows)
        return Column(different.tolist(), codes.astype(np.int32))

    @staticmethod
    def full(value: U, length: int) -> Column[U]:
        """Repeat one value."""
        return Column([value], np.zeros(length, np.int32))

    @staticmethod
    def concat(columns: Sequence[Column[U]]) -> Column[U]:
        """Join columns end to end."""
        starts = np.cumsum([0, *(len(column.values) for column in columns[:-1])], dtype=np.int32)
        codes = np.concatenate([column.codes + start for column, start in zip(columns, starts, strict=True)])
        return Column(list(chain.from_iterable(column.values for column in columns)), codes)

    def take(self, rows: Array | slice) -> Column[T]:
        """Select rows, keeping only the values that they use."""
        taken = self.codes[rows]
        if len(self.values) == 1 and len(taken):
            return Column(self.values.copy(), taken)
        return Column.of_numbers(taken).map(self.values.__getitem__)

    def unified(self) -> Column[T]:
        """Return the same rows, with each value listed once."""
        once = Column.of(self.values)
        return Column(once.values, once.codes.take(self.codes))

    def map(self, function: Callable[[T], U]) -> Column[U]:
        """Apply a function once for each value."""
        return Column(list(map(function, self.values)), self.codes)

    def numbers(self, function: Callable[[T], int]) -> NDArray[np.int64]:
        """Return an integer function of every row, computed once for each value."""
        return np.fromiter(map(function, self.values), np.int64, len(self.values)).take(self.codes)

    def mask(self, test: Callable[[T], object]) -> Bools:
        """Tell which rows pass a test, which is run once for each value."""
        return np.fromiter(map(test, self.values), bool, len(self.values)).take(self.codes)

    def tolist(self) -> list[T]:
        """Decode the rows."""
        return list(map(self.values.__getitem__, self.codes.tolist()))


def named(column: Column[str]) -> Bools:
    """Tell which rows have a name."""
    return column.mask(bool) if "" in column.values else np.ones(len(column.codes), bool)


def only(rows: Bools, column: Column[T], blank: T) -> Column[T]:
    """Blank the rows to which a field does not apply."""
    return column if rows.all() else where(rows, column, Column.full(blank, len(rows)))


def where(rows: Bools, chosen: Column[T], otherwise: Column[T]) -> Column[T]:
    """Take some rows from one column, and the rest from another."""
    if rows.all():
        return chosen
    codes = np.where(rows, chosen.codes, otherwise.codes + len(chosen.values)).astype(np.int32)
    return Column(chosen.values + otherwise.values, codes).take(slice(None))


def partition_of(context: str, partitions: int) -> int:
    """Return a context's journal partition. Stored journals depend on this hash."""
    return zlib.crc32(context.encode()) % partitions


def order_in_log(position: Ints, is_removal: Bools) -> Ints:
    """Return the `order` of changes at some positions in a database's log. At one position, removals come first."""
    order: Ints = _IN_A_LOG + 2 * position + ~is_removal
    return order


def id_order(order: Ints) -> Ints:
    """Return what orders an id's versions of one time: their place in a log. Other labels of one time all stand."""
    return np.where((order >= _IN_A_LOG) & (order != _RETRACTION_FIRST), order, 0)


def is_backfill(time: NDArray[np.int64]) -> Bools:
    """Tell which versions are those of backfill."""
    return time < _BACKFILL // 2


def event_times(time: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the times that versions stand for, in microseconds since 1970, whether or not they are of backfill."""
    return np.where(is_backfill(time), time - _BACKFILL, time)


def event_time(time: int) -> int:
    """Return the time that one version stands for."""
    return time - _BACKFILL if time < _BACKFILL // 2 else time


@dataclass(frozen=True, slots=True)
class Events:
    """A batch of events, one a row. A name that does not apply is the empty string.

    An event's version is the pair (`time`, `order`), and the highest wins.
    """

    kind: NDArray[np.uint8]
    context: Column[str]
    item: Column[str]
    annotator: Column[str]
    label: Column[Value]
    id: Column[str]
    id_key: NDArray[np.int64]
    time: NDArray[np.int64]
    order: NDArray[np.int64]
    variant: NDArray[np.uint8]
    sample: Column[str]
    id_scope: NDArray[np.int64]  # the key of the scope in which `id_key` holds

    @classmethod
    def stamp(
        cls,
        *,
        kind: ArrayLike,
        context: Column[str],
        item: Column[str],
        annotator: Column[str],
        label: Column[Value],
        id: Column[str],
        time: ArrayLike,
        backfill: ArrayLike,
        received: ArrayLike,
        position: ArrayLike,
        now: ArrayLike,
        variant: ArrayLike = Variant.PLAIN,
        sample: Column[str] | None = None,
        id_scope: Column[str] | None = None,
    ) -> Events:
        """Give valid events their versions. Numeric arguments are one value for all rows, or one a row.

        Times are in microseconds since 1970: `time` is the event's own or `NO_TIME`, `received` is when it was
        first received, and `now` is the moment by which `time` is judged. `position`, from 0 to 2**62, orders
        events received together.
        """
        kinds = np.broadcast_to(np.asarray(kind, np.uint8), context.codes.shape).copy()
        given, backfill = np.asarray(time, np.int64), np.asarray(backfill, bool)
        keys = id.numbers(id_key)
        timed = np.broadcast_to((given != NO_TIME) & (given <= np.asarray(now) + CLOCK_SKEW), kinds.shape)
        order = np.broadcast_to(np.asarray(position, np.int64), kinds.shape).copy()
        if (by_content := timed & ~backfill).any():
            content = (label.numbers(lambda value: id_key(repr(value))) ^ keys ^ kinds) | _BACKFILL
            retracts = np.isin(kinds, (Kind.RETRACT_LABEL, Kind.RETRACT_ITEM, Kind.RETRACT_ID, Kind.EXCLUDE))
            retracts |= (kinds == Kind.GOLD) & label.mask(lambda value: value is None)
            order = np.where(by_content, np.where(retracts, _RETRACTION_FIRST, content), order)
        version = (np.where(timed, given, received) + np.where(backfill, _BACKFILL, 0)).astype(np.int64)
        variants = np.full(kinds.shape, variant, np.uint8)
        blank = Column.full("", len(kinds))
        scopes = (id_scope or blank).numbers(scope_key)
        return cls(kinds, context, item, annotator, label, id, keys, version, order, variants, sample or blank, scopes)

    @classmethod
    def of(
        cls,
        kind: ArrayLike,
        time: ArrayLike,
        *,
        order: ArrayLike = 0,
        context: Column[str] | None = None,
        item: Column[str] | None = None,
        annotator: Column[str] | None = None,
        label: Column[Value] | None = None,
        id_key: ArrayLike = 0,
        variant: ArrayLike = Variant.PLAIN,
        sample: Column[str] | None = None,
        id_scope: ArrayLike = 0,
    ) -> Events:
        """Return events whose versions are known, one for each `time`. Other numbers are one for all, or one a row."""
        time = np.asarray(time, np.int64)
        blank = Column.full("", len(time))
        return cls(
            kind=np.full(len(time), kind, np.uint8),
            context=context or blank,
            item=item or blank,
            annotator=annotator or blank,
            label=label or Column.full(None, len(time)),
            id=blank,
            id_key=np.full(len(time), id_key, np.int64),
            time=time,
            order=np.full(len(time), order, np.int64),
            variant=np.full(len(time), variant, np.uint8),
            sample=sample or blank,
            id_scope=np.full(len(time), id_scope, np.int64),
        )

    @classmethod
    def empty(cls) -> Events:
        """Return a batch with no rows."""
        names, numbers = Column.of(list[str]()), np.zeros(0, np.int64)
        kinds = np.zeros(0, np.uint8)
        return cls(kinds, names, names, names, Column.of([]), names, numbers, numbers, numbers, kinds, names, numbers)

    @classmethod
    def concat(cls, batches: Iterable[Events]) -> Events:
        """Join batches end to end."""
        batches = list(batches)
        if len(batches) <= 1:
            return batches[0] if batches else cls.empty()
        columns: list[Any] = []
        for field in fields(cls):
            parts = [getattr(batch, field.name) for batch in batches]
            columns.append(Column.concat(parts) if isinstance(parts[0], Column) else np.concatenate(parts))
        return cls(*columns)

    def __len__(self) -> int:
        return len(self.kind)

    def take(self, rows: Array | slice) -> Events:
        """Select rows by mask, index or slice."""
        columns = (getattr(self, field.name) for field in fields(self))
        taken: list[Any] = [column.take(rows) if isinstance(column, Column) else column[rows] for column in columns]
        return Events(*taken)

    def split(self, partitions: int) -> dict[int, Events]:
        """Share the events between journal partitions. Those that name no context go to the first."""
        home = self.context.numbers(lambda context: partition_of(context, partitions))
        return {partition: self.take(rows) for partition, rows in by_number(home)}

    @property
    def is_about_id(self) -> Bools:
        """Which events name nothing but an id."""
        return np.isin(self.kind, (Kind.RETRACT_ID, Kind.ID_VERSION))

    @property
    def is_version_of_id(self) -> Bools:
        """Which events supersede the labels that have their id, in its scope, and an earlier version."""
        is_version: Bools = (self.id_key != 0) & np.isin(self.kind, (Kind.LABEL, Kind.GOLD, Kind.ID_VERSION))
        return is_version

    @property
    def crosses(self) -> Bools:
        """Which events bear on instances that do not hold their context.

        They are those with no context; declarations, since any instance checks labels against them; and versions of
        ids whose scope is not their own context's, which replace labels in any context of that scope.
        """
        crosses: Bools = ~named(self.context) | (self.kind == Kind.DECLARE)
        if self.id_key.any():
            own_scope = self.context.numbers(lambda context: scope_key(scope_of_context(context)))
            crosses |= self.is_version_of_id & (self.id_scope != own_scope)
        return crosses

    def versions_of_ids(self, rows: Array) -> Events:
        """Return only what some labels say of their ids."""
        time, order = self.time[rows], id_order(self.order[rows])
        return Events.of(Kind.ID_VERSION, time, order=order, id_key=self.id_key[rows], id_scope=self.id_scope[rows])

    def across_contexts(self) -> Events:
        """Return the events that cross, as other instances need them: of a label, only the version of its id."""
        is_whole = ~named(self.context) | (self.kind == Kind.DECLARE)
        whole = self.take(is_whole)
        whole.variant[whole.kind == Kind.DECLARE] = Variant.FOREIGN
        return Events.concat([whole, self.versions_of_ids(self.crosses & ~is_whole)])

    def to_record(self) -> dict[str, Any]:
        """Return the batch as values that MessagePack can hold."""
        record: dict[str, Any] = {}
        for field in fields(self):
            column = getattr(self, field.name)
            if isinstance(column, Column):
                codes = column.codes.astype(code_type(len(column.values))).tobytes()
                record[field.name] = (column.values, codes if len(column.values) > 1 else b"")
            else:
                record[field.name] = column.astype(column.dtype.newbyteorder("<")).tobytes() if column.any() else b""
        return record | {"rows": len(self)}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Events:
        """Read a record of any stored format, whose MessagePack arrays were read as tuples (`use_list=False`)."""

        def read(data: bytes, stored: str, dtype: type[np.generic]) -> Array:
            return np.frombuffer(data, stored).astype(dtype) if data else np.zeros(record["rows"], dtype)

        columns: dict[str, Any] = {name: read(record.get(name, b""), "u1", np.uint8) for name in ("kind", "variant")}
        for name in ("id_key", "id_scope", "time", "order"):
            columns[name] = read(record.get(name, b""), "<i8", np.int64)
        for name in ("context", "item", "annotator", "label", "id", "sample"):
            distinct, codes = record.get(name, (("",), b""))
            columns[name] = Column(list(distinct), read(codes, code_type(len(distinct)), np.int32))
        return cls(**columns)


def code_type(distinct: int) -> str:
    """Return the NumPy type in which the codes of a column with this many values are stored."""
    return "u1" if distinct <= 2**8 else "<u2" if distinct <= 2**16 else "<i4"
