"""The gauges of declared differences."""

import pytest

from streamctx.store.errors import DamagedColdStoreError
from tests.support import wait_until
from tests.support.systems import CONTRAST, Systems

PASSES = CONTRAST | {"label": "pass"}


def gauges(daemon):
    families = (family for family in daemon.registry.collect() if family.name.startswith("streamctx_difference"))
    return {tuple(each.labels.values()): each.value for family in families for each in family.samples}


def verdicts(daemon):
    names = ("better", "worse", "undecided", "unavailable")
    return {key[1]: key[2] for key, value in gauges(daemon).items() if key[-1] in names and value}


def test_a_declared_difference_follows_its_audit(running):
    systems, daemon = Systems(rates=(0.7, 0.4), flattered=(0, 0.7)), running().await_ready()
    declared = {"passes": PASSES, "cost": PASSES | {"lower_is_better": True}, "next": PASSES | {"b": "v3"}}
    daemon.post(systems.messages)
    assert gauges(daemon.await_settled()) == {}
    daemon.post([{"op": "context", "context": "c", "settings": {"differences": declared}}])
    wait_until(lambda: verdicts(daemon) == {"passes": "undecided", "cost": "undecided", "next": "unavailable"})
    assert gauges(daemon)["c", "passes", "judged"] > 0
    assert ("c", "passes", "mean") not in gauges(daemon)

    daemon.post(systems.audit(every=2))
    wait_until(lambda: verdicts(daemon) == {"passes": "worse", "cost": "better", "next": "unavailable"})
    found = gauges(daemon)
    assert found["c", "passes", "low"] < systems.difference < found["c", "passes", "high"]
    assert found["c", "passes"] == 300
    daemon.post([{"op": "context", "context": "c", "settings": {"differences": None}}])
    wait_until(lambda: gauges(daemon) == {})


@pytest.mark.parametrize(
    ("declared", "cause"),
    [
        ({"x": {"by": "system", "a": "v1"}}, "missing required field `b`"),
        ({"x": PASSES | {"pairby": "prompt"}}, "unknown field `pairby`"),
        ({"x": PASSES | {"b": "v1"}}, "two different values"),
        (dict.fromkeys(map(str, range(21)), PASSES), "limit of 20"),
    ],
)
def test_a_bad_declaration_is_refused(running, declared, cause):
    [rejection] = (
        running().await_ready().post([{"op": "context", "context": "c", "settings": {"differences": declared}}])
    )
    assert cause in rejection.reason


def test_a_long_read_whose_bundle_has_gone_is_done_again(running):
    def gone():
        raise DamagedColdStoreError("no such blob")

    daemon = running().await_ready()
    shared = daemon.read(lambda engine: daemon.reading)
    assert shared.finish(gone, lambda engine: lambda: "again") == "again"
    assert shared.failure is None
