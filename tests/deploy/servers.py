"""Servers from the deployment files, moved to loopback."""

import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import yaml

from tests.deploy.files import INSTALL_PROMETHEUS, PROMETHEUS
from tests.support import free_port, require_program, wait_until
from tests.support.command import request


@contextmanager
def started(command: Sequence[str | Path], log: Path, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Run a process for the length of a block."""
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def await_ok(url: str, path: str, process: subprocess.Popen[bytes], log: Path) -> None:
    """Wait until a process answers a request with 200."""

    def answers() -> bool:
        assert process.poll() is None, log.read_text()
        try:
            return request(url, path).status == 200
        except OSError:
            return False

    wait_until(answers, f"{path} (see {log})", timeout=90)


class Prometheus:
    """A running server's API."""

    def __init__(self, url: str) -> None:
        self._url = url

    def get(self, route: str, **parameters: str) -> Any:
        reply = request(self._url, f"/api/v1/{route}?{urlencode(parameters)}")
        assert reply.status == 200, f"{parameters}: {reply.text}"
        return reply.json["data"]

    def query(self, expression: str) -> list[dict[str, Any]]:
        return self.get("query", query=expression)["result"]


@contextmanager
def prometheus(directory: Path, config: Mapping[str, Any], targets: Sequence[str]) -> Iterator[Prometheus]:
    """Run Prometheus on a configuration of one job, sped up, and with these targets in place of its own."""
    program = require_program("prometheus", install=INSTALL_PROMETHEUS)
    (job,) = config["scrape_configs"]
    job = {key: value for key, value in job.items() if not key.endswith("_sd_configs")}
    local = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(PROMETHEUS / name) for name in config["rule_files"]],
        "scrape_configs": [job | {"static_configs": [{"targets": list(targets)}]}],
    }
    (directory / "prometheus.yml").write_text(yaml.safe_dump(local))
    address, log = f"127.0.0.1:{free_port()}", directory / "prometheus.log"
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", f"--web.listen-address={address}"]
    with started([program, *flags], log, cwd=directory) as process:
        await_ok(f"http://{address}", "/-/ready", process, log)
        yield Prometheus(f"http://{address}")
