"""The engine: events in, posteriors out. The daemon, the file command and the Python API all run this one."""

import logging
import time
from collections.abc import Callable, Collection, Iterable

import numpy as np

from streamctx.config.model import ModelSettings
from streamctx.core.events import Events
from streamctx.engine.assign.assigner import Assigner
from streamctx.engine.cards.cards import Cards
from streamctx.engine.clock import Clock
from streamctx.engine.fit.contexts import ContextQueries
from streamctx.engine.fit.fit import Fit, SweepReport
from streamctx.engine.fit.readings import Outcome
from streamctx.engine.publish.posteriors import Posteriors
from streamctx.engine.publish.publication_table import PublicationTable
from streamctx.engine.publish.publisher import Publisher
from streamctx.engine.state.exchange import Exchange
from streamctx.engine.state.snapshots import Snapshots
from streamctx.engine.state.stats import Stats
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
        memory_limit: int | None = None,
        faulty: Collection[str] = (),
        rng: "np.random.Generator | None" = None,
    ) -> None:
        """With a `memory_limit`, it sets aside the contexts that are `faulty` and those for which it has no room."""
        time_source = Clock(clock)
        self.fit = Fit(settings, partitions, memory_limit, faulty)
        self.labels = self.fit.labels
        self._table = PublicationTable(self.fit)
        self.contexts = ContextQueries(self.fit)
        self.posteriors = Posteriors(self.fit, self._table, time_source)
        self.publisher = Publisher(self.fit, self._table, self.posteriors, time_source)
        self.cards = Cards(self.fit, self._table, time_source)
        self.assigner = Assigner(self.fit, self._table, self.apply, time_source, rng)
        self.snapshots = Snapshots(self.fit, self._table, self.publisher, self.apply, time_source)
        self.exchange = Exchange(self.fit, self.cards)
        self.stats = Stats(self.fit, self._table, self.cards.scorecards)

    @property
    def settings(self) -> ModelSettings:
        """The settings, with the declarations so far. Any thread may ask."""
        return self.fit.settings

    @property
    def erasures(self) -> Erasures:
        """The erasures recorded so far. Carrying one out takes a new engine. Any thread may ask."""
        return self.labels.erasures

    def apply(self, events: Events) -> None:
        """Merge events, in any order and any number of times, and update the items whose votes changed."""
        self.apply_all([events])

    def apply_all(self, batches: Iterable[Events]) -> None:
        """Merge several batches of events, and then update each item whose votes changed once."""
        changes = map(self.labels.apply, filter(len, batches))
        self._table.note_relabelled(self.fit.absorb(changes))

    def sweep(self, budget: int | None = None) -> SweepReport:
        """Refine the fit by one pass, which visits about `budget` labels at most."""
        return self.fit.sweep(budget)

    @property
    def converged(self) -> bool:
        """Whether one more full sweep would move no probability by more than the tolerance."""
        return self.fit.converged

    def converge(self, progress: Callable[[float], None] | None = None) -> None:
        """Sweep until converged, telling `progress` the largest residual after each sweep. Then freeze what is due."""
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

    def standing(self) -> list[tuple[str, str, str, str | float | list[float]]]:
        """Return the context, item, annotator and label of each label that counts, sorted; not gold or predictions."""
        graph = self.fit.graph
        rows, items, readings = self.fit.counted(np.arange(graph.items.size))
        annotators = self.fit.annotators_of(rows)
        at = np.flatnonzero((annotators != GOLD) & (readings.outcome != Outcome.PREDICTION))
        names = *graph.item_keys(items[at]), graph.annotators.names.at(annotators[at])
        return sorted(zip(*names, self.fit.domains.published(readings, at), strict=True))
