"""Move records from the input topics to the journal. Whatever is not a record's own fault leaves it waiting there."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from functools import partial

import numpy as np

from streamctx.backends.input_ends import ErasuresInInput
from streamctx.backends.protocols import Assignment, Delivery, InputSource
from streamctx.ingest.decode import Decoder
from streamctx.ingest.topics.errors import RegistryUnavailableError
from streamctx.ingest.topics.reader import RecordReader
from streamctx.service.deliveries import RecordTimer, RecordTimes, in_batches, origins_of, unreadable, with_records
from streamctx.service.intake import Arrival, Intake
from streamctx.service.loading import rare_garbage_collection
from streamctx.service.metrics import Metrics
from streamctx.service.outages import retry_through_outages
from streamctx.service.shared_engine import SharedEngine

log = logging.getLogger(__name__)

_BACKLOG = 1000  # input stays in its topic while more events than this are waiting for the engine
_BATCH_BYTES = 2**24  # of records that are decoded together
_GATHER_SECONDS = 0.02  # between reads of the input, at least; this spreads a batch's fixed costs over more labels
_WAIT_SECONDS = 0.5  # between looks at the lag, while nothing can be taken


class TopicIntake:
    """Runs in one thread, for as long as one engine is served."""

    def __init__(self, shared: SharedEngine, intake: Intake, reader: RecordReader, metrics: Metrics) -> None:
        self._shared, self._intake, self._metrics = shared, intake, metrics
        self._reader, self._timer = reader, RecordTimer()
        self._erasures = ErasuresInInput(shared.engine.erasures)
        self._need_a_schema: set[tuple[str, int]] = set()  # the partitions that wait for the Schema Registry

    def consume(self, open_source: Callable[[Assignment], InputSource | None]) -> None:
        """Read the served partitions' input, through any outage, until the engine goes."""
        released = self._shared.released
        while not released.is_set() and (source := open_source(assignment := self._shared.assignment)) is not None:
            self._need_a_schema.clear()
            consume = partial(self._consume_until_failure, source, assignment.owned)
            retry_through_outages(consume, released, self._note_outage)

    def _consume_until_failure(
        self, source: InputSource, owned: Sequence[int], on_progress: Callable[[], None]
    ) -> None:
        with closing(source):
            while not self._shared.released.is_set() and self._shared.assignment.owned == owned:
                with rare_garbage_collection() if source.has_backlog else nullcontext():
                    self._step(source)
                is_full = self._shared.engine.hot_set.problem is not None
                self._metrics.input_paused = {"disk": is_full, "kafka": False, "registry": bool(self._need_a_schema)}
                on_progress()

    def _note_outage(self, cause: str, pause: float) -> None:
        if not self._shared.released.is_set():
            self._metrics.errors.labels("input").inc()
            self._metrics.input_paused = self._metrics.input_paused | {"kafka": True}
            log.warning("%s; trying again in %.1f s", cause, pause)

    def _step(self, source: InputSource) -> None:
        shared = self._shared
        # While a topic is behind, no backlog is allowed: the next label of another topic would queue behind it.
        shared.await_room(0 if source.has_backlog else _BACKLOG, timeout=None)
        if shared.engine.hot_set.problem:
            source.measure_lag()
            self._metrics.input_lag = source.lag
            shared.released.wait(_WAIT_SECONDS)
            return
        deliveries = source.poll()
        began, self._metrics.input_lag = time.monotonic(), source.lag
        paused: set[tuple[str, int]] = set()
        for batch in in_batches(deliveries, _BATCH_BYTES):
            self._ingest(batch, source, paused)
        source.acknowledge(self._reader.last_deletions)
        self._metrics.input_lag = source.lag
        if deliveries and not source.has_backlog:
            shared.released.wait(began + _GATHER_SECONDS - time.monotonic())

    def _ingest(self, deliveries: list[Delivery], source: InputSource, paused: set[tuple[str, int]]) -> None:
        """Store a batch, but for what follows a record that must wait. Add that record's partition to `paused`."""
        erased_until = self._shared.erased_until  # first, so that any later erasure is left to cover these events
        decoder, now = Decoder(self._shared.engine.settings), time.time_ns() // 1000
        taken = [
            self._decode(decoder, delivery, source, now, paused)
            for delivery in deliveries
            if (delivery.topic, delivery.partition) not in paused
        ]
        deliveries = [delivery for delivery, _ in taken]
        events, rejections, messages, indexes = decoder.take_traced()
        rejections += [unreadable(delivery) for delivery in deliveries if delivery.unreadable]
        if len(events) and (erasures := self._shared.engine.erasures):
            # Input that is read again, or late, must not bring back what was erased after it was sent.
            self._erasures = self._erasures.updated(erasures)
            known = np.concatenate([self._erasures.known_to(delivery, times.sent) for delivery, times in taken])
            if known.min() < erasures.latest:
                is_kept = ~erasures.cover(events, known[messages])
                events, messages, indexes = events.take(is_kept), messages[is_kept], indexes[is_kept]
        oldest = min((int(times.sent.min(initial=now)) for _, times in taken), default=now)
        arrival = Arrival(partial(origins_of, deliveries, messages, indexes), oldest, erased_until, is_request=False)
        self._intake.store(events, with_records(rejections, deliveries), arrival)
        for delivery, times in taken:
            if times.last_misdated is not None:
                source.note_misdated(delivery.topic, delivery.partition, times.last_misdated)

    def _decode(
        self, decoder: Decoder, delivery: Delivery, source: InputSource, now: int, paused: set[tuple[str, int]]
    ) -> tuple[Delivery, RecordTimes]:
        """Add a delivery to a decoder, up to any record whose schema cannot be fetched. Return what was added."""
        place, times = (delivery.topic, delivery.partition), self._timer.of(delivery, source, now)
        before = decoder.messages
        try:
            self._reader.add(decoder, times.run, delivery.messages)
            self._need_a_schema.discard(place)
        except RegistryUnavailableError as error:
            added = decoder.messages - before
            source.pause(*place, offset := delivery.messages[added].offset)
            paused.add(place)
            if place not in self._need_a_schema:
                self._need_a_schema.add(place)
                self._metrics.errors.labels("input").inc()
                log.warning("%s partition %d waits at offset %d: %s", *place, offset, error)
            delivery = delivery._replace(messages=delivery.messages[:added])
            times = self._timer.of(delivery, source, now)
        self._timer.taken(delivery, times)
        return delivery, times
