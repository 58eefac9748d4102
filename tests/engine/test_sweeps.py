from dataclasses import replace

import numpy as np
import pytest

from streamctx.simulation import STANDARD_LOAD, Crowd, Design
from tests.support.engines import feed, fitted, label, move_of_a_full_sweep, read_case, results


def updated_items(engine):
    total = engine.sweep().items
    while not engine.converged:
        total += engine.sweep().items
    return total


@pytest.mark.parametrize("model", ["robust", "paper"])
@pytest.mark.parametrize("shape", [{}, {"contexts": 4, "annotators": 200}], ids=["sparse", "dense"])
def test_one_new_label_among_100_000_updates_under_a_hundredth_of_the_items(model, shape):
    crowd, engine = Crowd(replace(STANDARD_LOAD, labels=100_060, **shape)), fitted(model=model)
    engine.apply(crowd.events(crowd.assignments[:100_000]))
    assert updated_items(engine) > 20_000
    counts = []
    for one in crowd.assignments[100_000:].batches(1):
        engine.apply(crowd.events(one))
        counts.append(updated_items(engine))
    assert min(counts) >= 1
    assert np.mean(counts) < 0.01 * engine.stats.engine().items
    assert move_of_a_full_sweep(engine) <= 1e-3


@pytest.mark.parametrize("tolerance", [1e-2, 1e-3, 1e-5])
@pytest.mark.parametrize(
    "design", [Design(), Design(classes=6), Design(classes=50), Design(labels_per_item=40), Design(contexts=400)]
)
def test_converged_means_that_a_full_sweep_stays_within_the_tolerance(design, tolerance):
    crowd, engine = Crowd(design), fitted(tolerance=tolerance)
    engine.apply(crowd.events(crowd.assignments))
    assert not engine.converged
    assert move_of_a_full_sweep(engine) > tolerance
    engine.converge()
    assert move_of_a_full_sweep(engine) <= tolerance


@pytest.mark.parametrize("model", ["robust", "paper"])
@pytest.mark.parametrize("case", ["multi/llmbar", "multi/science-binary", "single/web", "single/trec"])
def test_it_means_the_same_on_real_data(datasets, case, model):
    assert move_of_a_full_sweep(fitted(read_case(datasets / case)[0], model=model)) <= 1e-3


def test_small_budgets_bound_each_sweep_and_reach_the_same_result():
    crowd, engine = Crowd(Design(labels=5000)), fitted()
    labels = crowd.messages(crowd.assignments)
    feed(engine, labels, converge=False).sweep(2000)
    while not engine.converged:
        assert engine.sweep(2000).items <= 100
    whole = results(fitted(labels))
    assert max(abs(p.confidence - whole[key].confidence) for key, p in results(engine).items()) < 0.025


def test_a_quiet_context_converges_while_another_has_a_backlog():
    crowd, engine = Crowd(Design(labels=100_000, contexts=1)), fitted()
    engine.apply(crowd.events(crowd.assignments))
    feed(
        engine,
        [label(str(i), f"q{j}", (i + (i * j % 7 == 1)) % 2, "quiet") for i in range(20) for j in range(4)],
        False,
    )
    for _ in range(30):
        engine.sweep(4000)
    assert {card.context: card.converged for card in engine.cards.contexts()} == {"c0": False, "quiet": True}


def test_a_repeated_event_makes_no_work():
    labels = [label("x", "p", "yes", time=1), label("x", "q", "no", time=1)]
    engine = fitted(labels)
    engine.publisher.publish()
    assert feed(engine, labels, converge=False).converged
    assert engine.publisher.publish().updates == []


@pytest.mark.parametrize("model", ["robust", "paper"])
def test_retracting_labels_undoes_their_effect(model):
    crowd = Crowd(Design(labels=2000))
    labels, clean = crowd.messages(crowd.assignments), {"model": model, "tolerance": 1e-5}
    noise = [label(m.item, f"n{at % 3}", "yes", m.context, id="noise", time=5) for at, m in enumerate(labels[:900])]
    engine, expected = fitted([*labels, *noise], **clean), results(fitted(labels, **clean))

    def distance():
        return max(abs(p.probabilities["no"] - expected[key].probabilities["no"]) for key, p in results(engine).items())

    assert distance() > 0.05
    feed(engine, [{"op": "retract", "id": "noise"}])
    assert distance() < 0.002
