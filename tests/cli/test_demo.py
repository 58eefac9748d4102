import os
import pty
import re
import signal
import socket
import subprocess

from tests.support import wait_until
from tests.support.command import COMMAND, environment, request, streamctx


def test_without_a_terminal_and_with_its_port_taken_it_beats_the_vote_and_ends(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        done = streamctx("demo", "--labels", 4000, "--listen", address, TMPDIR=str(tmp_path), STREAMCTX_MODEL="vote")
    assert done.returncode == 0, done.stderr
    assert f"{address} is taken" in done.stderr
    assert len(re.findall(r"^ +[\d,]+ +[\d,]+ +[\d.]+% +[\d.]+%", done.stdout, re.MULTILINE)) == 20
    ours, vote = map(float, re.search(r"streamctx ([\d.]+)%, majority vote ([\d.]+)%", done.stdout).groups())
    assert ours > vote + 3 > 70
    assert list(tmp_path.iterdir()) == []


def test_in_a_terminal_it_opens_the_page_and_serves_it_until_interrupted(tmp_path):
    opened, browser = tmp_path / "opened", tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" > "{opened}"\n')
    browser.chmod(0o755)
    screen, terminal = pty.openpty()
    command = [*COMMAND, "demo", "--labels", "1", "--listen", "127.0.0.1:0"]
    env = environment(BROWSER=str(browser))
    with subprocess.Popen(command, env=env, stdout=terminal, stderr=subprocess.PIPE, text=True) as demo:
        try:
            assert any("until Ctrl-C" in line for line in demo.stderr)
            url = wait_until(lambda: opened.exists() and opened.read_text().strip())
            assert "<title>streamctx</title>" in request(url, "/").text
        finally:
            demo.send_signal(signal.SIGINT)
        assert demo.wait() == 0
    assert b"majority vote" in os.read(screen, 10_000)
    os.close(screen)
    os.close(terminal)
