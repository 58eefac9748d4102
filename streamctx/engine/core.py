"""The engine: events in, posteriors out. The daemon, the file command and the Python API all run this one."""

import logging
import math
import time
from collections.abc import Callable, Collection, Iterable

import numpy as np

from streamctx.config.model import ModelSettings
from streamctx.core.columns.arrays import Bools
from streamctx.core.events import Events
from streamctx.engine.assign.assigner import Assigner
from streamctx.engine.cards.cards import Cards
from streamctx.engine.clock import Clock
from streamctx.engine.cold.bundling import Bundler
from streamctx.engine.cold.waking import Waker
from streamctx.engine.fit import outranked
from streamctx.engine.fit.contexts import ContextQueries
from streamctx.engine.fit.excluded import ExcludedLabels
from streamctx.engine.fit.fit import Fit, SweepReport
from streamctx.engine.fit.readings import Outcome
from streamctx.engine.publish.posteriors import Posteriors
from streamctx.engine.publish.publisher import Publisher
from streamctx.engine.state import removal
from streamctx.engine.state.erasing import Erasing
from streamctx.engine.state.eviction import Evictor
from streamctx.engine.state.exchange import Exchange
from streamctx.engine.state.hot_set import HotSet
from streamctx.engine.state.snapshots import Snapshots
from streamctx.engine.state.stats import Stats
from streamctx.engine.status.publication_table import PublicationTable
from streamctx.engine.tags.queries import TagQueries
from streamctx.store.archive import Archive
from streamctx.store.cold import ColdStore
from streamctx.store.erasures import Erasures
from streamctx.store.graph import GOLD

logger = logging.getLogger(__name__)

_MOST_SWEEPS = 50_000


