import numpy as np
import pytest
from msgspec.structs import replace

from streamctx.simulation import Crowd, Design
from tests.support.engines import feed, fitted, gold, label, results


def crowd_of(kind, **design):
    crowd = Crowd(Design(**{"labels": 3000, "contexts": 1, "type": kind, "inverters": 0} | design))
    return crowd.messages(crowd.assignments), crowd.gold()


def errors(engine, truth):
    posteriors = results(engine)
    return np.array([np.subtract(p.label, truth[key]) for key, p in posteriors.items()]), posteriors


def coverage(engine, truth):
    """Return the share of the items with no gold whose truth is within 1.96 standard deviations."""
    error, posteriors = errors(engine, truth)
    stddev = np.array([p.stddev for p in posteriors.values()])
    return np.mean((np.abs(error) < 1.96 * stddev)[stddev > 0])


@pytest.mark.parametrize("kind", ["scalar", "vector"])
def test_it_beats_the_mean_and_its_intervals_cover(kind):
    labels, truth = crowd_of(kind)
    error, _ = errors(engine := fitted(labels, type=kind), truth)
    assert error.std() < 0.8 * errors(fitted(labels, type=kind, model="vote"), truth)[0].std()
    assert coverage(engine, truth) > 0.9
    known = [gold(item, np.asarray(value).tolist(), context) for (context, item), value in list(truth.items())[:100]]
    assert 0.9 < coverage(feed(engine, known), truth) < 0.99  # gold has shown that the errors are independent


@pytest.mark.parametrize("annotators", [3, 10, 30])
def test_intervals_cover_where_annotators_share_a_part_of_their_error(annotators):
    rng = np.random.default_rng(0)
    truth = rng.normal(0, 3, 400)
    said = truth + rng.normal(0, 0.6, 400) + rng.normal(0, 1, (annotators, 400))
    engine = fitted([label(item, who, float(value)) for (who, item), value in np.ndenumerate(said)], type="scalar")
    assert 0.9 < coverage(engine, {("c", str(item)): value for item, value in enumerate(truth)}) < 0.99


@pytest.mark.parametrize("scale", [20, 2, 0.2])
def test_a_judge_on_another_scale_hardly_moves_the_items_of_others(scale):
    rng = np.random.default_rng(0)
    truth = rng.integers(1, 6, 200)
    said = (truth + rng.normal(0, 0.6, (4, 200))).round().clip(1, 5)
    labels = [label(item, who, float(value)) for (who, item), value in np.ndenumerate(said)]
    clean = results(fitted(labels, type="scalar"))
    found = results(fitted([*labels, *(label(i, "odd", scale * float(truth[i])) for i in range(100))], type="scalar"))
    assert max(abs(found["c", str(i)].label - clean["c", str(i)].label) for i in range(100, 200)) < 0.13


def test_the_vote_is_the_plain_mean():
    posterior = fitted([label("x", "p", 1.0), label("x", "q", 4.0)], type="scalar", model="vote").posteriors.get(
        "c", "x"
    )
    assert (posterior.label, posterior.stddev) == (2.5, 1.5)


@pytest.mark.parametrize("wild", [1e9, -1e99])
def test_a_wild_value_moves_nothing(wild):
    labels, _ = crowd_of("scalar")
    clean = results(fitted(labels, type="scalar"))
    engine = fitted([label("i0", "a1000", wild, "c0"), label("lone", "a1", wild, "c0")], type="scalar")
    for start in range(0, len(labels), 250):
        feed(engine, labels[start : start + 250])
    found = results(engine)
    assert max(abs(found[key].label - p.label) / p.stddev for key, p in clean.items()) < 0.2


def test_an_item_whose_labels_all_disagree_widely_gets_a_wide_stddev():
    labels, _ = crowd_of("scalar", labels=1000, spammers=0)
    usual = np.median([p.stddev for p in results(fitted(labels, type="scalar")).values()])
    disputed = [label("disputed", f"a{who}", 1000 * usual * (who - 2), "c0") for who in range(5)]
    assert results(fitted([*labels, *disputed], type="scalar"))["c0", "disputed"].stddev > 100 * usual


def test_a_wild_first_label_is_outvoted_by_the_next_two():
    engine = fitted(type="scalar")
    for annotator, value in zip("pqr", (1e9, 5, 6), strict=True):
        feed(engine, [label("x", annotator, value)])
    assert engine.posteriors.get("c", "x").label == pytest.approx(5.5)


@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e-9), (0, 1e9)])
def test_units_change_neither_the_result_nor_trust(shift, scale):
    labels, _ = crowd_of("scalar", contexts=2, labels=1000)
    moved = [replace(m, label=shift + scale * m.label) if m.context == "c0" else m for m in labels]
    plain, other = fitted(labels, type="scalar"), fitted(moved, type="scalar")
    before, after = plain.posteriors.get("c0", "i0"), other.posteriors.get("c0", "i0")
    assert ((after.label - shift) / scale, after.stddev / scale) == pytest.approx(
        (before.label, before.stddev), rel=1e-3
    )
    np.testing.assert_allclose(other.stats.engine().trust, plain.stats.engine().trust, atol=1e-3)


def test_a_first_label_is_not_claimed_to_be_exact():
    assert fitted([label("x", "p", 7.0)], type="scalar").posteriors.get("c", "x").stddev > 1


def test_gold_corrects_an_offset_that_the_whole_crowd_shares():
    labels, truth = crowd_of("scalar")
    spread = np.std(list(truth.values()))
    engine = fitted([replace(m, label=m.label + spread) for m in labels], type="scalar")
    assert errors(engine, truth)[0].mean() > 0.8 * spread
    feed(engine, [gold(item, value, context) for (context, item), value in list(truth.items())[:30]])
    assert engine.converged
    assert abs(errors(engine, truth)[0].mean()) < 0.2 * spread


def test_a_context_in_which_every_item_has_gold_converges():
    labels, truth = crowd_of("vector", labels=100, contexts=4)
    engine = fitted([*labels, *(gold(item, list(v), context) for (context, item), v in truth.items())], type="vector")
    assert engine.converged
    assert {key: tuple(p.label) for key, p in results(engine).items()} == truth


@pytest.mark.filterwarnings("error")
def test_values_from_the_smallest_to_the_largest_give_finite_offers_and_cards():
    messages = [label(item, name, value) for item in range(5) for name, value in (("a", 0), ("b", 1e-300))]
    messages += [label(f"large-{item}", name, value) for item in range(3) for name, value in (("a", 0), ("b", 1e100))]
    engine = fitted(messages, type="scalar", model="vote")
    gains = [offer.gain for offer in engine.assigner.suggest("new")]
    assert len(gains) == 8
    assert np.isfinite(gains).all()
    assert 0 <= engine.cards.contexts()[0].difficulty <= 1
