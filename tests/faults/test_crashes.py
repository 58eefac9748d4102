"""SIGKILL at random moments under load, and a stop at the worst moment."""

import time

from streamctx.service.upkeep import Upkeep
from tests.faults.trial import Verdict, in_background, load, paced, settled_posteriors, undisturbed_run
from tests.support import wait_until

_LOAD_SECONDS = 1.5


def test_kills_lose_nothing_on_kafka(daemon_process, topics, workload, scale, rng, verdict):
    daemon = daemon_process(**topics.settings, snapshot_interval=0.2).start()
    for part in workload.slices(scale.kills):
        with load(topics, part, _LOAD_SECONDS):
            time.sleep(rng.uniform(0, _LOAD_SECONDS))
            daemon.kill()
            if rng.random() < 0.25:  # and once more, while it starts or recovers
                daemon.launch()
                time.sleep(rng.uniform(0.5, 3.5))
                daemon.kill()
            daemon.start()
    verdict.on_kafka(topics, daemon)


def test_kills_lose_no_acknowledged_label_on_sqlite(daemon_process, tmp_path, workload, scale, rng, verdict):
    settings = {"data_dir": str(tmp_path / "killed")}
    daemon = daemon_process(**settings, snapshot_interval=0.2).start()
    unacknowledged = []

    def post(messages):
        for run in paced(messages, _LOAD_SECONDS):
            if not daemon.post(run):
                unacknowledged.extend(run)

    for part in workload.slices(scale.kills):
        with in_background(lambda part=part: post(part)):
            time.sleep(rng.uniform(0, _LOAD_SECONDS))
            daemon.kill()
            daemon.start()
    assert 0 < len(unacknowledged) < len(workload.messages)
    assert daemon.post(unacknowledged)

    verdict.await_right([daemon], daemon.posteriors)
    verdict.last_word(daemon.posteriors())
    daemon.kill()
    verdict.table(**settings)


def test_a_snapshot_between_removals_and_the_next_sweep_skews_nothing(running, tmp_path, workload, monkeypatch):
    tolerance = 1e-6  # at the default, two sound fits differ by more than stale terms in a snapshot would cause
    undisturbed = undisturbed_run(workload, data_dir=str(tmp_path / "undisturbed"), tolerance=tolerance)
    labels = [message for message in workload.messages if "op" not in message]
    removals = [message for message in workload.messages if "op" in message]
    assert {message["op"] for message in removals} == {"retract", "exclude", "include"}
    daemon = running(tolerance=tolerance).await_ready()
    assert daemon.post(labels) == []
    wait_until(lambda: daemon.read(lambda engine: engine.converged), "the labels to be fitted", timeout=90)

    with monkeypatch.context() as patch:
        patch.setattr(Upkeep, "refine", lambda self, quiet: False)  # no more sweeps
        assert daemon.post(removals) == []
        assert daemon.table() == workload.table
        daemon.stop()  # which saves the snapshots

    successor = running(tolerance=tolerance).await_ready()
    assert successor.metrics()["errors_total:snapshot"] == 0
    Verdict(workload, undisturbed, running, largest_gap=0.001).last_word(settled_posteriors(successor))
