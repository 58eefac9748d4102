import json
import signal
import socket

import pytest

from streamctx.api.client import Client, DaemonError
from streamctx.core.messages import Label
from tests.support import wait_until
from tests.support.command import daemon_in, request, streamctx


def test_sigterm_ends_streams_and_stalled_requests_and_keeps_the_labels(tmp_path):
    with daemon_in(tmp_path, log_format="json", log_level="debug", token="hunter2") as daemon:
        client = Client(daemon.url, token="hunter2")
        client.send(Label(item="i", annotator="a", label="yes"))
        with (
            client.subscribe() as updates,
            socket.create_connection(("127.0.0.1", daemon.url.split(":")[2])) as stalled,
        ):
            stalled.sendall(b"POST /v1/labels HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer hunter2\r\n")
            stalled.sendall(b"Content-Length: 9\r\n\r\n[")
            client.contexts()
            daemon.signal(signal.SIGTERM)
            with pytest.raises(DaemonError, match="the daemon is stopping"):
                list(updates)
            assert stalled.recv(100).startswith(b"HTTP/1.1 503")
            assert daemon.wait() == 0
    log = daemon.log
    entries = [json.loads(line) for line in log.splitlines()]
    assert entries[-1]["message"] == "stopped"
    assert not [entry for entry in entries if entry["level"] == "error"]
    assert "hunter2" not in log
    with daemon_in(tmp_path) as daemon:
        assert Client(daemon.url).posterior("default", "i").votes == {"yes": 1}


def test_a_taken_port_or_data_directory_exits_1_with_the_cause(tmp_path):
    with daemon_in(tmp_path) as daemon:
        port = streamctx("run", "--listen", daemon.url.removeprefix("http://"), "--data-dir", tmp_path / "other")
        lock = streamctx("run", "--listen", "127.0.0.1:0", "--data-dir", daemon.directory / "streamctx-data")
    assert (port.returncode, lock.returncode) == (1, 1)
    assert "choose another with --listen" in port.stderr
    assert "streamctx-data" in lock.stderr
    assert "Traceback" not in port.stderr + lock.stderr


def test_listening_beyond_loopback_without_a_token_is_misuse(tmp_path):
    done = streamctx("run", "--listen", "0.0.0.0:0", "--data-dir", tmp_path / "data")
    assert done.returncode == 2
    assert "--allow-anonymous" in done.stderr
    assert not (tmp_path / "data").exists()


def test_without_its_broker_a_daemon_is_healthy_but_not_ready_and_still_stops(daemon_process):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        daemon = daemon_process(bootstrap_servers=f"127.0.0.1:{deaf.getsockname()[1]}").launch()
        wait_until(lambda: daemon.request("/healthz")[0] == 200)
        assert [request(daemon.url, path).status for path in ("/readyz", "/v1/posteriors")] == [503, 503]
        daemon.signal(signal.SIGINT)
        assert daemon.wait() == 0
