"""Compaction against a journal in memory, where it can be killed or overtaken at every step."""

import itertools
import time
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamctx.backends import chunks, spill
from streamctx.backends.compaction import compact
from streamctx.backends.errors import UnavailableError
from streamctx.backends.protocols import JournalRecords
from streamctx.config.model import ModelSettings
from streamctx.core.events import Column, Events, Kind, Variant
from tests.store.test_table import CONTEXTS, event, table
from tests.support.engines import events, fitted, label

SETTINGS = ModelSettings(contexts=CONTEXTS)


class Killed(Exception):
    pass


class Store:
    """A `JournalStore` that calls `interrupt` before the step with the number `at`."""

    directory = None  # few events need none

    def __init__(self, messages, partitions=3):
        self.partitions = partitions
        self.records = [[] for _ in range(self.partitions)]
        self.starts = [0] * self.partitions
        self.at, self.interrupt, self._steps = -1, None, itertools.count()
        for message in messages:
            self.write(message)
        self._steps = itertools.count()

    def _step(self):
        if next(self._steps) == self.at:
            self.interrupt()

    def write(self, *messages):
        self.append(list(chunks.encode(events(messages, SETTINGS), self.partitions, 0)))

    def extents(self):
        self._step()
        return {partition: range(start, len(self.records[partition])) for partition, start in enumerate(self.starts)}

    def read(self, partition, extent):
        self._step()
        offsets = list(range(max(extent.start, self.starts[partition]), extent.stop))
        yield JournalRecords(partition, offsets, [self.records[partition][at] for at in offsets], extent.stop)

    def append(self, encoded):
        for partition, data in encoded:
            self._step()
            self.records[partition].append(data)

    def delete_before(self, offsets):
        for partition, offset in offsets.items():
            self._step()
            self.starts[partition] = max(self.starts[partition], offset)

    def replayed(self):
        engine = fitted(partitions=self.partitions, contexts=CONTEXTS)
        for records, start in zip(self.records, self.starts, strict=True):
            decoded = [chunks.decode(data, self.partitions) for data in records[start:]]
            assert start in {0, *(chunk.cut for chunk in decoded)}
            engine.apply(chunks.join(decoded))
        return table(engine)


def kill():
    raise Killed


@settings(deadline=None)
@given(messages=st.lists(event(), min_size=8, max_size=40), step=st.integers(0, 22))
@pytest.mark.slow
def test_a_kill_at_any_step_changes_no_label_and_neither_does_reading_old_input_again(messages, step):
    store = Store(messages)
    expected, old_input = store.replayed(), [list(records) for records in store.records]
    store.at, store.interrupt = step, kill
    with suppress(Killed):
        compact(store)
    store.at = -1
    assert store.replayed() == expected
    compact(store)
    assert store.replayed() == expected
    store.append([(partition, data) for partition, records in enumerate(old_input) for data in records[::2]])
    assert store.replayed() == expected


@settings(deadline=None)
@given(messages=st.lists(event(), min_size=8, max_size=40), step=st.integers(0, 22))
@pytest.mark.slow
def test_a_compaction_that_stalls_behind_new_labels_and_another_compaction_loses_nothing(messages, step):
    store, expected = Store(messages), Store(messages)
    newer = [label("new", "p", "yes", context) for context in "abcdef"]

    def overtake():
        for each in (store, expected):
            each.write(*newer)
        compact(store)

    store.at, store.interrupt = step, overtake
    with suppress(UnavailableError):
        compact(store)
    assert store.replayed() == expected.replayed()


@pytest.mark.parametrize("id_of", [lambda turn: None, lambda turn: "same", str])
def test_corrections_leave_one_event_whatever_their_ids(id_of):
    counts = compact(Store(label("i", "p", f"v{turn}", id=id_of(turn), time=turn + 1) for turn in range(50)))
    assert (counts.before, counts.after) == (50, 1)


def test_the_version_of_an_id_is_kept_while_it_holds_down_a_label_elsewhere():
    store = Store(
        [
            label("held down", "p", "yes", "a", id="7", id_scope="form", time=1),
            label("i", "p", "yes", "d", id="7", id_scope="form", time=2),
            label("i", "p", "no", "d", time=3),
        ]
    )
    expected = store.replayed()
    assert (compact(store).after, store.replayed()) == (3, expected)


def spilling(store, directory, patch, records):
    patch.setattr(spill, "RECORDS_IN_MEMORY", records)
    store.directory = directory
    return store


def stored_events(store):
    records = (data for records, start in zip(store.records, store.starts, strict=True) for data in records[start:])
    return chunks.join([chunks.decode(data, store.partitions) for data in records])


@settings(deadline=None, max_examples=25)
@given(messages=st.lists(event(), min_size=8, max_size=40), later=st.lists(event(), max_size=8))
@pytest.mark.slow
def test_spilling_to_disk_keeps_the_same_events(messages, later, tmp_path_factory):
    in_memory, on_disk = Store(messages), Store(messages)
    counts = compact(in_memory)
    with pytest.MonkeyPatch.context() as patch:
        assert compact(spilling(on_disk, tmp_path_factory.getbasetemp(), patch, 4)) == counts
    for store in (in_memory, on_disk):
        store.write(*later)
    assert on_disk.replayed() == in_memory.replayed()


def test_buckets_that_are_too_large_are_split_and_what_is_kept_stays_in_order(tmp_path, monkeypatch):
    store = spilling(Store([], partitions=1), tmp_path, monkeypatch, 12)
    for turn in range(2):
        store.write(*(label(f"i{n}", "p", "yes", id=f"{turn}-{n}", time=turn + 1) for n in range(1500)))
    assert compact(store).after == 1500
    kept = stored_events(store)
    assert (kept.item.tolist(), set(kept.time.tolist())) == ([f"i{n}" for n in range(1500)], {2_000_000})
    assert not list(tmp_path.iterdir())


def test_a_disk_that_takes_no_temporary_file_fails_it_before_any_write(tmp_path, monkeypatch):
    (tmp_path / "a file").touch()
    store = spilling(Store(label(n, "p", "yes") for n in range(9)), tmp_path / "a file", monkeypatch, 4)
    with pytest.raises(UnavailableError, match="cannot use a temporary file"):
        compact(store)
    assert (sum(map(len, store.records)), store.starts) == (9, [0, 0, 0])


def test_a_declaration_stays_while_it_has_the_latest_value_of_any_field():
    fields = [{"min_annotators": 1, "confidence": 0.8}, {"min_annotators": 2}, {"min_annotators": 3}]
    store = Store({"op": "context", "context": "a", "settings": each, "time": n + 1} for n, each in enumerate(fields))
    compact(store)
    assert stored_events(store).time.tolist() == [1_000_000, 3_000_000]


def test_every_first_label_stays_and_only_the_leases_that_have_not_ended():
    now, names = time.time_ns() // 1000, {"context": Column.full("a", 3), "annotator": Column.full("p", 3)}
    firsts = Events.of(Kind.LABEL, [1, 2, 2], variant=Variant.FIRST, item=Column.full("i", 3), **names)
    leases = Events.of(Kind.LEASE, [now - 1, now + 10**8, now + 10**9], item=Column.of(list("xyy")), **names)
    store = Store([])
    store.append(list(chunks.encode(Events.concat([firsts, leases]), store.partitions, 0)))
    compact(store)
    assert stored_events(store).time.tolist() == [1, 2, now + 10**9]