class Engine:
    """Fits the model to the journal partitions that one process holds. It is not thread-safe.

    Everything else is the job of one of its parts, such as `publisher` or `cards`.
    """

    def __init__(
        self,
        settings: ModelSettings,
        *,
        partitions: int = 1,
        clock: Callable[[], float] = time.time,
        cold_store: ColdStore | None = None,
        hot_bytes: int | None = None,
        faulty: Collection[str] = (),
        rng: "np.random.Generator | None" = None,
    ) -> None:
        """With `hot_bytes`, the state beyond that goes to the `cold_store`, and `faulty` contexts are set aside."""
        self._clock = time_source = Clock(clock)
        self.fit = fit = Fit(settings, partitions, hot_bytes, faulty)
        in_models = None if fit.footprints is None else fit.footprints.of_cold_items
        self.labels, self.archive = fit.labels, Archive(cold_store, hot_bytes, in_models)
        self._table = table = PublicationTable(fit)
        archive, excluded, bundler = self.archive, ExcludedLabels(fit), Bundler(fit, table)
        waker = Waker(fit, table, excluded, bundler, archive)
        self.contexts = ContextQueries(fit)
        self.posteriors = Posteriors(fit, table, archive, waker, time_source)
        self.publisher = Publisher(fit, table, self.posteriors, archive, waker, time_source)
        self.cards = Cards(fit, table, excluded, archive, waker, time_source)
        self.assigner = Assigner(fit, table, self.cards.scorecards, archive, waker, self.apply, time_source, rng)
        self.by_tag = TagQueries(fit, archive)
        self.exchange = Exchange(fit, self.cards, waker)
        self.stats = Stats(fit, table, self.cards.scorecards)
        evictor = Evictor(
            fit, table, excluded, self.posteriors, self.publisher, self.cards, bundler, archive, time_source
        )
        self.hot_set = HotSet(fit, archive, waker, evictor, hot_bytes, self.exchange.active_elsewhere)
        self.snapshots = Snapshots(fit, table, bundler, self.hot_set, time_source)
        self.to_journal: list[Events] = []  # what `apply` has found that must cross, before any snapshot is taken
        self.erasing = Erasing(fit, table, self.publisher, self.exchange, self.hot_set)

    @property
    def settings(self) -> ModelSettings:
        """The settings, with the declarations so far. Any thread may ask."""
        return self.fit.settings

    @property
    def erasures(self) -> Erasures:
        """The erasures recorded so far. `erasing` carries them out. Any thread may ask."""
        return self.labels.erasures

    def apply(self, events: Events) -> None:
        """Merge events, in any order and any number of times, and update the items whose votes changed."""
        hot_set, footprints = self.hot_set, self.fit.footprints
        if footprints is None:
            self.apply_all([events])
            return
        self.fit.graph.items.now = max(self._clock.microseconds(), self.fit.graph.items.now + 1)
        if hot_set.waker.for_events(events, footprints.largest_step if len(events) > 1 else math.inf):
            self.apply_all([events])
            if self.fit.graph.partitions > 1 and len(overlapping := self.labels.ids.overlapping_versions(events)):
                self.to_journal.append(overlapping)
            hot_set.revision.collect()
            hot_set.make_room()
        else:
            hot_set.make_room()
            self.apply(events.take(slice(len(events) // 2)))
            self.apply(events.take(slice(len(events) // 2, None)))

    def apply_all(self, batches: Iterable[Events]) -> None:
        """Merge several batches of events, and then update each item whose votes changed once. None may be cold."""
        changes = map(self.labels.apply, filter(len, batches))
        self._table.note_relabelled(self.fit.absorb(changes))

    def sweep(self, budget: int | None = None) -> SweepReport:
        """Refine the fit by one pass, which visits about `budget` labels at most."""
        report = self.fit.sweep(budget)
        if self.archive and self.fit.converged:
            self.hot_set.revision.review()
        return report

    @property
    def converged(self) -> bool:
        """Whether one more full sweep would move no probability by more than the tolerance."""
        return self.fit.converged

    @property
    def is_at_rest(self) -> bool:
        """Whether the fit has converged, and nothing waits to be frozen, revised or erased."""
        is_waiting = self.publisher.waits_to_freeze or self.hot_set.revision.is_due or self.erasing.is_due
        return self.converged and not is_waiting

    def converge(self, progress: Callable[[float], None] | None = None) -> None:
        """Sweep until converged, telling `progress` the largest residual after each sweep. Then freeze what is due.

        Cold items that wait to be revised get the same, a few at a time.
        """
        self._converge_in_memory(progress)
        while self.hot_set.revision.is_due and not self.hot_set.problem:
            self.hot_set.revise()
            self.sweep()
            if self.publisher.waits_to_freeze or not self.hot_set.revision.is_due:
                self._converge_in_memory(progress)

    def _converge_in_memory(self, progress: Callable[[float], None] | None) -> None:
        for _ in range(_MOST_SWEEPS):
            if self.converged:
                break
            self.sweep()
            if progress:
                progress(max(bank.last_residual for bank in self.fit.banks.values()))
        else:
            logger.warning("not converged after %d sweeps; the results are those of the last", _MOST_SWEEPS)
        if self.publisher.waits_to_freeze:
            self.apply(self.publisher.freeze_events())

    def drop_partition(self, partition: int) -> None:
        """Forget a partition that has moved away. Its annotators' sums count as those of another instance."""
        sums = self.exchange.hand_over(partition)
        for entry in list(self.archive.of_partition(partition)):
            self.archive.drop(entry)
        removal.remove_contexts(self.fit, self.fit.graph.contexts.in_partition(partition))
        self.exchange.receive(partition, sums, from_owner=False)
        self.erasing.done_until.pop(partition, None)

    def outranked(self, events: Events) -> Bools:
        """Tell which of some events, all of which have been applied, others contradict."""
        self.hot_set.waker.for_events(events, math.inf)
        return outranked.in_table(self.labels, events)

    def standing(self) -> list[tuple[str, str, str, str | float | list[float]]]:
        """Return the context, item, annotator and label of each vote in memory that counts, sorted."""
        graph = self.fit.graph
        rows, items, readings = self.fit.counted(np.arange(graph.items.size))
        annotators = self.fit.annotators_of(rows)
        at = np.flatnonzero((annotators != GOLD) & (readings.outcome != Outcome.PREDICTION))
        names = *graph.item_keys(items[at]), graph.annotators.names.at(annotators[at])
        return sorted(zip(*names, self.fit.domains.published(readings, at), strict=True))
