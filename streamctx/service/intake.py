"""From messages to the journal."""

import itertools
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial

import numpy as np
from msgspec.structs import replace

from streamctx.backends.errors import UnavailableError
from streamctx.backends.protocols import Backend, Delivery, InputSource
from streamctx.config.service import Settings
from streamctx.events import CLOCK_SKEW, Events, Kind
from streamctx.ingest import declarations
from streamctx.ingest.decode import Decoder
from streamctx.ingest.options import spread
from streamctx.ingest.parse import quote
from streamctx.messages import Rejection
from streamctx.restating import message_of
from streamctx.retry import OUTAGE_BACKOFF, Retry
from streamctx.service.gate import Gate, Verdict
from streamctx.service.journal_writer import JournalWriter
from streamctx.service.metrics import Metrics
from streamctx.service.shared_engine import SharedEngine

log = logging.getLogger(__name__)

_SUBMIT_BACKLOG, _SUBMIT_SECONDS = 200_000, 5.0
"""A write is refused if this many events have been waiting for the engine for this long."""

_SOURCE_BACKLOG = 1000
"""Input stays in its topic while more events than this are waiting for the engine."""

_GATHER_SECONDS = 0.02
"""The least time from one read of the input to the next, which spreads a batch's fixed costs over more labels."""

_DECLARATION_SECONDS = 10.0
_WARN_SECONDS = 60.0


