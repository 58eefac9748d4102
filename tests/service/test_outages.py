import gc
import threading
import weakref

import pytest

from streamctx.backends.errors import StartupError, UnavailableError
from streamctx.service.outages import retry_through_outages


class Instant(threading.Event):
    """Records pauses in place of waiting."""

    def __init__(self):
        super().__init__()
        self.pauses = []

    def wait(self, timeout=None):
        self.pauses.append(timeout)
        return self.is_set()


def test_pauses_are_jittered_and_double_up_to_a_limit_until_there_is_progress():
    stopped, reports = Instant(), []

    def work(note_progress):
        if len(reports) == 8:
            note_progress()
        if len(reports) < 10:
            raise UnavailableError(f"outage {len(reports)}")

    retry_through_outages(work, stopped, lambda *report: reports.append(report))
    assert reports == [(f"outage {number}", pause) for number, pause in enumerate(stopped.pauses)]
    for pause, longest in zip(stopped.pauses, [0.25, 0.5, 1, 2, 4, 5, 5, 5, 0.25, 0.5], strict=True):
        assert longest / 2 <= pause <= longest
    assert len(set(stopped.pauses[5:8])) == 3


def test_stopping_during_a_pause_ends_the_attempts_quietly():
    stopped, attempts = Instant(), []

    def work(_):
        attempts.append(None)
        raise UnavailableError("down")

    retry_through_outages(work, stopped, lambda *_: stopped.set())
    assert len(attempts) == 1


def test_any_other_error_is_raised_at_once():
    def work(_):
        raise StartupError("misconfigured")

    with pytest.raises(StartupError):
        retry_through_outages(work, stopped := Instant(), print)
    assert stopped.pauses == []


def test_what_a_failed_attempt_held_can_be_freed_before_the_next():
    """The memory limit has room for only one engine."""
    held, counts = weakref.WeakSet(), []

    def work(_):
        gc.collect()
        counts.append(len(held))
        held.add(state := Instant())
        if len(counts) < 3:
            raise UnavailableError(state)

    retry_through_outages(work, Instant(), lambda *_: None)
    assert counts == [0, 0, 0]
