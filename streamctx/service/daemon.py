"""The daemon's interface to other threads: writes, reads, subscriptions and its state."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import NamedTuple, TypeVar

from streamctx.backends.compaction import compact
from streamctx.backends.errors import StartupError, UnavailableError
from streamctx.backends.protocols import Offsets
from streamctx.config.model import ModelSettings
from streamctx.config.service import Settings
from streamctx.core.events import Events, partition_of
from streamctx.core.messages import Compacted, Rejection
from streamctx.engine import Engine
from streamctx.engine.publish.publisher import Published
from streamctx.service.metrics import DaemonState, Metrics
from streamctx.service.rejections import Reason
from streamctx.service.reservations import Reservations
from streamctx.service.shared_engine import REBUILDING, Horizon, SharedEngine
from streamctx.service.supervisor import Supervisor
from streamctx.store import erasures
from streamctx.store.erasures import Subject
from streamctx.store.errors import DamagedColdStoreError
from streamctx.store.tokens import Token, Tokens, as_events

log = logging.getLogger(__name__)

T = TypeVar("T")

_OWNERSHIP_SECONDS = 1.0  # how long a read waits to confirm that the partitions are still held here
_WRITES_SECONDS = 10.0  # how long a read waits for the writes before it

_CUT_OFF = "this instance cannot reach its group in Kafka, and another may have taken over; try again shortly"


class Status(NamedTuple):
    """Counts since the process started, the records that are waiting, and why input was lately rejected."""

    accepted: int
    rejected: int
    published: int
    lag: int
    reasons: list[Reason]


class Daemon(Supervisor):
    """Journals labels, keeps the engine up to date with them, and publishes its posteriors."""

    def __init__(self, settings: Settings) -> None:
        metrics = Metrics(settings.model, self._state)
        super().__init__(settings, metrics, self._notify_subscribers)
        self.registry = metrics.registry
        self.reservations = Reservations()  # of all instances, while this one owns the first partition
        self._reading = threading.local()
        self._subscribers: dict[object, Callable[[Published], None]] = {}

    def _state(self) -> DaemonState:
        engines = self._engines
        return DaemonState(self.partitions, self._current.shared, self.ready, engines.memory_limit, engines.cold_store)

    @property
    def healthy(self) -> bool:
        """Whether the daemon is working or waiting out an outage, rather than failed."""
        return self.failure is None

    @property
    def ready(self) -> bool:
        """Whether it has caught up with the journal, and takes writes and reads."""
        if (loaded := self._current.loaded) is None or loaded.shared.engine.hot_set.problem:
            return False
        return loaded.intake.writer.works and loaded.shared.backend.journal.is_still_owner()

    @property
    def last_settings(self) -> ModelSettings:
        """The settings with the declarations so far, as they were last known."""
        return self._current.last_settings

    def current_settings(self) -> ModelSettings:
        """Wait until the declarations are known, and return the settings; or raise `UnavailableError`."""
        return self._current.wait().shared.engine.settings

    @property
    def owned(self) -> frozenset[int]:
        """The partitions held here; inside `read` or `update`, exactly those of its engine."""
        shared = self.reading or self._current.shared
        return frozenset(shared.assignment.owned if shared else ())

    @property
    def reading(self) -> SharedEngine | None:
        """The engine that this thread is reading, inside `read` or `update`."""
        return getattr(self._reading, "shared", None)

    def submit(self, events: Events, rejections: Sequence[Rejection] = (), by: str = "") -> list[Rejection]:
        """Return once the events are durable, with those refused for passing a limit; or raise `UnavailableError`."""
        try:
            return self._current.wait().intake.submit(events, rejections, by)
        except UnavailableError as error:
            self._metrics.errors.labels("submit").inc()
            raise UnavailableError(self._current.outage or str(error)) from error
        except StartupError as error:
            self._fail(error)
            raise UnavailableError(str(error)) from error

    def may_be_outranked(self, events: Events, received: int) -> bool:
        """Tell cheaply whether any of some events that `submit` has stored could be outranked by others."""
        loaded = self._current.loaded
        return loaded is None or loaded.intake.writer.conflicts.may_outrank(events, received)

    def read(self, function: Callable[[Engine], T]) -> T:
        """Call a function on the engine, once that has all that `submit` has acknowledged for the owned partitions."""
        return self.update(lambda engine: (function(engine), None))

    def update(self, function: Callable[[Engine], tuple[T, Events | None]], context: str | None = None) -> T:
        """Call a function on the engine as `read` does, and journal the events that it has applied and returned.

        Given a context, it waits only for the writes to that one.
        """
        shared, intake = self._current.require()
        if not shared.backend.journal.is_still_owner(_OWNERSHIP_SECONDS):
            raise UnavailableError(_CUT_OFF)
        shared.await_acknowledged(_WRITES_SECONDS, context)
        self._reading.shared = shared
        try:
            with shared.locked() as engine:
                erased_until = shared.erased_until
                result, events = function(engine)
        except DamagedColdStoreError as error:
            raise UnavailableError(REBUILDING) from error
        finally:
            self._reading.shared = None
        if events:
            offsets = intake.writer.append(events, time.time_ns() // 1000, erased_until)
            if not offsets.keys() <= set(shared.assignment.owned):  # so that `progress` tells peers how far to read
                shared.note_appended(offsets, 0, reads_wait=True)
        return result

    def request_erasure(self, subject: Subject, *names: str) -> int:
        """Record erasures, which go on in the background, and return their time. Raises `UnavailableError`."""
        shared, intake = self._current.wait()
        input_ends = shared.backend.input_ends()
        now = max(time.time_ns() // 1000, self.erasures.latest + 1)
        self.eraser.problem = None
        intake.writer.append(erasures.request(subject, names, now, input_ends), now)
        return now

    @property
    def tokens(self) -> Tokens:
        """The personal tokens. Raises `UnavailableError` while they are not known."""
        return self._current.require().shared.engine.labels.tokens

    def store_tokens(self, tokens: Sequence[Token]) -> None:
        """Issue or revoke personal tokens, and return once that holds here. Raises `UnavailableError`."""
        shared, intake = self._current.wait()
        offsets = intake.writer.append(as_events(tokens), time.time_ns() // 1000)
        shared.note_appended(offsets, 0, reads_wait=True)
        shared.await_acknowledged(_WRITES_SECONDS)

    def progress(self) -> Offsets:
        """Return the journal offsets that the engine has reached."""
        return dict(self._current.require().shared.applied)

    def horizon(self) -> Horizon:
        """Return how far other instances must get to have seen this one's writes, once a read has waited for them."""
        return self._current.require().shared.horizon()

    def compact(self) -> Compacted:
        """Drop superseded events from the journal, while labels go on arriving. Raises `UnavailableError`."""
        backend = self._current.require().shared.backend
        if not self.eraser.compacting.acquire(blocking=False):
            raise UnavailableError("a compaction is already running")
        try:
            with closing(backend.store()) as store:
                counts = compact(store)
        except StartupError as error:
            raise UnavailableError(str(error)) from error
        finally:
            self.eraser.compacting.release()
        log.info("compacted the journal from %d events to %d", counts.before, counts.after)
        return counts

    def subscribe(self, callback: Callable[[Published], None]) -> Callable[[], object]:
        """Pass each published batch to a callback, which must not block. Return a function that unsubscribes."""
        token = object()
        self._subscribers[token] = callback
        return lambda: self._subscribers.pop(token, None)

    def owner(self, context: str) -> str | None:
        """Return the URL of the instance that holds a context, or `None` if this one does or it is on its way."""
        return self._current.require().shared.assignment.elsewhere.get(partition_of(context, self.partitions)) or None

    def peers(self) -> list[str]:
        """Return the URLs of the other instances that hold partitions."""
        return sorted(set(self._current.require().shared.assignment.elsewhere.values()) - {""})

    def status(self) -> Status:
        """Return the counters, cheaply."""
        metrics = self._metrics
        lag = metrics.input_lag + metrics.journal_lag
        counts = metrics.accepted.count, metrics.rejected.count, metrics.published.count
        return Status(*counts, lag, metrics.reasons.latest())

    def _notify_subscribers(self, published: Published) -> None:
        for callback in list(self._subscribers.values()):
            try:
                callback(published)
            except Exception:
                log.exception("a subscriber has failed")
