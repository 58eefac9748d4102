"""Read all events of the owned journal partitions and, of the others, those that cross contexts."""

import logging
import time
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from streamctx.backends import chunks
from streamctx.backends.compaction import read_erasures
from streamctx.backends.errors import StartupError, UnavailableError
from streamctx.backends.protocols import Journal, JournalRecords, Offsets, Report, StoredSnapshot
from streamctx.backends.waste import Size, WasteTally, sketched
from streamctx.core.events import SHARED, Events, Kind, partition_of
from streamctx.service.crossing import Cursor
from streamctx.service.journal import Conflicts
from streamctx.service.metrics import Metrics
from streamctx.store.erasures import Erasures

log = logging.getLogger(__name__)

_JOINED_CHUNKS = 250  # decoded chunks become arrays this many at a time, while still in the processor's cache
LARGE_COMPACTION = 25_000  # events that are kept of a partition; fewer replay in about a second
_REPORT_SECONDS = 0.5  # between the reports of a partition that grows, unless others are waiting for something in it
_IDLE_REPORT_SECONDS = 60.0  # between those of a partition that does not
_CHECK_SECONDS = 1.0  # between looks at the ends of other instances' partitions
_SILENCE_SECONDS = 3.0  # after this long without a report of a partition that has grown, it is read directly


class _Entry(NamedTuple):
    """A chunk, and what is wanted of it."""

    cursor: Cursor
    end: int  # the offset after it
    chunk: chunks.Chunk
    is_own: bool  # whether it is in an owned partition, and no snapshot covers it
    gives_all: bool
    gives_crossing: bool  # if not all


@dataclass
class _Batch:
    """What one poll has gathered."""

    events: list[Events] = field(default_factory=list)
    received: list[int] = field(default_factory=list)
    to_forward: defaultdict[int, list[Events]] = field(default_factory=lambda: defaultdict(list))
    awaited: set[int] = field(default_factory=set)  # the partitions whose reports others may be waiting for
    held_for: int = 0  # the time of the erasure for which the next chunk is held back


