"""The `streamctx` command as a real process, and plain HTTP calls to it."""

import http.client
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.support.daemons import DaemonProcess

COMMAND = (sys.executable, "-m", "streamctx")


def environment(**variables: str) -> dict[str, str]:
    """Return this process's environment, without the developer's own settings."""
    return {name: value for name, value in os.environ.items() if not name.startswith("STREAMCTX_")} | variables


def streamctx(*arguments: object, **variables: str) -> subprocess.CompletedProcess[str]:
    """Run a command to its end."""
    command, env = [*COMMAND, *map(str, arguments)], environment(**variables)
    return subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self) -> Any:
        return json.loads(self.text)


def request(url: str, path: str, body: Any = None, headers: Mapping[str, str] | None = None, method: str = "") -> Reply:
    """GET a path, or POST a body: a list or dict as JSON, and bytes or an iterator of them as they are."""
    data = json.dumps(body).encode() if isinstance(body, list | dict) else body
    with closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)) as connection:
        connection.request(method or ("GET" if body is None else "POST"), path, data, dict(headers or {}))
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read().decode())


@contextmanager
def daemon_in(directory: Path, **settings: object) -> Iterator[DaemonProcess]:
    """Run a daemon, ready and in a new folder of `directory`, for the length of a block."""
    daemon = DaemonProcess(directory / "daemon", **settings)
    try:
        yield daemon.start()
    finally:
        daemon.kill()
