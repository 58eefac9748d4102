"""What each of two instances holds, reads and spends, beside one that has all the work."""

import time
from collections.abc import Iterator
from contextlib import ExitStack

from benchmarks.endless import feeding
from benchmarks.endless.crowd import CONTEXTS, EndlessCrowd
from benchmarks.endless.feeding import MIB
from benchmarks.report import Report
from benchmarks.speed.daemons import PATIENCE, new_daemon, new_topics
from tests.support import wait_until
from tests.support.daemons import await_shares
from tests.support.topics import Topics

_WRITTEN_LAST = ("trust", "posteriors", "annotators")
_LONGER_THAN_AN_EXCHANGE = 3.0  # seconds
_MEASURES = {
    "State in memory (MiB)": ("state_bytes", MIB),
    "Journal read (MiB)": ("journal_read_bytes_total", MIB),
    "CPU (s)": ("process_cpu_seconds_total", 1),
}


def _is_silent(topics: Topics) -> bool:
    before = list(map(topics.ends, _WRITTEN_LAST))
    time.sleep(_LONGER_THAN_AN_EXCHANGE)
    return list(map(topics.ends, _WRITTEN_LAST)) == before


def _growth(bootstrap: str, instances: int, labels: int, contexts: int) -> dict[str, list[float]]:
    """Return how much each measure grew in each instance, from when they were all ready."""
    with new_topics(bootstrap) as topics, ExitStack() as stack:
        daemons = [stack.enter_context(new_daemon(topics)).launch() for _ in range(instances)]
        await_shares(*daemons)
        before = [daemon.metrics() for daemon in daemons]
        feeding.produce(topics, (step._replace(contexts=contexts) for step in EndlessCrowd().steps(labels)))
        feeding.await_settled(daemons, labels)
        wait_until(lambda: _is_silent(topics), "the exchange of trust to end", timeout=PATIENCE)
        scrapes = list(zip(before, [daemon.metrics() for daemon in daemons], strict=True))
    return {title: [(b[name] - a[name]) / unit for a, b in scrapes] for title, (name, unit) in _MEASURES.items()}


def _rows(bootstrap: str, labels: int, contexts: int) -> Iterator[list[object]]:
    alone, shared = (_growth(bootstrap, instances, labels, contexts) for instances in (1, 2))
    for title, (one,), two in zip(alone, alone.values(), shared.values(), strict=True):
        ratios = f"{max(two) / one:.2f}×", f"{sum(two) / one:.2f}×"
        yield [title, contexts, *(f"{each:.1f}" for each in (one, *two)), *ratios]


def measure(report: Report, bootstrap: str, labels: int) -> None:
    """Print the table."""
    rows = [row for contexts in (CONTEXTS, 10 * CONTEXTS) for row in _rows(bootstrap, labels, contexts)]
    header = [f"{labels:,} labels", "Contexts", "Alone", "First of two", "Second of two", "The larger", "Both together"]
    report.table("endless-sharing", header, rows)
