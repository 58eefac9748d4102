import pytest

from streamctx.backends.errors import UnavailableError
from streamctx.config.service import Settings
from streamctx.core.messages import Tombstone
from streamctx.inference.hierarchy import sweep
from streamctx.service.engine_factory import memory_limit
from streamctx.service.shared_engine import SharedEngine
from tests.faults.test_memory import each_from_a_new_annotator
from tests.service.crowds import label
from tests.support import wait_until


def wide(context, annotators, first=0):
    """Return labels whose model takes about 13 kB each."""
    labels = each_from_a_new_annotator(first + annotators, 20)[first:]
    return [each | {"context": context} for each in labels]


def retractions(labels):
    return [{"op": "retract", "context": each["context"], "item": each["item"]} for each in labels]


def fill(daemon, context):
    """Send labels until some are refused, and return those that were taken."""
    taken = []
    while not daemon.post(labels := wide(context, 200, len(taken))):
        taken += labels
        assert len(taken) < 50_000
    return taken


def test_only_the_context_that_does_not_fit_is_refused_and_it_takes_up_no_place(running):
    daemon = running(memory_limit="200MiB", max_contexts=2).await_ready()
    refused = daemon.post([*wide("large", 10_000), label("i", context="small")])
    assert [each.index for each in refused] == list(range(10_000))
    assert "limit of 200 MiB (`memory_limit`)" in refused[0].reason
    assert daemon.post([label("i", context="another")]) == []


def test_a_full_daemon_takes_retractions_and_then_labels_again(running):
    daemon = running(memory_limit="200MiB").await_ready()
    taken = fill(daemon, "large")
    metrics = daemon.await_settled(len(taken)).metrics()
    assert 0.8 < metrics["memory_needed_bytes"] / metrics["memory_limit_bytes"] <= 0.9
    assert daemon.post(wide("next", 1000))
    assert daemon.post(retractions(taken)) == []
    daemon.await_settled(0)
    assert daemon.post(wide("next", 1000)) == []


def test_annotators_who_are_known_cost_no_more_room(running):
    daemon = running(memory_limit="200MiB").await_ready()
    daemon.post(labels := wide("large", 1000))
    daemon.await_settled(1000)
    assert daemon.post(wide("large", 1000, first=1000))
    assert daemon.post([each | {"item": "later-" + each["item"]} for each in labels]) == []


def test_a_new_class_pays_for_the_annotators_that_are_there(running):
    daemon = running(memory_limit="200MiB").await_ready()
    assert daemon.post(each_from_a_new_annotator(5000, 2)) == []
    daemon.await_settled(5000)
    assert len(daemon.post([label(n, answer=f"c{n % 20}", context="default") for n in range(900)])) == 900


def test_rare_classes_that_become_common_are_paid_for(running):
    daemon = running(memory_limit="200MiB").await_ready()
    typos = [label(f"typo-{n}", answer=f"c{n}", context="large") for n in range(20)]
    assert daemon.post([*(label(n, answer=f"c{n % 2}", context="large") for n in range(2000)), *typos]) == []
    daemon.await_settled(2020)
    assert len(daemon.post(wide("large", 5000))) == 5000


def test_an_instance_refuses_labels_for_a_peer_that_is_full(running, topics):
    small = running(**topics.settings, partitions=2, memory_limit="200MiB")
    large = running(**topics.settings, partitions=2, memory_limit="100GiB")
    wait_until(lambda: small.ready and large.ready and len(small.owned) == len(large.owned) == 1, timeout=60)
    context = next(name for name in "abcdef" if small.owner(name) is None)
    small.await_settled()
    fill(small, context)
    wait_until(lambda: large.read(lambda engine: engine.fit.memory.least_room) < 20 * 2**20)
    assert "`memory_limit`" in large.post(wide(context, 2000, first=50_000))[0].reason


def test_a_context_that_is_set_aside_keeps_its_published_results_and_returns_when_there_is_room(running):
    daemon = running().await_ready()
    daemon.post([*wide("largest", 1200), *(second := wide("second", 1000))])
    before = daemon.await_settled(2200).posteriors()
    daemon.stop()

    published = []
    daemon = running(memory_limit="200MiB")
    daemon.subscribe(lambda batch: published.extend(batch.updates))
    assert daemon.await_ready().await_settled(1000).read(lambda engine: engine.contexts.set_aside()) == ["largest"]
    daemon.post([{"op": "retract", "context": "largest", "item": "i0"}])
    daemon.await_settled(1000)
    assert not [each for each in published if isinstance(each, Tombstone)]

    daemon.post(retractions(second))
    after = daemon.await_settled(1195).posteriors()
    assert len(after) == 239
    assert all(each.revision > before[key].revision for key, each in after.items())
    assert [each.item for each in published if isinstance(each, Tombstone) and each.context == "largest"] == ["i0"]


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
