"""No legal request may take the daemon's memory, here capped by the system."""

import json
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.service.crowds import label
from tests.support import wait_until

pytestmark = pytest.mark.skipif(not shutil.which("prlimit"), reason="the cap is set with Linux's prlimit")


@pytest.fixture
def hot_bytes():
    """Leave the hot set's size to the cap, since that is what these tests are about."""
    return


def each_from_a_new_annotator(labels, classes):
    return [{"item": f"i{n // 5}", "annotator": f"a{n}", "label": f"c{n % classes}"} for n in range(labels)]


def one_vector_a_context(contexts):
    vectors = ([*map(int, f"{random.Random(n).getrandbits(8192):08192b}")] for n in range(contexts))
    return [label("i", answer=vector, context=f"v{n}") for n, vector in enumerate(vectors)]


HUNGRY = {
    "many annotators": (lambda: each_from_a_new_annotator(50_000, 20), {}),
    "many classes": (lambda: each_from_a_new_annotator(1000, 64), {"model": "paper"}),
}
"""Labels whose models would take several times the hot set of a daemon that is capped at 1 GB."""


def send(daemon, messages):
    """Post messages in as few requests as the limit on a body allows, and return the receipts."""
    body = json.dumps(messages, separators=(",", ":")).encode()
    if len(body) > 2**24:
        return send(daemon, messages[: len(messages) // 2]) + send(daemon, messages[len(messages) // 2 :])
    status, answer = daemon.request("/v1/labels", body)
    assert status in (200, 422), f"{answer!r}\n{daemon.log[-3000:]}"
    return [json.loads(answer)]


def await_labels(daemon, count):
    wait_until(lambda: daemon.settled() and daemon.metrics()["labels"] == count, "the daemon to settle", timeout=150)


@pytest.mark.parametrize("case", HUNGRY)
def test_what_does_not_fit_in_memory_is_taken_and_the_daemon_goes_on(daemon_process, case):
    messages, settings = HUNGRY[case]
    daemon = daemon_process(**settings)
    daemon.memory_cap = 10**9
    daemon.start()
    assert daemon.post([label(item, context="small") for item in ("early", "retracted")])

    accepted = sum(receipt["accepted"] for receipt in send(daemon, messages()))
    assert accepted == len(messages())
    await_labels(daemon, accepted + 2)
    assert daemon.metrics()["cold_items"]

    assert daemon.post([{"op": "retract", "context": "small", "item": "retracted"}])
    daemon.stop()
    await_labels(daemon.start(), accepted + 1)
    assert daemon.metrics()["contexts_set_aside"] == 0


def test_contexts_whose_own_parameters_do_not_fit_are_set_aside_and_keep_their_labels(daemon_process):
    daemon = daemon_process(type="vector")
    daemon.memory_cap = 2 * 10**9
    assert daemon.start().post([label("i", answer=[1, 2], context="small")])
    assert sum(receipt["accepted"] for receipt in send(daemon, one_vector_a_context(1500))) == 1500
    for _ in range(2):
        wait_until(daemon.settled, "the daemon to settle", timeout=150)
        wait_until(lambda: (now := daemon.metrics())["labels"] + now["contexts_set_aside"] == 1501, timeout=150)
        assert daemon.metrics()["contexts_set_aside"]
        assert daemon.request("/v1/posteriors?context=small")[0] == 200
        daemon.stop()
        daemon.start()


def test_a_daemon_that_is_filled_with_long_names_still_restarts(daemon_process):
    daemon = daemon_process()
    daemon.memory_cap = 10**9
    daemon.start()
    accepted = 60_000
    for start in range(0, accepted, 500):
        wait_until(lambda start=start: daemon.post([label(f"{start + n}{'語' * 2000}") for n in range(500)]))
    await_labels(daemon, accepted)
    assert daemon.metrics()["cold_items"]
    daemon.stop()
    await_labels(daemon.start(), accepted)
    assert "no snapshot" not in daemon.log


def test_many_large_requests_at_once_take_turns(daemon_process):
    daemon = daemon_process()
    daemon.memory_cap = 10**9
    daemon.start()
    body = json.dumps(label("i")).encode().ljust(15 * 2**20)
    with ThreadPoolExecutor(100) as pool:
        assert {status for status, _ in pool.map(daemon.request, ["/v1/labels"] * 100, [body] * 100)} == {200}


def test_a_context_stored_with_more_memory_opens_with_less(daemon_process):
    daemon = daemon_process(model="vote", memory_limit="100GiB").start()
    assert daemon.post([*each_from_a_new_annotator(1000, 64), label("i", context="small")])
    daemon.stop()

    del daemon.settings["memory_limit"]
    daemon.settings["model"], daemon.memory_cap = "paper", 10**9
    await_labels(daemon.start(), 1001)
    assert len(daemon.posteriors()) == 201


def test_a_context_with_an_item_that_cannot_fit_is_set_aside_and_the_others_go_on(daemon_process):
    daemon = daemon_process(model="paper")
    daemon.memory_cap = 2 * 10**9
    one_item = [each | {"item": "i"} for each in each_from_a_new_annotator(6000, 128)]
    assert daemon.start().post([*one_item, label("i", context="small")])
    await_labels(daemon, 1)
    assert daemon.metrics()["context_set_aside:default"] == 1
    assert "the context 'default' is set aside" in daemon.log
    status, answer = daemon.request("/v1/posteriors?context=default")
    assert (status, b"does not fit in `memory_limit`" in answer) == (503, True)
    assert list(daemon.posteriors()) == [("small", "i")]
    daemon.stop()

    daemon.settings["model"] = "vote"
    await_labels(daemon.start(), 6001)
