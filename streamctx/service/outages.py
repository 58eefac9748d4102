"""Wait out an outage of the back end."""

import threading
from collections.abc import Callable
from functools import partial

import tenacity

from streamctx.backends.errors import UnavailableError

_FIRST_SECONDS, _LONGEST_SECONDS = 0.25, 5.0

_HALF_PAUSE = {"multiplier": _FIRST_SECONDS / 2, "max": _LONGEST_SECONDS / 2}
_PAUSES = tenacity.wait_exponential(**_HALF_PAUSE) + tenacity.wait_random_exponential(**_HALF_PAUSE)
"""Half of each pause is random, so that instances do not all return at once."""


def retry_through_outages(
    work: Callable[[Callable[[], None]], None], stopped: threading.Event, report: Callable[[str, float], None]
) -> None:
    """Call `work` until it ends without an `UnavailableError`, or `stopped` is set.

    `report` is given each error's message and the seconds of the pause that follows. The pauses double, until `work`
    calls its argument to say that it has made progress.
    """

    def before_pause(state: tenacity.RetryCallState) -> None:
        assert state.outcome is not None
        report(str(state.outcome.exception()), state.upcoming_sleep)

    def pause(seconds: float) -> None:
        stopped.wait(seconds)

    is_outage = tenacity.retry_if_exception_type(UnavailableError)
    for attempt in tenacity.Retrying(retry=is_outage, wait=_PAUSES, sleep=pause, before_sleep=before_pause):
        with attempt:
            if not stopped.is_set():
                work(partial(setattr, attempt.retry_state, "attempt_number", 1))
