"""A public data set with six contexts, through real daemons, beside `streamctx aggregate`."""

import csv
import json
import subprocess
import sys

import pytest

from tests.support import wait_until

ITEMS = 600


@pytest.fixture(scope="module")
def path(datasets):
    return datasets / "multi" / "affect-by-emotion" / "labels.csv"


@pytest.fixture(scope="module")
def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def aggregated(path):
    output = subprocess.run([sys.executable, "-m", "streamctx", "aggregate", path], capture_output=True, check=True)
    return {(each["context"], each["item"]): each["label"] for each in map(json.loads, output.stdout.splitlines())}


def assert_agrees(posteriors, aggregated, rows):
    assert len(posteriors) == ITEMS
    assert sum(each["n_labels"] for each in posteriors.values()) == len(rows)
    assert sum(posteriors[key]["label"] == label for key, label in aggregated.items()) >= 0.99 * ITEMS


def test_six_topics_on_kafka_give_the_posteriors_of_aggregate(daemon_process, topics, rows, aggregated):
    daemon = daemon_process(**topics.settings).start()
    contexts = sorted({row["context"] for row in rows})
    assert len(contexts) == 6
    topics.create(*(f"labels.{context}" for context in contexts))
    for context in contexts:
        bare = (
            {name: row[name] for name in ("item", "annotator", "label")} for row in rows if row["context"] == context
        )
        topics.send(f"labels.{context}", bare)
    wait_until(lambda: daemon.metrics()["labels"] == len(rows) and daemon.settled(), timeout=90)
    daemon.stop()
    assert_agrees(topics.latest(), aggregated, rows)


def test_http_to_the_embedded_daemon_gives_them_too_and_a_restart_keeps_them(daemon_process, rows, aggregated):
    daemon = daemon_process().start()
    for start in range(0, len(rows), 100):
        assert daemon.post(rows[start : start + 100])
    wait_until(lambda: daemon.metrics()["labels"] == len(rows) and daemon.settled(), timeout=90)
    assert_agrees(daemon.posteriors(), aggregated, rows)
    daemon.stop()
    assert_agrees(daemon.start().posteriors(), aggregated, rows)
