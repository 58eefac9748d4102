"""Decode input, refuse what passes a limit, and append the rest to the journal."""

import itertools
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, nullcontext
from functools import partial

import numpy as np
from msgspec.structs import replace

from streamctx.backends.errors import UnavailableError
from streamctx.backends.protocols import Assignment, Delivery, InputSource
from streamctx.config.model import ModelSettings
from streamctx.config.service import Settings
from streamctx.core.events import Events, Kind
from streamctx.core.messages import Rejection
from streamctx.ingest import declarations, predictions
from streamctx.ingest.decode import Decoder
from streamctx.ingest.options import spread
from streamctx.ingest.parse import quote_event
from streamctx.ingest.topics.errors import RegistryUnavailableError
from streamctx.ingest.topics.reader import RecordReader
from streamctx.service import text_queue
from streamctx.service.deliveries import RecordTimer, origins_of, unreadable, with_records
from streamctx.service.gate import Gate
from streamctx.service.journal import JournalWriter
from streamctx.service.loading import rare_garbage_collection
from streamctx.service.metrics import Metrics
from streamctx.service.outages import retry_through_outages
from streamctx.service.shared_engine import SharedEngine

log = logging.getLogger(__name__)

_SUBMIT_BACKLOG = 200_000  # an HTTP write waits while more events than this are waiting for the engine
_SUBMIT_SECONDS = 5.0  # it is refused after this long
_SOURCE_BACKLOG = 1000  # input stays in its topic while more events than this are waiting for the engine
_GATHER_SECONDS = 0.02  # between reads of the input, at least; this spreads a batch's fixed costs over more labels
_DECLARATION_SECONDS = 10.0
_TEXT_SECONDS = 10.0  # that the answer to a write may wait for its texts to be aligned
_WARN_SECONDS = 60.0
_REST_OF_A_MILLISECOND = 999


