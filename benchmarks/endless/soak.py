"""Run two instances through kills, exclusions, erasures and compactions. Fail unless labels and memory are right."""

import argparse
import itertools
import json
import os
import random
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from benchmarks.endless import feeding
from benchmarks.endless.crowd import CLASSES, STEP, EndlessCrowd, Step, context_of
from benchmarks.endless.feeding import MIB
from benchmarks.report import Report, parser_for, run
from benchmarks.speed.daemons import PATIENCE, new_daemon, new_topics
from streamctx.config.service import read_size
from tests.support import wait_until
from tests.support.broker import any_broker
from tests.support.daemons import DaemonProcess, await_shares

_MOST_GROWTH = 1.15  # of peak memory, from the second third of the run to the last


class Tally:
    """The labels of each annotator: how many, and a sum of their hashes that no order changes."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.hashes: Counter[str] = Counter()

    def add(self, context: str, item: str, annotator: str, label: str) -> None:
        self.counts[annotator] += 1
        self.hashes[annotator] += hash((context, item, label))

    def without(self, annotators: set[str]) -> dict[str, tuple[int, int]]:
        return {name: (count, self.hashes[name]) for name, count in self.counts.items() if name not in annotators}


class Stream:
    """Paces a crowd's steps, and remembers what it has given out."""

    def __init__(self, seed: int) -> None:
        self.sent = Tally()
        self.departed: list[str] = []  # annotators who will give no more labels
        self.stopped = threading.Event()
        self._crowd = EndlessCrowd(seed)

    def steps(self, labels: int, seconds: float) -> Iterator[Step]:
        began, present = time.monotonic(), set[str]()
        for step in self._crowd.steps(labels):
            if self.stopped.wait(began + seconds * step.first / labels - time.monotonic()):
                return
            for item, annotator, label in zip(step.item.tolist(), step.annotator, step.label.tolist(), strict=True):
                self.sent.add(context_of(item), f"item-{item}", annotator, CLASSES[label])
            yield step
            former, present = present, {name for name in step.annotator if name.startswith("worker")}
            self.departed += sorted(former - present)


class Faults:
    """Each method is one disturbance. Requests go to `survivor`, which is never killed."""

    def __init__(self, survivor: DaemonProcess, victim: DaemonProcess, stream: Stream, seed: int) -> None:
        self.removed: set[str] = set()  # annotators who are excluded or erased
        self._survivor, self._victim, self._stream, self._rng = survivor, victim, stream, random.Random(seed)

    def kill(self) -> None:
        self._victim.kill()
        if self._rng.random() < 0.5:
            await_shares(self._survivor)
        await_shares(self._survivor, self._victim.launch())

    def exclusion(self) -> None:
        self._request("POST", "/v1/labels", json.dumps({"op": "exclude", "annotator": self._remove()}).encode())

    def erasure(self) -> None:
        self._request("DELETE", f"/v1/annotators?annotator={self._remove()}")

    def compaction(self) -> None:
        self._request("POST", "/v1/compact")

    def _remove(self) -> str:
        name = self._rng.choice(wait_until(lambda: self._stream.departed, "an annotator to leave", timeout=PATIENCE))
        self.removed.add(name)
        return name

    def _request(self, method: str, path: str, body: bytes | None = None) -> None:
        def is_done() -> bool:
            status, answer = self._survivor.request(path, body, method, timeout=PATIENCE)
            if status not in (200, 503):
                raise RuntimeError(f"{method} {path} gave {status} {answer!r}\n{self._survivor.log[-3000:]}")
            return status == 200

        wait_until(is_done, f"{method} {path}", timeout=PATIENCE)


def _listed(daemon: DaemonProcess) -> Tally:
    tally, cursor = Tally(), ""
    while cursor is not None:
        status, body = daemon.request(f"/v1/labels?limit=1000{cursor and '&cursor=' + cursor}")
        if status != 200:
            raise RuntimeError(f"the labels cannot be listed: {body!r}")
        page = json.loads(body)
        for each in page["labels"]:
            tally.add(each["context"], each["item"], each["annotator"], each["label"])
        cursor = page["next"]
    return tally


def _disturb(faults: Faults, survivor: DaemonProcess, seconds: float, pause: float) -> tuple[Counter[str], list[int]]:
    """Return how often each fault happened, and the survivor's peak memory in each third of the time."""
    began, done, peaks = time.monotonic(), Counter[str](), []
    turns = itertools.cycle([faults.kill, faults.exclusion, faults.compaction, faults.kill, faults.erasure])
    for third in (1, 2, 3):
        while time.monotonic() - began < seconds * third / 3:
            time.sleep(pause)
            (fault := next(turns))()
            done[fault.__name__] += 1
            print(f"{time.monotonic() - began:.0f} s: {fault.__name__}", file=sys.stderr)
        peaks.append(feeding.peak_memory(survivor))
    return done, peaks


def _soak(args: argparse.Namespace, report: Report) -> None:
    seconds, stream = 60 * args.minutes, Stream(args.seed)
    labels = round(args.rate * seconds / STEP) * STEP
    with ExitStack() as stack:
        topics = stack.enter_context(
            new_topics(os.environ.get("STREAMCTX_TEST_BOOTSTRAP") or stack.enter_context(any_broker()))
        )
        daemons = [stack.enter_context(new_daemon(topics, memory_limit=args.memory_limit)).launch() for _ in range(2)]
        await_shares(*daemons)
        survivor, victim = daemons
        faults = Faults(survivor, victim, stream, args.seed)
        pool = stack.enter_context(ThreadPoolExecutor(1))
        stack.callback(stream.stopped.set)  # so that a failure need not wait for the last label
        producing = pool.submit(feeding.produce, topics, stream.steps(labels, seconds))
        done, peaks = _disturb(faults, survivor, seconds, args.pause)
        producing.result()
        expected = stream.sent.without(faults.removed)
        feeding.await_settled(daemons, sum(count for count, _ in expected.values()))
        cold = sum(daemon.metrics()["cold_items"] for daemon in daemons)
        is_exact = _listed(survivor).without(set()) == expected
    rows: Iterable[Sequence[object]] = [
        ("Labels sent", f"{labels:,}"),
        ("Faults", ", ".join(f"{name}s: {count}" for name, count in done.items())),
        ("Cold items at the end", f"{cold:,.0f}"),
        ("The label table", "exact" if is_exact else "wrong"),
        ("Peak memory in each third", ", ".join(f"{peak / MIB:.0f} MiB" for peak in peaks)),
    ]
    report.table("soak", [f"{args.minutes:g} minutes under {args.memory_limit}", ""], rows)
    if not is_exact or max(peaks) > read_size(args.memory_limit) or peaks[2] > _MOST_GROWTH * peaks[1]:
        sys.exit("the soak has failed")


def main(argv: Sequence[str] | None = None) -> None:
    """Run the soak."""
    parser = parser_for("endless.soak", __doc__)
    parser.add_argument("--minutes", type=float, default=30, help="of load (%(default)s)")
    parser.add_argument("--rate", type=int, default=2000, help="labels a second (%(default)s)")
    parser.add_argument("--pause", type=float, default=30, help="seconds between faults (%(default)s)")
    parser.add_argument("--memory-limit", default="512MiB", help="of each instance (%(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="of the crowd and the faults (%(default)s)")
    run(parser, argv, _soak)


if __name__ == "__main__":
    main()
