"""The engine: events in, posteriors out. The daemon, the file command and the Python API all run this one."""

import logging
import time
from collections.abc import Callable, Collection, Iterable
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np

from streamctx.config.model import ModelSettings
from streamctx.core.columns.arrays import NO_ROWS, Ints
from streamctx.core.columns.grouping import distinct
from streamctx.core.events import Column, Events, Kind
from streamctx.core.messages import AnnotatorCard, AuditItem, ContextCard, Posterior, Suggestion, Tombstone
from streamctx.engine.assign import assignments
from streamctx.engine.assign.suggestions import Choice, suggest, suggestions
from streamctx.engine.cards.annotator_pages import AnnotatorFilter, AnnotatorPages
from streamctx.engine.cards.context_cards import ContextCards, ContextOrder
from streamctx.engine.cards.scorecards import Scorecards
from streamctx.engine.fit.fit import Fit, SweepReport
from streamctx.engine.fit.standing import StandingLabel, standing_labels
from streamctx.engine.publish.decisions import STATUSES
from streamctx.engine.publish.posteriors import ItemFilter, Posteriors
from streamctx.engine.publish.publishing import Published, Publisher, departures
from streamctx.engine.state import snapshots
from streamctx.engine.state.exchange import Exchange
from streamctx.engine.state.stats import (
    Collapse,
    ContextStats,
    Counts,
    EngineStats,
    collapses,
    context_stats,
    counts,
    engine_stats,
)
from streamctx.store.erasures import Erasures
from streamctx.store.formats.snapshot import PartitionState
from streamctx.store.graph import NO_CONTEXT
from streamctx.store.table import Change

logger = logging.getLogger(__name__)

_MOST_SWEEPS = 50_000
_IDS_AT_ONCE = 2**17


