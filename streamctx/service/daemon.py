"""The daemon: its threads, and what other threads may ask of it."""

import logging
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, TypeVar

from streamctx.backends.compaction import compact
from streamctx.backends.errors import RevokedError, StartupError, UnavailableError
from streamctx.backends.protocols import Assignment, Backend, Offsets, Publication
from streamctx.backends.sqlite import SqliteBackend
from streamctx.config.model import ModelSettings
from streamctx.config.service import Settings
from streamctx.engine import Engine
from streamctx.events import Events, partition_of
from streamctx.ingest.topics.errors import RegistrySetupError
from streamctx.ingest.topics.reader import RecordReader
from streamctx.labels import erasures
from streamctx.labels.erasures import Erasures, Subject
from streamctx.messages import Compacted, Rejection
from streamctx.retry import OUTAGE_BACKOFF, Retry
from streamctx.service.assignment_loop import AssignmentLoop
from streamctx.service.erasure import Erased, ErasedError, Eraser
from streamctx.service.intake import Intake
from streamctx.service.metrics import Metrics, Standing
from streamctx.service.rejections import Reason, RecentReasons
from streamctx.service.set_aside import Engines, ReloadError
from streamctx.service.shared_engine import SharedEngine

log = logging.getLogger(__name__)

T = TypeVar("T")

_STOP_SECONDS = 5.5
_LAST_SNAPSHOT_SECONDS = 3.0
_OWNERSHIP_SECONDS = 1.0
_PATIENCE_SECONDS = 10.0
"""How long a write waits for a takeover to end, and a read for the writes before it."""

_CUT_OFF = "this instance cannot reach its group in Kafka, and another may have taken over; try again shortly"


class Status(NamedTuple):
    """Counts since the process started, the records that are waiting, and why input was lately rejected."""

    accepted: int
    rejected: int
    published: int
    lag: int
    reasons: list[Reason]


class _ActiveAssignment(NamedTuple):
    shared: SharedEngine
    intake: Intake
    backend: Backend


