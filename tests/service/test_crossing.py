"""What an instance reads of the partitions that it does not own, on a real broker."""

import time
from contextlib import ExitStack, closing

import pytest

from streamctx.backends import chunks
from streamctx.backends.compaction import compact
from streamctx.backends.errors import RevokedError
from streamctx.backends.kafka import output
from streamctx.backends.kafka.backend import KafkaBackend
from streamctx.backends.protocols import Report, StoredSnapshot
from streamctx.config.service import Settings
from streamctx.core.events import SHARED, Events, Kind, partition_of
from streamctx.core.id_keys import EVERYWHERE, spelled_key
from streamctx.service.journal_reader import JournalReader
from streamctx.service.metrics import DaemonState, Metrics
from streamctx.service.partitions import Partitions
from streamctx.store import erasures
from tests.service.crowds import label
from tests.support import wait_until
from tests.support.engines import events

FIRST, SECOND = ({partition_of(name, 2): name for name in "abcdef"}[partition] for partition in (0, 1))
NOTHING = StoredSnapshot(b"")


def exclusion(annotator):
    return {"op": "exclude", "annotator": annotator}


class Instance:
    """A reader, what it has delivered, and the bytes that it has fetched. It takes no part in rebalances."""

    def __init__(self, backend):
        self.backend, self.delivered, self.bytes = backend, [], 0
        journal, poll = backend.journal, backend.journal.poll
        journal._membership.check = lambda: None

        def counting(timeout):
            polled = poll(timeout)
            self.bytes += sum(len(b"".join(e.chunks if isinstance(e, Report) else e.values)) for e in polled)
            return polled

        journal.poll = counting

    def load(self, owned, shared=NOTHING):
        self.reader = JournalReader(self.backend.journal, shared, Metrics("vote", lambda: DaemonState(0, None)))
        self.reader.own(owned)
        self.delivered = []
        return self

    def write(self, messages, erased_until=0):
        written = messages if isinstance(messages, Events) else events(messages)
        self.backend.journal.append(list(chunks.encode(written, 2, 0, erased_until)))

    def named(self, kind):
        found = Events.concat(self.delivered)
        return found.take(found.kind == kind).annotator.tolist()


def read_to_the_end(*instances):
    ends = {partition: extent.stop for partition, extent in instances[0].backend.journal.extents().items()}

    def have_read():
        for each in instances:
            each.delivered.append(each.reader.poll(0.02)[0])
        return all(each.reader.offsets == ends for each in instances)

    wait_until(have_read, "the readers to reach the end")


@pytest.fixture
def pair(topics, tmp_path):
    """The owners of partitions 0 and 1."""
    settings = Settings(**topics.settings, partitions=2, data_dir=str(tmp_path))
    with ExitStack() as stack:
        backends = [stack.enter_context(closing(KafkaBackend(settings, f"url-{n}"))) for n in range(2)]
        yield [Instance(backend).load({n: NOTHING}) for n, backend in enumerate(backends)]


def test_each_reads_its_own_labels_and_only_what_crosses_of_the_others(pair, topics):
    first, second = pair
    for context in (FIRST, SECOND):
        first.write([label(n, context, context=context, id=n) for n in range(2000)])
    first.write([exclusion("eve"), label("i", "form", context=SECOND, id=1, id_scope="form")])
    read_to_the_end(first, second)
    assert (set(first.named(Kind.LABEL)), set(second.named(Kind.LABEL))) == ({FIRST}, {SECOND, "form"})
    assert first.named(Kind.EXCLUDE) == second.named(Kind.EXCLUDE) == ["eve"]
    assert (len(first.named(Kind.ID_VERSION)), len(second.named(Kind.ID_VERSION))) == (1, 0)
    assert max(first.bytes, second.bytes) < 0.52 * sum(len(record.value) for record in topics.records("journal"))


def test_a_partition_whose_owner_is_silent_is_read_from_the_journal_until_it_reports_again(pair):
    first, second = pair
    first.write([exclusion("eve")])
    read_to_the_end(second)
    assert second.named(Kind.EXCLUDE) == ["eve"]
    read_to_the_end(first)
    for _ in range(25):
        second.reader.poll(0.04)
    before = second.bytes
    first.write([label("i", context=FIRST)])
    read_to_the_end(first, second)
    assert second.bytes == before


@pytest.mark.parametrize("loss", ["deleted", "never sent", "too large"])
def test_a_report_that_is_lost_is_made_up_for(pair, loss, monkeypatch):
    first, second = pair
    first.write([exclusion("lost")])
    if loss == "never sent":
        first.load({0: NOTHING})
    with monkeypatch.context() as patch:
        if loss == "too large":
            patch.setattr(chunks, "pack", lambda *_: [bytes(chunks.LARGEST)] * 2)
        read_to_the_end(first)
    if loss == "deleted":
        second.backend.journal.seek({})  # drop what it has fetched ahead
        with closing(first.backend.store()) as store:
            store.delete_reports()
    first.write([exclusion("later")])
    read_to_the_end(first, second)
    assert set(second.named(Kind.EXCLUDE)) == {"lost", "later"}


