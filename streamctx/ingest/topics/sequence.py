"""Date the changes of a topic's rows so that the last in the database's log wins, whatever any clock says."""

import re
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NamedTuple

from streamctx.core.events import CLOCK_SKEW
from streamctx.ingest.changes import Change
from streamctx.ingest.topics.envelopes import Row
from streamctx.ingest.topics.record import Message

_KEYS_KEPT = 20_000
_POSITIONS = 2**60
_BINLOG_NUMBER = re.compile(r"\.(\d{1,12})$")


class Arrived(NamedTuple):
    """A record, where it came from, and when: by its timestamp or, if that is unsound, by an earlier record's."""

    topic: str
    partition: int
    record: Message
    received: int


class _Last(NamedTuple):
    """The latest change of one key."""

    offset: int = -1
    time: int = 0
    position: int = 0
    tombstone: int = -1  # the time of the last one that stood alone


class Sequencer:
    """Remembers the latest change of recent keys, so that a clock that steps back cannot reorder a row's changes."""

    def __init__(self) -> None:
        self._last: OrderedDict[int, _Last] = OrderedDict()

    def of_row(self, arrived: Arrived, row: Row, own_time: int | None) -> Change | None:
        """Return the change that dates a row, or `None` if it is dated as any message is."""
        if row.is_table_row:
            return self._of_table_row(arrived, row, own_time)
        return None if arrived.record.key is None else self._of_plain_row(arrived, own_time)

    def _of_table_row(self, arrived: Arrived, row: Row, own_time: int | None) -> Change:
        """Date a change by its commit, and a snapshot's row by its own time or else shortly before the snapshot."""
        last, position = self._last_of(arrived), _position_in(row.source)
        position = arrived.record.offset if position is None else position
        time = _commit_time(row.source, arrived.received)
        if row.is_from_snapshot:  # the connector's clock dates it, and the next change may have been committed already
            time = min(time - CLOCK_SKEW, own_time or time)
        time = max(time, last.tombstone + 1, last.time if position >= last.position else 0)
        newest = max((time, position), (last.time, last.position))
        self._remember(arrived, _Last(arrived.record.offset, *newest, last.tombstone))
        return Change(time, position, row.is_deleted)

    def of_tombstone(self, arrived: Arrived) -> Change:
        """Date a tombstone that follows no deletion: after the row that it deletes."""
        last, offset = self._last_of(arrived), arrived.record.offset
        time = max(arrived.received, last.time + 1)
        self._remember(arrived, _Last(offset, time, tombstone=time))
        return Change(time, offset, is_deletion=True)

    def _of_plain_row(self, arrived: Arrived, own_time: int | None) -> Change | None:
        """Date a row that its own time would put before its key's tombstone. Any other needs no change."""
        last, offset = self._last_of(arrived), arrived.record.offset
        time = own_time if own_time and own_time <= arrived.received + CLOCK_SKEW else arrived.received
        self._remember(arrived, last._replace(offset=offset, time=max(time, last.time, last.tombstone + 1)))
        return Change(last.tombstone + 1, offset) if last.tombstone >= 0 and time <= last.tombstone + 1 else None

    def _last_of(self, arrived: Arrived) -> _Last:
        last = self._last.get(_key_of(arrived), _Last())
        return last if last.offset < arrived.record.offset else _Last()  # or else the partition is being read again

    def _remember(self, arrived: Arrived, last: _Last) -> None:
        if arrived.record.key is not None:
            self._last[key := _key_of(arrived)] = last
            self._last.move_to_end(key)
            if len(self._last) > _KEYS_KEPT:
                self._last.popitem(last=False)


def _key_of(arrived: Arrived) -> int:
    return hash((arrived.topic, arrived.partition, arrived.record.key))


def _number(source: Mapping[str, Any], name: str) -> int | None:
    value = source.get(name)
    if isinstance(value, str) and value.isdecimal() and len(value) < 20:  # as Protobuf gives a long
        value = int(value)
    return value if isinstance(value, int) and 0 <= value < _POSITIONS else None


def _commit_time(source: Mapping[str, Any], received: int) -> int:
    """Return the database's time of a change, unless it gives none that can be believed."""
    time = _number(source, "ts_us") or 1000 * (_number(source, "ts_ms") or 0)
    return time if 0 < time <= received + CLOCK_SKEW else received


def _position_in(source: Mapping[str, Any]) -> int | None:
    """Return a change's position in PostgreSQL's, MySQL's or MongoDB's log.

    >>> _position_in({"lsn": 7}), _position_in({"file": "bin.000002", "pos": 4, "row": 1}) == 2 << 44 | 4 << 12 | 1
    (7, True)
    """
    if (place := _number(source, "pos")) is not None and (file := _BINLOG_NUMBER.search(str(source.get("file")))):
        return (int(file[1]) << 44 | place << 12 | min(_number(source, "row") or 0, 2**12 - 1)) % _POSITIONS
    return _number(source, "lsn") or _number(source, "ord")
