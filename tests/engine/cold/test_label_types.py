"""What must hold of every label type when its items go cold."""

import msgspec
import pytest

from streamctx.config.model import ModelSettings
from streamctx.engine import Engine
from tests.labeltypes.test_invariants import FINE, assert_same_results, case, timed
from tests.support.cold import (
    ROOMY,
    Subscriber,
    assert_nothing_is_left_of_the_cold,
    cold_engine,
    evict,
    paged,
    restarted,
    wake_all,
)
from tests.support.engines import feed, fitted, results

__all__ = ["case"]


def test_a_cold_item_shows_what_it_showed_in_memory(case, tmp_path):
    engine = feed(cold_engine(tmp_path, ROOMY, **case.settings), [*case.labels(), *case.gold(5)])
    before = Subscriber().hear(engine) and paged(engine)
    assert paged(evict(engine, 0.5), 7) == before
    assert paged(evict(engine), 7) == before
    assert paged(restarted(engine, tmp_path, **case.settings)) == before
    assert not engine.publisher.publish().updates


def test_items_that_went_cold_half_fitted_reach_the_same_results_once_woken(case, tmp_path):
    messages = [*timed(case.labels()), *case.gold(5)]
    settings = case.settings | {"tolerance": FINE}
    engine = feed(cold_engine(tmp_path, ROOMY, **settings), messages, converge=False)
    for share in (0.3, 0.6, 1.0):
        engine.sweep(100)
        engine = restarted(evict(engine, share), tmp_path, **settings)
    assert_nothing_is_left_of_the_cold(engine)
    engine.converge()
    assert_same_results(engine, fitted(messages, **settings))


def test_an_exclusion_reaches_cold_items_in_the_background(case, tmp_path):
    messages, exclusion = timed(case.labels(labels=1000)), [{"op": "exclude", "annotator": "a1"}]
    engine = evict(feed(cold_engine(tmp_path, ROOMY, **case.settings), messages))
    subscriber = Subscriber().hear(engine)
    feed(engine, exclusion, converge=False)
    assert engine.hot_set.revision.backlog > 0
    assert not any(card.converged for card in engine.cards.contexts())
    engine = restarted(engine, tmp_path, **case.settings)
    engine.converge()
    assert engine.hot_set.revision.backlog == 0
    expected = {key: p.n_labels for key, p in results(fitted([*messages, *exclusion], **case.settings)).items()}
    assert {key: p.n_labels for key, p in results(engine).items()} == expected
    assert {key: p.n_labels for key, p in subscriber.hear(engine).posteriors.items()} == expected
    assert_nothing_is_left_of_the_cold(engine)


def test_other_settings_refit_the_cold_items(case, tmp_path):
    messages = timed(case.labels())
    engine = evict(feed(cold_engine(tmp_path, ROOMY, **case.settings), messages))
    settings = case.settings | {"tolerance": FINE}
    engine = restarted(engine, tmp_path, **settings)
    assert engine.hot_set.revision.backlog >= len(results(engine)) > 0
    engine.converge()
    assert_same_results(engine, fitted(messages, **settings))
    assert_nothing_is_left_of_the_cold(engine)


@pytest.mark.parametrize("hot_bytes", [0, ROOMY])
def test_a_closed_context_keeps_the_results_of_its_cold_items(case, tmp_path, hot_bytes):
    messages = timed(case.labels(contexts=1, context_names=("c",)))
    engine = evict(feed(cold_engine(tmp_path, hot_bytes, **case.settings), messages))
    feed(engine, [{"op": "context", "context": "c", "closed": True}], converge=False)
    assert not engine.cards.contexts()[0].closed
    engine.converge()
    assert evict(engine).cards.contexts()[0].closed
    frozen = paged(engine)
    feed(engine, [{"op": "exclude", "annotator": name} for name in ("a1", "a2")])
    assert paged(engine) == paged(wake_all(engine)) == frozen
    assert not engine.publisher.waits_to_freeze


def test_memory_is_flat_while_annotators_come_and_go(case, tmp_path):
    engine, sizes, labels = cold_engine(tmp_path, 2**18, **case.settings), [], timed(case.labels(labels=300))

    def renamed(message, turn):
        names = {name: getattr(message, name) for name in ("item", "annotator", "left", "right")}
        changes = {name: f"{value}-{turn}" for name, value in names.items() if value is not None}
        if message.left and message.label in (message.left, message.right):
            changes["label"] = f"{message.label}-{turn}"
        return msgspec.structs.replace(message, **changes)

    unbounded = Engine(ModelSettings(**case.settings))
    for turn in range(24):
        for each in (engine, unbounded):
            feed(each, [renamed(message, turn) for message in labels], converge=False)
        sizes.append(engine.hot_set.nbytes)
    assert max(sizes) <= 2**18 < unbounded.fit.nbytes / 2
    assert engine.fit.graph.annotators.size < unbounded.fit.graph.annotators.size / 2
    assert engine.stats.counts() == unbounded.stats.counts()