def test_a_partition_that_is_added_gets_again_what_its_snapshot_has_not_seen_and_no_more(pair):
    first, second = pair
    first.write([exclusion("seen"), label("i", "saved", context=SECOND)])
    read_to_the_end(first, second)
    snapshot = second.reader.position(1)
    first.write([exclusion("unseen"), label("i", "unsaved", context=SECOND), label("i", "own", context=FIRST)])
    read_to_the_end(first, second)

    first.delivered = []
    first.reader.own({1: snapshot})
    wait_until(lambda: first.delivered.append(first.reader.poll(0.05)[0]) or not first.reader.remaining)
    assert (first.named(Kind.EXCLUDE), first.named(Kind.LABEL)) == (["unseen"], ["unsaved"])

    first.reader.disown([1])
    first.write([label("i", "another's", context=SECOND)])
    read_to_the_end(first, second)
    assert first.named(Kind.LABEL) == ["unsaved"]


def test_a_snapshot_that_has_seen_the_last_crossing_event_causes_no_reading(pair):
    first, second = pair
    first.write([exclusion("eve")])
    read_to_the_end(first, second)
    idle = second.reader.position(1)
    first.write([label("i", context=FIRST)])
    read_to_the_end(first, second)
    assert second.load({1: idle}, first.reader.position(SHARED)).reader.remaining == 0


def test_a_compactions_repeats_reach_only_those_who_missed_the_originals(pair):
    first, second = pair
    first.write([exclusion("early"), label("i", "early", context=SECOND)])
    read_to_the_end(first, second)
    behind = {1: second.reader.position(1)}, first.reader.position(SHARED)
    first.write([exclusion("late"), label("i", "late", context=SECOND)])
    read_to_the_end(first, second)
    current = {1: second.reader.position(1)}, first.reader.position(SHARED)
    with closing(first.backend.store()) as store:
        compact(store)
    read_to_the_end(first, second)
    assert second.named(Kind.LABEL) == second.named(Kind.EXCLUDE) == first.named(Kind.EXCLUDE) == ["early", "late"]

    read_to_the_end(second.load(*current))
    assert not any(second.delivered)
    assert second.load(*behind).reader.position(1) == behind[0][1]  # until it has caught up
    read_to_the_end(second)
    assert second.named(Kind.LABEL) == second.named(Kind.EXCLUDE) == ["early", "late"]


@pytest.mark.parametrize("is_in_journal", [True, False])
def test_a_chunk_comes_after_the_erasure_that_its_writer_knew_of_unless_that_is_lost(pair, is_in_journal):
    first, second = pair  # the first forwards nothing, as if it had died
    if is_in_journal:
        first.write(erasures.request("annotator", "zed", 5))
    first.write([label("i", "zed", context=SECOND)], erased_until=5)
    wait_until(lambda: second.delivered.append(second.reader.poll(0.05)[0]) or second.named(Kind.LABEL))
    kinds = [batch.kind.tolist() for batch in second.delivered if batch]
    assert kinds == [[Kind.ERASE]] * is_in_journal + [[Kind.LABEL]]


def two_daemons(running, topics):
    daemons = [running(**topics.settings, partitions=2) for _ in range(2)]
    wait_until(lambda: all(len(each.owned) == 1 and each.peers() for each in daemons), timeout=60)
    return sorted(daemons, key=lambda each: min(each.owned))


@pytest.mark.parametrize("order", [1, -1], ids=["old first", "new first"])
@pytest.mark.parametrize(("old_in", "new_in"), [(FIRST, SECOND), (SECOND, FIRST)])
def test_an_id_of_an_earlier_format_is_superseded_on_another_instance(running, topics, old_in, new_in, order):
    daemons = two_daemons(running, topics)
    old = label("old", context=old_in, id="7", id_scope=spelled_key(EVERYWHERE), time=10)
    for message in [old, label("new", context=new_in, id="7", time=20)][::order]:
        daemons[0].post([message])
        for each in daemons:
            each.await_settled()
    expected = [(new_in, "new", "a", "yes")]
    wait_until(lambda: [row for each in daemons for row in each.table()] == expected)
    for each in daemons:
        each.stop()
    assert [row for each in two_daemons(running, topics) for row in each.table()] == expected


def test_an_idle_partitions_snapshot_is_saved_again_only_when_something_has_crossed(running, topics):
    def saves():
        return sum(record.partition == 1 and record.key == b"head" for record in topics.records("state"))

    daemon = running(**topics.settings, partitions=2, snapshot_interval=0.05).await_ready()
    before = saves()
    daemon.post([label("i", context=FIRST)])
    wait_until(lambda: any(record.key == b"shared/head" for record in topics.records("state")))
    time.sleep(0.5)
    assert saves() == before
    daemon.post([exclusion("eve")])
    wait_until(lambda: saves() > before)


def test_the_crossing_topic_may_be_deleted(running, topics):
    first, second = two_daemons(running, topics)
    first.post([label("i", name, context=SECOND) for name in ("ann", "eve")])
    second.await_settled(2).stop()
    first.post([exclusion("eve")])
    first.stop()
    topics.delete("crossing")
    assert [row[2] for row in two_daemons(running, topics)[1].table()] == ["ann"]


def test_an_instance_that_reloads_with_fewer_partitions_leaves_the_others_output_alone(running, topics, monkeypatch):
    def reload(*_):
        raise RevokedError

    first = running(**topics.settings, partitions=2).await_ready()
    monkeypatch.setattr(Partitions, "drop", reload)
    monkeypatch.setattr(output, "_WATCH_SECONDS", 0.1)
    second = running(**topics.settings)
    wait_until(lambda: len(first.owned) == len(second.owned) == 1, timeout=60)
    first.post([label("i", context=FIRST), label("i", context=SECOND)])
    wait_until(lambda: len(topics.latest()) == 2)
    time.sleep(1.5)
    assert first.failure is None