class Intake:
    """Takes events from any thread, for as long as one engine is served."""

    def __init__(
        self, settings: Settings, shared: SharedEngine, writer: JournalWriter, reader: RecordReader, metrics: Metrics
    ) -> None:
        self._shared, self._metrics = shared, metrics
        self._gate = Gate(settings, shared)
        self.writer = writer
        self._reader, self._timer = reader, RecordTimer()
        self._warned = float("-inf")

    def submit(self, events: Events, rejections: Sequence[Rejection]) -> list[Rejection]:
        """Store what one HTTP request held, and return the further refusals."""

        def origins() -> Iterator[Rejection]:
            taken = {rejection.index for rejection in rejections}
            return (Rejection(reason="", source="http", index=i) for i in itertools.count() if i not in taken)

        self._require_room_on_disk()
        self._shared.await_room(_SUBMIT_BACKLOG, _SUBMIT_SECONDS)
        return self._store(events, rejections, origins, time.time_ns() // 1000, None, reads_wait=True)

    def _require_room_on_disk(self) -> None:
        if problem := self._shared.engine.hot_set.problem:
            raise UnavailableError(problem)

    def consume(self, open_source: Callable[[Assignment], InputSource | None]) -> None:
        """Move records from the served partitions' input to the journal, through any outage, until the engine goes."""
        released = self._shared.released
        while not released.is_set() and (source := open_source(assignment := self._shared.assignment)) is not None:
            consume = partial(self._consume_until_failure, source, assignment.owned)
            retry_through_outages(consume, released, self._note_outage)

    def _consume_until_failure(
        self, source: InputSource, owned: Sequence[int], on_progress: Callable[[], None]
    ) -> None:
        with closing(source):
            while not self._shared.released.is_set() and self._shared.assignment.owned == owned:
                with rare_garbage_collection() if source.lag else nullcontext():
                    self._consume_batch(source)
                on_progress()

    def _consume_batch(self, source: InputSource) -> None:
        # While a topic is behind, no backlog is allowed: the next label of another topic would queue behind it.
        self._shared.await_room(0 if source.lag else _SOURCE_BACKLOG, timeout=None)
        self._require_room_on_disk()
        deliveries = source.poll()
        began, self._metrics.input_lag = time.monotonic(), source.lag
        if deliveries:
            self._ingest(deliveries, source)
        source.acknowledge()
        if deliveries and not source.lag:
            self._shared.released.wait(began + _GATHER_SECONDS - time.monotonic())

    def _note_outage(self, cause: str, pause: float) -> None:
        if not self._shared.released.is_set():
            self._metrics.errors.labels("input").inc()
            log.warning("%s; trying again in %.1f s", cause, pause)

    def _ingest(self, deliveries: list[Delivery], source: InputSource) -> None:
        erased_until = self._shared.erased_until  # first, so that any later erasure is left to cover these events
        decoder, now = Decoder(self._shared.engine.settings), time.time_ns() // 1000
        timings = [self._timer.of(delivery, source, now) for delivery in deliveries]
        try:
            for delivery, timing in zip(deliveries, timings, strict=True):
                self._reader.add(decoder, timing.run, delivery.messages)
        except RegistryUnavailableError as error:
            self._metrics.input_lag += sum(len(delivery.messages) for delivery in deliveries)
            raise UnavailableError(f"{error}; the input waits in its topics") from error
        events, rejections, messages, indexes = decoder.take_traced()
        rejections += [unreadable(delivery) for delivery in deliveries if delivery.unreadable]
        sent = np.concatenate([timing.sent for timing in timings])
        oldest = int(sent.min(initial=now))
        if oldest <= (erasures := self._shared.engine.erasures).latest:
            # Input that is read again, or late, must not bring back what was erased after it was sent.
            is_kept = ~erasures.cover(events, (sent[messages] + _REST_OF_A_MILLISECOND).tolist())
            events, messages, indexes = events.take(is_kept), messages[is_kept], indexes[is_kept]
        origins = partial(origins_of, deliveries, messages, indexes)
        self._store(events, with_records(rejections, deliveries), origins, oldest, erased_until, reads_wait=False)
        for delivery, timing in zip(deliveries, timings, strict=True):
            if timing.last_misdated is not None:
                source.note_misdated(delivery.topic, delivery.partition, timing.last_misdated)

    def _store(
        self,
        events: Events,
        rejections: Sequence[Rejection],
        origins: Callable[[], Iterator[Rejection]],
        received: int,
        erased_until: int | None,
        *,
        reads_wait: bool,
    ) -> list[Rejection]:
        """Refuse what passes a limit, then write. `origins` yields where each of the events came from."""
        refusals = []
        settings, declares = declarations.after(events, self._shared.engine.settings), Kind.DECLARE in events.kind
        given, (events, source) = events, spread(events, settings)
        if reasons := self._mismatched_predictions(given, settings):
            is_kept = ~np.isin(source, list(reasons))
            events, source = events.take(is_kept), source[is_kept]
        if len(events):
            reasons |= {int(source[row]): why for row, why in self._gate.refusals(events, settings).items()}
        if reasons := dict(sorted(reasons.items())):
            places = list(itertools.islice(origins(), max(reasons) + 1))
            refusals = [
                replace(places[row], reason=why, payload=quote_event(given, row)) for row, why in reasons.items()
            ]
            events = events.take(~np.isin(source, list(reasons)))
        if len(events):
            self._append(events, settings, received, erased_until, reads_wait=reads_wait or declares)
        if rejected := [*rejections, *refusals]:
            self._shared.backend.output.reject(rejected)
            self._metrics.reasons.add(rejected)
            self._metrics.rejected.inc(len(rejected))
            if time.monotonic() - self._warned >= _WARN_SECONDS:
                self._warned = time.monotonic()
                log.warning("rejecting input, such as this from %s: %r", rejected[0].source, rejected[0].reason)
        if declares:  # the next labels are checked against it
            self._shared.await_acknowledged(_DECLARATION_SECONDS)
        return refusals

    def _append(
        self, events: Events, settings: ModelSettings, received: int, erased_until: int | None, *, reads_wait: bool
    ) -> None:
        """Write to the journal. The sender of long texts waits while they are aligned, rather than every reader."""
        shared = self._shared
        is_slow = reads_wait and text_queue.must_wait(events, settings, is_behind=shared.has_waiting_texts)
        offsets = self.writer.append(events, received, erased_until)
        shared.note_appended(offsets, len(events), reads_wait=reads_wait and not is_slow)
        self._metrics.accepted.inc(len(events))
        if is_slow:
            shared.acknowledge_once_applied(offsets, _TEXT_SECONDS)

    def _mismatched_predictions(self, events: Events, settings: ModelSettings) -> dict[int, str]:
        """Return why predictions are refused, by row: their classes do not match their context's labels."""
        if not (contexts := predictions.predicted_contexts(events)):
            return {}
        self._shared.await_acknowledged(_SUBMIT_SECONDS)
        with self._shared.locked() as engine:
            in_use = {context: engine.contexts.classes_in_use(context) for context in contexts}
        return predictions.mismatches(events, settings, in_use.__getitem__)
