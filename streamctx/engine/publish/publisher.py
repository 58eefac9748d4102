"""Hand out the posteriors that subscribers must be sent, and the events that freeze results."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Ints
from streamctx.core.events import Column, Events
from streamctx.core.messages import Departure, Posterior, Tombstone
from streamctx.engine.clock import Clock
from streamctx.engine.fit.fit import Fit
from streamctx.engine.publish.decisions import STATUSES
from streamctx.engine.publish.posteriors import Posteriors
from streamctx.engine.publish.publication_table import ANY_STATUS, PublicationTable


class Published(NamedTuple):
    """What is due to be published, and the decisions and changes of status that follow from it."""

    updates: list[Posterior | Tombstone]
    decisions: list[Posterior | Tombstone]
    departures: Sequence[Departure] = ()

    def followed_by(self, more: "Published") -> "Published":
        """Put two end to end."""
        left = [*self.departures, *more.departures]
        return Published(self.updates + more.updates, self.decisions + more.decisions, left)


class Publisher:
    """Turns the items that are due into messages, and counts them as published."""

    def __init__(self, fit: Fit, table: PublicationTable, posteriors: Posteriors, clock: Clock) -> None:
        self._fit = fit
        self._graph = fit.graph
        self._table = table
        self._posteriors = posteriors
        self._clock = clock

    def publish(self, limit: int | None = None, *, revisions: bool = True) -> Published:
        """Return what is due to be published, and count it as published.

        Items whose votes changed come first. With `revisions` false, those that have only drifted wait.
        """
        items, former = self._table.take(limit, drifted=revisions)
        if not len(items):
            return Published([], [])
        has_posterior = self._table.has_posterior(items)
        items, gone = items[has_posterior], items[~has_posterior]
        tombstones = [
            Tombstone(context=context, item=item, revision=revision)
            for context, item, revision in zip(
                *self._graph.item_keys(gone), self._table.revision[gone].tolist(), strict=True
            )
        ]
        posteriors = self._posteriors.of(items, self._clock.iso())
        updates: list[Posterior | Tombstone] = [*posteriors, *tombstones]
        decisions = self._table.announced.select(np.concatenate([items, gone]), updates)
        return Published(updates, decisions, _departures(posteriors, former[has_posterior]))

    def publications(self, limit: int | None = None, *, revisions: bool = True) -> list[Posterior | Tombstone]:
        """Publish what is due, and return only the posteriors and tombstones."""
        return self.publish(limit, revisions=revisions).updates

    @property
    def unpublished(self) -> int:
        """How many items are due to be published."""
        return self._table.waiting()

    def republish(self, keys: Iterable[tuple[str, str]]) -> None:
        """Publish these (context, item) again; as tombstones, if nothing is known of them."""
        if keys := list(keys):
            contexts, names = (Column.of(part) for part in zip(*keys, strict=True))
            self._table.repeat(self._graph.items.numbers(self._graph.contexts.numbers(contexts), names))

    def republish_partition(self, partition: int) -> None:
        """Publish again every item of a partition that has, or has had, a posterior."""
        items = self._graph.items.of_context.members(self._graph.contexts.in_partition(partition))
        self._table.repeat(items[self._table.has_posterior(items) | (self._table.revision[items] > 0)])

    def forget_statuses(self) -> None:
        """Note that subscribers may have last heard of any status, for every item."""
        self._table.forget_statuses(np.arange(self._graph.items.size))

    def set_epoch(self, partition: int, epoch: int) -> None:
        """Make a partition's next revisions count up from its ownership epoch."""
        self._table.set_epoch(partition, epoch)

    def raise_revisions(self) -> None:
        """Raise the revision of every posterior to its partition's epoch, without publishing it again."""
        self._table.raise_revisions()

    @property
    def waits_to_freeze(self) -> bool:
        """Whether any posterior is waiting to be frozen."""
        if not (self._fit.settings.closed or any(profile.final for profile in self._graph.contexts.profiles)):
            return False
        self._table.review()
        return bool(self._table.frozen.waiting)

    def freezing(self, limit: int | None = None) -> Events:
        """Return the events that freeze the results which wait for it. They take effect when they are applied."""
        items, statuses = self._table.to_freeze(limit)
        posteriors = self._posteriors.of(items, "")
        for posterior, status in zip(posteriors, statuses.tolist(), strict=True):
            posterior.status = STATUSES[status]
        return self._table.frozen.events(items, posteriors, self._clock.microseconds())


def _departures(posteriors: list[Posterior], former: Ints) -> list[Departure]:
    """Return the changes of status among some posteriors, given the former status of each as a status code."""
    statuses = (None if status == ANY_STATUS else STATUSES[status] for status in former.tolist())
    return [Departure(new, old) for new, old in zip(posteriors, statuses, strict=True) if new.status != old]
