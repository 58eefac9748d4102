import gc
from contextlib import ExitStack, closing, suppress

import pytest

from streamctx.backends import chunks
from streamctx.backends.errors import RevokedError
from streamctx.backends.protocols import StoredSnapshot
from streamctx.backends.sqlite import SqliteBackend
from streamctx.core.events import Events
from streamctx.service.journal_reader import JournalReader
from streamctx.service.loading import rare_garbage_collection
from streamctx.service.metrics import DaemonState, Metrics
from tests.backends.test_chunks import events_of, rows

WRITTEN = events_of({"item": n // 3, "annotator": n % 7, "label": n % 2} for n in range(601))


@pytest.fixture
def new_reader(tmp_path):
    """Make readers of a journal with a record for each label, received at its row number."""
    with closing(SqliteBackend(tmp_path)) as backend:
        singles = (WRITTEN.take(slice(row, row + 1)) for row in range(len(WRITTEN)))
        backend.journal.append([next(chunks.encode(one, 1, row)) for row, one in enumerate(singles)])

        def new():
            reader = JournalReader(backend.journal, StoredSnapshot(b""), Metrics("vote", lambda: DaemonState(0, None)))
            reader.own({0: StoredSnapshot(b"")})
            return reader

        yield new


def test_many_small_records_are_read_whole_and_in_order(new_reader):
    reader, batches = new_reader(), []
    while reader.remaining:
        batches.append(reader.poll(0))
    assert rows(Events.concat(events for events, _ in batches)) == rows(WRITTEN)
    assert [moment for _, received in batches for moment in received] == list(range(len(WRITTEN)))
    assert reader.offsets == {0: len(WRITTEN)}


@pytest.mark.parametrize("fails", [False, True])
def test_garbage_collection_is_rare_only_during_a_replay(fails):
    before = gc.get_threshold()
    with suppress(RevokedError), rare_garbage_collection():
        assert gc.get_threshold()[0] > before[0]
        if fails:
            raise RevokedError
    assert gc.get_threshold() == before


def test_overlapping_replays_restore_the_collector_when_the_first_to_begin_ends_first():
    before = gc.get_threshold()
    with ExitStack() as second, rare_garbage_collection():
        second.enter_context(rare_garbage_collection())
    assert gc.get_threshold() == before
