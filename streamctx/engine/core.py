"""The engine: events in, posteriors out. The daemon, the file command and the Python API all run this one."""

import logging
import time
from collections.abc import Callable, Collection, Iterable
from datetime import UTC, datetime

import numpy as np

from streamctx.arrays import NO_ROWS, Bools, Ints, distinct
from streamctx.config.model import ModelSettings
from streamctx.engine import decisions
from streamctx.engine.context_cards import ContextCards
from streamctx.engine.exchange import Exchange
from streamctx.engine.posteriors import against_vote, posteriors
from streamctx.engine.publishing import Publisher
from streamctx.engine.scheduler import Scheduler, SweepReport
from streamctx.engine.scorecards import Scorecards
from streamctx.engine.stats import Collapse, ContextStats, EngineStats, collapses, context_stats, engine_stats
from streamctx.engine.suggestions import suggest
from streamctx.events import Column, Events
from streamctx.messages import AnnotatorCard, ContextCard, Posterior, Suggestion, Tombstone
from streamctx.state.fit import Absorbed, Fit
from streamctx.state.graph import GOLD
from streamctx.state.labels import Change
from streamctx.state.snapshot import Extras, Snapshot, write

logger = logging.getLogger(__name__)

_MOST_SWEEPS = 50_000


class Engine:
    """Keeps the model of the journal partitions that one process holds. It is not thread-safe."""

    def __init__(self, settings: ModelSettings, *, partitions: int = 1, clock: Callable[[], float] = time.time) -> None:
        self.fit = Fit(settings, partitions)
        self.scheduler = Scheduler(self.fit)
        self._graph, self._clock = self.fit.graph, clock
        self._publisher = Publisher(self.scheduler)
        self._scorecards = Scorecards(self.scheduler)
        self._context_cards = ContextCards(self.scheduler, self._publisher)
        self._exchange = Exchange(self.scheduler, self._scorecards)

    def apply(self, events: Events) -> None:
        """Merge events, in any order and any number of times, and update the items whose votes changed."""
        if len(events):
            self.scheduler.admit(self._absorb(self.fit.labels.apply(events)))

    def _absorb(self, change: Change) -> Absorbed:
        absorbed = self.fit.absorb(change)
        self.scheduler.reach()
        self._publisher.changed(absorbed.items)
        self._scorecards.duplicates.note_changed(absorbed.items)
        contexts = distinct(self._graph.pairs.context[change.pairs])
        self._scorecards.touch(change.pairs, change.annotators)
        self._context_cards.touch(contexts)
        self.scheduler.touched_partitions.update(self._graph.partition[contexts].tolist())
        return absorbed

    def sweep(self, budget: int | None = None) -> SweepReport:
        """Refine the fit by one pass, which visits about `budget` labels at most."""
        return self.scheduler.sweep(budget)

    @property
    def converged(self) -> bool:
        """Whether one more full sweep would move no probability by more than the tolerance."""
        return self.scheduler.converged

    def converge(self, progress: Callable[[float], None] | None = None) -> None:
        """Sweep until converged, telling `progress` the largest residual after each sweep."""
        for _ in range(_MOST_SWEEPS):
            if self.converged:
                return
            self.sweep()
            if progress:
                progress(self.scheduler.largest_residual())
        logger.warning("not converged after %d sweeps; the results are those of the last", _MOST_SWEEPS)

    def publications(self, limit: int | None = None, *, revisions: bool = True) -> list[Posterior | Tombstone]:
        """Return what is due to be published, and count it as published.

        Items whose votes changed come first. With `revisions` false, those that have only drifted wait.
        """
        items = self._publisher.take(limit, drifted=revisions)
        gone = items[self.fit.places.items.slot[items] == 0]
        keys = zip(*self._graph.item_keys(gone), self._publisher.revision[gone].tolist(), strict=True)
        return [*self._posteriors(items), *(Tombstone(context=c, item=i, revision=r) for c, i, r in keys)]

    @property
    def unpublished(self) -> int:
        """How many items are due to be published."""
        return self._publisher.waiting()

    def republish(self, keys: Iterable[tuple[str, str]]) -> None:
        """Publish these (context, item) again; as tombstones, if nothing is known of them."""
        if keys := list(keys):
            contexts, names = (Column.of(part) for part in zip(*keys, strict=True))
            items = self.fit.labels.item_rows(self._graph.context_rows(contexts), names)
            self.fit.reach()
            self.scheduler.reach()
            self._publisher.repeat(items)

    def republish_partition(self, partition: int) -> None:
        """Publish again every item of a partition that has, or has had, a posterior."""
        items = self._graph.items.of_context.members(np.flatnonzero(self._graph.partition == partition))
        self._publisher.repeat(items[(self.fit.places.items.slot[items] > 0) | (self._publisher.revision[items] > 0)])

    def set_epoch(self, partition: int, epoch: int) -> None:
        """Stamp a partition's next revisions with its ownership epoch."""
        self._publisher.set_epoch(partition, epoch)

    def posterior(self, context: str, item: str) -> Posterior | None:
        """Return one item's posterior."""
        return next(iter(self.posteriors(context=context, item=item)[0]), None)

    def posteriors(
        self,
        *,
        context: str | None = None,
        item: str | None = None,
        status: str | None = None,
        flag: str | None = None,
        cursor: int = 0,
        limit: int = 1000,
    ) -> tuple[list[Posterior], int | None]:
        """Return a page of the posteriors that pass the filters, and the cursor of the next page."""
        self._publisher.review()
        graph, found = self._graph, NO_ROWS
        if item is not None:
            contexts = self._contexts(context)
            rows = graph.items.find(contexts, np.full(len(contexts), graph.item_names.number.get(item, -1)))
            found = self._passing(np.sort(rows[rows >= max(cursor, 0)]), status, flag)
        else:
            wanted, step = self._contexts(context), limit + 1
            while len(found) <= limit and cursor < graph.items.size and len(wanted):
                rows = np.arange(cursor, min(cursor + step, graph.items.size))
                rows = rows if context is None else rows[graph.items.context[rows] == wanted[0]]
                found, cursor, step = np.append(found, self._passing(rows, status, flag)), cursor + step, 2 * step
        return self._posteriors(found[:limit]), int(found[limit]) if len(found) > limit else None

    def _passing(self, items: Ints, status: str | None, flag: str | None) -> Ints:
        places = self.fit.places.items
        passes: Bools = places.slot[items] > 0
        if status is not None:
            passes &= np.array([status == name for name in decisions.STATUSES])[self._publisher.status[items]]
        if flag == "against_vote":
            against = [some[against_vote(bank, some)] for bank, some in self.fit.items_by_bank(items)]
            passes &= np.isin(items, np.concatenate([NO_ROWS, *against]))
        elif flag is not None:
            passes &= (places.gold[items] > 0) & (flag == "gold")
        return items[passes]

    def uncertain(self, limit: int, context: str | None = None) -> list[Posterior]:
        """Return the least certain items, the least first."""
        items = self._graph.items.of_context.members(self._contexts(context))
        return self._posteriors(self.fit.highest(items, decisions.doubt, limit)[0])

    def labels_of(self, context: str, item: str) -> dict[str, str | float | list[float]]:
        """Return the labels that count toward an item, by annotator."""
        row = self._graph.find_item(context, item)
        scalar = row >= 0 and self._graph.settings[self._graph.items.context[row]].type == "scalar"
        return {
            annotator: label if isinstance(label, str) else label[0] if scalar else list(label)
            for _, _, annotator, label in self._standing(
                self.fit.labels.of_item.members(np.array([row])[: int(row >= 0)])
            )
        }

    def standing(self) -> list[tuple[str, str, str, str | tuple[float, ...]]]:
        """Return the label table: (context, item, annotator, label) for every label that counts, sorted."""
        return sorted(self._standing(np.arange(self.fit.labels.size)))

    def _standing(self, rows: Ints) -> Iterable[tuple[str, str, str, str | tuple[float, ...]]]:
        labels, rows = self.fit.labels, rows[self.fit.places.labels.cell[rows] > 0]
        annotators = self._graph.annotators.at(self._graph.pairs.name[labels.pair[rows]])
        said = map(labels.answers.published, labels.standing[rows].tolist())
        return zip(*self._graph.item_keys(labels.item[rows]), annotators, said, strict=True)

    def annotator_cards(
        self, *, annotator: str | None = None, context: str | None = None, detail: bool = False
    ) -> list[AnnotatorCard]:
        """Return scorecards, most trusted first: those of one context, or the overall ones.

        With `detail`, each overall card is followed by that annotator's card in each context.
        """
        self._scorecards.look_for_duplicates(quickly=False)
        graph, now = self._graph, self._now()
        annotators = np.arange(1, len(graph.annotators))
        if annotator is not None:
            annotators = annotators[annotators == graph.annotators.number.get(annotator, GOLD)]
        cards = self._scorecards.overall(annotators, now) if context is None else []
        if detail or context is not None:
            pairs = graph.pairs_of_annotator.members(annotators)
            cards += self._scorecards.by_context(
                pairs[np.isin(graph.pairs.context[pairs], self._contexts(context))], now
            )
        return sorted(cards, key=lambda card: (-card.trust, card.annotator, card.context or ""))

    def context_cards(self, context: str | None = None) -> list[ContextCard]:
        """Return the card of one context, or of all in order of name."""
        return sorted(self._context_cards.cards(self._contexts(context), self._now()), key=lambda card: card.context)

    def changed_cards(self, limit: int, owned: Collection[int]) -> list[AnnotatorCard | ContextCard]:
        """Return cards that have moved since they were last returned; overall ones only for `owned` partitions."""
        contexts = self._context_cards.changed(-(-limit // 2), self._now())
        return [*contexts, *self._scorecards.changed(limit - len(contexts), owned, self._now())]

    @property
    def cards_waiting(self) -> bool:
        """Whether `changed_cards` has left scorecards to look at, even if it returned fewer than its limit."""
        return self._scorecards.waiting

    def suggest(self, annotator: str, *, context: str | None = None, limit: int = 10) -> list[Suggestion]:
        """Return the open items on which an annotator's label is expected to tell most."""
        return suggest(self.fit, self._publisher, annotator, self._contexts(context), limit)

    def has_context(self, context: str) -> bool:
        """Tell whether any event has named a context."""
        return len(self._contexts(context)) > 0

    def class_names(self, context: str) -> list[str]:
        """Return a context's classes as they are published."""
        return list(self.fit.labels.answers.layout(self._graph.contexts.number.get(context, 0)).names)

    @property
    def context_count(self) -> int:
        """How many contexts events have named."""
        return len(self._graph.contexts) - 1

    def export_trust(self, partition: int) -> bytes | None:
        """Return a partition's sums for other instances, unless they have hardly moved since last returned."""
        return self._exchange.export(partition)

    def import_trust(self, partition: int, data: bytes) -> None:
        """Count the sums of a partition that another instance holds."""
        self._exchange.receive(partition, data)

    def snapshot(self, partitions: Iterable[int]) -> dict[int, bytes]:
        """Return a snapshot of each partition. Take it when all that was published has been acknowledged."""
        self._publisher.review()
        return {partition: write(self.fit, partition, self._extras()) for partition in partitions}

    def restore(self, snapshots: Iterable[bytes]) -> None:
        """Load snapshots into a new engine. Those made under other settings keep their labels and are refitted."""
        labels, rules, owed = self.fit.labels, [], []
        for stored in map(Snapshot, snapshots):
            rows, change = labels.reinstate(stored.labels, stored.stands)
            absorbed, warm = self._absorb(change), stored.suits(self.fit)
            stored.load(self.fit, rows, self._extras(), warm=warm)
            if warm:
                self.scheduler.resume(absorbed)
            else:
                self._publisher.changed(distinct(labels.item[rows]))
                self.scheduler.admit(absorbed)
            rules.append(stored.rules)
            owed += stored.owed
        self.scheduler.recall_trust()
        # Snapshots date from different moments, so one may know of a retraction that undoes a label of another.
        self.apply(Events.concat(rules))
        self.scheduler.admit(self._absorb(labels.review()))
        self.republish(owed)

    def _extras(self) -> Extras:
        publisher, places = self._publisher, self.fit.places
        items = {name: getattr(publisher, name) for name in ("status", "due", "shown_top", "shown_status")}
        warm = self.scheduler.columns()
        warm["items"] |= items | {"top": places.items.top, "sensitivity": places.items.sensitivity}
        warm["contexts"]["labels_at_start"] = places.contexts.labels_at_start
        return Extras({"items": {"revision": publisher.revision, "shown": publisher.shown}}, warm)

    def stats(self) -> EngineStats:
        """Measure the whole state. This takes time in proportion to its size."""
        return engine_stats(self.scheduler, self._publisher, self._scorecards)

    def context_stats(self, limit: int) -> list[ContextStats]:
        """Measure the contexts that have most labels."""
        return context_stats(self.scheduler, limit)

    def collapses(self) -> list[Collapse]:
        """Return the contexts whose results are nearly all one class, although their labels are not."""
        return collapses(self.fit)

    def _contexts(self, name: str | None) -> Ints:
        """Return the number of one context, or none if it is unknown, or all."""
        if name is None:
            return np.arange(1, len(self._graph.contexts))
        number = self._graph.contexts.number.get(name)
        return np.array([number]) if number else NO_ROWS

    def _posteriors(self, items: Ints) -> list[Posterior]:
        return posteriors(self.fit, self._publisher, items, self._now()) if len(items) else []

    def _now(self) -> str:
        return datetime.fromtimestamp(self._clock(), UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
