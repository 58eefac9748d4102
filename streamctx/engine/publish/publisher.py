"""Hand out the posteriors that subscribers must be sent, and the events that freeze results."""

import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Ints
from streamctx.core.columns.queue import fair
from streamctx.core.events import Column, Events
from streamctx.core.messages import Departure, Posterior, Tombstone, tombstone_of
from streamctx.engine.clock import Clock
from streamctx.engine.fit.fit import Fit
from streamctx.engine.publish.decisions import STATUSES
from streamctx.engine.publish.posteriors import Posteriors
from streamctx.engine.publish.publication_table import ANY_STATUS, DRIFTED, EPOCH_LIMIT, RELABELLED, PublicationTable

_ANY_DECISION = 2  # equal to no digest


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

    def __init__(self, fit: Fit, table: PublicationTable, posteriors: Posteriors, clock: Clock) -> None:
        self._fit, self._graph, self._table = fit, fit.graph, table
        self._posteriors, self._clock = posteriors, clock
        self._epochs: Ints = np.zeros(fit.graph.partitions, np.int64)

    def publish(self, limit: int | None = None, *, revisions: bool = True) -> Published:
        """Return what is due to be published, and count it as published.

        Items whose votes changed come first. With `revisions` false, those that have only drifted wait.
        """
        table = self._table
        if not len(items := self._due(limit, DRIFTED if revisions else RELABELLED)):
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

    def _due(self, limit: int | None, least_reason: int) -> Ints:
        """Choose the items to publish now. Those of a context that is set aside keep their last posteriors."""
        self._table.review()
        due = self._table.due[: self._table.size]
        items: Ints = np.flatnonzero(due >= least_reason)
        if self._fit.set_aside:
            is_aside = self._fit.set_aside.marked.take(self._fit.contexts_of(items))
            due[items[is_aside]] = 0  # all are due again when their context returns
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
        return int(np.count_nonzero(self._table.due[: self._table.size]))

    def republish(self, keys: Iterable[tuple[str, str]]) -> None:
        """Publish these (context, item) again; as tombstones, if nothing is known of them."""
        if keys := list(keys):
            contexts, names = (Column.of(part) for part in zip(*keys, strict=True))
            self._republish(self._graph.items.numbers(self._graph.contexts.numbers(contexts), names))

    def republish_partition(self, partition: int) -> None:
        """Publish again every item of a partition that has, or has had, a posterior."""
        items = self._fit.items_in(self._graph.contexts.in_partition(partition))
        self._republish(items[self._table.has_posterior(items) | (self._table.revision[items] > 0)])

    def _republish(self, items: Ints) -> None:
        self._table.due[items] = RELABELLED
        self._table.is_published[items] = True
        self._table.published_status[items] = ANY_STATUS
        self._table.published_decision[items] = _ANY_DECISION

    def forget_statuses(self) -> None:
        """Note that subscribers may have last heard of any status, for every item."""
        self._table.published_status[: self._table.size] = ANY_STATUS

    def set_epoch(self, partition: int, epoch: int) -> None:
        """Make a partition's next revisions count up from its ownership epoch."""
        if not 0 <= epoch < EPOCH_LIMIT:
            raise ValueError(f"epoch {epoch} is past the limit of {EPOCH_LIMIT - 1}")
        self._epochs[partition] = epoch

    def raise_revisions(self) -> None:
        """Raise the revision of every posterior to its partition's epoch, without publishing it again."""
        items = np.flatnonzero(self._table.revision)
        self._table.revision[items] = self._at_least_epoch(items)

    def _at_least_epoch(self, items: Ints) -> Ints:
        epochs = self._epochs[self._graph.contexts.partition[self._fit.contexts_of(items)]]
        return np.maximum(self._table.revision[items], epochs)

    @property
    def waits_to_freeze(self) -> bool:
        if not (self._fit.settings.closed or any(profile.final for profile in self._graph.contexts.profiles)):
            return False
        self._table.review()
        return bool(self._table.frozen.waiting)

    def freeze_events(self, limit: int | None = None) -> Events:
        """Return the events that freeze the posteriors which wait for it. They take effect when they are applied."""
        fit, table, frozen = self._fit, self._table, self._table.frozen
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
