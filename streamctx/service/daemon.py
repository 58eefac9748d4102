"""The daemon: what other threads may ask of it."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import NamedTuple, TypeVar

from streamctx.backends.compaction import compact
from streamctx.backends.errors import StartupError, UnavailableError
from streamctx.backends.protocols import Offsets, Publication
from streamctx.config.model import ModelSettings
from streamctx.config.service import Settings
from streamctx.core.events import Events, partition_of
from streamctx.core.messages import Compacted, Rejection
from streamctx.engine import Engine
from streamctx.engine.publish.publisher import Published
from streamctx.service.current_share import LoadedShare
from streamctx.service.erasure import Eraser
from streamctx.service.metrics import Metrics, Standing
from streamctx.service.rejections import Reason
from streamctx.service.shared_engine import SharedEngine
from streamctx.service.supervisor import Supervisor
from streamctx.store import erasures
from streamctx.store.erasures import Erasures, Subject

log = logging.getLogger(__name__)

T = TypeVar("T")

_OWNERSHIP_SECONDS = 1.0
_PATIENCE_SECONDS = 10.0
"""How long a read waits for the writes before it."""

_CUT_OFF = "this instance cannot reach its group in Kafka, and another may have taken over; try again shortly"


class Status(NamedTuple):
    """Counts since the process started, the records that are waiting, and why input was lately rejected."""

    accepted: int
    rejected: int
    published: int
    lag: int
    reasons: list[Reason]


class Daemon:
    """Journals labels, keeps the engine up to date with them, and publishes its posteriors."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._reading = threading.local()
        self._compacting = threading.Lock()
        self.eraser = Eraser(self._compacting)
        self._subscribers: dict[object, Callable[[Published], None]] = {}
        self._metrics = Metrics(settings.model, lambda: Standing(self.partitions, self._share.shared, self.ready))
        self._supervisor = Supervisor(settings, self._metrics, self.eraser, self._notify)
        self._share = self._supervisor.share
        self.registry = self._metrics.registry

    def start(self, url: str) -> None:
        """Start in the background; other instances reach this one at `advertise_url`, or else at `url`.

        Raises `StartupError` if the data directory cannot be used. What goes wrong later ends up in `failure`.
        """
        self._supervisor.start(url)

    def stop(self) -> None:
        """Take a last snapshot and disconnect. Returns within seconds even if the back end does not answer."""
        self._supervisor.stop()

    @property
    def failure(self) -> BaseException | None:
        """Why the daemon has stopped by itself, if it has."""
        return self._supervisor.failure

    @property
    def healthy(self) -> bool:
        """Whether the daemon is working or waiting out an outage, rather than failed."""
        return self.failure is None

    @property
    def ready(self) -> bool:
        """Whether it has caught up with the journal, and takes writes and reads."""
        loaded = self._share.loaded
        return loaded is not None and loaded.intake.writer.works and loaded.backend.journal.is_still_owner()

    @property
    def partitions(self) -> int:
        """The journal's partition count; 0 until the first connection."""
        return self._supervisor.partitions

    @property
    def share_id(self) -> str:
        """See `CurrentShare.id`."""
        return self._share.id

    @property
    def is_reloading(self) -> bool:
        """Whether it is loading its share again, as after an erasure. Reads then wait, and event streams stay open."""
        return self._share.is_reloading

    @property
    def last_settings(self) -> ModelSettings:
        """The settings with the declarations so far, as they were last known."""
        return self._share.last_settings

    def current_settings(self) -> ModelSettings:
        """Wait until the declarations are known, and return the settings; or raise `UnavailableError`."""
        return self._share.wait().shared.engine.settings

    @property
    def erasures(self) -> Erasures:
        """The erasures so far, as they were last known."""
        return self._supervisor.erasures

    @property
    def owned(self) -> frozenset[int]:
        """The partitions held here; inside `read` or `update`, exactly those of its engine."""
        shared = getattr(self._reading, "shared", None) or self._share.shared
        return frozenset(shared.assignment.owned if shared else ())

    def submit(self, events: Events, rejections: Sequence[Rejection] = ()) -> list[Rejection]:
        """Return once the events are durable, with those refused for passing a limit; or raise `UnavailableError`."""
        try:
            return self._share.wait().intake.submit(events, rejections)
        except UnavailableError:
            self._metrics.errors.labels("submit").inc()
            raise
        except StartupError as error:
            self._supervisor.fail(error)
            raise UnavailableError(str(error)) from error

    def may_be_outranked(self, events: Events, received: int) -> bool:
        """Tell cheaply whether any of some events that `submit` has stored could lose to others."""
        loaded = self._share.loaded
        return loaded is None or loaded.intake.writer.rivals.may_outrank(events, received)

    def read(self, function: Callable[[Engine], T]) -> T:
        """Call a function on the engine, once that has all that `submit` has acknowledged for the owned partitions."""
        return self._call(function, self._caught_up().shared)

    def update(self, function: Callable[[Engine], tuple[T, Events | None]]) -> T:
        """Do `read` with a function that also returns events, which it has applied. Return once they are durable."""
        loaded = self._caught_up()
        result, events = self._call(function, loaded.shared)
        if events:
            loaded.intake.writer.append(events, time.time_ns() // 1000)
        return result

    def _caught_up(self) -> LoadedShare:
        loaded = self._share.wait() if self.is_reloading else self._share.require()
        if not loaded.backend.journal.is_still_owner(_OWNERSHIP_SECONDS):
            raise UnavailableError(_CUT_OFF)
        loaded.shared.await_promised(_PATIENCE_SECONDS)
        return loaded

    def _call(self, function: Callable[[Engine], T], shared: SharedEngine) -> T:
        self._reading.shared = shared
        try:
            with shared.turn() as engine:
                return function(engine)
        finally:
            self._reading.shared = None

    def request_erasure(self, subject: Subject, *names: str) -> int:
        """Record erasures, which go on in the background, and return their time. Raises `UnavailableError`."""
        writer = self._share.wait().intake.writer
        now = max(time.time_ns() // 1000, self.erasures.latest + 1)
        self.eraser.problem = None
        writer.append(erasures.request(subject, names, now), now)
        return now

    def progress(self) -> Offsets:
        """Return the journal offsets that the engine has reached."""
        return dict(self._share.require().shared.applied)

    def compact(self) -> Compacted:
        """Drop superseded events from the journal, while labels go on arriving. Raises `UnavailableError`."""
        backend = self._share.require().backend
        if not self._compacting.acquire(blocking=False):
            raise UnavailableError("a compaction is already running")
        try:
            with closing(backend.store()) as store:
                counts = compact(store)
        except StartupError as error:
            raise UnavailableError(str(error)) from error
        finally:
            self._compacting.release()
        log.info("compacted the journal from %d events to %d", counts.before, counts.after)
        return counts

    def subscribe(self, callback: Callable[[list[Publication]], None]) -> Callable[[], None]:
        """Have each batch of publications passed to a callback, which must not block. Returns how to unsubscribe."""
        return self.subscribe_to_all(lambda published: callback(published.updates))

    def subscribe_to_all(self, callback: Callable[[Published], None]) -> Callable[[], None]:
        """Do `subscribe`, for the decisions and changes of status too."""
        token = object()
        self._subscribers[token] = callback

        def unsubscribe() -> None:
            self._subscribers.pop(token, None)

        return unsubscribe

    def owner(self, context: str) -> str | None:
        """Return the URL of the instance that holds a context, or `None` if this one does."""
        return self._share.assignment().elsewhere.get(partition_of(context, self.partitions))

    def peers(self) -> list[str]:
        """Return the URLs of the other instances that hold partitions."""
        return sorted(set(self._share.assignment().elsewhere.values()))

    def status(self) -> Status:
        """Return the counters, cheaply."""
        metrics = self._metrics
        lag = metrics.input_lag + metrics.journal_lag
        counts = metrics.accepted.count, metrics.rejected.count, metrics.published.count
        return Status(*counts, lag, metrics.reasons.latest())

    def _notify(self, published: Published) -> None:
        for callback in list(self._subscribers.values()):
            try:
                callback(published)
            except Exception:
                log.exception("a subscriber has failed")
