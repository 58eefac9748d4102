"""Trying again after a failure that may pass."""

import asyncio
import math
import random
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Backoff(NamedTuple):
    """Pauses, in seconds, that double from `first` to `longest`. Each is cut by a random share of up to `jitter`."""

    first: float
    longest: float
    jitter: float = 0.0


OUTAGE_BACKOFF = Backoff(first=0.25, longest=5.0, jitter=0.5)
"""For waiting out a broker's outage. The jitter keeps instances from all returning at once."""


class Retry:
    """Calls a function until it returns, fails for good, or has failed for `give_up_after` seconds.

    `on` is the class of the errors that may pass, and `when` narrows it. `report` is told of each such error and
    of the pause that follows. To make the pauses interruptible, pass an event's `wait` as `sleep`, and have the
    function check that event.

    >>> answers = iter(["busy", "busy", "7"])
    >>> Retry(Backoff(1, 60), on=ValueError, sleep=print).call(lambda: int(next(answers)))
    1.0
    2.0
    7
    """

    def __init__(
        self,
        backoff: Backoff,
        *,
        on: type[Exception],
        when: Callable[[Exception], bool] = lambda error: True,
        give_up_after: float = math.inf,
        report: Callable[[Exception, float], None] = lambda error, pause: None,
        sleep: Callable[[float], object] = time.sleep,
        clock: Callable[[], float] = time.monotonic,
        draw: Callable[[], float] = random.random,
    ) -> None:
        self._backoff, self._give_up_after = backoff, give_up_after
        self._on, self._when, self._report = on, when, report
        self._sleep, self._clock, self._draw = sleep, clock, draw
        self.reset()

    def reset(self) -> None:
        """Record progress: the pauses and the time limit start again."""
        self._pause = self._backoff.first
        self._deadline = self._clock() + self._give_up_after

    @property
    def seconds_left(self) -> float:
        """How long it is until a failure is final."""
        return self._deadline - self._clock()

    def call(self, function: Callable[[], T]) -> T:
        """Return what the function returns, or raise its last error."""
        while True:
            try:
                return function()
            except self._on as error:
                if (pause := self._pause_after(error)) is None:
                    raise
            self._sleep(pause)

    async def call_async(self, function: Callable[[], Awaitable[T]]) -> T:
        """Do as `call` does, pausing on the event loop."""
        while True:
            try:
                return await function()
            except self._on as error:
                if (pause := self._pause_after(error)) is None:
                    raise
            await asyncio.sleep(pause)

    def _pause_after(self, error: Exception) -> float | None:
        """Return how long to wait before the next attempt, or `None` if there is to be none."""
        pause = self._pause * (1 - self._backoff.jitter * self._draw())
        if not self._when(error) or pause > self.seconds_left:
            return None
        self._pause = min(2 * self._pause, self._backoff.longest)
        self._report(error, pause)
        return pause
