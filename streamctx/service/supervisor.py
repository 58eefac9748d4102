"""Run the daemon's threads, with one path for both starting and recovering.

That path is to connect, be assigned partitions, load their snapshots and replay the journal. An outage, a rebalance
or an erasure ends the `AssignmentLoop` and starts another.
"""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from streamctx.backends.errors import RevokedError, StartupError, UnavailableError
from streamctx.backends.protocols import Assignment, Backend
from streamctx.backends.sqlite import SqliteBackend
from streamctx.config.service import Settings
from streamctx.engine.publish.publisher import Published
from streamctx.ingest.topics.errors import RegistrySetupError
from streamctx.ingest.topics.reader import RecordReader
from streamctx.service.assignment_loop import AssignmentLoop
from streamctx.service.compactor import Compactor
from streamctx.service.current_assignment import CurrentAssignment, Loaded
from streamctx.service.engine_factory import EngineFactory, ReloadError
from streamctx.service.erasure import Erased, ErasedError, Eraser
from streamctx.service.intake import Intake
from streamctx.service.metrics import Metrics
from streamctx.service.outages import retry_through_outages
from streamctx.service.rejections import RecentReasons
from streamctx.service.replay import recover
from streamctx.store.erasures import Erasures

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
        self._erased = Erased()
        self._loop: AssignmentLoop | None = None
        self._engines = EngineFactory(settings)
        self._threads: list[threading.Thread] = []
        try:
            self._record_reader = RecordReader(settings)
        except RegistrySetupError as error:
            raise StartupError(str(error)) from None

    @property
    def erasures(self) -> Erasures:
        """The erasures so far, as they were last known."""
        return shared.engine.erasures if (shared := self._current.shared) else self._erased.erasures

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

        def connect_and_serve(on_ready: Callable[[], None]) -> None:
            with closing(KafkaBackend(self.settings, url)) as backend:
                self._serve(backend, on_ready)

        retry_through_outages(connect_and_serve, self._stopping, self._note_outage)

    def _note_outage(self, cause: str, pause: float) -> None:
        self._current.note_outage(cause)
        if not self._stopping.is_set():
            self._metrics.errors.labels("backend").inc()
            log.warning("%s; trying again in %.1f s", cause, pause)

    def _serve(self, backend: Backend, on_ready: Callable[[], None] = lambda: None) -> None:
        self.partitions = backend.journal.partitions
        try:
            while not self._stopping.is_set():
                if (assignment := backend.journal.join(self._release)) is not None:
                    self._serve_assignment(backend, assignment, on_ready)
        finally:
            self._current.end()

    def _serve_assignment(self, backend: Backend, assignment: Assignment, on_ready: Callable[[], None]) -> None:
        """Load some partitions, and serve them until they are revoked or must be loaded again."""
        try:
            self._take_over(backend, assignment)
            on_ready()
            assert self._loop is not None
            while not self._stopping.is_set():
                self._loop.step()
            if self.failure is None:
                self._loop.hand_over(_LAST_SNAPSHOT_SECONDS)
        except RevokedError:
            log.debug("the partitions have been revoked")
        except ErasedError as error:
            self._note_erasure(error.erased)
        except UnavailableError as error:
            self._current.note_outage(str(error))  # before the requests under way are cut short
            raise
        except StartupError:
            raise
        except Exception as error:
            self._current.withdraw()
            if self._loop is not None:
                self._loop.shared.mark_failed()
            if self._stopping.is_set() or not self._engines.isolate_fault(error):
                raise
            self._metrics.errors.labels("engine").inc()
            raise ReloadError("the daemon is loading its state again, without a faulty context") from None
        finally:
            self._current.withdraw()
            self._loop = None

    def _note_erasure(self, erased: Erased) -> None:
        log.info("loading the state again, for an erasure")
        self._metrics.reasons = RecentReasons()  # a reason may quote the erased name
        self._engines.forget_erased(erased.erasures.after(self._erased.erasures.latest))
        self._erased = Erased(erased.erasures, erased.items or self._erased.items)

    def _take_over(self, backend: Backend, assignment: Assignment) -> None:
        began = time.monotonic()
        self._current.note_outage(None)
        self._await_other_threads(_LET_GO_SECONDS)
        new_engine = partial(self._engines.new, self.partitions)
        recovered = recover(new_engine, backend, assignment, self._metrics, self._stopping, self._erased.erasures)
        self._loop = loop = AssignmentLoop(recovered, self.settings, self._metrics, self._notify, self._erased)
        shared = loop.shared
        self._erased = Erased(shared.engine.erasures)
        intake = Intake(self.settings, shared, loop.writer, self._record_reader, self._metrics)
        if not self._current.serve(Loaded(shared, intake)):
            return
        if 0 in assignment.owned and not shared.engine.erasures.are_complete:
            self._spawn("eraser", lambda: self.eraser.finish(shared))
        if 0 in assignment.owned:
            self._spawn("compactor", partial(self._compactor.run, backend, loop.sizes, shared.released))
        if (source := backend.source(assignment, self._metrics.expired.inc)) is not None:
            self._spawn("input", lambda: intake.consume(source))
        self._metrics.takeovers.inc()
        seconds = time.monotonic() - began
        log.info("ready, with %d of %d partitions loaded in %.1f s", len(assignment.owned), self.partitions, seconds)

    def _release(self, in_time: bool) -> None:
        """End the assignment. The back end calls this while the loop waits for the journal."""
        self._current.end()
        if in_time and self._loop is not None:
            try:
                self._loop.hand_over(self.settings.session_timeout / 3)
            except UnavailableError as error:
                log.warning("the next owner will have more to replay: %s", error)
