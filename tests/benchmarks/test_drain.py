"""The drain benchmark finds its moments in a real run. What it measures is not judged here."""

import sys

import pytest

from benchmarks.speed import drain
from streamctx.simulation import Design
from tests.support.topics import CLIENT


@pytest.mark.skipif(sys.platform != "linux", reason="it reads CPU time from /proc")
def test_a_drain_ends_no_later_than_convergence(topics):
    topics.create("backlog")
    drain.fill(topics, "backlog", Design(labels=2000), 1)
    found = drain.daemon_drain(topics.bootstrap, CLIENT, topics.name("backlog"), 2000)
    assert 0 < found.settled_rate <= found.rate
    assert found.posteriors_per_label >= 0.2
