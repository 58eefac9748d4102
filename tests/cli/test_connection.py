"""`send`, `watch`, `export` and `simulate` against a daemon, over HTTP and through Kafka."""

import csv
import json
import socket
import subprocess

import pytest

from streamctx.cli import main
from tests.support import wait_until
from tests.support.command import COMMAND, daemon_in, environment


@pytest.fixture(params=["http", "kafka"])
def daemon_flags(request, tmp_path, prefix):
    if request.param == "http":
        with daemon_in(tmp_path) as daemon:
            yield ["--url", daemon.url]
    else:
        bootstrap = request.getfixturevalue("bootstrap")
        request.getfixturevalue("topics")
        with daemon_in(tmp_path, bootstrap_servers=bootstrap, prefix=prefix, partitions=2):
            yield ["--bootstrap-servers", bootstrap, "--prefix", prefix]


def test_what_is_sent_is_watched_and_exported(daemon_flags, tmp_path, capsys):
    file, output = tmp_path / "labels.csv", tmp_path / "posteriors.csv"
    rows = ["mood,i,a,sad", *(f"other,{n},a,x" for n in range(600)), "mood,i,a,glad"]
    file.write_text("\n".join(["context,task,worker,label", *rows]))

    def exported():
        assert main(["export", "--output", str(output), *daemon_flags]) == 0
        return list(csv.DictReader(output.read_text("utf-8-sig").splitlines()))

    command = [*COMMAND, "watch", "--context", "mood", "--from-start", *daemon_flags]
    with subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE) as watch:
        try:
            assert main(["send", str(file), "--repeats", "last", *daemon_flags]) == 0
            assert "sent 602 labels" in capsys.readouterr().err
            for update in map(json.loads, watch.stdout):
                assert update["context"] == "mood"
                if update["votes"].get("glad"):
                    break
            assert update["n_labels"] == 1
        finally:
            watch.terminate()
    assert watch.returncode == 0

    assert main(["simulate", "--labels", "50", "--rate", "500", "--contexts", "1", *daemon_flags]) == 0
    wait_until(lambda: sum(int(row["n_labels"]) for row in exported()) == 651)
    capsys.readouterr()
    assert main(["export", "--context", "c0", *daemon_flags]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 10


def test_labels_that_the_daemon_refuses_fail_the_send_and_the_rest_are_kept(tmp_path, capsys, monkeypatch):
    (file := tmp_path / "labels.csv").write_text("item,annotator,label\n1,a,yes\n2,a,maybe\n")
    with daemon_in(tmp_path, classes="no,yes") as daemon:
        monkeypatch.setenv("STREAMCTX_LISTEN", daemon.url.removeprefix("http://"))
        assert main(["send", str(file)]) == 1
        assert "not one of the declared classes" in capsys.readouterr().err
        assert main(["export"]) == 0
        assert json.loads(capsys.readouterr().out)["item"] == "1"


def test_a_failed_export_leaves_the_old_file(tmp_path, capsys):
    (output := tmp_path / "posteriors.jsonl").write_text("old")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert main(["export", "--url", f"http://127.0.0.1:{deaf.getsockname()[1]}", "--output", str(output)]) == 1
    assert "cannot reach" in capsys.readouterr().err
    assert output.read_text() == "old"


def test_a_token_that_may_only_label_can_send_a_file(tmp_path, capsys):
    (file := tmp_path / "labels.csv").write_text("item,annotator,label\n1,a,yes\n")
    with daemon_in(tmp_path, token="for-everything", label_token="for-labelling") as daemon:
        assert main(["send", str(file), "--url", daemon.url, "--token", "for-labelling"]) == 0
    assert "sent 1 labels" in capsys.readouterr().err
