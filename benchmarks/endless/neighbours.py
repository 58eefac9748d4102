"""What a request costs beside more work in other contexts, through the HTTP routes of embedded daemons."""

import http.client
import json
import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from statistics import median
from typing import Any, NamedTuple

from benchmarks.report import Report
from benchmarks.speed.daemons import new_daemon
from tests.support import wait_until
from tests.support.daemons import DaemonProcess

LEASES, CONTEXTS, LABELS = 10_000, 2_000, 30_000
"""What is elsewhere in the smaller of two daemons. The larger has ten times as much."""

TEXTS = 1500
_REPEATS = 15
_AT_ONCE = 50_000  # messages in a request
_OWN_ITEMS = 300


def _call(daemon: DaemonProcess, method: str, path: str, body: object = None, *, retry: bool = False) -> Any:
    with closing(http.client.HTTPConnection(daemon.url.removeprefix("http://"), timeout=120)) as connection:
        while True:
            connection.request(method, path, None if body is None else json.dumps(body).encode())
            response = connection.getresponse()
            answer = json.loads(response.read())
            if not (retry and response.status == http.HTTPStatus.SERVICE_UNAVAILABLE):
                assert response.status == http.HTTPStatus.OK, answer
                return answer


def _send(daemon: DaemonProcess, messages: list[dict[str, Any]]) -> None:
    for start in range(0, len(messages), _AT_ONCE):
        assert not _call(daemon, "POST", "/v1/labels", messages[start : start + _AT_ONCE], retry=True)["rejected"]


def _labels(context: str, items: int, annotators: int) -> list[dict[str, Any]]:
    """Return three labels for each item, four in five of them right."""
    rng = random.Random(0)
    return [
        {"context": context, "item": item, "annotator": f"{context}-{who}", "label": (item + (rng.random() < 0.2)) % 2}
        for item in range(items)
        for who in rng.sample(range(annotators), 3)
    ]


def _add_leases(daemon: DaemonProcess, scale: int) -> None:
    _send(daemon, [{"op": "item", "context": "other", "item": item, "text": "?"} for item in range(LEASES)])
    for annotator in range(scale):
        leased = _call(daemon, "POST", "/v1/assignments", {"annotator": annotator, "context": "other", "limit": LEASES})
        assert len(leased["items"]) == LEASES


def _add_contexts(daemon: DaemonProcess, scale: int) -> None:
    settings = ({"classes": ["yes", f"no-{number}"]} for number in range(CONTEXTS * scale))
    _send(daemon, [{"op": "context", "context": f"other-{n}", "settings": own} for n, own in enumerate(settings)])


