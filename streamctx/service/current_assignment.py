"""The partitions that the daemon serves now. Its loop changes them, and any thread may wait for them."""

import secrets
import threading
from typing import NamedTuple

from streamctx.backends.errors import UnavailableError
from streamctx.backends.protocols import Assignment
from streamctx.config.model import ModelSettings
from streamctx.service.intake import Intake
from streamctx.service.shared_engine import SharedEngine

_TAKEOVER_SECONDS = 10.0  # how long a request waits for partitions to be loaded


class Loaded(NamedTuple):
    """What requests need of a loaded assignment."""

    shared: SharedEngine
    intake: Intake


class CurrentAssignment:
    """An assignment is served from `serve` until `withdraw`. It may then be loaded and served again, until `end`."""

    def __init__(self, settings: ModelSettings, stopping: threading.Event) -> None:
        self.loaded: Loaded | None = None
        self.id = ""  # new for each assignment
        self._assignment: Assignment | None = None
        self._last_settings = settings
        self.outage: str | None = None  # why the back end cannot be used, until the next load begins
        self._stopping = stopping
        self._changed = threading.Condition()

    def serve(self, loaded: Loaded) -> bool:
        """Start serving and return true, unless the daemon is stopping."""
        with self._changed:
            if self._stopping.is_set():
                return False
            if loaded.shared.assignment is not self._assignment:
                self.id = secrets.token_hex(8)
            self.loaded, self._assignment = loaded, loaded.shared.assignment
            self._changed.notify_all()
        return True

    def withdraw(self) -> None:
        """Stop serving, and release the threads that work on the engine."""
        with self._changed:
            loaded, self.loaded = self.loaded, None
            self._changed.notify_all()
        if loaded is not None:
            self._last_settings = loaded.shared.engine.settings
            loaded.shared.release()

    def end(self) -> None:
        """Stop serving an assignment that will not be loaded again."""
        self._assignment = None
        self.withdraw()

    def note_outage(self, cause: str | None) -> None:
        """Refuse waiting requests at once, with this cause. `None` ends the outage."""
        with self._changed:
            self.outage = cause
            self._changed.notify_all()

    @property
    def shared(self) -> SharedEngine | None:
        """The engine, if one is being served."""
        return loaded.shared if (loaded := self.loaded) else None

    @property
    def is_reloading(self) -> bool:
        """Whether the same assignment is being loaded again, as after an erasure."""
        return self._assignment is not None and self.loaded is None and not self._stopping.is_set()

    @property
    def last_settings(self) -> ModelSettings:
        """The settings with the declarations so far, as they were last known."""
        return shared.engine.settings if (shared := self.shared) else self._last_settings

    def assignment(self) -> Assignment:
        """Return the partitions that are being served or reloaded; or raise `UnavailableError`."""
        assignment = self._assignment
        return assignment if assignment and self.is_reloading else self.require().shared.assignment

    def wait(self) -> Loaded:
        """Wait for any load that is under way, and return what is being served; or raise `UnavailableError`."""
        with self._changed:
            self._changed.wait_for(lambda: self.loaded or self.outage or self._stopping.is_set(), _TAKEOVER_SECONDS)
        return self.require()

    def require(self) -> Loaded:
        """Return what is being served, or raise `UnavailableError`."""
        if (loaded := self.loaded) is not None:
            return loaded
        if self._stopping.is_set():
            raise UnavailableError("the daemon is stopping")
        raise UnavailableError(self.outage or "the daemon is loading its share of the partitions; try again shortly")