class Intake:
    """Takes events from any thread, for as long as one assignment lasts."""

    def __init__(
        self, settings: Settings, backend: Backend, shared: SharedEngine, writer: JournalWriter, metrics: Metrics
    ) -> None:
        self._backend, self._shared, self._metrics = backend, shared, metrics
        self._gate = Gate(settings, shared)
        self.writer = writer
        self._last_sound_stamps: dict[tuple[str, int], int] = {}  # by input partition, in microseconds
        self._warned = float("-inf")

    def submit(self, events: Events, rejections: Sequence[Rejection]) -> list[Rejection]:
        """Store what one HTTP request held, and return the further refusals."""

        def origins() -> Iterator[Rejection]:
            taken = {rejection.index for rejection in rejections}
            return (Rejection(reason="", source="http", index=i) for i in itertools.count() if i not in taken)

        self._shared.await_room(_SUBMIT_BACKLOG, _SUBMIT_SECONDS)
        return self._store(events, rejections, origins, time.time_ns() // 1000, promise=True)

    def consume(self, source: InputSource) -> None:
        """Move records from the input to the journal, through any outage, until the assignment ends."""
        retry = Retry(OUTAGE_BACKOFF, on=UnavailableError, report=self._note_outage, sleep=self._shared.released.wait)
        retry.call(lambda: self._consume_until_failure(source, on_progress=retry.reset))

    def _consume_until_failure(self, source: InputSource, on_progress: Callable[[], None]) -> None:
        released = self._shared.released
        with closing(source):
            while not released.is_set():
                self._shared.await_room(_SOURCE_BACKLOG, timeout=None)
                deliveries = source.poll()
                began, self._metrics.input_lag = time.monotonic(), source.lag
                if deliveries:
                    self._ingest(deliveries, source)
                source.acknowledge()
                on_progress()
                if deliveries and not source.lag:
                    released.wait(began + _GATHER_SECONDS - time.monotonic())

    def _note_outage(self, error: Exception, pause: float) -> None:
        if not self._shared.released.is_set():
            self._metrics.errors.labels("input").inc()
            log.warning("%s; trying again in %.1f s", error, pause)

    def _ingest(self, deliveries: list[Delivery], source: InputSource) -> None:
        decoder, now = Decoder(self._shared.engine.settings), time.time_ns() // 1000
        add, oldest = decoder.add, now
        ends = []  # for each message, the events so far, good or bad
        misdated: dict[tuple[str, int], int] = {}  # by input partition, the last such offset
        for topic, partition, context, messages, _, _ in deliveries:
            last_sound = self._last_sound_stamps.get((topic, partition), 0)
            misdated_before = source.misdated_before(topic, partition)
            for message in messages:
                # A record with no stamp, or one from the future, is known only to have come after the one before it.
                if message.offset < misdated_before:  # journaled before, so the lowest version leaves that as it was
                    as_of = 1
                elif 0 < (stamp := message.timestamp * 1000) <= now + CLOCK_SKEW:
                    as_of = last_sound = stamp
                else:
                    as_of, misdated[topic, partition] = now, message.offset
                add(
                    message.value,
                    source=topic,
                    received=last_sound,
                    partition=partition,
                    offset=message.offset,
                    context=context,
                    as_of=as_of,
                )
                ends.append(len(decoder))
            self._last_sound_stamps[topic, partition] = last_sound
            if messages and messages[0].timestamp > 0:
                oldest = min(oldest, messages[0].timestamp * 1000)
        events, rejections = decoder.take()
        rejections += [_unreadable(delivery) for delivery in deliveries if delivery.unreadable]
        origins: Callable[[], Iterator[Rejection]] = partial(_origins, deliveries, ends, rejections)
        if oldest <= (erasures := self._shared.engine.erasures).latest:
            # Input that is read again, or late, must not bring back what was erased after it was sent.
            is_kept = ~erasures.cover(events, _stamps(deliveries, origins(), now))
            events, origins = events.take(is_kept), partial(itertools.compress, list(origins()), is_kept)
        self._store(events, rejections, origins, oldest, promise=False)
        for (topic, partition), offset in misdated.items():
            source.note_misdated(topic, partition, offset)

    def _store(
        self,
        events: Events,
        rejections: Sequence[Rejection],
        origins: Callable[[], Iterator[Rejection]],
        received: int,
        *,
        promise: bool,
    ) -> list[Rejection]:
        """Refuse what passes a limit, then write. `origins` yields where each of the events came from."""
        refusals = []
        settings, declares = declarations.after(events, self._shared.engine.settings), Kind.DECLARE in events.kind
        given, (events, source) = events, spread(events, settings)
        verdict = self._gate.judge(events, settings) if len(events) else Verdict({}, 0, 0)
        if reasons := {int(source[row]): why for row, why in verdict.reasons.items()}:
            self._metrics.refused_for_memory.inc(verdict.lacking_memory)
            places = list(itertools.islice(origins(), max(reasons) + 1))
            refusals = [replace(places[row], reason=why, payload=_quote(given, row)) for row, why in reasons.items()]
            events = events.take(~np.isin(source, list(reasons)))
        self._append(events, received, verdict.reserved, promise=promise or declares)
        if rejected := [*rejections, *refusals]:
            self._backend.output.reject(rejected)
            self._metrics.rejected.inc(len(rejected))
            if time.monotonic() - self._warned >= _WARN_SECONDS:
                self._warned = time.monotonic()
                log.warning("rejecting input, such as this from %s: %r", rejected[0].source, rejected[0].reason)
        if declares:  # the next labels are checked against it
            self._shared.await_promised(_DECLARATION_SECONDS)
        return refusals

    def _append(self, events: Events, received: int, reserved: int, *, promise: bool) -> None:
        try:
            offsets = self.writer.append(events, received) if len(events) else {}
        except Exception:
            self._shared.reserve(-reserved)
            raise
        self._shared.note_appended(offsets, len(events), reserved=reserved, promise=promise)
        self._metrics.accepted.inc(len(events))


def _unreadable(delivery: Delivery) -> Rejection:
    first, last = delivery.unreadable[0], delivery.unreadable[-1]
    place = f"offsets {first} to {last} of {delivery.topic} partition {delivery.partition}"
    reason = f"the Kafka client cannot read {place}: {delivery.cause}"
    return Rejection(reason=reason, source=delivery.topic, partition=delivery.partition, offset=first)


def _origins(deliveries: list[Delivery], ends: list[int], rejections: list[Rejection]) -> Iterator[Rejection]:
    bad = {(each.source, each.partition, each.offset, each.index or 0) for each in rejections}
    places = ((one.topic, one.partition, message.offset) for one in deliveries for message in one.messages)
    for (topic, partition, offset), size in zip(places, np.diff(ends, prepend=0).tolist(), strict=True):
        for index in range(size):
            if (topic, partition, offset, index) not in bad:
                yield Rejection(
                    reason="", source=topic, partition=partition, offset=offset, index=index if size > 1 else None
                )


def _stamps(deliveries: list[Delivery], origins: Iterator[Rejection], now: int) -> list[int]:
    """Return when the record of each event was sent, in microseconds."""
    sent: dict[tuple[str, int | None, int | None], int] = {
        (one.topic, one.partition, message.offset): message.timestamp * 1000 + 999 if message.timestamp > 0 else now
        for one in deliveries
        for message in one.messages
    }
    return [sent[origin.source, origin.partition, origin.offset] for origin in origins]


def _quote(events: Events, row: int) -> str:
    context, item, annotator = (c.values[c.codes[row]] for c in (events.context, events.item, events.annotator))
    label = events.label.values[events.label.codes[row]]
    return quote(message_of(int(events.kind[row]), int(events.variant[row]), context, item, annotator, label))
