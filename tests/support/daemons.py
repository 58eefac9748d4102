"""`streamctx run` as a real process on loopback."""

import http.client
import json
import os
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from prometheus_client.parser import text_string_to_metric_families

from tests.support import free_port, wait_until

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_SMALL_DAEMON = Path(__file__).with_name("small_daemon.py")


class DaemonProcess:
    """A daemon that runs in `directory`, and keeps its settings, port and log across restarts."""

    def __init__(self, directory: Path, **settings: object) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.settings = {"listen": f"127.0.0.1:{free_port()}"} | settings
        self.url = f"http://{self.settings['listen']}"
        self.memory_cap: int | None = None
        """The bytes past which the system refuses the next process more memory."""
        self.hot_bytes: int | None = None
        """The size of the next process's hot set, in place of that which `memory_limit` gives."""
        self.crash: str | None = None
        """With `hot_bytes`, the call of the cold store after which the next process kills itself, such as `put:3`."""
        self._log = directory.with_suffix(".log")
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int:
        assert self._process is not None
        return self._process.pid

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def launch(self) -> "DaemonProcess":
        """Start the process, without waiting for it."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("STREAMCTX_")}
        given = {f"STREAMCTX_{name.upper()}": str(value) for name, value in self.settings.items()}
        capped = ["prlimit", f"--data={self.memory_cap}"] if self.memory_cap else []
        small = [str(_SMALL_DAEMON), str(self.hot_bytes), *filter(None, [self.crash])]
        program = ["-m", "streamctx"] if self.hot_bytes is None else ["-P", *small]
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                [*capped, sys.executable, *program, "run"],
                cwd=self.directory,
                env=inherited | given,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        return self

    def start(self) -> "DaemonProcess":
        """Start the process, and wait until it is ready."""
        self.launch()
        wait_until(self.ready, f"the daemon to be ready (see {self._log})", timeout=90)
        return self

    def ready(self) -> bool:
        """Ask the daemon whether it is ready. Fails if it has exited."""
        assert self.is_running, f"the daemon has exited:\n{self.log[-3000:]}"
        return self.request("/readyz")[0] == 200

    def signal(self, number: int) -> None:
        assert self._process is not None
        self._process.send_signal(number)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stall the process for the length of a block."""
        self.signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.signal(signal.SIGCONT)

    def wait(self, timeout: float = 60) -> int:
        """Wait for the process to exit, and return its code."""
        assert self._process is not None
        return self._process.wait(timeout)

    def stop(self) -> None:
        """Send SIGTERM, and require a clean exit. The daemon itself exits with 1 if that takes 10 s."""
        self.signal(signal.SIGTERM)
        assert self.wait() == 0, self.log[-3000:]

    def kill(self) -> None:
        """End the process as a crash would, if it is running."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def request(
        self, path: str, body: bytes | None = None, method: str | None = None, timeout: float = 60
    ) -> tuple[int, bytes]:
        """Return the status and body of the answer; the status is 0 if there was none."""
        request = urllib.request.Request(self.url + path, body, {"Content-Type": "application/json"}, method=method)
        try:
            try:
                answer = _DIRECT.open(request, timeout=timeout)
            except urllib.error.HTTPError as refusal:
                answer = refusal
            with answer:
                return answer.status, answer.read()
        except (OSError, http.client.HTTPException) as error:
            return 0, str(error).encode()

    def post(self, messages: list[Any]) -> bool:
        """Send label messages, and tell whether they were acknowledged."""
        return self.request("/v1/labels", json.dumps(messages).encode())[0] == 200

    def posteriors(self) -> dict[tuple[str, str], dict[str, Any]] | None:
        """Return every posterior by (context, item), or `None` if a page is refused."""
        found, cursor = {}, ""
        while cursor is not None:
            status, body = self.request(f"/v1/posteriors?limit=1000{cursor and '&cursor=' + cursor}")
            if status != 200:
                return None
            page = json.loads(body)
            found |= {(each["context"], each["item"]): each for each in page["posteriors"]}
            cursor = page["next"]
        return found

    def metrics(self) -> "Samples":
        status, body = self.request("/metrics")
        assert status == 200, f"{body!r}\n{self.log[-3000:]}"
        return samples(body.decode())

    def settled(self) -> bool:
        """Tell whether the daemon is ready, and knows of nothing to read, sweep or publish."""
        return self.ready() and is_settled(self.metrics())


def await_shares(*daemons: DaemonProcess) -> None:
    """Wait until these daemons hold all the partitions between them, and each has some."""

    def shared() -> bool:
        scrapes = [daemon.metrics() for daemon in daemons if daemon.ready()]
        owned = [scrape["partitions_owned"] for scrape in scrapes]
        return len(owned) == len(daemons) and all(owned) and sum(owned) == scrapes[0]["partitions"]

    wait_until(shared, "the partitions to be shared", timeout=90)


Samples = Mapping[str, float]


def samples(exposition: str) -> Samples:
    """Return a scrape's values by name, less `streamctx_`, with any label values after a colon."""
    return {
        ":".join([sample.name.removeprefix("streamctx_"), *sample.labels.values()]): sample.value
        for family in text_string_to_metric_families(exposition)
        for sample in family.samples
    }


def is_settled(metrics: Samples) -> bool:
    waiting = ("input_lag_records", "journal_lag_records", "unpublished_items", "revision_backlog_items")
    return metrics.get("converged") == 1 and not any(metrics[name] for name in waiting)
