"""Putting a daemon under load, and judging what it leaves."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from tests.faults.workload import Key, Message, Workload
from tests.support import wait_until
from tests.support.daemons import DaemonProcess
from tests.support.running import Running
from tests.support.topics import Topics

Posteriors = dict[Key, dict[str, Any]]

AGREEMENT = 0.99
_PATIENCE = 90.0
_STEPS_A_SECOND = 50


class Scale(NamedTuple):
    labels: int
    kills: int
    pauses: int


SHORT, LONG = Scale(labels=12_000, kills=4, pauses=1), Scale(labels=120_000, kills=20, pauses=4)


def paced(messages: Sequence[Any], seconds: float) -> Iterator[Sequence[Any]]:
    """Yield the messages in small runs, spread over about this long."""
    size = max(1, round(len(messages) / (seconds * _STEPS_A_SECOND)))
    for start in range(0, len(messages), size):
        yield messages[start : start + size]
        time.sleep(1 / _STEPS_A_SECOND)


@contextmanager
def in_background(work: Callable[[], None]) -> Iterator[None]:
    """Do work during the block, and wait for it afterwards."""
    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(work)
        yield
        done.result()


@contextmanager
def load(topics: Topics, messages: Sequence[Message | bytes | None], seconds: float) -> Iterator[None]:
    """Write to the shared input topic during the block, one message a record, on any partition."""

    def produce() -> None:
        with topics.producer() as producer:
            futures = [
                producer.send(
                    topics.name("labels"),
                    json.dumps(message).encode() if isinstance(message, dict) else message,
                    key=b"none" if message is None else None,
                )
                for run in paced(messages, seconds)
                for message in run
            ]
            for future in futures:
                future.get(60)

    with in_background(produce):
        yield


@dataclass
class Verdict:
    """The promise: the exact label table, the right votes on every item, and the labels of an undisturbed run."""

    workload: Workload
    undisturbed: dict[Key, Any]
    running: Callable[..., Running]

    def faults(self, posteriors: Posteriors | None) -> list[str]:
        """Say what is wrong with a full set of posteriors."""
        if posteriors is None:
            return ["the posteriors cannot be read"]
        expected = self.workload.votes
        found = {key: (each["n_labels"], +Counter(each["votes"])) for key, each in posteriors.items()}
        wrong = [
            f"{key} has {found.get(key)}, not {expected.get(key)}"
            for key in found.keys() | expected.keys()
            if found.get(key) != ((expected[key].total(), expected[key]) if key in expected else None)
        ]
        if wrong:
            return [f"{len(wrong)} items have the wrong votes", *wrong[:5]]
        agreement = self.agreement(posteriors)
        return [] if agreement >= AGREEMENT else [f"only {agreement:.2%} of the labels agree with an undisturbed run"]

    def agreement(self, posteriors: Posteriors) -> float:
        return sum(posteriors[key]["label"] == label for key, label in self.undisturbed.items()) / len(self.undisturbed)

    def await_right(self, daemons: Sequence[DaemonProcess], *views: Callable[[], Posteriors | None]) -> None:
        """Wait until the daemons have settled and every view of the posteriors is right."""
        deadline = time.monotonic() + _PATIENCE
        while True:
            wait_until(lambda: all(each.settled() for each in daemons), "the daemons to settle", timeout=_PATIENCE)
            if not (faults := [fault for view in views for fault in self.faults(view())]):
                return
            assert time.monotonic() < deadline, faults
            time.sleep(0.5)

    def on_kafka(self, topics: Topics, *daemons: DaemonProcess) -> None:
        """Judge the output topic and HTTP; then stop the daemons, and judge the label table that they left."""
        self.await_right(daemons, topics.latest, lambda: topics.latest(by_revision=True), daemons[0].posteriors)
        for daemon in daemons:
            daemon.stop()
            assert "damaged" not in daemon.log
        latest = topics.latest()
        assert latest == topics.latest(by_revision=True)
        self.last_word(latest)
        self.table(**topics.settings)

    def last_word(self, posteriors: Posteriors) -> None:
        """Judge posteriors that will not change any more."""
        assert self.faults(posteriors) == []
        print(f"agreement with an undisturbed run: {self.agreement(posteriors):.2%}")

    def table(self, **settings: Any) -> None:
        successor = self.running(**settings).await_ready()
        assert successor.table() == self.workload.table
        assert successor.metrics()["errors_total:snapshot"] == 0
        successor.stop()
