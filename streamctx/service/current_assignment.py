"""The engine that the daemon serves now. Its loop replaces it, and any thread may wait for it."""

import threading
from typing import NamedTuple

from streamctx.backends.errors import UnavailableError
from streamctx.config.model import ModelSettings
from streamctx.service.intake import Intake
from streamctx.service.shared_engine import SharedEngine
from streamctx.store.erasures import Erasures

_TAKEOVER_SECONDS = 10.0  # how long a request waits for partitions to be loaded


class Loaded(NamedTuple):
    """What requests need of a loaded engine."""

    shared: SharedEngine
    intake: Intake


class CurrentAssignment:
    """An engine is served from `serve` until `withdraw`."""

    def __init__(self, settings: ModelSettings, stopping: threading.Event) -> None:
        self.loaded: Loaded | None = None
        self._last_settings, self._last_erasures = settings, Erasures()
        self.outage: str | None = None  # why the back end cannot be used, until the next load begins
        self._stopping = stopping
        self._changed = threading.Condition()

    def serve(self, loaded: Loaded) -> None:
        """Start serving, unless the daemon is stopping."""
        with self._changed:
            if not self._stopping.is_set():
                self.loaded = loaded
                self._changed.notify_all()

    def withdraw(self) -> None:
        """Stop serving, and release the threads that work on the engine."""
        with self._changed:
            loaded, self.loaded = self.loaded, None
            self._changed.notify_all()
        if loaded is not None:
            self._last_settings, self._last_erasures = loaded.shared.engine.settings, loaded.shared.engine.erasures
            loaded.shared.release()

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
    def last_settings(self) -> ModelSettings:
        """The settings with the declarations so far, as they were last known."""
        return shared.engine.settings if (shared := self.shared) else self._last_settings

    @property
    def last_erasures(self) -> Erasures:
        """The erasures so far, as they were last known."""
        return shared.engine.erasures if (shared := self.shared) else self._last_erasures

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
