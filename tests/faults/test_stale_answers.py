"""A daemon must not pass for well when it is not, nor stop for what does not concern it."""

import resource
import signal
import socket

import pytest

from streamctx.backends.kafka import client
from streamctx.config.service import Settings
from streamctx.core.events import partition_of
from tests.service.crowds import crowd, label
from tests.support import free_port, wait_until
from tests.support.daemons import await_shares
from tests.support.relay import Relay
from tests.support.topics import Topics


def test_a_broker_that_accepts_and_never_answers_hinders_neither_a_start_nor_an_export(running, topics, caplog):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        servers = f"127.0.0.1:{silent.getsockname()[1]},{topics.bootstrap}"
        settings = topics.settings | {"bootstrap_servers": servers, "partitions": 1}
        daemon = running(**settings).await_ready()
        topics.send("labels", [label("i")])
        wait_until(topics.latest)
        assert [each.item for each in client.dump_posteriors(Settings(**settings))] == ["i"]
        assert "trying again" not in caplog.text
        daemon.stop()


def test_an_instance_that_is_cut_off_stops_answering_before_its_peer_takes_over(daemon_process, private_broker, prefix):
    port = free_port()
    with Relay(port) as relay:
        broker = private_broker(relayed=(port, relay.address))
        topics = Topics(broker.bootstrap, prefix)
        cut_off = daemon_process(**topics.settings | {"bootstrap_servers": relay.address}, partitions=2).launch()
        peer = daemon_process(**topics.settings, partitions=2).launch()
        await_shares(cut_off, peer)
        contexts = {partition_of(name, 2): name for name in "abcdef"}.values()
        assert peer.post([label("i", context=context) for context in contexts])
        wait_until(lambda: len(cut_off.posteriors() or ()) == 2)

        relay.flowing.clear()
        await_shares(peer)
        assert not cut_off.ready()
        assert peer.post([label("i", "b", context=context) for context in contexts])
        for context in contexts:
            status, body = cut_off.request(f"/v1/posteriors?context={context}")
            assert status == 503 or b'"n_labels":2' in body

        relay.flowing.set()
        await_shares(cut_off, peer)
        wait_until(lambda: [each["n_labels"] for each in (cut_off.posteriors() or {}).values()] == [2, 2])


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux, to limit another process's files")
def test_a_daemon_whose_disk_is_full_is_not_ready_until_there_is_room(daemon_process):
    daemon, messages = daemon_process().start(), crowd(1000)
    _, hard = resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (100_000, hard))
    wait_until(lambda: not daemon.post(messages), "the disk to fill")
    assert not daemon.ready()
    assert daemon.metrics()["ready"] == 0
    assert daemon.posteriors()

    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (hard, hard))
    wait_until(daemon.ready, "readiness, with no write to bring it about")
    daemon.kill()
    assert daemon.start().posteriors()


def test_a_hang_up_is_logged_and_changes_nothing(daemon_process):
    daemon = daemon_process().start()
    daemon.signal(signal.SIGHUP)
    wait_until(lambda: daemon.ready() and "SIGHUP is ignored" in daemon.log)
    daemon.stop()


@pytest.mark.parametrize(("classes", "name_length"), [(9000, 120), (64, 4096)])
def test_a_posterior_with_very_many_or_long_classes_replaces_the_older_one(running, topics, classes, name_length):
    daemon = running(**topics.settings, partitions=1).await_ready()
    daemon.post([label("i", "first", "early")])
    wait_until(topics.latest)
    daemon.post([label("i", n, f"{n:\N{GRINNING FACE}>{name_length}}") for n in range(classes - 1)])

    wait_until(lambda: topics.latest()["c", "i"]["n_labels"] == classes)
    posterior = topics.latest()["c", "i"]
    assert sum(posterior["probabilities"].values()) + posterior["other"] == pytest.approx(1, abs=1e-3)
    assert posterior["probabilities"][posterior["label"]] == posterior["confidence"]
    assert 0 < len(posterior["votes"]) <= 64
