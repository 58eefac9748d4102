"""Run the daemon's threads, with one path for both starting and recovering.

That path is to connect, be assigned partitions, load their snapshots and replay the journal. An outage or a fault
ends the `AssignmentLoop`, and starts another with a new engine.
"""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from streamctx.backends.errors import RevokedError, StartupError, UnavailableError
from streamctx.backends.protocols import Backend
from streamctx.backends.sqlite import SqliteBackend
from streamctx.config.service import Settings
from streamctx.core.events import SHARED
from streamctx.engine.publish.publisher import Published
from streamctx.ingest.topics.errors import RegistrySetupError
from streamctx.ingest.topics.reader import RecordReader
from streamctx.service.assignment_loop import AssignmentLoop
from streamctx.service.cold_cache import ColdCache
from streamctx.service.compactor import Compactor
from streamctx.service.current_assignment import CurrentAssignment, Loaded
from streamctx.service.engine_factory import EngineFactory
from streamctx.service.erasure import Eraser
from streamctx.service.intake import Intake
from streamctx.service.loading import BadSnapshotError, Loader
from streamctx.service.metrics import Metrics
from streamctx.service.outages import retry_through_outages
from streamctx.service.rejections import RecentReasons
from streamctx.service.shared_engine import SharedEngine
from streamctx.service.topic_intake import TopicIntake
from streamctx.store.erasures import Erasures
from streamctx.store.errors import ColdStoreError, DamagedColdStoreError, DamagedSnapshotError

log = logging.getLogger(__name__)

_STOP_SECONDS = 5.5
_LAST_SNAPSHOT_SECONDS = 3.0
_LET_GO_SECONDS = 2.0  # how long a load waits for the threads that still hold the previous engine


