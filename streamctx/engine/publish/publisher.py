"""Hand out the posteriors that subscribers must be sent, and the events that freeze results."""

import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Ints
from streamctx.core.columns.queue import fair
from streamctx.core.events import Column, Events, partition_of
from streamctx.core.messages import Departure, Posterior, Tombstone, tombstone_of
from streamctx.engine.clock import Clock
from streamctx.engine.cold import outbox
from streamctx.engine.cold.outbox import Unsent
from streamctx.engine.cold.waking import Waker
from streamctx.engine.fit.fit import Fit
from streamctx.engine.publish.posteriors import Posteriors
from streamctx.engine.status.decisions import STATUSES
from streamctx.engine.status.publication_table import ANY_STATUS, DRIFTED, EPOCH_LIMIT, RELABELLED, PublicationTable
from streamctx.store.archive import Archive
from streamctx.store.catalogue import EVERYTHING
from streamctx.store.cold import Holds


class Published(NamedTuple):
    """What is due to be published, and the decisions and changes of status that follow from it."""

    updates: list[Posterior | Tombstone]
    decisions: list[Posterior | Tombstone]
    departures: Sequence[Departure] = ()

    def followed_by(self, more: "Published") -> "Published":
        departures = [*self.departures, *more.departures]
        return Published(self.updates + more.updates, self.decisions + more.decisions, departures)


