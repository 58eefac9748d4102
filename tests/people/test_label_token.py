"""What the holder of a token for labelling cannot do."""

import time

import pytest

from streamctx import Client, DaemonError
from tests.people.support import TOKENS, items, status_of
from tests.support.engines import gold, label


@pytest.fixture
def page(urls):
    return Client(urls[1], token=TOKENS["label_token"])


@pytest.mark.parametrize(
    ("victim", "reuse"),
    [
        (gold("g", "yes", id="x"), {}),
        (label("i", "model", {"yes": 1.0}, op="predict", id="x"), {}),
        (gold("g", "yes", "d", id="x"), {"id_scope": "context d"}),
        (gold("g", "yes", "d", id="x"), {"id_scope": "streamctx:0000000000000000"}),
        (gold("g", "yes", "d", id="x", id_scope="streamctx:0000000000000000"), {}),
        (label("i", "ann", "yes", "shut", id="x", id_scope="form"), {"id_scope": "form"}),
    ],
    ids=["gold", "prediction", "another scope", "every scope", "gold in every scope", "closed"],
)
def test_reusing_an_id_deletes_nothing_that_the_token_could_not_replace(lead, page, victim, reuse):
    assert not lead.send([victim]).rejected
    lead.declare("shut", closed=True)
    before = list(lead.export())
    assert status_of(page.send, [label("mine", "bob", "no", id="x", **reuse)]) == 403
    assert list(lead.export()) == before


def test_a_label_can_still_be_corrected_and_retracted_by_its_id(lead, page):
    for item in ("wrong item", "right item"):
        assert page.send([label(item, "bob", "no", id="x")]).accepted == 1
    assert [each.item for each in lead.labels()] == ["right item"]
    lead.send([{"op": "retract", "context": "c", "id": "x"}, {"op": "context", "context": "c"}])
    assert not list(lead.labels())


@pytest.mark.parametrize("dating", [{"time": "2020-01-01T00:00:00Z"}, {"time": 1577836800, "backfill": True}])
def test_a_label_cannot_be_backdated_past_an_exclusion(lead, page, dating):
    lead.send([{"op": "exclude", "annotator": "bob", "since": time.time() - 60}, {"op": "context", "context": "c"}])
    assert page.send([label("i", "bob", "no", **dating)]).accepted == 1
    assert (len(list(lead.labels())), len(list(lead.labels(excluded=True)))) == (0, 1)


def test_suggestions_do_not_show_which_assigned_items_are_tests(lead, page):
    lead.declare("c", gold_share=0.5)
    lead.send([*items(10), *(gold(f"g{number}", "yes") for number in range(10)), {"op": "context", "context": "c"}])
    assigned = {offer.item for offer in page.assign("bob", context="c")}
    assert any(item.startswith("g") for item in assigned)
    assert assigned <= {offer.item for offer in page.suggest("bob", context="c", limit=100)}


def test_leases_are_short_and_few(lead, page):
    lead.send([*items(300), {"op": "context", "context": "c"}])
    with pytest.raises(DaemonError, match="limit of 3600 seconds"):
        page.assign("bob", lease=30 * 86_400)
    assert len(page.assign("bob", limit=10_000, lease=3600)) == 100
    assert len(lead.assign("ann", limit=10_000, lease=30 * 86_400)) == 300
