"""Erasures, and partitions that come and go, in an engine that keeps running."""

import zlib
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamctx.core.events import Events, partition_of
from streamctx.store import erasures
from streamctx.store.formats import envelope
from tests.engine.cold.test_table import WITH_SIDES, other_event, seen
from tests.labeltypes.test_invariants import FINE, assert_same_results, case, timed
from tests.store.test_table import event, thorough
from tests.support.cold import (
    NO_ROOM,
    ROOMY,
    Subscriber,
    assert_nothing_is_left_of_the_cold,
    cold_engine,
    evict,
    paged,
    restarted,
    wake_all,
)
from tests.support.engines import events, feed, fitted, label, results
from tests.support.panels import judges_with_copies

__all__ = ["case"]


def erase(engine, subject, name, subscriber=None, time=10):
    engine.apply(erasures.request(subject, name, time))
    assert engine.erasing.is_due
    for _ in engine.erasing.steps():
        engine.stats.engine(), engine.cards.contexts(), paged(engine), engine.posteriors.page(item="x")
    (subscriber or Subscriber()).hear(engine)
    assert not engine.erasing.is_due
    engine.converge()
    return engine


def all_that_is_stored(engine):
    blobs = (engine.archive._store.get(name) for name in engine.archive.entries)
    parts = (part for data in blobs for part in envelope.unseal(b"SCXC", 3, data)["parts"].values())
    return b"".join([*map(zlib.decompress, parts), *engine.snapshots.take(engine.erasing.done_until).values()])


@pytest.mark.slow
@pytest.mark.parametrize(("subject", "name"), [("annotator", "p"), ("context", "a"), ("context", "sides")])
@thorough
@given(messages=st.lists(event() | other_event(), min_size=8, max_size=40), data=st.data())
def test_an_erasure_leaves_the_table_of_a_run_without_its_subject(subject, name, messages, data):
    messages = [message for message in messages if "id" not in message or message.get(subject, "") != name]
    with TemporaryDirectory() as directory:
        engine = cold_engine(directory, data.draw(st.sampled_from([NO_ROOM, ROOMY])), 3, contexts=WITH_SIDES)
        subscriber = Subscriber().hear(feed(engine, messages[::2]))
        erase(feed(evict(engine), messages[1::2], converge=False), subject, name, subscriber)
        expected = fitted([message for message in messages if message.get(subject) != name], contexts=WITH_SIDES)
        found, wanted = seen(engine), seen(expected)
        assert (found[:2], found[3:]) == (wanted[:2], wanted[3:])
        assert [card for card in found[2] if any(card[1:])] == [card for card in wanted[2] if any(card[1:])]
        assert subscriber.hear(engine).posteriors.keys() == results(expected).keys()
        assert_nothing_is_left_of_the_cold(engine)


@pytest.mark.parametrize("hot_bytes", [NO_ROOM, ROOMY])
@pytest.mark.parametrize("subject", ["annotator", "context"])
def test_an_erasure_leaves_no_trace_of_the_name(tmp_path, subject, hot_bytes):
    engine = cold_engine(tmp_path, hot_bytes, 2, clock=lambda: 1000.0)
    own = {subject: "unwanted"}
    messages = [label(n, name, "yes") | (own if n % 2 and name == "p" else {}) for n in range(40) for name in "pq"]
    feed(
        engine,
        [
            *messages,
            {"op": "exclude", "annotator": "q", "context": "c"} | own,
            {"op": "context", "context": "c", "settings": {"confidence": 0.9}} | own
            if subject == "context"
            else label(0, "r", "no"),
        ],
    )
    engine.assigner.assign(own.get("annotator", "r"), seconds=60)
    feed(evict(engine), [label(1, "s", "no"), label(2, "t", "no") | own])
    assert b"unwanted" in all_that_is_stored(engine)
    assert b"unwanted" not in all_that_is_stored(erase(engine, subject, "unwanted"))


def test_after_an_erasure_the_results_are_those_of_a_run_without_the_annotator(case, tmp_path):
    messages, settings = timed(case.labels(labels=600)), case.settings | {"tolerance": FINE}
    engine = erase(evict(feed(cold_engine(tmp_path, ROOMY, **settings), messages), 0.7), "annotator", "a1")
    wake_all(engine).converge()
    assert_same_results(engine, fitted([each for each in messages if each.annotator != "a1"], **settings))


