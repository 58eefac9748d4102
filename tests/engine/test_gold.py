import numpy as np
import pytest

from tests.support.engines import feed, fitted, gold, label, results


@pytest.mark.parametrize("classes", [["a", "b"], ["a", "b", *map(str, range(100))]], ids=["few", "many"])
def test_gold_pins_an_item_whether_early_late_corrected_or_withdrawn(classes):
    engine = fitted([gold("x", "a")], classes=classes)
    assert (engine.posterior("c", "x").confidence, engine.posterior("c", "x").n_labels) == (1, 0)
    for message, expected in ((label("x", "p", "b"), "a"), (gold("x", "b"), "b"), (gold("x", "a"), "a")):
        posterior = feed(engine, [message]).posterior("c", "x")
        assert (posterior.label, posterior.confidence, posterior.flags[0]) == (expected, 1, "gold")
    posterior = feed(engine, [gold("x", None)]).posterior("c", "x")
    assert (posterior.label, posterior.flags) == ("b", ())


def test_gold_teaches_that_a_minority_is_right():
    rng, labels = np.random.default_rng(0), []
    for i in range(200):
        shared_guess = int(rng.integers(2))
        labels += [label(str(i), "expert", i % 2), label(str(i), "p", shared_guess), label(str(i), "q", shared_guess)]
    engine = fitted(labels)
    assert engine.annotator_cards()[-1].annotator == "expert"
    feed(engine, [gold(str(i), i % 2) for i in range(120)])
    assert engine.annotator_cards()[0].annotator == "expert"
    assert np.mean([engine.posterior("c", str(i)).label == str(i % 2) for i in range(120, 200)]) > 0.9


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
    calibration = engine.context_cards()[0].calibration
    assert calibration.n_items == 1000
    assert calibration.accuracy == pytest.approx(0.5, abs=0.05)
    assert calibration.log_loss == pytest.approx(np.log(2), abs=0.01)
