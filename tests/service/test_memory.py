import weakref

import numpy as np
import pytest

from streamctx.backends.cold_store import SqliteColdStore
from streamctx.backends.errors import UnavailableError
from streamctx.config.service import Settings
from streamctx.engine import Engine
from streamctx.inference.hierarchy import sweep
from streamctx.service import engine_factory
from streamctx.service.engine_factory import memory_limit
from streamctx.service.shared_engine import SharedEngine
from tests.faults.test_memory import each_from_a_new_annotator
from tests.service.crowds import label, table
from tests.support import wait_until
from tests.support.cold import listed, wake_all


def wide(context, annotators, first=0):
    """Return labels whose model takes about 13 kB each."""
    labels = each_from_a_new_annotator(first + annotators, 20)[first:]
    return [each | {"context": context} for each in labels]


def await_within_limit(daemon):
    """Wait until what revision has woken has gone cold again, and return the metrics."""
    wait_until(lambda: (now := daemon.metrics())["memory_needed_bytes"] <= now["memory_limit_bytes"])
    return daemon.metrics()


@pytest.mark.slow
def test_more_labels_than_fit_are_all_taken_and_all_read(running):
    daemon = running(memory_limit="288MiB").await_ready()
    labels = wide("large", 5000)
    for start in range(0, len(labels), 1000):
        assert daemon.post(labels[start : start + 1000]) == []
    metrics = await_within_limit(daemon.await_settled(5000))
    assert 0 < metrics["cold_items"] < 1000
    assert metrics["cold_store_bytes"] > 0
    assert daemon.table() == table(labels)
    assert [each.n_labels for each in daemon.posteriors().values()] == [5] * 1000


def probabilities(daemon):
    return {key: each.probabilities for key, each in daemon.posteriors().items()}


@pytest.mark.slow
def test_a_context_that_is_larger_than_memory_can_be_closed(running):
    daemon = running(memory_limit="288MiB").await_ready()
    daemon.post(wide("large", 2000))
    daemon.await_settled(2000).post([{"op": "context", "context": "large", "closed": True}])
    await_within_limit(daemon.await_settled())
    frozen = probabilities(daemon)
    assert len(frozen) == 400
    assert daemon.read(lambda engine: wake_all(engine).labels.frozen.has(np.arange(400)).all())
    daemon.stop()
    assert probabilities(running(memory_limit="288MiB").await_ready().await_settled(2000)) == frozen


def test_a_full_disk_stops_intake_and_loses_nothing(running, monkeypatch, caplog):
    is_full, put = True, SqliteColdStore.put

    def put_within_a_quota(store, blobs):
        store._connected().execute(f"PRAGMA max_page_count = {1 if is_full else 2**30}")
        put(store, blobs)

    monkeypatch.setattr(SqliteColdStore, "put", put_within_a_quota)
    daemon = running(memory_limit="288MiB").await_ready()
    assert daemon.post(labels := wide("large", 3000)) == []
    wait_until(lambda: not daemon.ready, "the daemon to stop its intake")
    with pytest.raises(UnavailableError, match="the disk is full"):
        daemon.post([label("late")])
    assert daemon.metrics()["cold_store_writable"] == 0
    assert len(daemon.read(listed)) == len(labels)
    wait_until(lambda: "until the cold store takes writes again" in caplog.text)

    is_full = False
    assert daemon.await_ready().post([label("late")]) == []
    assert daemon.await_settled(3001).table() == table([*labels, label("late")])


@pytest.fixture
def fault_in(monkeypatch):
    """Make the models of the contexts that pass a test fail when they are swept."""
    serve = sweep.serve_contexts

    def plant(is_faulty):
        def serve_or_fail(block, budget):
            if any(map(is_faulty, block.graph.contexts.names.at(block.contexts.node[block.contexts.alive]))):
                raise FloatingPointError("a planted fault")
            serve(block, budget)

        monkeypatch.setattr(sweep, "serve_contexts", serve_or_fail)

    return plant


