"""Contexts that stay where they are go on answering while instances come and go, and during an erasure."""

import itertools
import threading
from collections import Counter
from contextlib import contextmanager

from streamctx.core.events import partition_of
from tests.faults.trial import in_background, load
from tests.service.crowds import crowd
from tests.support import wait_until
from tests.support.daemons import await_shares

_LEAST_READS = 20


def served_by(daemon, contexts):
    """Return the contexts that a daemon holds itself."""
    return {context for context in contexts if f"context_labels:{context}" in daemon.metrics()}


@contextmanager
def reading(daemon, contexts):
    """Read contexts in turn throughout the block. Yield a count of the answers, by context and status."""
    answers, is_over = Counter(), threading.Event()

    def read():
        for context in itertools.cycle(sorted(contexts)):
            answers[context, daemon.request(f"/v1/posteriors?context={context}&limit=5")[0]] += 1
            if is_over.wait(0.01):
                return

    with in_background(read):
        try:
            yield answers
        finally:
            is_over.set()


def assert_none_failed(answers, contexts):
    own = {key: count for key, count in answers.items() if key[0] in contexts}
    assert {status for _, status in own} == {200}, own
    assert sum(own.values()) >= _LEAST_READS


def test_no_read_of_an_unmoved_context_fails(daemon_process, topics):
    messages = crowd(12_000, contexts=16)
    contexts = {each["context"] for each in messages}
    stayer, leaver, victim = (daemon_process(**topics.settings, snapshot_interval=1) for _ in range(3))
    assert stayer.start().post(messages[::2])
    wait_until(stayer.settled)

    with reading(stayer, contexts) as answers, load(topics, messages[1::2], 5):
        leaver.launch()
        victim.launch()
        await_shares(stayer, leaver, victim)
    unmoved = served_by(stayer, contexts)
    assert 0 < len({partition_of(context, 8) for context in unmoved}) <= 3
    assert_none_failed(answers, unmoved)

    unmoved |= served_by(victim, contexts)  # which are read through a peer
    with reading(stayer, unmoved) as answers:
        leaver.stop()
        await_shares(stayer, victim)
    assert_none_failed(answers, unmoved)

    with reading(stayer, contexts) as answers:
        assert stayer.request("/v1/annotators?annotator=a1", method="DELETE")[0] == 200
    assert_none_failed(answers, contexts)

    unmoved = served_by(stayer, contexts)
    with reading(stayer, unmoved) as answers:
        victim.kill()
        await_shares(stayer)
    assert_none_failed(answers, unmoved)
