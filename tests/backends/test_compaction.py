"""Compaction against a journal in memory, where it can be killed or overtaken at every step."""

import itertools
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamctx.backends import chunks
from streamctx.backends.compaction import compact
from streamctx.backends.errors import UnavailableError
from streamctx.backends.protocols import JournalRecords
from streamctx.config.model import ModelSettings
from tests.store.test_table import CONTEXTS, event, table
from tests.support.engines import events, fitted, label

SETTINGS = ModelSettings(contexts=CONTEXTS)


class Killed(Exception):
    pass


class Store:
    """A `JournalStore` that calls `interrupt` before the step with the number `at`."""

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
