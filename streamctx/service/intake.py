"""Refuse the events that pass a limit, and append the rest to the journal."""

import itertools
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from streamctx.backends.errors import UnavailableError
from streamctx.config.model import ModelSettings
from streamctx.config.service import Settings
from streamctx.core.columns.arrays import pieces
from streamctx.core.events import Events, Kind
from streamctx.core.limits import MAX_SPREAD_EVENTS
from streamctx.core.messages import Rejection
from streamctx.ingest import declarations, predictions
from streamctx.ingest.options import spread, spread_sizes
from streamctx.ingest.parse import quote_event
from streamctx.service import text_queue
from streamctx.service.gate import Gate
from streamctx.service.journal import JournalWriter
from streamctx.service.metrics import Metrics
from streamctx.service.shared_engine import SharedEngine
from streamctx.store.history import changes_of

log = logging.getLogger(__name__)

_BACKLOG = 200_000  # a write waits while more events than this are waiting for the engine
_SUBMIT_SECONDS = 5.0  # an HTTP write is refused after this long
_AT_ONCE = 250_000  # events, once lists have been spread over their options
_DECLARATION_SECONDS = 10.0
_TEXT_SECONDS = 10.0  # that the answer to a write may wait for its texts to be aligned
_WARN_SECONDS = 60.0

_TOO_MANY = f"the request's lists of options make over {MAX_SPREAD_EVENTS:,} labels; send this one in another request"


class Arrival(NamedTuple):
    """How some events came."""

    origins: Callable[[], Iterator[Rejection]]  # yields a rejection with no reason for each
    received: int  # in microseconds
    erased_until: int | None  # the latest erasure carried out when they were decoded, unless that was just now
    is_request: bool  # whether a sender waits for an answer, and may then read them
    by: str = ""  # their author, if that is known


class Intake:
    """Takes events from any thread, for as long as one engine is served."""

    def __init__(self, settings: Settings, shared: SharedEngine, writer: JournalWriter, metrics: Metrics) -> None:
        self._shared, self._metrics = shared, metrics
        self._gate = Gate(settings, shared)
        self.writer = writer
        self._warned = float("-inf")

    def submit(self, events: Events, rejections: Sequence[Rejection], by: str) -> list[Rejection]:
        """Store what one HTTP request held, and return the further refusals."""

        def origins() -> Iterator[Rejection]:
            taken = {rejection.index for rejection in rejections}
            return (Rejection(reason="", source="http", index=i) for i in itertools.count() if i not in taken)

        if problem := self._shared.engine.hot_set.problem:
            raise UnavailableError(problem)
        self._shared.await_room(_BACKLOG, _SUBMIT_SECONDS)
        return self.store(events, rejections, Arrival(origins, time.time_ns() // 1000, None, is_request=True, by=by))

    def store(self, events: Events, rejections: Sequence[Rejection], arrival: Arrival) -> list[Rejection]:
        """Write the events that pass no limit, and then all rejections. Return the rejections of the other events."""
        settings = declarations.after(events, self._shared.engine.settings)
        reasons, sizes = self._mismatched_predictions(events, settings), spread_sizes(events, settings)
        if arrival.is_request:
            reasons |= dict.fromkeys(np.flatnonzero(sizes.cumsum() > MAX_SPREAD_EVENTS).tolist(), _TOO_MANY)
        rows = np.delete(np.arange(len(events)), list(reasons))
        for number, piece in enumerate(pieces(rows, sizes[rows], _AT_ONCE)):
            if number and not arrival.is_request:
                self._shared.await_room(_BACKLOG, timeout=None)
            refused = self._store_piece(events if len(piece) == len(events) else events.take(piece), settings, arrival)
            reasons |= {int(piece[row]): why for row, why in refused.items()}
        places = list(itertools.islice(arrival.origins(), max(reasons) + 1)) if reasons else []
        refusals = [
            replace(places[row], reason=why, payload=quote_event(events, row)) for row, why in sorted(reasons.items())
        ]
        self._reject([*rejections, *refusals])
        if Kind.DECLARE in events.kind:  # the next labels are checked against it
            self._shared.await_acknowledged(_DECLARATION_SECONDS)
        return refusals

    def _store_piece(self, given: Events, settings: ModelSettings, arrival: Arrival) -> dict[int, str]:
        """Write the events that the gate admits, and return by row why it refuses the others."""
        events, source = spread(given, settings)
        refused = self._gate.refusals(events, settings) if len(events) else {}
        if reasons := {int(source[row]): why for row, why in refused.items()}:
            events = events.take(~np.isin(source, list(reasons)))
        if len(events):
            self._append(events, settings, arrival)
        return reasons

    def _append(self, events: Events, settings: ModelSettings, arrival: Arrival) -> None:
        """Write to the journal. The sender of long texts waits while they are aligned, rather than every reader."""
        shared, reads_wait = self._shared, arrival.is_request or Kind.DECLARE in events.kind
        is_slow = reads_wait and text_queue.must_wait(events, settings, is_behind=shared.has_waiting_texts)
        changes = changes_of(events, arrival.by)
        with_changes = Events.concat([events, changes]) if len(changes) else events
        offsets = self.writer.append(with_changes, arrival.received, arrival.erased_until)
        shared.note_appended(offsets, len(events), reads_wait=reads_wait and not is_slow)
        self._metrics.accepted.inc(len(events))
        if is_slow:
            shared.acknowledge_once_applied(offsets, _TEXT_SECONDS)

    def _reject(self, rejected: Sequence[Rejection]) -> None:
        if not rejected:
            return
        self._shared.backend.output.reject(rejected)
        self._metrics.reasons.add(rejected)
        self._metrics.rejected.inc(len(rejected))
        if time.monotonic() - self._warned >= _WARN_SECONDS:
            self._warned = time.monotonic()
            log.warning("rejecting input, such as this from %s: %r", rejected[0].source, rejected[0].reason)

    def _mismatched_predictions(self, events: Events, settings: ModelSettings) -> dict[int, str]:
        """Return why predictions are refused, by row: their classes do not match their context's labels."""
        if not (contexts := predictions.predicted_contexts(events)):
            return {}
        self._shared.await_acknowledged(_SUBMIT_SECONDS)
        with self._shared.locked() as engine:
            in_use = {context: engine.contexts.classes_in_use(context) for context in contexts}
        return predictions.mismatches(events, settings, in_use.__getitem__)
