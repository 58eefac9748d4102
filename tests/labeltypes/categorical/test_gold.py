import numpy as np
import pytest

from streamctx.engine import Engine
from tests.labeltypes.categorical import oracles
from tests.support.engines import assert_sums_equal_a_recount, feed, fitted, gold, label, results
from tests.support.panels import Panel, judges_with_copies

pytestmark = pytest.mark.usefixtures("ungrouped_copies")


@pytest.mark.parametrize("classes", [["a", "b"], ["a", "b", *map(str, range(100))]], ids=["few", "many"])
def test_gold_pins_an_item_whether_early_late_corrected_or_withdrawn(classes):
    engine = fitted([gold("x", "a")], classes=classes)
    assert (engine.posteriors.get("c", "x").confidence, engine.posteriors.get("c", "x").n_labels) == (1, 0)
    for message, expected in ((label("x", "p", "b"), "a"), (gold("x", "b"), "b"), (gold("x", "a"), "a")):
        posterior = feed(engine, [message]).posteriors.get("c", "x")
        assert (posterior.label, posterior.confidence, posterior.flags[0]) == (expected, 1, "gold")
    posterior = feed(engine, [gold("x", None)]).posteriors.get("c", "x")
    assert (posterior.label, posterior.flags) == ("b", ())


def test_gold_teaches_that_a_minority_is_right():
    rng, labels = np.random.default_rng(0), []
    for i in range(200):
        shared_guess = int(rng.integers(2))
        labels += [label(str(i), "expert", i % 2), label(str(i), "p", shared_guess), label(str(i), "q", shared_guess)]
    engine = fitted(labels)
    assert engine.cards.annotators()[-1].annotator == "expert"
    feed(engine, [gold(str(i), i % 2) for i in range(120)])
    assert engine.cards.annotators()[0].annotator == "expert"
    assert np.mean([engine.posteriors.get("c", str(i)).label == str(i % 2) for i in range(120, 200)]) > 0.9


def fooled_together(items):
    """Everyone agrees, and on three items in ten they are all wrong."""
    truth = np.random.default_rng(0).integers(2, size=items).tolist()
    return [label(str(i), f"{j}-{i % 37}", (truth[i] + (i % 10 < 3)) % 2) for i in range(items) for j in "pqr"], truth


def test_gold_recalibrates_the_other_items():
    labels, truth = fooled_together(2000)
    engine = fitted(labels)

    def confidence():
        return np.mean([p.confidence for p in results(engine).values() if not p.flags])

    assert confidence() > 0.9
    feed(engine, [gold(str(i), truth[i]) for i in np.random.default_rng(1).permutation(2000)[:400].tolist()])
    assert confidence() == pytest.approx(0.7, abs=0.07)


def test_calibration_is_scored_without_the_items_own_gold():
    """Labels are noise, and each annotator gives one: only a leak of the gold could beat chance."""
    rng = np.random.default_rng(0)
    labels = [label(str(i), f"{i}-{j}", int(rng.integers(2))) for i in range(1000) for j in range(2)]
    engine = fitted([*labels, *(gold(str(i), int(rng.integers(2))) for i in range(1000))])
    calibration = engine.cards.contexts()[0].calibration
    assert calibration.n_items == 1000
    assert calibration.accuracy == pytest.approx(0.5, abs=0.05)
    assert calibration.log_loss == pytest.approx(np.log(2), abs=0.01)


def test_the_layer_agrees_with_the_plain_equations():
    panel = judges_with_copies(2, items=400, balance=(0.5, 0.3, 0.2))

    def probabilities(messages):
        found = results(fitted(messages, tolerance=1e-7))
        return np.array([list(found["c", str(item)].probabilities.values()) for item in range(400)])

    said = np.array(list(panel.said.values())).T[:, None] == np.arange(3)[:, None]
    expected = oracles.gold_layer(probabilities(panel.labels()), said, {item: panel.truth[item] for item in range(60)})
    np.testing.assert_allclose(probabilities([*panel.labels(), *panel.gold(range(60))])[60:], expected[60:], atol=2e-3)


def largest_difference(one, other):
    theirs = results(other)
    return max(
        abs(p.probabilities[name] - theirs[key].probabilities[name])
        for key, p in results(one).items()
        for name in p.probabilities
    )


