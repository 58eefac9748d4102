"""What must hold of every label type in the registry. A new type needs only its entry in `cases`."""

import random
from typing import get_args

import msgspec
import numpy as np
import pytest

from streamctx.core.label_types import LABEL_TYPES, LabelType
from streamctx.engine import Engine
from tests.labeltypes.cases import CASES, numbers
from tests.support.engines import assert_sums_equal_a_recount, events, feed, fitted, move_of_a_full_sweep, results

FINE = 1e-7  # a tolerance at which two fits that should agree do so to `CLOSE`
CLOSE = 2e-3


@pytest.fixture(params=[case for name in LABEL_TYPES for case in CASES[name]], ids=lambda case: case.name)
def case(request):
    return request.param


def assert_same_results(engine, other, slack=CLOSE):
    found, expected = results(engine), results(other)
    assert found.keys() == expected.keys()
    for key, posterior in expected.items():
        assert numbers(found[key]) == pytest.approx(numbers(posterior), abs=slack)
        assert (found[key].n_labels, found[key].votes) == (posterior.n_labels, posterior.votes)


def timed(messages):
    return [msgspec.structs.replace(message, time=1) for message in messages]


def restored(engine):
    new = Engine(engine.settings, clock=lambda: 0.0)
    new.snapshots.restore(engine.snapshots.take([0]).values())
    return new


def bank_bytes(engine):
    return sum(bank.nbytes for bank in engine.fit.banks.values())


def test_the_types_that_settings_accept_are_those_of_the_registry():
    assert get_args(LabelType) == tuple(LABEL_TYPES)


def test_it_matches_its_oracle(case):
    labels = case.labels()
    found, expected = results(fitted(labels, tolerance=1e-8, **case.settings)), case.oracle(case.crowd(), labels)
    assert found.keys() == expected.keys()
    for key, wanted in expected.items():
        assert {name: numbers(found[key])[name] for name in wanted} == pytest.approx(wanted, abs=case.oracle_slack)


@pytest.mark.parametrize("budget", [None, 500])
def test_it_converges_and_then_a_full_sweep_stays_within_the_tolerance(case, budget):
    engine = feed(fitted(**case.settings), [*case.labels(labels=2000), *case.gold(20, labels=2000)], converge=False)
    for _ in range(5000):
        engine.sweep(budget)
        if engine.converged:
            break
    assert engine.converged
    assert move_of_a_full_sweep(engine) <= engine.settings.tolerance
    assert_sums_equal_a_recount(engine)


def test_order_and_repeats_do_not_matter(case):
    messages = [*timed(case.labels()), *case.gold(5)]
    shuffled = random.Random(0).sample(messages * 2, 2 * len(messages))
    engine = feed(fitted(tolerance=FINE, **case.settings), shuffled, converge=False)
    feed(engine, shuffled[::3])
    assert_same_results(engine, fitted(messages, tolerance=FINE, **case.settings))


def test_retraction_undoes(case):
    labels = case.labels(labels=1000)
    noise = [
        msgspec.structs.replace(message, annotator=f"n{at % 3}", label=message.left or other.label, id="noise", time=1)
        for at, (message, other) in enumerate(zip(labels[:100], labels[::7], strict=False))
    ]
    clean = fitted(labels, tolerance=FINE, **case.settings)
    engine = feed(fitted(labels, tolerance=FINE, **case.settings), noise)
    with pytest.raises(AssertionError):
        assert_same_results(engine, clean)
    feed(engine, [{"op": "retract", "id": "noise"}])
    assert_same_results(engine, clean)
    assert_sums_equal_a_recount(engine)


def test_an_item_can_go_while_the_rest_are_fitted(case):
    labels, settings = case.labels(), case.settings | {"tolerance": FINE}
    gone = next(message for message in labels if message.op == "label")
    retraction = {"op": "retract", "context": gone.context, "item": gone.item or gone.left}
    engine = feed(fitted(labels, **settings), [retraction])
    assert (gone.context, retraction["item"]) not in results(engine)
    assert_sums_equal_a_recount(engine)


def test_dump_and_load_in_mid_sweep_change_nothing(case):
    engine = feed(fitted(tolerance=FINE, **case.settings), [*case.labels(), *case.gold(5)], converge=False)
    for _ in range(3):
        engine.sweep(100)
    assert not engine.converged
    new = restored(engine)
    assert results(new) == results(engine)
    assert_sums_equal_a_recount(new)
    new.converge()
    engine.converge()
    assert_same_results(new, engine)


