"""Waiting out an outage."""

import logging
import random
import threading

log = logging.getLogger(__name__)

_FIRST_SECONDS, _LONGEST_SECONDS = 0.25, 5.0


class Backoff:
    """Waits that double while attempts fail, with jitter so that instances do not all return at once."""

    def __init__(self) -> None:
        self._seconds = _FIRST_SECONDS

    def reset(self) -> None:
        """Record a success."""
        self._seconds = _FIRST_SECONDS

    def wait(self, error: Exception, interrupt: threading.Event) -> None:
        """Report a failure, and wait unless interrupted."""
        seconds = self._seconds * random.uniform(0.5, 1)
        self._seconds = min(2 * self._seconds, _LONGEST_SECONDS)
        log.warning("%s; trying again in %.1f s", error, seconds)
        interrupt.wait(seconds)