class JournalReader:
    """Delivers events, and forwards those that cross from the owned partitions. Call `own` before the first `poll`.

    It starts where the `shared` snapshot ends. It leaves out what its `erasures` cover, and a compaction's repeats of
    what it has delivered. A chunk whose writer knew of an erasure comes in a later batch than that erasure.
    """

    def __init__(self, journal: Journal, shared: StoredSnapshot, metrics: Metrics) -> None:
        self._journal, self._metrics = journal, metrics
        self.erasures = Erasures()  # those delivered so far
        self.conflicts = Conflicts()
        self.sizes: dict[int, Size] = dict.fromkeys(range(journal.partitions), Size(0, 0))  # any thread may read them
        self.compacted: Offsets = {}  # by owned partition, the offset before which a large compaction deletes it
        followed = shared.followed or (0,) * journal.partitions
        self._cursors = [Cursor(p, at, (shared.crossed or followed)[p]) for p, at in enumerate(followed)]
        self._waiting: deque[JournalRecords | Report] = deque()  # fetched, and not yet delivered
        self._fetching: set[int] | None = None  # the partitions that the journal was last told to read
        self._searched_until = 0  # the time of the latest erasure that has been looked for
        self._checked_at = time.monotonic()

    def own(self, snapshots: Mapping[int, StoredSnapshot]) -> None:
        """Deliver all events of more partitions, and again the crossing events that their snapshots have not seen.

        Those partitions are up to date once nothing is `remaining`. Raises `StartupError` if one has lost records.
        """
        for partition, snapshot in snapshots.items():
            # One of formats 1 and 2 records no positions, and is checked against the shared snapshot as it is loaded.
            positions = snapshot.followed or (() if snapshot.journal else (0,) * len(self._cursors))
            for cursor, position in zip(self._cursors, positions, strict=False):
                if position < cursor.crossed:
                    cursor.rewind(position)
            cursor = self._cursors[partition]
            cursor.rewind(snapshot.journal)
            cursor.owned_from, cursor.tally = snapshot.journal, WasteTally(snapshot.tally)
            self.sizes[partition] = cursor.tally.size
        self._listen()
        extents = self._journal.extents()  # after listening, so that the reports begin no later than these ends
        for partition, snapshot in snapshots.items():
            _check_end(partition, snapshot.journal, extents[partition].stop)
            self._cursors[partition].reported = extents[partition].stop
        for cursor in self._cursors:
            cursor.catch_up(extents[cursor.partition])

    def disown(self, partitions: Iterable[int]) -> None:
        """Deliver only the crossing events of some partitions from now on."""
        for partition in partitions:
            was = self._cursors[partition]
            self._cursors[partition] = Cursor(partition, was.offset, was.crossed, was.goal, was.skipped_from)
        self._listen()

    def _listen(self) -> None:
        self._journal.listen([cursor.partition for cursor in self._cursors if cursor.owned_from is None])
        self._waiting.clear()
        self._fetching = None

    @property
    def remaining(self) -> int:
        """How many records are left to catch up with."""
        return sum(max(0, cursor.goal - cursor.offset) for cursor in self._cursors)

    @property
    def offsets(self) -> Offsets:
        """For every partition, the offset before which all that is wanted of it has been delivered."""
        return {c.partition: c.followed if c.owned_from is None else c.owned_from for c in self._cursors}

    @property
    def crossed(self) -> Offsets:
        """For every partition, the offset after the last record that is known to have a crossing event."""
        return {cursor.partition: cursor.crossed for cursor in self._cursors}

    def position(self, partition: int) -> StoredSnapshot:
        """Return what a snapshot of an owned partition, or of `SHARED`, records of the journal if it is taken now."""
        followed = tuple(cursor.followed for cursor in self._cursors)
        if partition == SHARED:
            return StoredSnapshot(b"", followed=followed, crossed=tuple(self.crossed.values()))
        tally = self._cursors[partition].tally.encode()
        return StoredSnapshot(b"", self.offsets[partition], followed=followed, tally=tally)

    def poll(self, timeout: float) -> tuple[Events, list[int]]:
        """Wait up to `timeout` seconds for events. Return them, and when each owned chunk came, in microseconds."""
        if not self._waiting:
            self._fetch(timeout)
        batch = _Batch()
        entries = self._entries(batch)
        while group := list(islice(entries, _JOINED_CHUNKS)):
            self._add(group, batch)
        self._report(batch)
        events = Events.concat(filter(len, batch.events))
        self.erasures = self.erasures.updated_by(events)
        if batch.held_for > self.erasures.latest:
            events = Events.concat([events, self._erasures_ahead(batch.held_for)])
        return events, batch.received

    def _fetch(self, timeout: float) -> None:
        self._check_for_silence()
        offsets = {cursor.partition: cursor.offset for cursor in self._cursors if cursor.reads_journal}
        if offsets.keys() != self._fetching:
            self._journal.seek(offsets)
            self._fetching = set(offsets)
        for polled in self._journal.poll(timeout):
            self._waiting.append(polled)
            values = polled.chunks if isinstance(polled, Report) else polled.values
            self._metrics.journal_bytes.inc(sum(map(len, values)))

    def _check_for_silence(self) -> None:
        """Begin to read from the journal any partition that has grown, and whose owner has sent no report of it."""
        now = time.monotonic()
        followers = [cursor for cursor in self._cursors if not cursor.reads_journal]
        if not followers or now - self._checked_at < _CHECK_SECONDS:
            return
        extents, self._checked_at = self._journal.extents(), now
        for cursor in followers:
            if cursor.offset >= extents[cursor.partition].stop:
                cursor.behind_since = None
            elif cursor.behind_since is None:
                cursor.behind_since = now
            elif now - cursor.behind_since >= _SILENCE_SECONDS:
                cursor.is_silent = True
                cursor.catch_up(extents[cursor.partition])

    def _erasures_ahead(self, wanted: int) -> Events:
        """Read ahead for the erasures in partition 0. One that is not there by now was lost, as in a restore."""
        extent = self._journal.extents()[0]
        unread = range(max(self._cursors[0].offset, extent.start), extent.stop)
        self.erasures, self._searched_until = read_erasures(self._journal, unread, self.erasures), wanted
        return self.erasures.events()

    def _entries(self, batch: _Batch) -> Iterator[_Entry]:
        """Yield the waiting chunks and move the cursors past them, up to one that must wait for an erasure."""
        while self._waiting and not batch.held_for:
            waiting = self._waiting.popleft()
            cursor = self._cursors[waiting.partition]
            if isinstance(waiting, Report):
                yield from self._in_report(cursor, waiting, batch)
            else:
                yield from self._in_records(cursor, waiting, batch)

    def _must_wait(self, chunk: chunks.Chunk) -> bool:
        return chunk.erased_until > self.erasures.latest and chunk.erased_until > self._searched_until

    def _in_records(self, cursor: Cursor, records: JournalRecords, batch: _Batch) -> Iterator[_Entry]:
        partition, partitions = cursor.partition, self._journal.partitions
        at_home, end = {""}, records.end
        for index, (offset, chunk) in enumerate(chunks.decode_all(records, partitions)):
            if chunk is None:
                log.error("offset %d of journal partition %d is not a streamctx record; skipped", offset, partition)
                self._metrics.errors.labels("journal").inc()
                continue
            if self._must_wait(chunk):
                rest = JournalRecords(partition, records.offsets[index:], records.values[index:], end)
                self._waiting.appendleft(rest)
                batch.held_for, end = chunk.erased_until, offset
                break
            if chunk.cut == cursor.awaited_cut:
                cursor.awaited_cut = 0
            if partitions > 1 and not at_home.issuperset(contexts := chunk.stored.context.values):
                _check_home(contexts, partition, partitions, offset)
                at_home.update(contexts)
            is_own = cursor.owned_from is not None and offset >= cursor.owned_from
            is_news = not 0 < chunk.repeats_before <= offset  # a copy of the journal can have lower offsets
            gives_all = is_own and (is_news or cursor.lacks_own)
            gives_crossing = not gives_all and (is_news or cursor.skipped_from is not None)
            if is_own or gives_crossing:
                yield _Entry(cursor, offset + 1, chunk, is_own, gives_all, gives_crossing)
        cursor.advance(max(cursor.offset, end))

    def _in_report(self, cursor: Cursor, report: Report, batch: _Batch) -> Iterator[_Entry]:
        cursor.behind_since, cursor.is_silent = None, False
        self.sizes[cursor.partition] = Size(report.events, report.waste)
        self.conflicts.note_dated(report.dated_until)
        if cursor.offset < cursor.goal:
            cursor.goal = max(cursor.goal, report.stop)
        elif cursor.offset < report.start:
            cursor.catch_up(self._journal.extents()[cursor.partition])
            self._fetching = None
        elif cursor.offset < report.stop:
            for chunk in filter(None, (chunks.decode(data, self._journal.partitions) for data in report.chunks)):
                if self._must_wait(chunk):  # they all have the same writer, so this is the first
                    self._waiting.appendleft(report)
                    batch.held_for = chunk.erased_until
                    return
                yield _Entry(cursor, report.crossed, chunk, is_own=False, gives_all=False, gives_crossing=True)
            cursor.advance(report.stop)

    def _add(self, group: list[_Entry], batch: _Batch) -> None:
        """Put into a batch what is wanted of some chunks."""
        decoded = [entry.chunk for entry in group]
        events = chunks.join(decoded)
        self._tally(group, events)
        if not len(events):
            return
        dated_until = self.conflicts.dated_until
        self.conflicts.note(events)
        if self.conflicts.dated_until > dated_until or Kind.LEASE in events.kind:
            batch.awaited.update(entry.cursor.partition for entry in group)

        entry_of = np.repeat(np.arange(len(group)), [chunk.stored.rows for chunk in decoded])
        is_kept = ~chunks.are_erased(events, decoded, self.erasures)
        gives_all = np.array([entry.gives_all for entry in group])[entry_of]
        crosses = events.crosses & (gives_all | np.array([entry.gives_crossing for entry in group])[entry_of])
        if crosses.any():
            batch.events.append(events.take(crosses & is_kept & ~gives_all).across_contexts())
            unreported = np.full(len(group), -1)  # the partition of each chunk that is to be forwarded
            for index in np.unique(entry_of[crosses]).tolist():
                cursor, end = group[index].cursor, group[index].end
                cursor.crossed = max(cursor.crossed, end)
                if cursor.owned_from is not None and end > cursor.reported:
                    unreported[index] = cursor.partition
            for partition in set(unreported.tolist()) - {-1}:
                rows = crosses & is_kept & (unreported[entry_of] == partition)
                batch.to_forward[partition].append(events.take(rows).across_contexts())
        rows = gives_all & is_kept
        batch.events.append(events if rows.all() else events.take(rows))
        batch.received += [entry.chunk.received for entry in group if entry.gives_all and entry.chunk.stored.rows]

    def _tally(self, group: list[_Entry], events: Events) -> None:
        """Count the owned chunks among some, whose events are given, toward their partitions' waste."""
        if not any(entry.is_own for entry in group):
            return
        sketch, start = sketched(events), 0
        runs = groupby(group, lambda e: (e.is_own, e.cursor.partition, e.chunk.repeats_before, e.chunk.cut))
        for (is_own, partition, repeats_before, cut), entries in runs:
            stop = start + sum(entry.chunk.stored.rows for entry in entries)
            if is_own:
                tally = self._cursors[partition].tally
                tally.add(sketch[:, start:stop], repeats_before, cut)
                if (cut or repeats_before) and tally.size.events - tally.size.waste >= LARGE_COMPACTION:
                    self.compacted[partition] = cut or repeats_before
            start = stop

    def _report(self, batch: _Batch) -> None:
        """Forward a batch's crossing events, and say from time to time how far the owned partitions have none."""
        now, reports = time.monotonic(), []
        for cursor in self._cursors:
            if cursor.owned_from is None or cursor.offset < cursor.reported:
                continue
            is_awaited = cursor.partition in batch.to_forward or cursor.partition in batch.awaited
            pause = _REPORT_SECONDS if cursor.offset > cursor.reported else _IDLE_REPORT_SECONDS
            if is_awaited or now - cursor.reported_at >= pause:
                reports.append(self._report_of(cursor, batch.to_forward[cursor.partition]))
                cursor.reported, cursor.reported_at = cursor.offset, now
        try:
            if reports:
                self._journal.report(reports)
        except UnavailableError:
            if any(report.start < report.stop for report in reports):  # an idle instance goes on answering reads
                raise

    def _report_of(self, cursor: Cursor, crossing: Collection[Events]) -> Report:
        start, partitions = cursor.reported, self._journal.partitions
        packed = list(chunks.pack(Events.concat(crossing), partitions, 0, self.erasures.latest)) if crossing else []
        if sum(map(len, packed)) > chunks.LARGEST:  # leave a gap, which followers fill from the journal
            start, packed = cursor.offset, []
        self.sizes[cursor.partition] = size = cursor.tally.size
        return Report(cursor.partition, start, cursor.offset, cursor.crossed, packed, self.conflicts.dated_until, *size)


def _check_end(partition: int, reached: int, end: int) -> None:
    if end < reached:
        raise StartupError(
            f"journal partition {partition} ends at offset {end}, but its snapshot had reached "
            f"{reached}: records are lost; restore them, or delete the snapshots to go on without"
        )


def _check_home(contexts: Iterable[str], partition: int, partitions: int, offset: int) -> None:
    for context in filter(None, contexts):
        if (home := partition_of(context, partitions)) != partition:
            raise StartupError(
                f"offset {offset} of journal partition {partition} belongs in partition {home}: the journal was "
                "copied without keeping each record's partition; `streamctx compact` puts them back"
            )
