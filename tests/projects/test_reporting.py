"""Krippendorff's alpha, rates, and the audit that corrects them."""

import krippendorff
import numpy as np
import pytest

from benchmarks.cases import load
from benchmarks.projects import rates
from streamctx import Aggregator
from tests.projects.support import votes
from tests.support.engines import gold, label

CROWD = {"ann": 0.9, "bob": 0.8, "cleo": 0.7}


def ratings(levels, seed, annotators=5, items=300):
    """Return a matrix of annotators by items, with gaps, and one value that is rare."""
    rng = np.random.default_rng(seed)
    said = np.clip(rng.integers(levels, size=items) + rng.integers(-1, 2, (annotators, items)), 0, levels - 1)
    said = np.where(rng.random(said.shape) < 0.45, np.nan, said**2)
    said[:2, 0] = 2
    return said


def as_labels(matrix, context):
    return [label(int(item), int(who), matrix[who, item], context) for who, item in np.argwhere(~np.isnan(matrix))]


@pytest.mark.parametrize(
    ("kind", "level", "levels"),
    [
        *(("categorical", "nominal", levels) for levels in (2, 5, 40)),
        *(("ordinal", "ordinal", levels) for levels in (5, 120)),
        ("scalar", "interval", 9),
    ],
)
def test_alpha_equals_the_krippendorff_packages(kind, level, levels):
    crowd, matrices = Aggregator(type=kind), {f"c{seed}": ratings(levels, seed) for seed in range(3)}
    for context, matrix in matrices.items():
        assert not crowd.update_many(
            [*as_labels(matrix, context), label(1, "skips", None, context), gold(2, 0, context)]
        )
    if kind != "scalar":
        crowd.predict(3, "model", {0: 0.5, 1: 0.5}, context="c0")
    crowd.contexts()
    crowd.exclude(4, context="c1")
    matrices["c1"] = matrices["c1"][:4]
    expected = [krippendorff.alpha(matrix, level_of_measurement=level) for matrix in matrices.values()]
    assert [card.alpha for card in crowd.contexts()] == pytest.approx(expected, abs=1e-6)


def test_alpha_goes_by_the_declared_order_and_is_absent_where_it_is_undefined():
    names, matrix = {0: "low", 1: "mid", 2: "odd", 4: "high"}, ratings(3, 0)
    crowd = Aggregator()
    crowd.declare("levels", type="ordinal", classes=list(names.values()))
    crowd.declare("same", type="scalar")
    crowd.update_many(message | {"label": names[message["label"]]} for message in as_labels(matrix, "levels"))
    crowd.update_many(
        [label("i", "ann", "yes", "alone"), *(label(i, who, 0.1, "same") for i in range(9) for who in CROWD)]
    )
    expected = pytest.approx(krippendorff.alpha(matrix, level_of_measurement="ordinal"), abs=1e-6)
    assert [card.alpha for card in crowd.contexts()] == [None, expected, None]


def assert_honest(found):
    assert found.covered >= 0.85
    assert found.width <= found.width_of_gold_alone


@pytest.mark.parametrize("name", ["multi/llmbar", "single/rte"])
@pytest.mark.slow
def test_sampled_gold_gives_an_interval_that_covers_the_true_rate_on_real_data(datasets, name):
    assert_honest(rates.coverage(load(datasets / name), draws=200))


@pytest.mark.slow
@pytest.mark.parametrize(("model", "draws"), [("robust", 200), ("paper", 400), ("vote", 100)])
def test_it_does_so_too_where_judges_share_a_bias(model, draws):
    found = rates.coverage(rates.biased_panel(), draws, model=model)
    assert_honest(found)
    assert abs(found.uncorrected.mean - found.truth) > 0.1


def test_it_does_so_for_a_rare_class_and_from_a_small_sample():
    assert rates.coverage(rates.biased_panel(rate=0.98), 100, model="vote").covered >= 0.85
    assert rates.coverage(rates.biased_panel(), 100, sample=10, model="vote").covered >= 0.85


@pytest.mark.parametrize("classes", [3, 40])
def test_only_sampled_gold_corrects_and_gold_on_every_item_leaves_no_doubt(classes, monkeypatch):
    rng = np.random.default_rng(0)
    monkeypatch.setattr(np.random, "default_rng", lambda: rng)  # seeds the audit: a 90% interval may miss
    crowd = Aggregator()
    truth = np.where(rng.random(400) < 0.3, 0, rng.integers(classes, size=400))
    crowd.update_many(
        label(item, who, int(true if rng.random() < right else rng.integers(classes)))
        for item, true in enumerate(truth)
        for who, right in CROWD.items()
    )
    crowd.update_many(gold(int(item), 0) for item in np.flatnonzero(truth == 0)[:50])  # picked for their answer
    [card] = crowd.contexts()
    assert (card.rates_corrected, card.n_sampled) == (False, None)
    for size in (100, 1000):
        for drawn in crowd.audit(context="c", limit=size):
            crowd.gold(drawn.item, int(truth[int(drawn.item)]), context="c", sampled=True)
        [card] = crowd.contexts()
        rate = card.rates["0"]
        assert card.rates_corrected
        assert rate.low - 1e-4 <= np.mean(truth == 0) <= rate.high + 1e-4
    assert (card.n_sampled, rate.low) == (350, rate.high)


def test_an_audit_draws_evenly_from_the_items_that_have_no_gold(clients):
    first, second = clients
    first.send([*votes("c", CROWD, 20), gold("i0", "no"), {"op": "item", "context": "c", "item": "i1", "text": "One"}])
    first.declare("c", confidence=0.9)
    draws = [second.audit("c", limit=5) for _ in range(60)]
    assert {len({each.item for each in drawn}) for drawn in draws} == {5}
    assert {(each.item, each.text) for drawn in draws for each in drawn} == {
        (f"i{number}", "One" if number == 1 else None) for number in range(1, 20)
    }
    assert second.audit("unknown") == []