def test_only_the_partitions_that_predate_an_erasure_lose_the_name(tmp_path):
    first, second = "a", "b"
    assert partition_of(first, 3) != partition_of(second, 3)
    engine = feed(cold_engine(tmp_path, NO_ROOM, 3), [label("old", "p", "yes", context) for context in (first, second)])
    behind = partition_of(first, 3)
    old = engine.snapshots.take([behind])[behind]
    feed(erase(engine, "annotator", "p"), [label("new", "p", "yes", second)])
    engine.drop_partition(behind)
    engine.exchange.forget(behind)
    engine.snapshots.restore([old])
    engine.erasing.done_until[behind] = 0
    list(engine.erasing.steps())
    assert list(results(engine)) == [(second, "new")]


def test_a_partition_leaves_and_returns_while_the_others_stay(case, tmp_path):
    messages = timed(case.labels(labels=600, contexts=2, context_names=("a", "b")))
    engine = evict(feed(cold_engine(tmp_path, ROOMY, 3, **case.settings), [*messages]), 0.7)
    before, moved = results(engine), partition_of("a", 3)
    cards = {card.annotator: card.n_labels for card in engine.cards.annotators()}
    snapshot, size = engine.snapshots.take([moved])[moved], engine.hot_set.nbytes
    engine.drop_partition(moved)
    assert engine.hot_set.nbytes < size
    assert results(engine) == {key: posterior for key, posterior in before.items() if key[0] == "b"}
    assert {card.annotator: card.n_labels for card in engine.cards.annotators()} == cards
    engine.exchange.forget(moved)
    engine.snapshots.restore([snapshot])
    assert results(engine) == before
    assert {card.annotator: card.n_labels for card in engine.cards.annotators()} == cards
    assert_nothing_is_left_of_the_cold(restarted(engine, tmp_path, **case.settings))
    assert_nothing_is_left_of_the_cold(engine)


def test_instances_keep_in_memory_the_annotators_who_are_active_on_any(tmp_path):
    engines = {context: cold_engine(tmp_path / context, ROOMY, 3) for context in "ab"}

    def exchange():
        for _ in range(2):
            for sender, receiver in ("ab", "ba"):
                if data := engines[sender].exchange.export(partition := partition_of(sender, 3)):
                    engines[receiver].exchange.receive(partition, data)

    def labels_on_cards():
        return [engine.cards.annotators(annotator="p")[0].n_labels for engine in engines.values()]

    for context, engine in engines.items():
        engine.apply(Events.concat([events([label(n, "p", "yes", context) for n in range(3)])]))
    exchange()
    for _ in range(2):
        for engine in engines.values():
            evict(engine)
            exchange()
    assert [engine.fit.graph.annotators.size for engine in engines.values()] == [1, 1]
    assert labels_on_cards() == [6, 6]
    feed(engines["a"], [label("again", "p", "yes", "a")])
    exchange()
    assert labels_on_cards() == [7, 7]


def test_a_label_stays_retracted_when_it_moves_to_an_instance_where_its_retraction_is_cold(tmp_path):
    retraction = {"op": "retract", "id": "e1"}
    former = feed(cold_engine(tmp_path / "former", ROOMY, 2), [label("x", "p", "yes", id="e1"), retraction])
    successor = evict(feed(cold_engine(tmp_path / "successor", ROOMY, 2), [retraction]))
    successor.snapshots.restore(former.snapshots.take([0, 1]).values())
    assert successor.standing() == []


def test_an_erased_copy_is_named_on_no_card(tmp_path):
    engine = evict(feed(cold_engine(tmp_path, ROOMY), judges_with_copies(1, items=400).labels()))
    assert engine.cards.annotators(annotator="weak")[0].duplicate_of == ["weak-copy-0"]
    engine.cards.changed(1000, {0})
    erase(engine, "annotator", "weak-copy-0")
    published = [card for _ in range(3) for card in engine.cards.changed(1000, {0})]
    assert {card.duplicate_of for card in published if getattr(card, "annotator", "") == "weak"} == {None}
    assert b"weak-copy-0" not in all_that_is_stored(evict(engine))
