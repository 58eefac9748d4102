"""The daemon's Prometheus metrics. docs/metrics.md lists them; their names are public."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from prometheus_client import Counter as LabelledCounter
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streamctx.backends.cold_store import SqliteColdStore
from streamctx.backends.errors import UnavailableError
from streamctx.core.version import __version__
from streamctx.engine import Engine
from streamctx.engine.fit.memory import HEADROOM, PROCESS_BYTES
from streamctx.service.difference_gauges import DifferenceGauges
from streamctx.service.rejections import RecentReasons
from streamctx.service.shared_engine import SharedEngine

CONTEXT_SERIES = 20
"""How many contexts, the largest, have series of their own."""

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_PERCENTILES = (10, 25, 50, 75, 90)


class Counter(LabelledCounter):
    """A counter that can also be read."""

    @property
    def count(self) -> int:
        return int(next(iter(self.collect())).samples[0].value)


class DaemonState(NamedTuple):
    """What a scrape needs of the daemon: the journal's partition count, and its engine if one is loaded."""

    partitions: int
    shared: SharedEngine | None
    ready: bool = False
    memory_limit: int = 0
    cold_store: SqliteColdStore | None = None


class Metrics:
    """What the daemon counts as it goes; the rest is worked out at each scrape."""

    def __init__(self, model: str, state: Callable[[], DaemonState]) -> None:
        self._model, self._state = model, state
        self.registry = registry = CollectorRegistry()
        self.input_lag = self.journal_lag = 0
        self.input_paused = dict.fromkeys(("disk", "kafka", "registry"), False)  # by cause
        self.reasons, self._differences = RecentReasons(), DifferenceGauges()

        def counter(name: str, about: str) -> Counter:
            return Counter(f"streamctx_{name}", about, registry=registry)

        def histogram(name: str, about: str) -> Histogram:
            return Histogram(f"streamctx_{name}_seconds", about, buckets=_SECONDS, registry=registry)

        self.accepted = counter("labels_accepted", "Labels and other events written to the journal.")
        self.rejected = counter("labels_rejected", "Messages, or elements of arrays, that were refused.")
        self.expired = counter("input_expired_records", "Input records that were deleted before they were read.")
        self.journal_bytes = counter("journal_read_bytes", "What this instance has read of the journal.")
        self.published = counter("posteriors_published", "Posteriors and tombstones published.")
        self.repaired = counter("posteriors_repaired", "Items published again to overrule an earlier owner.")
        self.flips = counter("label_flips", "Changes of an item's likeliest class.")
        self.takeovers = counter("takeovers", "Times that this instance has loaded a share of the partitions.")
        self.errors = LabelledCounter(
            "streamctx_errors", "Failures that the daemon carried on after.", ["stage"], registry=registry
        )
        for stage in ("backend", "cold", "engine", "input", "journal", "snapshot", "submit"):
            self.errors.labels(stage)
        self.latency_seconds = histogram("label_latency", "From a batch's oldest label to its posteriors' publication.")
        self.sweep_seconds = histogram("sweep", "The duration of a sweep.")
        self.snapshot_seconds = histogram("snapshot", "The time to take and store one partition's snapshot.")
        ProcessCollector(registry=registry)
        registry.register(self)

    def collect(self) -> Iterator[Metric]:
        """Yield the gauges."""
        partitions, shared, ready, memory_limit, cold_store = self._state()
        info = GaugeMetricFamily("streamctx_build_info", "The release and the model.", labels=["version", "model"])
        info.add_metric([__version__, self._model], 1)
        yield info
        yield _gauge("ready", "1 while this instance takes labels and answers reads.", ready)
        yield _gauge("partitions", "The journal's partitions, over all instances.", partitions)
        yield _gauge("partitions_owned", "The partitions served here.", len(shared.assignment.owned) if shared else 0)
        yield _gauge("input_lag_records", "Input records waiting for this instance.", self.input_lag)
        yield _gauges("input_paused", "1 while input waits in its topics for this cause.", "cause", self.input_paused)
        yield _gauge("journal_lag_records", "Journal records waiting for this instance's engine.", self.journal_lag)
        if shared is not None:
            yield _gauge("memory_limit_bytes", "The value of `memory_limit`.", memory_limit)
            yield _gauge("cold_store_bytes", "The cold store's size on disk.", cold_store.nbytes if cold_store else 0)
            gauges: list[Metric] = []
            with suppress(UnavailableError), shared.locked() as engine:
                is_loading = set(shared.backend.journal.assignment.owned) != shared.served
                gauges = [*_of_engine(engine, is_loading=is_loading), *_of_hot_set(engine), *_of_contexts(engine)]
            yield from gauges
            yield from self._differences.collect(shared)


