"""The daemon compacts its journal by itself when that pays, and only then."""

import logging
import time
from contextlib import closing

import pytest

from streamctx.backends import compaction
from streamctx.backends.errors import StartupError
from streamctx.backends.sqlite import _SqliteJournal
from streamctx.core.events import partition_of
from streamctx.service import compactor, journal_reader
from tests.service.crowds import label, table
from tests.service.test_crossing import FIRST, SECOND, two_daemons
from tests.support import wait_until


@pytest.fixture(autouse=True)
def surveys(monkeypatch, caplog):
    """Make the compactor eager, and list the stores that it surveys."""
    caplog.set_level(logging.INFO)
    found = []

    def survey(store, cancelled):
        found.append(store)
        return compaction.Compaction(store, cancelled)

    for name, value in {"LEAST_EVENTS": 1000, "_CHECK_SECONDS": 0.02, "_SETTLE_SECONDS": 1.0}.items():
        monkeypatch.setattr(compactor, name, value)
    monkeypatch.setattr(compactor, "Compaction", survey)
    return found


def answers(turn, items=600, context="c"):
    return [label(str(item), answer=f"v{turn}", context=context) for item in range(items)]


def test_waste_is_counted_across_restarts_and_compacted_once(running, surveys, caplog):
    for turn, items in enumerate((600, 300)):
        daemon = running().await_ready()
        daemon.post(answers(turn, items))
        daemon.await_settled().stop()
    daemon = running().await_ready()
    daemon.post(answers(2))
    wait_until(lambda: "from 1500 events to 600" in caplog.text)
    daemon.post(more := answers(0, context="d"))
    time.sleep(1.5)
    assert len(surveys) == 1
    assert daemon.table() == table([*answers(2), *more])


@pytest.mark.parametrize("batches", [[answers(0, 3000)], [answers(turn, 10) for turn in range(20)]], ids=["", "tiny"])
def test_a_journal_with_little_waste_is_not_even_read(running, surveys, batches):
    daemon = running().await_ready()
    for batch in batches:
        daemon.post(batch)
    daemon.await_settled()
    time.sleep(0.3)
    assert not surveys


def test_an_estimate_that_is_wrong_costs_one_survey_and_no_rewriting(running, surveys, monkeypatch, caplog):
    monkeypatch.setattr(compactor, "_ESTIMATED_SHARE", 0)
    running().await_ready().post(answers(0, 2000))
    wait_until(lambda: surveys)
    time.sleep(1.5)
    assert (len(surveys), surveys[0].extents()) == (1, {0: range(1)})


def test_nothing_is_repeated_where_nothing_may_be_deleted(running, surveys, monkeypatch, caplog):
    def refuse(self, offsets):
        raise StartupError("this user may not delete records")

    monkeypatch.setattr(_SqliteJournal, "delete_before", refuse)
    daemon = running().await_ready()
    daemon.post([message for turn in range(3) for message in answers(turn)])
    wait_until(lambda: "may not delete" in caplog.text)
    time.sleep(1.5)
    assert (surveys, caplog.text.count("may not delete"), daemon.failure) == ([], 1, None)


def test_waste_in_another_instances_partition_counts(running, topics, surveys):
    first, second = two_daemons(running, topics)
    first.post([message | {"time": turn + 1} for turn in range(3) for message in answers(turn, context=SECOND)])
    wait_until(lambda: topics.starts("journal")[partition_of(SECOND, 2)])
    time.sleep(1.5)
    assert (len(surveys), second.table()) == (1, table(answers(2, context=SECOND)))


@pytest.mark.parametrize("back_end", ["SQLite", pytest.param("Kafka", marks=pytest.mark.kafka)])
def test_a_compaction_brings_snapshots_forward_so_that_a_crash_need_not_replay_it(
    running, request, back_end, monkeypatch
):
    monkeypatch.setattr(journal_reader, "LARGE_COMPACTION", 5)
    settings = request.getfixturevalue("topics").settings if back_end == "Kafka" else {}
    daemon = running(**settings, snapshot_interval=3600).await_ready()
    daemon.post([*answers(0, 10, FIRST), *answers(0, 10, SECOND)])
    daemon.await_settled().compact()
    backend = daemon._current.require().shared.backend
    with closing(backend.store()) as store:
        starts = {partition: extent.start for partition, extent in store.extents().items() if extent.start}
    wait_until(lambda: daemon.metrics()["snapshot_seconds_count"] >= len(starts) + (back_end == "Kafka"))
    assert starts
    assert all(backend.snapshots.load(partition).journal >= start for partition, start in starts.items())