class Engine:
    """Keeps the model of the journal partitions that one process holds. It is not thread-safe."""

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
        self.fit = Fit(settings, partitions, memory_limit, faulty)
        self._graph = self.fit.graph
        self._clock = clock
        self._given_rng = rng
        self._publisher = Publisher(self.fit)
        self._posteriors = Posteriors(self.fit, self._publisher)
        self._scorecards = Scorecards(self.fit)
        self._annotator_pages = AnnotatorPages(self.fit, self._scorecards)
        self._context_cards = ContextCards(self.fit, self._publisher)
        self._exchange = Exchange(self.fit, self._scorecards)

    @cached_property
    def _rng(self) -> "np.random.Generator":
        return self._given_rng or np.random.default_rng()  # slow to import, and a fit does not need it

    @property
    def settings(self) -> ModelSettings:
        """The settings, with the declarations so far. Any thread may ask."""
        return self.fit.settings

    @property
    def erasures(self) -> Erasures:
        """The erasures so far, which it only records. Any thread may ask."""
        return self.fit.labels.erasures

    def apply(self, events: Events) -> None:
        """Merge events, in any order and any number of times, and update the items whose votes changed."""
        self.apply_all([events])

    def apply_all(self, batches: Iterable[Events]) -> None:
        """Do `apply` for each batch, but update each item only once, at the end."""
        self._absorb(map(self.fit.labels.apply, filter(len, batches)))

    def _absorb(self, changes: Iterable[Change]) -> None:
        self._publisher.changed(self.fit.absorb(changes))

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
        if self.waits_to_freeze:
            self.apply(self.freezing())

    def freezing(self, limit: int | None = None) -> Events:
        """Return the events that freeze the results which wait for it. They take effect when they are applied."""
        items, statuses = self._publisher.to_freeze(limit)
        posteriors = self._posteriors.of(items, "")
        for posterior, status in zip(posteriors, statuses.tolist(), strict=True):
            posterior.status = STATUSES[status]
        return self._publisher.frozen.events(items, posteriors, self._microseconds())

    @property
    def waits_to_freeze(self) -> bool:
        """Whether any result does."""
        if not (self.settings.closed or any(profile.final for profile in self._graph.contexts.profiles)):
            return False
        self._publisher.review()
        return bool(self._publisher.frozen.waiting)

    def publications(self, limit: int | None = None, *, revisions: bool = True) -> list[Posterior | Tombstone]:
        """Do `publish`, for its updates alone."""
        return self.publish(limit, revisions=revisions).updates

    def publish(self, limit: int | None = None, *, revisions: bool = True) -> Published:
        """Return what is due to be published, and count it as published.

        Items whose votes changed come first. With `revisions` false, those that have only drifted wait.
        """
        items, former = self._publisher.take(limit, drifted=revisions)
        if not len(items):
            return Published([], [])
        has_posterior = self._publisher.has_posterior(items)
        items, gone = items[has_posterior], items[~has_posterior]
        tombstones = [
            Tombstone(context=context, item=item, revision=revision)
            for context, item, revision in zip(
                *self._graph.item_keys(gone), self._publisher.revision[gone].tolist(), strict=True
            )
        ]
        posteriors = self._posteriors.of(items, self._now())
        updates: list[Posterior | Tombstone] = [*posteriors, *tombstones]
        decisions = self._publisher.announced.select(np.concatenate([items, gone]), updates)
        return Published(updates, decisions, departures(posteriors, former[has_posterior]))

    @property
    def unpublished(self) -> int:
        """How many items are due to be published."""
        return self._publisher.waiting()

    def republish(self, keys: Iterable[tuple[str, str]]) -> None:
        """Publish these (context, item) again; as tombstones, if nothing is known of them."""
        if keys := list(keys):
            contexts, names = (Column.of(part) for part in zip(*keys, strict=True))
            self._publisher.repeat(self._graph.items.numbers(self._graph.contexts.numbers(contexts), names))

    def republish_partition(self, partition: int) -> None:
        """Publish again every item of a partition that has, or has had, a posterior."""
        items = self._graph.items.of_context.members(self._graph.contexts.in_partition(partition))
        self._publisher.repeat(items[self._publisher.has_posterior(items) | (self._publisher.revision[items] > 0)])

    def forget_statuses(self) -> None:
        """Note that subscribers may have last heard of any status, for every item."""
        self._publisher.forget_statuses(np.arange(self._graph.items.size))

    def set_epoch(self, partition: int, epoch: int) -> None:
        """Make a partition's next revisions count up from its ownership epoch."""
        self._publisher.set_epoch(partition, epoch)

    def raise_revisions(self) -> None:
        """Raise the revision of every posterior to its partition's epoch, without publishing it again."""
        self._publisher.raise_revisions()

    def posterior(self, context: str, item: str) -> Posterior | None:
        """Return one item's posterior."""
        return next((each for each in self.posteriors(context=context, item=item)[0] if each.context == context), None)

    def posteriors(
        self,
        *,
        context: str | None = None,
        item: str | None = None,
        cursor: int = 0,
        limit: int = 1000,
        **wanted: Any,
    ) -> tuple[list[Posterior], int | None]:
        """Return a page of the posteriors that pass an `ItemFilter`, and the cursor of the next page."""
        self._publisher.review()
        passes = ItemFilter(**wanted)
        if item is None:
            found = self._posteriors.scan(
                None if context is None else self._contexts(context), cursor, limit + 1, passes
            )
        else:
            named = self._items_named(self._contexts(context), item)
            found = self._posteriors.passing(np.sort(named[named >= cursor]), passes)
        return self._posteriors.of(found[:limit], self._now()), int(found[limit]) if len(found) > limit else None

    def ranking(
        self, context: str, *, cursor: int = 0, limit: int = 1000, **wanted: Any
    ) -> tuple[list[Posterior], int | None]:
        """Return a page of those posteriors of a context that have a score, the highest first; and the next cursor."""
        end = cursor + limit
        ranked = self._posteriors.by_score(self._passing(context, ItemFilter(**wanted)), end + 1)
        return self._posteriors.of(ranked[cursor:end], self._now()), end if len(ranked) > end else None

    def uncertain(
        self, limit: int, context: str | None = None, start: tuple[float, int] | None = None, **wanted: Any
    ) -> list[tuple[float, int, Posterior]]:
        """Return the least certain items first, each with its doubt and its number, from some such on."""
        items, doubts = self._posteriors.by_doubt(self._passing(context, ItemFilter(**wanted)), start, limit)
        return list(zip(doubts.tolist(), items.tolist(), self._posteriors.of(items, self._now()), strict=True))

    def _passing(self, context: str | None, wanted: ItemFilter) -> Ints:
        self._publisher.review()
        return self._posteriors.passing(self._graph.items.of_context.members(self._contexts(context)), wanted)

    def labels_of(self, context: str, item: str) -> dict[str, str | float | list[float]]:
        """Return the labels that count toward an item, by annotator."""
        labels = standing_labels(self.fit, self._items_named(self._exactly(context), item))
        return {annotator: label for _, _, annotator, label in labels}

    def standing(self) -> list[StandingLabel]:
        """Return the label table: every label that counts, sorted."""
        return sorted(standing_labels(self.fit, np.arange(self._graph.items.size)))

    def annotator_cards(
        self, *, annotator: str | None = None, context: str | None = None, detail: bool = False
    ) -> list[AnnotatorCard]:
        """Return scorecards, most trusted first: those of one context, or the overall ones.

        With `detail`, each overall card is followed by that annotator's card in each context.
        """
        contexts = self._exactly(context) if detail or context is not None else None
        subjects = self._annotator_pages.every(annotator, contexts, overall=context is None)
        cards = [card for some in subjects for card in self._scorecards.cards(some, self._now())]
        return sorted(cards, key=lambda card: (-card.trust, card.annotator, card.context or ""))

    def annotator_page(
        self,
        limit: int,
        wanted: AnnotatorFilter,
        *,
        context: str | None = None,
        item: str | None = None,
        after: tuple[float, str] | None = None,
    ) -> list[AnnotatorCard]:
        """Return the first scorecards after a rank and a name: overall, in a context, or on one of its items."""
        pairs = None if context is None else self._graph.pairs.of_context.members(self._exactly(context))
        if item is not None:
            labels = self.fit.labels
            rows = labels.bearing_on(self._items_named(self._exactly(context), item))
            pairs = labels.pair[rows[labels.is_current(rows)]]
        return self._scorecards.cards(self._annotator_pages.first(pairs, wanted, after, limit), self._now())

    def context_cards(self, context: str | None = None) -> list[ContextCard]:
        """Return the cards of one context and its options or, in order of name, of all."""
        contexts = self._context_cards.in_order("name", None, None) if context is None else self._contexts(context)
        return self._context_cards.cards(contexts, self._now())

    def context_page(
        self,
        limit: int,
        *,
        order: ContextOrder = "name",
        search: str | None = None,
        after: tuple[float, str] | None = None,
    ) -> list[ContextCard]:
        """Return the first cards after a rank and a name."""
        return self._context_cards.cards(self._context_cards.in_order(order, search, after)[:limit], self._now())

    def changed_cards(self, limit: int, owned: Collection[int]) -> list[AnnotatorCard | ContextCard]:
        """Return cards that have moved since they were last returned; overall ones only for `owned` partitions."""
        self._scorecards.look_for_copies()
        self._pass_on_updates()
        self._scorecards.look_for_falls()
        self._pass_on_updates()
        contexts = self._context_cards.changed((limit + 1) // 2, self._now())
        return [*contexts, *self._scorecards.changed(limit - len(contexts), owned, self._now())]

    def _pass_on_updates(self) -> None:
        """Tell those who publish cards and sums which pairs and contexts may have changed."""
        self.fit.grade()
        pairs = self.fit.updated.pairs.drain()
        contexts = distinct(np.concatenate([self.fit.updated.contexts.drain(), self._graph.pairs.context.take(pairs)]))
        self._scorecards.touch(pairs, self.fit.ruled_annotators.drain())
        self._context_cards.shown.mark(contexts)
        self._exchange.touch(contexts)

    @property
    def cards_waiting(self) -> bool:
        """Whether `changed_cards` has left cards to look at, even if it returned fewer than its limit."""
        return self._scorecards.waiting or self._context_cards.waiting

    def suggest(self, annotator: str, *, context: str | None = None, limit: int = 10) -> list[Suggestion]:
        """Return the open items, or pairs of them, on which an annotator's label is expected to tell most."""
        return suggest(self.fit, self._publisher, annotator, context, limit)

    def assign(
        self,
        annotator: str,
        *,
        context: str | None = None,
        limit: int = 10,
        seconds: float,
        taken: Collection[assignments.Key] = (),
    ) -> tuple[list[Suggestion], Events]:
        """Reserve questions for an annotator. Return them, and the events of their leases, applied if held here."""
        now = self._microseconds()
        self.fit.labels.leases.expire(now)
        choice = Choice(self.fit, self._publisher, annotator, context)
        offers = assignments.assign(self.fit, choice, annotator, limit, self._rng, taken)
        leases = assignments.leases(self.fit, choice, offers, annotator, now + round(seconds * 1e6))
        is_held_here = leases.context.numbers(lambda name: self._graph.partitions == 1 or self.has_context(name))
        self.apply(leases.take(is_held_here.astype(bool)))
        return suggestions(self.fit, offers, context), leases

    def audit(self, context: str, limit: int) -> list[AuditItem]:
        """Draw at random from the items with a posterior and no gold: of a context, or of its first option."""
        first_option = self.settings.with_options(context)[:2][-1]
        items = self._graph.items.of_context.members(self._exactly(first_option))
        items = items[self.fit.is_present(items) & ~self.fit.items.has_gold.take(items)]
        drawn = self._rng.choice(items, min(limit, len(items)), replace=False)
        rows = zip(self._graph.items.names_at(drawn), self.fit.labels.text_and_url(drawn), strict=True)
        return [AuditItem(context=context, item=item, text=text, url=url) for item, (text, url) in rows]

    def has_context(self, context: str) -> bool:
        """Tell whether any event has named a context."""
        return self._context(context) != NO_CONTEXT

    def uses_context(self, context: str) -> bool:
        """Tell whether a label, a skip or gold stands in a context."""
        return bool(self.fit.contexts.standing[self._context(context)])

    def contexts_in_use(self) -> list[str]:
        """Return the contexts that it uses."""
        return self._graph.contexts.names.at(np.flatnonzero(self.fit.contexts.standing))

    def contexts_set_aside(self) -> list[str]:
        """Return the contexts whose labels are kept without a model."""
        return self._graph.contexts.names.at(self.fit.census.set_aside.peek())

    def is_set_aside(self, context: str) -> bool:
        """Tell whether a context is one of those."""
        return bool(self.fit.census.set_aside.marked[self._context(context)])

    def class_names(self, context: str) -> list[str]:
        """Return a context's classes as they are published."""
        domain = self.fit.census.domains.get(self._context(context))
        return list(domain.classes) if domain else []

    def classes_in_use(self, context: str) -> list[str]:
        """Return the same if it has labels or gold, and none if it has only predictions."""
        number = self._context(context)
        return self.class_names(context) if self.fit.contexts.labels[number] or self.fit.census.has_gold(number) else []

    def export_trust(self, partition: int) -> bytes | None:
        """Return a partition's sums for other instances, unless they have hardly moved since last returned."""
        self._pass_on_updates()
        return self._exchange.export(partition)

    def import_trust(self, partition: int, data: bytes) -> None:
        """Count the sums of a partition that another instance holds."""
        self._exchange.receive(partition, data)

    def is_erased_elsewhere(self, partitions: Iterable[int]) -> bool:
        """Tell whether the owners of some other partitions have been through every erasure that is known here."""
        return all(self._exchange.erased_until.get(partition, 0) >= self.erasures.latest for partition in partitions)

    def snapshot(self, partitions: Iterable[int]) -> dict[int, bytes]:
        """Return a snapshot of each partition, or of `SHARED`. Take it once all publications are acknowledged."""
        self._publisher.review()
        self.fit.labels.leases.expire(self._microseconds())
        return {partition: snapshots.take(self.fit, self._publisher, partition).encode() for partition in partitions}

    def restore(self, stored: Iterable[bytes]) -> None:
        """Do `restore_states` with encoded snapshots."""
        self.restore_states(map(PartitionState.decode, stored))

    def restore_states(self, states: Iterable[PartitionState]) -> None:
        """Load snapshots into a new engine. A context whose settings have changed keeps its labels and is refitted."""
        rules, owed = [], []
        for state in states:
            self._reinstate(state)
            rules.append(state.rules.take(~state.rules.is_about_id & (state.rules.kind < Kind.DECLARE)))
            owed += state.owed
            del state  # before the next one is read
        # Snapshots date from different moments, so one may know of a retraction that undoes a label of another.
        self.apply(Events.concat(rules))
        self._absorb(self.fit.labels.review())
        self.republish(owed)

    def _reinstate(self, state: PartitionState) -> None:
        for start in range(0, len(state.rules), _IDS_AT_ONCE):
            self.fit.labels.ids.merge(state.rules.take(slice(start, start + _IDS_AT_ONCE)))
        self.apply(state.rules.take(state.rules.kind == Kind.DECLARE))
        rows, change = self.fit.labels.reinstate(state.labels, state.stands)
        self._absorb([change])
        self.apply(state.rules.take(state.rules.kind > Kind.DECLARE))
        if len(rows):
            snapshots.load(self.fit, self._publisher, state, rows)

    def counts(self) -> Counts:
        """Count labels and nodes."""
        return counts(self.fit)

    def stats(self) -> EngineStats:
        """Measure the whole state. This takes time in proportion to its size."""
        return engine_stats(self.fit, self._publisher, self._scorecards)

    def context_stats(self, limit: int) -> list[ContextStats]:
        """Measure the contexts that have most labels."""
        return context_stats(self.fit, limit)

    def collapses(self) -> list[Collapse]:
        """Return the contexts whose results are nearly all one class, although their labels are not."""
        return collapses(self.fit)

    def _context(self, name: str) -> int:
        return self._graph.contexts.names.number.get(name, NO_CONTEXT)

    def _contexts(self, name: str | None) -> Ints:
        return self._graph.contexts.with_options(name)

    def _exactly(self, name: str | None) -> Ints:
        """Return the number of one context, or none if it is unknown, or all."""
        if name is None:
            return np.arange(1, self._graph.contexts.size)
        return np.array([self._context(name)]) if self.has_context(name) else NO_ROWS

    def _items_named(self, contexts: Ints, item: str) -> Ints:
        items = self._graph.items.find(contexts, [item] * len(contexts))
        return items[items >= 0]

    def _microseconds(self) -> int:
        return int(self._clock() * 1e6)

    def _now(self) -> str:
        return datetime.fromtimestamp(self._clock(), UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