def test_gold_that_trickles_in_ends_where_it_does_in_one_batch_and_withdrawing_it_undoes_it():
    panel = judges_with_copies(2, items=600)
    engine = fitted(panel.labels())
    for message in panel.gold(range(100)):
        feed(engine, [message], converge=False).sweep()
    engine.converge()
    assert largest_difference(engine, fitted([*panel.gold(range(100)), *panel.labels()])) < 0.03
    assert_sums_equal_a_recount(engine)
    feed(engine, [gold(str(item), None) for item in range(100)])
    assert largest_difference(engine, fitted(panel.labels())) < 0.01


def test_gold_of_one_class_in_one_context_and_of_the_other_in_the_next_does_no_harm():
    panels = [Panel(1500, seed=k, context=f"c{k}").add("p", 0.75).add("q", 0.75).add("r", 0.75) for k in (0, 1)]
    known = [np.flatnonzero(panel.truth == k)[:100] for k, panel in enumerate(panels)]
    engine = fitted([m for k, panel in enumerate(panels) for m in (*panel.labels(), *panel.gold(known[k]))])
    for panel, items in zip(panels, known, strict=True):
        assert panel.accuracy(engine, leaving_out=items) > panel.vote_accuracy(leaving_out=items) - 0.03


def test_gold_updates_no_item_of_another_crowd():
    panel = judges_with_copies(2, items=600)
    engine = fitted([*panel.labels(), *(label(str(i), j, i % 2, "apart") for i in range(50) for j in "pq")])
    engine.publisher.publish()
    assert {p.context for p in feed(engine, panel.gold(range(100))).publisher.publish().updates} == {"c"}


@pytest.mark.parametrize("classes", [2, 3])
def test_what_gold_teaches_follows_annotators_to_another_context_unless_trust_is_kept_apart(classes):
    taught = judges_with_copies(2)
    other = judges_with_copies(2, seed=1, context="other", balance=np.full(classes, 1 / classes))
    messages = [*taught.labels(), *taught.gold(range(150)), *other.labels()]
    assert other.accuracy(fitted(messages)) > other.accuracy(fitted(messages, share_trust=False)) + 0.08


def test_among_many_classes_gold_from_another_context_moves_probabilities_though_few_labels():
    taught = judges_with_copies(2, balance=np.full(30, 1 / 30))
    other = judges_with_copies(2, seed=1, context="other", balance=np.full(40, 1 / 40))

    def log_loss(messages):
        found = results(fitted([*taught.labels(), *other.labels(), *messages]))
        return -np.mean([np.log(found["other", str(i)].probabilities[str(true)]) for i, true in enumerate(other.truth)])

    assert log_loss(taught.gold(range(150))) < 0.7 * log_loss([])


def test_gold_teaches_whom_to_believe_among_many_classes():
    panel = judges_with_copies(2, balance=np.full(40, 1 / 40))
    engine = fitted(panel.labels())
    assert panel.accuracy(engine) < 0.7
    assert panel.accuracy(feed(engine, panel.gold(range(100))), leaving_out=range(100)) > 0.85


def test_a_new_item_is_corrected_by_gold_in_its_first_posterior():
    panel = judges_with_copies(2)
    engine = fitted([*panel.labels(), *panel.gold(range(100))])
    feed(engine, [label("new", name, int(name.startswith("good"))) for name in panel.said], converge=False)
    assert engine.posteriors.get("c", "new").label == "1"


def test_the_corrections_are_kept_over_a_restart_and_nothing_is_published_again():
    panel = judges_with_copies(2, items=600)
    engine = fitted([*panel.labels(), *panel.gold(range(100))])
    engine.publisher.publish()
    restarted = Engine(engine.settings, clock=lambda: 0.0)
    restarted.snapshots.restore(engine.snapshots.take([0]).values())
    assert results(restarted) == results(engine)
    restarted.converge()
    assert restarted.publisher.publish().updates == []
    for ours, theirs in zip(restarted.cards.annotators(), engine.cards.annotators(), strict=True):
        assert (ours.annotator, ours.gold_accuracy, ours.flags) == (
            theirs.annotator,
            theirs.gold_accuracy,
            theirs.flags,
        )
        assert ours.trust == pytest.approx(theirs.trust, abs=0.002)
