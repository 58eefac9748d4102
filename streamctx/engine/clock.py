"""The engine's only source of the time."""

from collections.abc import Callable
from datetime import UTC, datetime


class Clock:
    """Gives the time of a function that returns seconds since 1970, in the forms that events and messages have."""

    def __init__(self, seconds: Callable[[], float]) -> None:
        self._seconds = seconds

    def microseconds(self) -> int:
        """Return the time of an event."""
        return int(self._seconds() * 1e6)

    def iso(self) -> str:
        """Return the `time` of a posterior or a card."""
        moment = datetime.fromtimestamp(self._seconds(), UTC)
        return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
