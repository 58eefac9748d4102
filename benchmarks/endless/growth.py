"""What one daemon's memory, CPU, restart and disk come to as its history grows."""

import itertools
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from statistics import median
from typing import NamedTuple

from benchmarks.endless import feeding
from benchmarks.endless.crowd import STEP, EndlessCrowd, Step
from benchmarks.endless.feeding import MIB
from benchmarks.report import Report
from benchmarks.speed.daemons import new_daemon, new_topics, time_to_ready
from tests.support.daemons import DaemonProcess
from tests.support.topics import Topics

_STAGES = (0.1, 0.15, 0.25, 0.9, 1.0)  # shares of the labels. The daemon settles after each.
_EARLY, _LATE = 2, 4  # the stages that are compared, each a tenth of the labels
_RESTARTS = 3
_STORED_TOPICS = ("journal", "cold", "snapshots", "crossing", "trust")


class _Stage(NamedTuple):
    peak_bytes: int
    resident_bytes: float  # once it has settled
    cpu_seconds: float


def _stage(daemon: DaemonProcess, topics: Topics | None, steps: Iterator[Step], until: int, *, ids: bool) -> _Stage:
    began = daemon.metrics()["process_cpu_seconds_total"]
    if topics is None:
        feeding.post(daemon, steps, ids=ids)
    else:
        feeding.produce(topics, steps, ids=ids)
    feeding.await_settled([daemon], until)
    scrape = daemon.metrics()
    cpu_seconds = scrape["process_cpu_seconds_total"] - began
    stage = _Stage(feeding.peak_memory(daemon), scrape["process_resident_memory_bytes"], cpu_seconds)
    print(f"{until:,} labels: {stage}", file=sys.stderr)
    return stage


def _restart_seconds(daemon: DaemonProcess) -> float:
    def once() -> float:
        daemon.stop()
        return time_to_ready(daemon)

    return median(once() for _ in range(_RESTARTS))


def _stored_bytes(daemon: DaemonProcess, topics: Topics | None) -> int:
    local = sum(path.stat().st_size for path in daemon.directory.rglob("*") if path.is_file())
    if topics is None:
        return local
    with topics.admin() as admin:
        brokers = admin.describe_log_dirs(list(map(topics.name, _STORED_TOPICS)))
    stored = (topic for broker in brokers for place in broker["log_dirs"] for topic in place["topics"])
    return local + sum(int(partition["partition_size"]) for topic in stored for partition in topic["partitions"])


def _column(bootstrap: str | None, labels: int, memory_limit: str, *, ids: bool) -> dict[str, str]:
    steps, stages, sent = EndlessCrowd().steps(labels), list[_Stage](), 0
    on_kafka = new_topics(bootstrap) if bootstrap else nullcontext()
    with on_kafka as topics, new_daemon(topics, memory_limit=memory_limit) as daemon:
        daemon.start()
        for share in _STAGES:
            until = round(share * labels / STEP) * STEP
            stages.append(_stage(daemon, topics, itertools.islice(steps, (until - sent) // STEP), until, ids=ids))
            if not sent:
                early_restart = _restart_seconds(daemon)
            sent = until
        refused, stored = daemon.metrics()["labels_rejected_total"], _stored_bytes(daemon, topics)
        late_restart = _restart_seconds(daemon)
    early, late = stages[_EARLY], stages[_LATE]
    peaks = list(itertools.accumulate((each.peak_bytes / MIB for each in stages), max))
    return {
        "Labels refused": f"{refused:.0f}",
        "Peak memory, by a quarter and by the end": _pair(peaks[_EARLY], peaks[_LATE], "{:.0f} MiB"),
        "Resident, likewise": _pair(early.resident_bytes / MIB, late.resident_bytes / MIB, "{:.0f} MiB"),
        "CPU a label, likewise": _pair(1e7 * early.cpu_seconds / labels, 1e7 * late.cpu_seconds / labels, "{:.1f} µs"),
        "Restart, at a tenth and at the end": _pair(early_restart, late_restart, "{:.1f} s"),
        "Disk a label, with the journal": f"{stored / labels:.0f} bytes",
    }


def _pair(early: float, late: float, form: str) -> str:
    return f"{form.format(early)}, {form.format(late)}: {late / early:.2f}×"


def measure(report: Report, back_ends: dict[str, str | None], labels: int, memory_limit: str, *, ids: bool) -> None:
    """Print the table, given each back end's bootstrap servers, if any."""
    columns = [_column(bootstrap, labels, memory_limit, ids=ids) for bootstrap in back_ends.values()]
    rows = [[measure, *(column[measure] for column in columns)] for measure in columns[0]]
    report.table("endless-growth-ids" if ids else "endless-growth", [f"{labels:,} labels", *back_ends], rows)
