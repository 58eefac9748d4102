"""The daemon's threads, and its one way to start and to recover.

That is to connect, take a share of the partitions, load their snapshots and replay the journal. An outage, a
rebalance or an erasure ends the `AssignmentLoop` and starts another.
"""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from streamctx.backends.errors import RevokedError, StartupError, UnavailableError
from streamctx.backends.protocols import Assignment, Backend
from streamctx.backends.sqlite import SqliteBackend
from streamctx.config.service import Settings
from streamctx.engine.publish.publisher import Published
from streamctx.ingest.topics.errors import RegistrySetupError
from streamctx.ingest.topics.reader import RecordReader
from streamctx.service.assignment_loop import AssignmentLoop
from streamctx.service.current_share import CurrentShare, LoadedShare
from streamctx.service.erasure import Erased, ErasedError, Eraser
from streamctx.service.intake import Intake
from streamctx.service.metrics import Metrics
from streamctx.service.outages import retry_through_outages
from streamctx.service.rejections import RecentReasons
from streamctx.service.set_aside import Engines, ReloadError
from streamctx.store.erasures import Erasures

log = logging.getLogger(__name__)

_STOP_SECONDS = 5.5
_LAST_SNAPSHOT_SECONDS = 3.0
_LET_GO_SECONDS = 2.0
"""How long a load waits for the threads that still hold the last engine."""


class Supervisor:
    """Keeps a share of the partitions loaded, as `share`, until it is stopped or fails."""

    def __init__(
        self, settings: Settings, metrics: Metrics, eraser: Eraser, notify: Callable[[Published], None]
    ) -> None:
        self._settings, self._metrics, self._eraser, self._notify = settings, metrics, eraser, notify
        self._stopping = threading.Event()
        self.share = CurrentShare(settings, self._stopping)
        self.failure: BaseException | None = None
        self.partitions = 0
        self._erased = Erased()
        self._loop: AssignmentLoop | None = None
        self._engines = Engines(settings)
        self._threads: list[threading.Thread] = []
        try:
            self._record_reader = RecordReader(settings)
        except RegistrySetupError as error:
            raise StartupError(str(error)) from None

    @property
    def erasures(self) -> Erasures:
        """The erasures so far, as they were last known."""
        return shared.engine.erasures if (shared := self.share.shared) else self._erased.erasures

    def start(self, url: str) -> None:
        """Do `Daemon.start`."""
        if self._settings.servers:
            self._spawn("loop", lambda: self._run_on_kafka(self._settings.advertise_url or url))
        else:
            backend = SqliteBackend(Path(self._settings.data_dir))
            self._spawn("loop", lambda: self._run_embedded(backend))

    def stop(self) -> None:
        """Do `Daemon.stop`."""
        self._stopping.set()
        self.share.withdraw()
        if not self._await_other_threads(_STOP_SECONDS):
            log.warning("stopping without a last snapshot; every acknowledged label is in the journal")

    def fail(self, error: Exception) -> None:
        """Stop for good, for a reason that trying again would not mend."""
        self.failure = self.failure or error
        self._stopping.set()
        self.share.withdraw()

    def _spawn(self, name: str, work: Callable[[], None]) -> None:
        def run() -> None:
            try:
                work()
            except Exception as error:
                if not isinstance(error, StartupError):
                    log.exception("the daemon's %s has failed", name)
                self.fail(error)

        thread = threading.Thread(target=run, name=f"streamctx-{name}", daemon=True)
        thread.start()
        self._threads = [*(each for each in self._threads if each.is_alive()), thread]

    def _await_other_threads(self, seconds: float) -> bool:
        """Tell whether they have all ended in time."""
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
            with closing(KafkaBackend(self._settings, url)) as backend:
                self._serve(backend, on_ready)

        retry_through_outages(connect_and_serve, self._stopping, self._note_outage)

    def _note_outage(self, cause: str, pause: float) -> None:
        self.share.note_outage(cause)
        if not self._stopping.is_set():
            self._metrics.errors.labels("backend").inc()
            log.warning("%s; trying again in %.1f s", cause, pause)

    def _serve(self, backend: Backend, on_ready: Callable[[], None] = lambda: None) -> None:
        self.partitions = backend.journal.partitions
        try:
            while not self._stopping.is_set():
                if (assignment := backend.journal.join(self._release)) is not None:
                    self._serve_share(backend, assignment, on_ready)
        finally:
            self.share.end()

    def _serve_share(self, backend: Backend, assignment: Assignment, on_ready: Callable[[], None]) -> None:
        """Load a share, and serve it until it ends or has to be loaded again."""
        try:
            self._take_over(backend, assignment)
            on_ready()
            self._work()
        except RevokedError:
            log.debug("the share of partitions has ended")
        except ErasedError as error:
            self._note_erasure(error.erased)
        except (StartupError, UnavailableError):
            raise
        except Exception as error:
            self.share.withdraw()
            if self._stopping.is_set() or not self._engines.blame_a_context(error):
                raise
            self._metrics.errors.labels("engine").inc()
            raise ReloadError("the daemon is loading its state again, without a faulty context") from None
        finally:
            self.share.withdraw()
            self._loop = None

    def _note_erasure(self, erased: Erased) -> None:
        log.info("loading the state again, for an erasure")
        self._metrics.reasons = RecentReasons()  # one may quote the name
        self._engines.forgive(erased.erasures.after(self._erased.erasures.latest))
        self._erased = Erased(erased.erasures, erased.items or self._erased.items)

    def _take_over(self, backend: Backend, assignment: Assignment) -> None:
        began = time.monotonic()
        self.share.note_outage(None)
        self._await_other_threads(_LET_GO_SECONDS)
        self._loop = loop = AssignmentLoop(
            self._settings,
            lambda: self._engines.new(self.partitions),
            backend,
            assignment,
            self._metrics,
            self._notify,
            self._stopping,
            self._erased,
        )
        shared = loop.shared
        self._erased = Erased(shared.engine.erasures)
        intake = Intake(self._settings, backend, shared, loop.writer, self._record_reader, self._metrics)
        if not self.share.serve(LoadedShare(shared, intake, backend)):
            return
        if 0 in assignment.owned and not shared.engine.erasures.are_complete:
            self._spawn("eraser", lambda: self._eraser.finish(backend, shared))
        if (source := backend.source(assignment, self._metrics.expired.inc)) is not None:
            self._spawn("input", lambda: intake.consume(source))
        self._metrics.takeovers.inc()
        share = len(assignment.owned), self.partitions, time.monotonic() - began
        log.info("ready, with %d of %d partitions loaded in %.1f s", *share)

    def _work(self) -> None:
        assert self._loop is not None
        while not self._stopping.is_set():
            self._loop.step()
        if self.failure is None:
            self._loop.hand_over(_LAST_SNAPSHOT_SECONDS)

    def _release(self, in_time: bool) -> None:
        """End the assignment. The back end calls this while the loop waits for the journal."""
        self.share.end()
        if in_time and self._loop is not None:
            try:
                self._loop.hand_over(self._settings.session_timeout / 3)
            except UnavailableError as error:
                log.warning("the next owner will have more to replay: %s", error)