def test_a_snapshot_between_an_exclusion_and_the_next_sweep_keeps_nothing_of_the_excluded(case):
    engine = fitted(case.labels(labels=1000), tolerance=FINE, **case.settings)
    feed(engine, [{"op": "exclude", "annotator": name} for name in ("a0", "a1", "a2")], converge=False)
    new = restored(engine)
    new.converge()
    engine.converge()
    assert_same_results(new, engine)


def test_closing_a_context_frees_its_memory(case):
    kept = case.labels(contexts=1, context_names=("kept",))
    large = case.labels(labels=20_000, contexts=1, context_names=("large",))
    engine = fitted(kept, **case.settings)
    alone = bank_bytes(engine)
    feed(engine, [msgspec.structs.replace(message, id="large", time=1) for message in large])
    assert bank_bytes(engine) > 10 * alone
    feed(engine, [{"op": "retract", "id": "large"}])
    assert bank_bytes(engine) < 1.1 * alone
    assert {context for context, _ in results(engine)} == {"kept"}
    assert_sums_equal_a_recount(engine)


def test_its_memory_is_foreseen(case):
    engine = Engine(fitted(**case.settings).settings, hot_bytes=2**40)
    engine.apply(events(case.labels(labels=5000, contexts=2), engine.settings))
    engine.publisher.publish()
    engine.cards.annotators()
    footprints = engine.fit.footprints
    estimate = footprints.of_context[0].sum() + footprints.of_items(np.arange(engine.fit.graph.items.size))[1].sum()
    assert 0.95 * bank_bytes(engine) < estimate < 3 * bank_bytes(engine)


def resampled(messages, times):
    """Repeat each label of every other annotator, as samples. `times` goes by their number among those."""
    annotators = sorted({message.annotator for message in messages if message.op == "label"})[::2]
    return [
        msgspec.structs.replace(message, sample=sample)
        for message in messages
        for sample in range(times[annotators.index(message.annotator) % 2] if message.annotator in annotators else 1)
    ]


def test_equal_samples_weigh_as_one_label(case):
    labels, settings = case.labels(), case.settings | {"tolerance": FINE}
    if case.name == "many-classes":  # whether a class is rare goes by its labels, unless it is declared
        settings["classes"] = case.crowd().class_names
    once = fitted([*labels, *case.gold(4)], **settings)
    often = fitted([*resampled(labels, times=(9, 2)), *case.gold(4)], **settings)
    for key, posterior in results(once).items():
        assert numbers(results(often)[key]) == pytest.approx(numbers(posterior), abs=CLOSE)
    for ours, theirs in zip(often.cards.contexts(), once.cards.contexts(), strict=True):
        assert ours.n_labels > 2 * theirs.n_labels
        assert (ours.alpha, ours.agreement) == pytest.approx((theirs.alpha, theirs.agreement), abs=CLOSE)
    cards = {card.annotator: card for card in once.cards.annotators()}
    for card in often.cards.annotators():
        expected = cards[card.annotator]
        assert (card.trust, card.flags) == (pytest.approx(expected.trust, abs=0.01), expected.flags)
        assert msgspec.to_builtins(card.accuracy) == pytest.approx(msgspec.to_builtins(expected.accuracy), abs=0.01)


def test_samples_that_differ_can_come_and_go(case):
    first, second = timed(case.labels()), timed(case.labels(seed=case.design.seed + 1))
    answers = {(each.context, each.item, each.left, each.right): each.label for each in second if each.op == "label"}
    again = [
        msgspec.structs.replace(each, label=answers.get(key, each.label), sample="again", id=number)
        for number, each in enumerate(first)
        if each.op == "label" and (key := (each.context, each.item, each.left, each.right))
    ]
    settings = case.settings | {"tolerance": FINE}
    engine = feed(fitted(first, **settings), again)
    assert_sums_equal_a_recount(engine)
    assert_same_results(restored(engine), engine)
    feed(engine, [{"op": "retract", "id": each.id} for each in again])
    assert_sums_equal_a_recount(engine)
    assert engine.standing() == fitted(first, **settings).standing()