def _of_hot_set(engine: Engine) -> Iterator[Metric]:
    hot_set = engine.hot_set
    needed = PROCESS_BYTES + HEADROOM * hot_set.nbytes
    yield _gauge("memory_needed_bytes", "What the state in memory needs at its peak, by estimate.", needed)
    yield _gauge("cold_items", "Items in the cold store.", engine.fit.cold.items.sum())
    yield _gauge("cold_store_writable", "0 while the cold store cannot be written.", hot_set.problem is None)
    yield _gauge("revision_backlog_items", "Cold items that may wait to be revised.", hot_set.revision.backlog)
    for name, count in (("evicted", hot_set.evictor.evicted_items), ("woken", hot_set.waker.woken_items)):
        yield CounterMetricFamily(f"streamctx_items_{name}", f"Items {name} since the state was loaded.", value=count)


def _of_engine(engine: Engine, *, is_loading: bool) -> Iterator[Metric]:
    stats, collapses = engine.stats.engine(), engine.stats.collapses()
    unpublished = engine.publisher.unpublished
    yield _gauge("unpublished_items", "Items that have changed since they were last published.", unpublished)
    converged = engine.is_at_rest and not is_loading
    yield _gauge("converged", "1 if another sweep would move nothing past the tolerance.", converged)
    yield _gauge("largest_residual", "The largest change that is waiting to be propagated.", stats.largest_residual)
    yield _gauges("dirty_nodes", "Nodes waiting for a sweep.", "kind", stats.dirty)
    yield _gauge("labels", "Labels that stand.", stats.labels)
    yield _gauge("ignored_labels", "Labels that do not fit their context's type, classes or length.", stats.ignored)
    yield _gauges("items", "Items, by decision.", "status", stats.statuses)
    yield _gauge("contexts", "Contexts held here.", stats.contexts)
    yield _gauge("collapsed_contexts", "Contexts nearly all one class, against their votes.", len(collapses))
    yield _gauge("annotators", "Annotators known here.", stats.annotators)
    yield _gauges("flagged_annotators", "Annotators known here that have a flag.", "flag", stats.flagged)
    levels = np.percentile(stats.trust, _PERCENTILES).tolist() if len(stats.trust) else []
    trust = dict(zip(map(str, _PERCENTILES), levels, strict=False))
    yield _gauges("annotator_trust", "Percentiles of the annotators' trust, from 0 to 1.", "percentile", trust)
    yield _gauge("state_bytes", "The size of the engine's state.", stats.state_bytes)


def _of_contexts(engine: Engine) -> Iterator[Metric]:
    set_aside = engine.contexts.set_aside()
    yield _gauge("contexts_set_aside", "Contexts whose labels are kept, but that have no results.", len(set_aside))
    largest = engine.stats.contexts(CONTEXT_SERIES)
    named = dict.fromkeys(largest["labels"], 0) | dict.fromkeys(set_aside[:CONTEXT_SERIES], 1)
    yield _gauges("context_set_aside", "1 for a context that is set aside.", "context", named)
    for measure, about in (
        ("labels", "Labels that stand in a context."),
        ("items", "Items in a context."),
        ("dirty_items", "A context's items that are waiting for a sweep."),
        ("largest_residual", "The largest change waiting to be propagated in a context."),
        ("top_class_ratio", "The share of a context's items that have its commonest result."),
        ("top_vote_ratio", "The share of a context's labels that name its commonest class."),
    ):
        yield _gauges(f"context_{measure}", about, "context", largest[measure])


def _gauge(name: str, about: str, value: float) -> Metric:
    return GaugeMetricFamily(f"streamctx_{name}", about, value=float(value))


def _gauges(name: str, about: str, label: str, values: Mapping[str, float]) -> Metric:
    gauges = GaugeMetricFamily(f"streamctx_{name}", about, labels=[label])
    for key, value in values.items():
        gauges.add_metric([key], float(value))
    return gauges
