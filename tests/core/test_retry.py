import asyncio

import pytest

from streamctx.core.retry import Backoff, Retry


class Clock:
    """Time that passes only in pauses."""

    def __init__(self):
        self.pauses = []

    def retry(self, backoff, **options):
        return Retry(backoff, on=OSError, sleep=self.pauses.append, clock=lambda: sum(self.pauses), **options)


def failing(times, error=OSError):
    errors = [error(number) for number in range(times)]

    def function():
        if errors:
            raise errors.pop(0)
        return "done"

    return function


def test_pauses_double_up_to_the_longest_and_each_is_reported():
    clock, reports = Clock(), []
    retry = clock.retry(Backoff(1, 5), report=lambda error, pause: reports.append((str(error), pause)))
    assert retry.call(failing(5)) == "done"
    assert clock.pauses == [1, 2, 4, 5, 5]
    assert reports == list(zip("01234", clock.pauses, strict=True))


def test_jitter_shortens_a_pause_without_slowing_the_doubling():
    clock = Clock()
    clock.retry(Backoff(4, 100, jitter=0.5), draw=lambda: 0.5).call(failing(3))
    assert clock.pauses == [3, 6, 12]


def test_the_last_error_is_raised_rather_than_pause_past_the_time_limit():
    clock = Clock()
    with pytest.raises(OSError, match="2"):
        clock.retry(Backoff(1, 100), give_up_after=6).call(failing(9))
    assert clock.pauses == [1, 2]


def test_progress_starts_the_pauses_and_the_time_limit_again():
    clock = Clock()
    retry = clock.retry(Backoff(1, 100), give_up_after=4)
    retry.call(failing(2))
    retry.reset()
    retry.call(failing(2))
    assert clock.pauses == [1, 2, 1, 2]


@pytest.mark.parametrize("error", [KeyError, PermissionError])
def test_an_error_that_will_not_pass_is_raised_at_once(error):
    clock = Clock()
    with pytest.raises(error):
        clock.retry(Backoff(1, 1), when=lambda found: not isinstance(found, PermissionError)).call(failing(1, error))
    assert clock.pauses == []


def test_a_coroutine_is_tried_again_too():
    function = failing(2)
    assert asyncio.run(Retry(Backoff(0, 0), on=OSError).call_async(lambda: asyncio.to_thread(function))) == "done"
