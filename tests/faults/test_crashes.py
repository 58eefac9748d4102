"""SIGKILL at random moments under load."""

import time

from tests.faults.trial import in_background, load, paced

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
