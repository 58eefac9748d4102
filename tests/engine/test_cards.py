import numpy as np
import pytest

from streamctx.messages import AnnotatorCard
from streamctx.simulation import Crowd, Design, Role
from tests.support.engines import feed, fitted, label, results


def crowd_and_engine(**design):
    crowd = Crowd(Design(**design))
    return crowd, fitted(crowd.messages(crowd.assignments), type=crowd.design.type)


@pytest.mark.parametrize("classes", [2, 40])
def test_spammers_and_inverters_are_flagged_and_good_annotators_are_not(classes):
    crowd, engine = crowd_and_engine(labels=30_000, classes=classes, skew=0, inverters=0.1)
    flags = {card.annotator: card.flags for card in engine.annotator_cards()}
    for j, role in enumerate(crowd.role):
        if role == Role.SPAMMER:
            assert flags[f"a{j}"] == ("spam",)
        elif crowd.skill[j] > 0 and role == Role.INVERTER:
            assert flags[f"a{j}"] in ([("inverted",)] if classes == 2 else [("inverted",), ("spam",)])
        elif crowd.skill[j] > 0:
            assert flags[f"a{j}"] == ()


def test_a_flag_waits_for_evidence():
    engine = fitted([label(str(i), j, i % 2) for i in range(100) for j in "pqr"])
    seen = []
    for first, last in ((0, 10), (10, 60)):
        feed(engine, [label(str(i), "liar", 1 - i % 2) for i in range(first, last)])
        seen.append(engine.annotator_cards(annotator="liar")[0].flags)
    assert seen == [(), ("inverted",)]


def test_expertise_is_given_by_class_with_an_interval_that_narrows():
    def card(items):
        labels = [label(str(i), j, "ab"[i % 2]) for i in range(items) for j in "pqrs"]
        labels += [label(str(i), "biased", "b" if i % 4 == 1 else "a") for i in range(items)]
        return fitted([*labels, label("x", "biased", None)]).annotator_cards(annotator="biased", context="c")[0]

    few, many = card(20), card(800)
    assert (many.n_labels, many.n_skips) == (800, 1)
    assert many.expertise["b"].low < 0.5 < many.expertise["b"].high < 0.9 < many.expertise["a"].low
    assert many.accuracy.mean == pytest.approx(0.75, abs=0.03)
    assert many.accuracy.high - many.accuracy.low < (few.accuracy.high - few.accuracy.low) / 3


def test_a_real_valued_card_gives_bias_and_noise_in_the_contexts_units():
    rng = np.random.default_rng(0)
    offsets = {"p": 0, "q": 0, "r": 0, "s": 0, "t": 0, "high": 600}
    labels = [label(str(i), j, 1000.0 * i + b + rng.normal(0, 200)) for i in range(300) for j, b in offsets.items()]
    cards = {card.annotator: card for card in fitted(labels, type="scalar").annotator_cards(context="c")}
    assert cards["high"].bias - cards["p"].bias == pytest.approx(600, rel=0.1)
    assert cards["high"].noise == pytest.approx(200, rel=0.25)


def test_exclusion_removes_past_and_future_labels_and_inclusion_restores_them():
    engine = fitted([label("x", "p", "yes"), label("x", "q", "no"), {"op": "exclude", "annotator": "q"}])
    feed(engine, [label("y", "q", "no", "other")])
    assert engine.standing() == [("c", "x", "p", "yes")]
    assert engine.annotator_cards(annotator="q")[0].flags == ("excluded",)
    assert len(feed(engine, [{"op": "include", "annotator": "q", "context": "other"}]).standing()) == 2
    assert len(feed(engine, [{"op": "include", "annotator": "q"}]).standing()) == 3


def test_a_context_card_counts_and_ranks_difficulty():
    rng, labels = np.random.default_rng(0), []
    for context, skill in (("easy", 0.95), ("hard", 0.7)):
        labels += [
            label(str(i), j, int((i % 4 == 0) == (rng.random() < skill)), context) for i in range(400) for j in "pqrst"
        ]
    easy, hard = fitted([*labels, label("x", "u", None, "easy")]).context_cards()
    assert (easy.n_items, easy.n_labels, easy.n_skips, easy.n_annotators, easy.converged) == (400, 2000, 1, 5, True)
    assert (easy.difficulty, hard.difficulty) == pytest.approx((0.05, 0.3), abs=0.05)
    assert (easy.agreement, hard.agreement) == pytest.approx((0.905, 0.58), abs=0.03)
    assert easy.class_balance == pytest.approx({"0": 0.75, "1": 0.25}, abs=0.03)


@pytest.mark.parametrize("kind", ["categorical", "scalar"])
def test_every_card_is_returned_once_and_again_only_when_it_moves(kind):
    _, engine = crowd_and_engine(labels=3000, annotators=10, type=kind)

    def changed():
        cards = []
        while batch := engine.changed_cards(7, {0}):
            assert len(batch) <= 7
            cards += batch
        return sorted((card.annotator if isinstance(card, AnnotatorCard) else "", card.context or "") for card in cards)

    assert len(changed()) == 10 + 10 * 4 + 4
    assert changed() == []
    feed(engine, [label("i0", "new", None, "c0")])
    assert changed() == [("", "c0"), ("new", ""), ("new", "c0")]


def test_suggestions_are_open_unlabelled_and_ranked():
    _, engine = crowd_and_engine(labels=1500, labels_per_item=3)
    posteriors, suggestions = results(engine), engine.suggest("a1", limit=1000)
    expected = {key for key, p in posteriors.items() if p.status == "open" and "a1" not in engine.labels_of(*key)}
    assert {(s.context, s.item) for s in suggestions} == expected
    assert [s.gain for s in suggestions] == sorted((s.gain for s in suggestions), reverse=True)
    assert posteriors[suggestions[0].context, suggestions[0].item].confidence < 0.65
    assert feed(engine, [{"op": "exclude", "annotator": "a1"}]).suggest("a1") == []


@pytest.mark.parametrize("design", [{}, {"classes": 40}, {"type": "scalar"}])
def test_suggestions_use_trust_from_other_contexts(design):
    crowd, engine = crowd_and_engine(labels=8000, skew=0, inverters=0, **design)
    values = [1.0, 4.0, 2.0, 9.0] if "type" in design else ["x", "y", "y", "x"]
    feed(engine, [label(str(at // 2), f"other{at % 2}", value, "new") for at, value in enumerate(values)])
    best = int(np.argmax(crowd.skill * (crowd.role == Role.HONEST)))
    good, stranger, spammer = (
        engine.suggest(name, context="new")[0].gain
        for name in (f"a{best}", "stranger", f"a{list(crowd.role).index(Role.SPAMMER)}")
    )
    assert good > stranger > spammer >= 0
