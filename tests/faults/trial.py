"""Putting a daemon under load, and judging what it leaves."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, NamedTuple

import msgspec
import pytest

from tests.faults.workload import Key, Message, Workload
from tests.support import wait_until
from tests.support.cold import assert_nothing_is_left_of_the_cold
from tests.support.daemons import DaemonProcess
from tests.support.running import Running
from tests.support.topics import Topics

Posteriors = dict[Key, dict[str, Any]]

AGREEMENT = 0.99
LARGEST_GAP = 0.06
"""How far a probability may be from an undisturbed run's, at the default settings.

Each of the two fits may stop 0.02 short of the fixed point, and a move under `publish_threshold` is not published.
"""

COLD_AGREEMENT = 0.95
"""The agreement while most items are cold, and so miss small moves. Once woken, they are held to the bounds above."""
SMALL_HOT_SET = 1_000_000
"""In bytes, room for about a quarter of the short workload."""
EACH_HOT_SET = pytest.mark.parametrize("hot_bytes", [None, SMALL_HOT_SET], ids=["all hot", "mostly cold"])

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


def undisturbed_run(workload: Workload, **settings: Any) -> Posteriors:
    """Return the posteriors of a daemon that nothing happened to."""
    daemon = Running(**settings)
    try:
        daemon.await_ready()
        for part in workload.slices(50):
            assert daemon.post(part) == []
        assert daemon.table() == workload.table
        return settled_posteriors(daemon)
    finally:
        daemon.stop()


def settled_posteriors(daemon: Running) -> Posteriors:
    return {key: msgspec.to_builtins(posterior) for key, posterior in daemon.await_settled().posteriors().items()}


def _largest_difference(first: dict[str, float], second: dict[str, float]) -> float:
    return max(abs(first.get(name, 0) - second.get(name, 0)) for name in first.keys() | second.keys())


@dataclass
class Verdict:
    """The promise: the exact label table, the right votes on every item, and what an undisturbed run believes."""

    workload: Workload
    undisturbed: Posteriors
    running: Callable[..., Running]
    largest_gap: float = LARGEST_GAP
    has_cold_items: bool = False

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
        if (agreement := self.agreement(posteriors)) < (COLD_AGREEMENT if self.has_cold_items else AGREEMENT):
            return [f"only {agreement:.2%} of the labels agree with an undisturbed run"]
        gaps = {} if self.has_cold_items else self.gaps(posteriors)
        if far := [key for key, gap in gaps.items() if gap > self.largest_gap]:
            worst = max(far, key=gaps.__getitem__)
            return [f"{len(far)} items differ from an undisturbed run in probability, {worst} by {gaps[worst]:.3f}"]
        return []

    def agreement(self, posteriors: Posteriors) -> float:
        return fmean(posteriors[key]["label"] == clean["label"] for key, clean in self.undisturbed.items())

    def gaps(self, posteriors: Posteriors) -> dict[Key, float]:
        """Return how far each item's probabilities are from the undisturbed run's."""
        return {
            key: _largest_difference(posteriors[key]["probabilities"], clean["probabilities"])
            for key, clean in self.undisturbed.items()
        }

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
        faults = self.faults(posteriors)
        assert not faults, faults
        print(f"agreement with an undisturbed run: {self.agreement(posteriors):.2%}")
        print(f"largest gap in probability: {max(self.gaps(posteriors).values()):.4f}")

    def table(self, **settings: Any) -> None:
        successor = self.running(**settings).await_ready()
        assert successor.table() == self.workload.table
        assert successor.metrics()["errors_total:snapshot"] == 0
        if self.has_cold_items:
            successor.read(assert_nothing_is_left_of_the_cold)
            replace(self, has_cold_items=False).last_word(settled_posteriors(successor))
        successor.stop()