class Supervisor:
    """Keeps this instance's partitions loaded until it is stopped or fails. `notify` hears of all that it publishes."""

    def __init__(self, settings: Settings, metrics: Metrics, notify: Callable[[Published], None]) -> None:
        self.settings, self._metrics, self._notify = settings, metrics, notify
        self.eraser = Eraser()
        self._compactor = Compactor(self.eraser.compacting)
        self.failure: BaseException | None = None  # why it has stopped by itself, if it has
        self.partitions = 0  # of the journal; 0 until the first connection
        self._stopping = threading.Event()
        self._current = CurrentAssignment(settings, self._stopping)
        self._distrusted: set[int] = set()  # the partitions whose snapshots the next load leaves out
        self._engines = EngineFactory(settings)
        self._threads: list[threading.Thread] = []
        try:
            self._record_reader = RecordReader(settings)
        except RegistrySetupError as error:
            raise StartupError(str(error)) from None

    @property
    def erasures(self) -> Erasures:
        """The erasures so far, as they were last known."""
        return self._current.last_erasures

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
        self._current.withdraw()
        if not self._await_other_threads(_STOP_SECONDS):
            log.warning("stopping without a last snapshot; every acknowledged label is in the journal")

    def _fail(self, error: Exception) -> None:
        """Stop for good, for a reason that trying again would not mend."""
        self.failure = self.failure or error
        self._stopping.set()
        self._current.withdraw()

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

    def _await_other_threads(self, seconds: float) -> bool:
        """Wait for the daemon's other threads, and tell whether they have all ended in time."""
        deadline = time.monotonic() + seconds
        others = [thread for thread in self._threads if thread is not threading.current_thread()]
        for thread in others:
            thread.join(max(0.0, deadline - time.monotonic()))
        return not any(thread.is_alive() for thread in others)

    def _run_embedded(self, backend: Backend) -> None:
        with closing(backend), closing(self._engines.cold_store):
            try:
                self._serve(backend)
            except UnavailableError as error:
                raise StartupError(str(error)) from error

    def _run_on_kafka(self, url: str) -> None:
        from streamctx.backends.kafka.backend import KafkaBackend  # slow to import, and the embedded daemon needs none

        def connect_and_serve(on_ready: Callable[[], None]) -> None:
            with closing(KafkaBackend(self.settings, url)) as backend:
                self._serve(backend, on_ready)

        with closing(self._engines.cold_store):
            retry_through_outages(connect_and_serve, self._stopping, self._note_outage)

    def _note_outage(self, cause: str, pause: float) -> None:
        self._current.note_outage(cause)
        if not self._stopping.is_set():
            self._metrics.errors.labels("backend").inc()
            log.warning("%s; trying again in %.1f s", cause, pause)

    def _serve(self, backend: Backend, on_ready: Callable[[], None] = lambda: None) -> None:
        self.partitions = backend.journal.partitions
        while not self._stopping.is_set():
            if backend.journal.join():
                self._await_other_threads(_LET_GO_SECONDS)
                self._serve_engine(SharedEngine(self._engines.new(self.partitions), backend), on_ready)

    def _serve_engine(self, shared: SharedEngine, on_ready: Callable[[], None]) -> None:
        """Load the assigned partitions into a new engine, and serve it until it must be loaded again."""
        try:
            self._run_loop(shared, on_ready)
        except RevokedError:
            log.debug("the partitions must be loaded again")
        except StartupError:
            raise
        except Exception as error:
            if isinstance(error, UnavailableError) and shared.failure is None:
                self._current.note_outage(str(error))  # before the requests under way are cut short
                raise
            self._current.withdraw()
            shared.mark_failed(error)
            self._recover_from(error if isinstance(error, BadSnapshotError) else shared.failure or error)
        finally:
            self._current.withdraw()
            shared.release()

    def _recover_from(self, error: Exception) -> None:
        """See to it that the next engine does not fail as the last one has; or raise its error."""
        if isinstance(error, BadSnapshotError):
            self._distrusted.add(error.partition)
        elif isinstance(error, DamagedColdStoreError | DamagedSnapshotError):
            log.warning("the cold store is damaged (%s); rebuilding it", error)
            self._metrics.errors.labels("cold").inc()
            if isinstance(error, DamagedSnapshotError):  # so the copies of its bundles are no better
                self._distrusted = {SHARED, *range(self.partitions)}
            try:
                self._engines.cold_store.wipe()
            except ColdStoreError as failure:
                raise StartupError(str(failure)) from failure
        elif not self._stopping.is_set() and self._engines.isolate_fault(error):
            log.warning("the daemon is loading its state again, without a faulty context")
            self._metrics.errors.labels("engine").inc()
        else:
            raise error

    def _run_loop(self, shared: SharedEngine, on_ready: Callable[[], None]) -> None:
        began = time.monotonic()
        self._current.note_outage(None)
        cache = ColdCache(self._engines.cold_store, shared.backend.bundles, shared.released)
        loader = Loader(shared, cache, self._metrics, self._distrusted)
        loop = AssignmentLoop(shared, cache, loader, self.settings, self._metrics, self._notify)
        while not loop.has_caught_up:
            if self._stopping.is_set():
                return
            loop.step()
        self._distrusted.clear()
        self._start_serving(loop)
        seconds = time.monotonic() - began
        log.info("ready, with %d of %d partitions loaded in %.1f s", len(shared.served), self.partitions, seconds)
        on_ready()
        erased_until = shared.erased_until
        while not self._stopping.is_set():
            loop.step()
            if shared.erased_until > erased_until:
                log.info("an erasure has been carried out in memory and in the cold store")
                self._metrics.reasons = RecentReasons()  # a reason may quote the erased name
                self._engines.forget_erased(shared.engine.erasures.after(erased_until))
                erased_until = shared.erased_until
        if self.failure is None:
            loop.hand_over(_LAST_SNAPSHOT_SECONDS)

    def _start_serving(self, loop: AssignmentLoop) -> None:
        shared = loop.shared
        intake = Intake(self.settings, shared, loop.writer, self._metrics)
        self._current.serve(Loaded(shared, intake))
        if self._stopping.is_set():
            return
        open_source = partial(shared.backend.source, on_expired=self._metrics.expired.inc)
        topic_intake = TopicIntake(shared, intake, self._record_reader, self._metrics)
        self._spawn("input", partial(topic_intake.consume, open_source))
        self._spawn("eraser", partial(self.eraser.run, shared))
        self._spawn("compactor", partial(self._compactor.run, shared, loop.sizes))