class Publisher:
    """Turns the items that are due into messages, and counts them as published."""

    def __init__(
        self, fit: Fit, table: PublicationTable, posteriors: Posteriors, archive: Archive, waker: Waker, clock: Clock
    ) -> None:
        self._fit, self._graph, self._table = fit, fit.graph, table
        self._posteriors, self._clock = posteriors, clock
        self._archive, self._waker = archive, waker
        self._epochs: Ints = np.zeros(fit.graph.partitions, np.int64)

    def publish(self, limit: int | None = None, *, revisions: bool = True) -> Published:
        """Return what is due to be published, and count it as published.

        What was due when its items left memory comes first, and may pass the limit. Items whose votes changed come
        next. With `revisions` false, those that have only drifted wait.
        """
        self._table.review()
        items = np.flatnonzero(self._table.due[: self._table.size] >= (DRIFTED if revisions else RELABELLED))
        if not self._archive.unsent:
            return self._publish(self._chosen(items, limit))
        earlier = self._from_outbox(limit)
        room = None if limit is None else limit - len(earlier.updates)
        return (
            earlier if room is not None and room <= 0 else earlier.followed_by(self._publish(self._chosen(items, room)))
        )

    def _from_outbox(self, limit: int | None) -> Published:
        unsent, least = outbox.take_updates(self._archive, limit), self._table.least_revisions
        for update in (each.update for each in unsent) if any(least) else ():
            update.revision = max(update.revision, least[partition_of(update.context, len(least))])
        decisions = [each.decision for each in unsent if each.is_new_decision]
        departures = [each.departure for each in unsent if each.has_new_status]
        return Published([each.update for each in unsent], decisions, departures)

    def for_outbox(self, items: Ints) -> list[Unsent]:
        """Count as published those of some items that are due, and return their updates to be sent later."""
        self._table.review()
        updates, decisions, departures = self._publish(self._chosen(items[self._table.due.take(items) > 0], None))
        decided = {(each.context, each.item) for each in decisions}
        former = {id(each.posterior): each.former for each in departures}
        return [
            Unsent(
                posterior=update if isinstance(update, Posterior) else None,
                tombstone=update if isinstance(update, Tombstone) else None,
                is_new_decision=(update.context, update.item) in decided,
                has_new_status=id(update) in former,
                former_status=former.get(id(update)),
            )
            for update in updates
        ]

    def _publish(self, items: Ints) -> Published:
        table = self._table
        if not len(items):
            return Published([], [])
        was_heard = table.is_published[items] | (table.published_status[items] == ANY_STATUS)
        former_status = np.where(was_heard, table.published_status[items], table.status[items])
        table.revision[items] = self._at_least_epoch(items) + 1
        table.due[items] = 0
        table.is_published[items] = has_posterior = table.has_posterior(items)
        table.published_status[items] = table.status[items]
        for report, some in self._fit.item_reports(items):
            report.mark_published(some)

        items, gone = items[has_posterior], items[~has_posterior]
        posteriors = self._posteriors.of(items)
        rows = zip(*self._graph.item_keys(gone), table.revision[gone].tolist(), strict=True)
        tombstones = [Tombstone(context=context, item=item, revision=revision) for context, item, revision in rows]
        updates: list[Posterior | Tombstone] = [*posteriors, *tombstones]
        decisions = self._new_decisions(np.concatenate([items, gone]), updates)
        return Published(updates, decisions, _departures(posteriors, former_status[has_posterior]))

    def _chosen(self, items: Ints, limit: int | None) -> Ints:
        """Choose among due items. Those that are deferred, or in a context set aside, keep their last posteriors."""
        fit, due = self._fit, self._table.due
        if fit.set_aside or fit.deferred:
            is_aside = fit.set_aside.marked.take(fit.contexts_of(items)) | fit.deferred.marked.take(items)
            due[items[is_aside]] = 0  # all are due again when they are fitted
            items = items[~is_aside]
        if limit is not None and len(items) > limit:
            priority = due[items] + fair(np.ones(len(items)), self._fit.contexts_of(items)) / 2
            items = np.sort(items[np.argpartition(-priority, limit)[:limit]])
        return items

    def _new_decisions(self, items: Ints, updates: list[Posterior | Tombstone]) -> list[Posterior | Tombstone]:
        """Return the updates that change their item's decision, with a tombstone for each item that has reopened."""
        digests = np.fromiter(map(_decision_digest, updates), np.uint32, len(updates))
        changed = np.flatnonzero(digests != self._table.published_decision.take(items))
        self._table.published_decision[items[changed]] = digests[changed]
        return [updates[at] if digests[at] else tombstone_of(updates[at]) for at in changed.tolist()]

    @property
    def unpublished(self) -> int:
        """How many items are due to be published."""
        self._table.review()
        return int(np.count_nonzero(self._table.due[: self._table.size])) + self.in_outbox

    @property
    def in_outbox(self) -> int:
        """How many updates of items that have left memory are yet to be sent."""
        return sum(entry.size for entry in self._archive.unsent.values() if entry.holds == Holds.UNSENT_POSTERIORS)

    def republish(self, keys: Iterable[tuple[str, str]]) -> None:
        """Publish these (context, item) again; as tombstones, if nothing is known of them."""
        if keys := list(keys):
            contexts, names = (Column.of(part) for part in zip(*keys, strict=True))
            self._waker.items(contexts.tolist(), names.tolist())
            self._table.republish(self._graph.items.numbers(self._graph.contexts.numbers(contexts), names))

    def republish_partition(self, partition: int) -> None:
        """Publish again every item of a partition that has, or has had, a posterior."""
        self._table.republish_known(self._fit.items_in(self._graph.contexts.in_partition(partition)))
        for entry in self._archive.of_partition(partition):
            if entry.holds == Holds.ITEMS:
                entry.is_unpublished = True
                self._archive.mark_due(entry, EVERYTHING)

    def queue_tombstones(self, contexts: list[str], items: list[str], revisions: Ints) -> None:
        """Put in the outbox the tombstones of items that are being erased, given the last revision of each."""
        epochs = self._epochs[[partition_of(context, len(self._epochs)) for context in contexts]]
        rows = zip(contexts, items, (np.maximum(revisions, epochs) + 1).tolist(), strict=True)
        tombstones = (Tombstone(context=context, item=item, revision=revision) for context, item, revision in rows)
        if unsent := [Unsent(None, each, is_new_decision=True) for each in tombstones]:
            self._archive.add(outbox.of_updates(unsent, len(self._epochs)))

    def set_epoch(self, partition: int, epoch: int) -> None:
        """Make a partition's next revisions count up from its ownership epoch."""
        if not 0 <= epoch < EPOCH_LIMIT:
            raise ValueError(f"epoch {epoch} is past the limit of {EPOCH_LIMIT - 1}")
        self._epochs[partition] = epoch

    def raise_revisions(self) -> None:
        """Raise the revision of every posterior to its partition's epoch, without publishing it again."""
        self._table.least_revisions = self._epochs.tolist()
        self._table.raise_revisions(np.arange(self._table.size))

    def _at_least_epoch(self, items: Ints) -> Ints:
        epochs = self._epochs[self._graph.contexts.partition[self._fit.contexts_of(items)]]
        return np.maximum(self._table.revision[items], epochs)

    @property
    def waits_to_freeze(self) -> bool:
        if not (self._fit.settings.closed or self._graph.contexts.may_be_final):
            return False
        self._table.review()
        return bool(self._table.frozen.waiting) or self._table.held_back.is_due

    def freeze_events(self, limit: int | None = None) -> Events:
        """Return the events that freeze the posteriors which wait for it. They take effect when they are applied."""
        fit, table, frozen = self._fit, self._table, self._table.frozen
        table.review()
        items = frozen.waiting.peek()
        table.held_back.review(items[frozen.is_final(items) & ~frozen.held.marked.take(items)])
        table.review()
        items = frozen.waiting.peek()
        frozen.waiting.clear(items[fit.set_aside.marked.take(fit.contexts_of(items)) | ~table.has_posterior(items)])
        items = frozen.waiting.peek()[:limit]
        statuses = table.status.take(items)
        for report, some in fit.item_reports(items[~frozen.held.marked.take(items)]):
            statuses[items.searchsorted(some)] = table.next_statuses(report, some)
        posteriors = self._posteriors.of(items)
        for posterior, status in zip(posteriors, statuses.tolist(), strict=True):
            posterior.status = STATUSES[status]
        return frozen.events(items, posteriors, self._clock.microseconds())


def _decision_digest(update: Posterior | Tombstone) -> int:
    """Return an odd digest of a settled or escalated item's status and label, and otherwise 0."""
    if isinstance(update, Tombstone) or update.status == "open":
        return 0
    return zlib.crc32(f"{update.status} {update.label}".encode()) | 1


def _departures(posteriors: list[Posterior], former: Ints) -> list[Departure]:
    """Return the changes of status among some posteriors, given the former status of each as a status code."""
    statuses = (None if status == ANY_STATUS else STATUSES[status] for status in former.tolist())
    return [Departure(new, old) for new, old in zip(posteriors, statuses, strict=True) if new.status != old]