def test_a_read_under_way_when_a_model_fails_is_refused(running, fault_in, monkeypatch):
    fault_in("cursed".__eq__)
    daemon = running().await_ready()
    daemon.post([label("i", context="a")])
    daemon.await_settled(1)

    def fail_before_the_read_locks(*_):
        monkeypatch.setattr(SharedEngine, "await_acknowledged", original)
        daemon.post([label("i", context="cursed")])
        wait_until(lambda: daemon.metrics().get("context_set_aside:cursed"), timeout=60)

    original = SharedEngine.await_acknowledged
    monkeypatch.setattr(SharedEngine, "await_acknowledged", fail_before_the_read_locks)
    with pytest.raises(UnavailableError):
        daemon.read(lambda engine: engine.posteriors.get("a", "i"))


@pytest.mark.parametrize("on_kafka", [False, True])
def test_a_context_whose_model_fails_is_set_aside_by_name(running, request, fault_in, caplog, on_kafka):
    settings = request.getfixturevalue("topics").settings if on_kafka else {}
    fault_in("cursed".__eq__)
    daemon = running(**settings).await_ready()
    daemon.post([label("i", context=name) for name in "abcde"])
    before = daemon.await_settled(5).posteriors()
    daemon.post([label("i", context="cursed")])
    wait_until(lambda: daemon.metrics().get("context_set_aside:cursed"), timeout=60)
    assert "the context 'cursed' is set aside, since its model fails" in caplog.text
    assert daemon.await_ready().post([label("j", context="cursed"), label("i", annotator="more", context="a")]) == []
    assert daemon.await_settled(6).posteriors()["a", "i"].revision > before["a", "i"].revision
    daemon.stop()

    fault_in("".__eq__)
    running(**settings).await_ready().await_settled(8)


def test_the_former_state_is_freed_before_the_next_is_loaded(running, fault_in, monkeypatch):
    fits, held_at_each_load = weakref.WeakSet(), []

    def watched_engine(*arguments, **options):
        held_at_each_load.append(len(fits))
        engine = Engine(*arguments, **options)
        fits.add(engine.fit)
        return engine

    monkeypatch.setattr(engine_factory, "Engine", watched_engine)
    monkeypatch.setattr(engine_factory.log, "disabled", True)  # pytest would keep the traceback, and so the engine
    fault_in("cursed".__eq__)
    daemon = running().await_ready()
    daemon.post([label("i", context="cursed")])
    wait_until(lambda: daemon.metrics().get("context_set_aside:cursed"), timeout=60)
    assert held_at_each_load == [0, 0]


def test_a_failure_that_no_context_causes_still_stops_the_daemon(running, monkeypatch):
    daemon = running().await_ready()
    monkeypatch.setattr("streamctx.service.output_writer.OutputWriter.publish", lambda *_, **__: 1 / 0)
    assert daemon.await_failure() == "division by zero"


@pytest.mark.parametrize(
    ("text", "size"), [("2GiB", 2**31), ("2Gi", 2**31), ("1.5 GB", 1_500_000_000), ("512mib", 2**29), ("900M", 9e8)]
)
def test_a_limit_is_read_as_people_write_it(text, size):
    assert memory_limit(Settings(memory_limit=text)) == size


@pytest.mark.parametrize(("text", "cause"), [("2", "with a unit"), ("-1GiB", "with a unit"), ("2MiB", "at least")])
def test_a_limit_that_makes_no_sense_is_refused(text, cause):
    with pytest.raises(ValueError, match=f"`memory_limit` must be .*{cause}"):
        Settings(memory_limit=text)


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": "500000000"}),
        ("0::/pods/one", {"pods/one/memory.max": "max", "pods/memory.max": "500000000"}),
        ("5:cpu:/x\n4:memory:/docker/x", {"memory/memory.limit_in_bytes": "500000000"}),
    ],
)
def test_the_default_limit_is_a_share_of_the_tightest_cgroup(tmp_path, membership, files):
    paths = {"proc/self/cgroup": membership} | {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in paths.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert memory_limit(Settings(), tmp_path) == 400_000_000
