"""Pace the publication of posteriors and cards, and overrule what a former owner published."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable

from streamctx.backends.protocols import Card, Offsets, Publication
from streamctx.core.events import partition_of
from streamctx.core.messages import Tombstone
from streamctx.engine import Engine
from streamctx.engine.publish.publisher import Published
from streamctx.service.metrics import Metrics
from streamctx.service.shared_engine import SharedEngine

log = logging.getLogger(__name__)

_SLICE = 500  # records written at a time, beyond those that new labels call for; an arriving label waits for them
_MOST_AT_ONCE = 10_000  # bounds the memory of the records that one large batch of labels calls for

# A revision is the posterior of an item that has no new label. They are rationed until the fit has converged.
_REVISION_SECONDS = 1.0  # between rations
_REVISIONS_A_LABEL = 0.2  # are allowed for each label that arrives
_REVISIONS_A_SECOND = 100  # are allowed however few labels arrive
_CATCH_UP = 4  # multiplies that when many items wait
_BEHIND = 10  # with more records than this waiting, labels allow no revisions, which would soon be out of date

_BUSY_CARDS = 100  # in a slice, while labels arrive
_CARD_SECONDS = 2.0  # between such slices, at least
_CARD_SHARE = 0.03  # of the time goes to them, at most


class OutputWriter:
    """Sends posteriors and cards to the output, and waits until they are acknowledged."""

    def __init__(self, shared: SharedEngine, metrics: Metrics, notify: Callable[[Published], None]) -> None:
        self._shared, self._backend = shared, shared.backend
        self._metrics, self._notify = metrics, notify
        self._epochs: dict[int, int] = {}
        self._backend.output.forget(range(self._backend.journal.partitions))  # those of the engine before this one
        self._received: deque[int] = deque(maxlen=10_000)  # when each chunk with unpublished posteriors arrived
        self._credit, self._ration = 0.0, 0  # revisions allowed by labels, and those left for this second
        self._rationed_at = time.monotonic()
        self._cards_at = float("-inf")
        self._cards_stale, self._card_seconds = True, _CARD_SECONDS
        self.busy = True  # whether more could be published at once

    def take_over(self, offsets: Offsets) -> None:
        """Claim the owned partitions, whose snapshots cover the posteriors up to `offsets`."""
        self.claim(offsets)
        self.note_change()
        if not self._backend.output.is_retained:
            with self._shared.locked() as engine:
                engine.publisher.raise_revisions()  # the state may be a backup's, older than what subscribers have seen
        for partition in self._backend.output.resume(offsets):
            log.warning("partition %d of the posteriors has lost records; publishing its items again", partition)
            with self._shared.locked() as engine:
                engine.publisher.republish_partition(partition)

    def claim(self, partitions: Iterable[int]) -> None:
        """Give some partitions new epochs, so that their next revisions are above all earlier ones."""
        for partition in partitions:
            self._claim(partition)

    def _claim(self, partition: int, above: int = 0) -> None:
        self._epochs[partition] = epoch = self._backend.snapshots.claim(partition, above)
        with self._shared.locked() as engine:
            engine.publisher.set_epoch(partition, epoch)

    def repair(self) -> bool:
        """Publish again some items that a former owner published. Return whether there was any."""
        found = self._backend.output.foreign_posteriors()
        for partition, keys, revision in found:
            if revision >= self._epochs[partition]:
                log.warning("partition %d has posteriors that its owner cannot account for; overruling them", partition)
                self._claim(partition, revision)
            self.republish(keys)
            self._metrics.repaired.inc(len(keys))
        return bool(found)

    def republish(self, keys: list[tuple[str, str]]) -> None:
        """Publish some (context, item) again. An unknown context, such as an erased one, stays out of the engine."""
        with self._shared.locked() as engine:
            unknown = [key for key in keys if not engine.contexts.has(key[0])]
            engine.publisher.republish([key for key in keys if engine.contexts.has(key[0])])
        partitions = self._backend.journal.partitions
        tombstones: list[Publication] = [
            Tombstone(context=context, item=item, revision=self._epochs[partition_of(context, partitions)])
            for context, item in unknown
        ]
        self._send(Published(tombstones, tombstones), [])

    def _send(self, published: Published, cards: list[Card]) -> None:
        if published.updates or cards:
            self._backend.output.publish(published.updates, cards, published.decisions)
        if published.updates:
            self._metrics.published.inc(len(published.updates))
            self._notify(published)

    def note_change(self) -> None:
        """Record that the estimates may have moved."""
        self._cards_stale = True

    def publish(self, labels: int, received: list[int], *, quiet: bool, cards: bool) -> None:
        """Publish after `labels` new events, and `cards` if true. `quiet` says that none has arrived for a while."""
        self._received += received
        self._credit = 0 if self._behind else self._credit + labels * _REVISIONS_A_LABEL
        limit = min(labels, _MOST_AT_ONCE) + _SLICE
        with self._shared.locked() as engine:
            published = engine.publisher.publish(limit, revisions=False)
            fresh_remain = self.busy = len(published.updates) >= limit
            if not fresh_remain:
                published = published.followed_by(self._revisions(engine, quiet=quiet))
            due: list[Card] = [*engine.cards.unsent(_SLICE, self._shared.served)] if cards else []
            self.busy |= bool(due)
            if cards and not (due or fresh_remain):
                due = self._cards(engine, quiet=quiet)
        self._send(published, due)
        if not fresh_remain:
            now = time.time()
            while self._received:
                self._metrics.latency_seconds.observe(max(0.0, now - self._received.pop() / 1e6))

    @property
    def _behind(self) -> bool:
        return max(self._metrics.input_lag, self._metrics.journal_lag) > _BEHIND

    def _revisions(self, engine: Engine, *, quiet: bool) -> Published:
        """Take items that only drifted: all of them once nothing moves any more, and until then a limited number."""
        now, is_idle = time.monotonic(), quiet and engine.converged
        if now - self._rationed_at >= _REVISION_SECONDS:
            many_wait = engine.publisher.unpublished > 10 * _SLICE and not self._behind
            free = _REVISIONS_A_SECOND * (_CATCH_UP if many_wait else 1)
            self._ration, self._credit, self._rationed_at = free + int(self._credit), 0.0, now
        limit = _SLICE if is_idle else min(_SLICE, self._ration)
        revisions = engine.publisher.publish(limit) if limit else Published([], [])
        self._ration = max(0, self._ration - limit) if len(revisions.updates) == limit else 0
        self.busy = is_idle and len(revisions.updates) == limit
        return revisions

    def _cards(self, engine: Engine, *, quiet: bool) -> list[Card]:
        """Take a slice of the cards that moved: every few seconds and, once nothing moves any more, all of them."""
        now, is_idle = time.monotonic(), quiet and engine.converged and not self.busy
        if not self._cards_stale or now - self._cards_at < (_REVISION_SECONDS if is_idle else self._card_seconds):
            return []
        limit = _SLICE if is_idle else _BUSY_CARDS
        cards = engine.cards.changed(limit, self._shared.served)
        self._card_seconds = max(_CARD_SECONDS, (time.monotonic() - now) / _CARD_SHARE)
        self._cards_stale = len(cards) >= limit or engine.cards.waiting
        if is_idle and self._cards_stale:
            self.busy = True
        else:
            self._cards_at = now
        return cards