class Daemon:
    """Journals labels, keeps the engine up to date with them, and publishes its posteriors.

    The loop has one way to recover, which is also how it starts: connect, take a share of the partitions, load
    their snapshots and replay the journal. An outage, a rebalance or an erasure ends the `AssignmentLoop` and starts
    another.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.failure: BaseException | None = None
        """Why the daemon has stopped by itself, if it has."""
        self.partitions = 0
        """The journal's partition count; 0 until the first connection."""
        self.share_id = ""
        """New whenever the partitions are shared out anew, but not when the same share is loaded again."""
        self._serving: _ActiveAssignment | None = None
        self._assignment: Assignment | None = None  # that has been served, for as long as it lasts
        self._last_settings: ModelSettings = settings
        self._erased = Erased()
        self._loop: AssignmentLoop | None = None
        self._engines = Engines(settings)
        try:
            self._record_reader = RecordReader(settings)
        except RegistrySetupError as error:
            raise StartupError(str(error)) from None
        self._outage: str | None = None
        self._changed = threading.Condition()
        self._stopping = threading.Event()
        self._reading = threading.local()
        self._compacting = threading.Lock()
        self.eraser = Eraser(self._compacting)
        self._threads: list[threading.Thread] = []
        self._subscribers: dict[object, Callable[[list[Publication]], None]] = {}
        self._metrics = Metrics(settings.model, lambda: Standing(self.partitions, self._shared, self.ready))
        self.registry = self._metrics.registry

    def start(self, url: str) -> None:
        """Start in the background; other instances reach this one at `advertise_url`, or else at `url`.

        Raises `StartupError` if the data directory cannot be used. What goes wrong later ends up in `failure`.
        """
        if self.settings.servers:
            self._spawn("loop", lambda: self._run_on_kafka(self.settings.advertise_url or url))
        else:
            backend = SqliteBackend(Path(self.settings.data_dir))
            self._spawn("loop", lambda: self._run_embedded(backend))

    def stop(self) -> None:
        """Take a last snapshot and disconnect. Returns within seconds even if the back end does not answer."""
        self._stopping.set()
        self._withdraw()
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in self._threads:
            thread.join(max(0.0, deadline - time.monotonic()))
        if any(thread.is_alive() for thread in self._threads):
            log.warning("stopping without a last snapshot; every acknowledged label is in the journal")

    @property
    def healthy(self) -> bool:
        """Whether the daemon is working or waiting out an outage, rather than failed."""
        return self.failure is None

    @property
    def ready(self) -> bool:
        """Whether it has caught up with the journal, and takes writes and reads."""
        serving = self._serving
        return serving is not None and serving.intake.writer.works and serving.backend.journal.is_still_owner()

    @property
    def is_reloading(self) -> bool:
        """Whether it is loading its share again, as after an erasure. Reads then wait, and event streams stay open."""
        return self._assignment is not None and self._serving is None and not self._stopping.is_set()

    @property
    def last_settings(self) -> ModelSettings:
        """The settings with the declarations so far, as they were last known."""
        return shared.engine.settings if (shared := self._shared) else self._last_settings

    def current_settings(self) -> ModelSettings:
        """Wait until the declarations are known, and return the settings; or raise `UnavailableError`."""
        return self._await_serving().shared.engine.settings

    @property
    def erasures(self) -> Erasures:
        """The erasures so far, as they were last known."""
        return shared.engine.erasures if (shared := self._shared) else self._erased.erasures

    @property
    def owned(self) -> frozenset[int]:
        """The partitions held here; inside `read`, exactly those of its engine."""
        shared = getattr(self._reading, "shared", None) or self._shared
        return frozenset(shared.assignment.owned if shared else ())

    def submit(self, events: Events, rejections: Sequence[Rejection] = ()) -> list[Rejection]:
        """Return once the events are durable, with those refused for passing a limit; or raise `UnavailableError`."""
        try:
            return self._await_serving().intake.submit(events, rejections)
        except UnavailableError:
            self._metrics.errors.labels("submit").inc()
            raise
        except StartupError as error:
            self._fail(error)
            raise UnavailableError(str(error)) from error

    def read(self, function: Callable[[Engine], T]) -> T:
        """Call a function on the engine, once that has all that `submit` has acknowledged for the owned partitions."""
        return self.update(lambda engine: (function(engine), None))

    def update(self, function: Callable[[Engine], tuple[T, Events | None]]) -> T:
        """Do `read` with a function that also returns events, which it has applied. Return once they are durable."""
        shared, intake, backend = self._await_serving() if self.is_reloading else self._require()
        if not backend.journal.is_still_owner(_OWNERSHIP_SECONDS):
            raise UnavailableError(_CUT_OFF)
        shared.await_promised(_PATIENCE_SECONDS)
        self._reading.shared = shared
        try:
            with shared.turn() as engine:
                result, events = function(engine)
        finally:
            self._reading.shared = None
        if events:
            intake.writer.append(events, time.time_ns() // 1000)
        return result

    def request_erasure(self, subject: Subject, name: str) -> int:
        """Record an erasure, which goes on in the background, and return its time. Raises `UnavailableError`."""
        writer = self._await_serving().intake.writer
        now = max(time.time_ns() // 1000, self.erasures.latest + 1)
        self.eraser.problem = None
        writer.append(erasures.request(subject, name, now), now)
        return now

    def progress(self) -> Offsets:
        """Return the journal offsets that the engine has reached."""
        return dict(self._require().shared.applied)

    def compact(self) -> Compacted:
        """Drop superseded events from the journal, while labels go on arriving. Raises `UnavailableError`."""
        backend = self._require().backend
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
        token = object()
        self._subscribers[token] = callback

        def unsubscribe() -> None:
            self._subscribers.pop(token, None)

        return unsubscribe

    def owner(self, context: str) -> str | None:
        """Return the URL of the instance that holds a context, or `None` if this one does."""
        return self._share().elsewhere.get(partition_of(context, self.partitions))

    def peers(self) -> list[str]:
        """Return the URLs of the other instances that hold partitions."""
        return sorted(set(self._share().elsewhere.values()))

    def status(self) -> Status:
        """Return the counters, cheaply."""
        metrics = self._metrics
        lag = metrics.input_lag + metrics.journal_lag
        counts = metrics.accepted.count, metrics.rejected.count, metrics.published.count
        return Status(*counts, lag, metrics.reasons.latest())

    @property
    def _shared(self) -> SharedEngine | None:
        return serving.shared if (serving := self._serving) else None

    def _share(self) -> Assignment:
        assignment = self._assignment
        return assignment if assignment and self.is_reloading else self._require().shared.assignment

    def _await_serving(self) -> _ActiveAssignment:
        with self._changed:
            self._changed.wait_for(lambda: self._serving or self._outage or self._stopping.is_set(), _PATIENCE_SECONDS)
        return self._require()

    def _require(self) -> _ActiveAssignment:
        if (serving := self._serving) is not None:
            return serving
        if self._stopping.is_set():
            raise UnavailableError("the daemon is stopping")
        raise UnavailableError(self._outage or "the daemon is loading its share of the partitions; try again shortly")

    def _spawn(self, name: str, work: Callable[[], None]) -> None:
        def run() -> None:
            try:
                work()
            except Exception as error:
                if not isinstance(error, StartupError):
                    log.exception("the daemon's %s has failed", name)
                self._fail(error)

        thread = threading.Thread(target=run, name=f"streamctx-{name}", daemon=True)
        thread.start()
        self._threads = [*(each for each in self._threads if each.is_alive()), thread]

    def _fail(self, error: Exception) -> None:
        self.failure = self.failure or error
        self._stopping.set()
        self._withdraw()

    def _run_embedded(self, backend: Backend) -> None:
        with closing(backend):
            while not self._stopping.is_set():
                try:
                    self._serve(backend)
                except ReloadError as error:
                    log.warning("%s", error)
                except UnavailableError as error:
                    raise StartupError(str(error)) from error

    def _run_on_kafka(self, url: str) -> None:
        from streamctx.backends.kafka.backend import KafkaBackend  # slow to import, and the embedded daemon needs none

        def connect_and_serve() -> None:
            if not self._stopping.is_set():
                with closing(KafkaBackend(self.settings, url)) as backend:
                    self._serve(backend, on_ready=retry.reset)

        retry = Retry(OUTAGE_BACKOFF, on=UnavailableError, report=self._note_outage, sleep=self._stopping.wait)
        retry.call(connect_and_serve)

    def _note_outage(self, error: Exception, pause: float) -> None:
        with self._changed:
            self._outage = str(error)
            self._changed.notify_all()
        if not self._stopping.is_set():
            self._metrics.errors.labels("backend").inc()
            log.warning("%s; trying again in %.1f s", error, pause)

    def _serve(self, backend: Backend, on_ready: Callable[[], None] = lambda: None) -> None:
        self.partitions = backend.journal.partitions
        try:
            self._serve_shares(backend, on_ready)
        finally:
            self._assignment = None

    def _serve_shares(self, backend: Backend, on_ready: Callable[[], None]) -> None:
        while not self._stopping.is_set():
            if (assignment := backend.journal.join(self._release)) is None:
                continue
            try:
                self._take_over(backend, assignment)
                on_ready()
                self._work()
            except RevokedError:
                log.debug("the share of partitions has ended")
            except ErasedError as error:
                log.info("loading the state again, for an erasure")
                self._metrics.reasons = RecentReasons()  # one may quote the name
                self._engines.forgive(error.erased.erasures.after(self._erased.erasures.latest))
                self._erased = Erased(error.erased.erasures, error.erased.items or self._erased.items)
            except (StartupError, UnavailableError):
                raise
            except Exception as error:
                self._withdraw()
                if self._stopping.is_set() or not self._engines.blame_a_context(error):
                    raise
                self._metrics.errors.labels("engine").inc()
                raise ReloadError("the daemon is loading its state again, without a faulty context") from None
            finally:
                self._withdraw()
                self._loop = None

    def _take_over(self, backend: Backend, assignment: Assignment) -> None:
        began, self._outage = time.monotonic(), None
        self._loop = loop = AssignmentLoop(
            self.settings,
            self._new_engine,
            backend,
            assignment,
            self._metrics,
            self._notify,
            self._stopping,
            self._erased,
        )
        shared = loop.shared
        self._erased = Erased(shared.engine.erasures)
        intake = Intake(self.settings, backend, shared, loop.writer, self._record_reader, self._metrics)
        with self._changed:
            if self._stopping.is_set():
                return
            if assignment is not self._assignment:
                self.share_id = secrets.token_hex(8)
            self._serving, self._assignment = _ActiveAssignment(shared, intake, backend), assignment
            self._changed.notify_all()
        if 0 in assignment.owned and not shared.engine.erasures.are_complete:
            self._spawn("eraser", lambda: self.eraser.finish(backend, shared))
        if (source := backend.source(assignment, self._metrics.expired.inc)) is not None:
            self._spawn("input", lambda: intake.consume(source))
        self._metrics.takeovers.inc()
        share = len(assignment.owned), self.partitions, time.monotonic() - began
        log.info("ready, with %d of %d partitions loaded in %.1f s", *share)

    def _new_engine(self) -> Engine:
        return self._engines.new(self.partitions)

    def _work(self) -> None:
        assert self._loop is not None
        while not self._stopping.is_set():
            self._loop.step()
        if self.failure is None:
            self._loop.hand_over(_LAST_SNAPSHOT_SECONDS)

    def _release(self, in_time: bool) -> None:
        """End the assignment. The back end calls this while the loop waits for the journal."""
        self._assignment = None
        self._withdraw()
        if in_time and self._loop is not None:
            try:
                self._loop.hand_over(self.settings.session_timeout / 3)
            except UnavailableError as error:
                log.warning("the next owner will have more to replay: %s", error)

    def _withdraw(self) -> None:
        with self._changed:
            serving, self._serving = self._serving, None
            self._changed.notify_all()
        if serving is not None:
            self._last_settings = serving.shared.engine.settings
            serving.shared.release()

    def _notify(self, publications: list[Publication]) -> None:
        for callback in list(self._subscribers.values()):
            try:
                callback(publications)
            except Exception:
                log.exception("a subscriber has failed")