def _add_labels(daemon: DaemonProcess, scale: int) -> None:
    _send(daemon, _labels("other", LABELS * scale // 3, 100 * scale))


def _relabel(daemon: DaemonProcess, turn: int) -> None:
    """Change a label, so that no card can be answered from a cache."""
    _send(daemon, [{"context": "own", "item": turn, "annotator": "own-0", "label": turn % 2}])


class _Case(NamedTuple):
    name: str
    request: Callable[[int], tuple[Any, ...]]  # the method, path and body of each turn
    prepare: Callable[[DaemonProcess, int], None] = lambda daemon, turn: None


_ASSIGNMENT = _Case("An assignment", lambda turn: ("POST", "/v1/assignments", {"annotator": turn, "context": "own"}))
_DECLARATION = _Case("A declaration", lambda turn: ("PUT", "/v1/contexts?context=own", {"max_annotators": 30 + turn}))
_CONTEXT_CARD = _Case("A context's card", lambda turn: ("GET", "/v1/contexts?context=own"), _relabel)
_ANNOTATOR_CARD = _Case("An annotator's card", lambda turn: ("GET", "/v1/annotators?annotator=own-0"), _relabel)
_NEIGHBOURS = {
    "leases": (LEASES, _add_leases, [_ASSIGNMENT]),
    "declared contexts": (CONTEXTS, _add_contexts, [_DECLARATION]),
    "labels": (LABELS, _add_labels, [_CONTEXT_CARD, _ANNOTATOR_CARD]),
}


@contextmanager
def _daemon(fill: Callable[[DaemonProcess, int], None], scale: int) -> Iterator[DaemonProcess]:
    """Run a settled daemon that has the context `own`, and what `fill` adds."""
    with new_daemon(None, snapshot_interval=3600) as daemon:
        _send(daemon.start(), _labels("own", _OWN_ITEMS, 10))
        fill(daemon, scale)
        _call(daemon, "GET", "/v1/status", retry=True)  # waits for the writes
        wait_until(daemon.settled, "the daemon to settle", timeout=300)
        yield daemon


def _seconds(daemon: DaemonProcess, *request: Any, retry: bool = False) -> float:
    began = time.perf_counter()
    _call(daemon, *request, retry=retry)
    return time.perf_counter() - began


def beside(neighbours: str) -> Iterator[list[object]]:
    """Yield a row for each request that is timed beside some neighbours. The two daemons take turns."""
    count, fill, cases = _NEIGHBOURS[neighbours]
    with _daemon(fill, 1) as small, _daemon(fill, 10) as large:
        for case in cases:
            times: dict[DaemonProcess, list[float]] = {small: [], large: []}
            for turn in range(_REPEATS):
                for daemon, own in times.items():
                    case.prepare(daemon, turn)
                    own.append(1000 * _seconds(daemon, *case.request(turn)))
            few, many = map(median, times.values())
            yield [case.name, f"{count:,} {neighbours}", f"{few:.1f}", f"{many:.1f}", f"{many / few:.2f}"]


def long_texts() -> list[dict[str, Any]]:
    """Return three transcripts for each item, of 300 to 10,000 characters, with one word in ten wrong."""
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=rng.randint(2, 8))) for _ in range(5000)]
    labels = []
    for item in range(TEXTS // 3):
        truth = rng.choices(words, k=rng.randint(50, 1650))
        for annotator in rng.sample(range(30), 3):
            heard = (word if rng.random() > 0.1 else " ".join(rng.choices(words, k=rng.randrange(3))) for word in truth)
            text = " ".join(filter(None, heard))[:10_000]
            labels.append({"context": "texts", "item": item, "annotator": annotator, "label": text})
    return labels


def _slowest_read(daemon: DaemonProcess, path: str, fitted: Future[None]) -> float:
    slowest = 0.0
    while not fitted.done():
        slowest = max(slowest, _seconds(daemon, "GET", path, retry=True))
        time.sleep(0.05)
    return slowest


def while_fitting_texts() -> list[list[object]]:
    """Return a row for each read that is repeated from when the texts are sent until the daemon has settled."""
    paths = {
        "Another context's posterior": "/v1/posteriors?context=own&item=0",
        "The texts' own card": "/v1/contexts?context=texts",
    }
    labels, declaration = long_texts(), {"op": "context", "context": "texts", "settings": {"type": "text"}}

    def fit() -> None:
        _send(daemon, labels)
        assert _call(daemon, "GET", "/v1/contexts?context=texts", retry=True)["contexts"][0]["n_labels"] == TEXTS
        wait_until(daemon.settled, "the daemon to settle", timeout=300)

    with _daemon(lambda daemon, _: _send(daemon, [declaration]), 1) as daemon, ThreadPoolExecutor(3) as threads:
        fitted = threads.submit(fit)
        reads = {name: threads.submit(_slowest_read, daemon, path, fitted) for name, path in paths.items()}
        fitted.result()
        return [[name, f"{read.result():.2f}"] for name, read in reads.items()]


def measure(report: Report) -> None:
    """Print the tables."""
    header = ("Request", "Beside", "Median (ms)", "Beside 10 times as many (ms)", "Ratio")
    report.table("neighbours", header, [row for neighbours in _NEIGHBOURS for row in beside(neighbours)])
    report.table("long-texts", (f"While {TEXTS:,} long texts are fitted", "Slowest read (s)"), while_fitting_texts())
