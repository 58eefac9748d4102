"""The engine's only source of the time."""

from collections.abc import Callable
from datetime import UTC, datetime


class Clock:
    """Wraps a function that returns seconds since 1970."""

    def __init__(self, seconds: Callable[[], float]) -> None:
        self._seconds = seconds

    def microseconds(self) -> int:
        """Return the present, as events record it."""
        return int(self._seconds() * 1e6)

    def iso(self) -> str:
        """Return the present, as posteriors and cards show it."""
        moment = datetime.fromtimestamp(self._seconds(), UTC)
        return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
