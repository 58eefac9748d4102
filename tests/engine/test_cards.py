import numpy as np
import pytest

from streamctx.core.messages import AnnotatorCard
from streamctx.simulation import Crowd, Design, Role
from tests.support.engines import feed, fitted, gold, label, results
from tests.support.panels import Panel, flagged, judges_with_copies


def crowd_and_engine(**design):
    crowd = Crowd(Design(**design))
    return crowd, fitted(crowd.messages(crowd.assignments), type=crowd.design.type)


@pytest.mark.parametrize("classes", [2, 40])
def test_spammers_and_inverters_are_flagged_and_good_annotators_are_not(classes):
    crowd, engine = crowd_and_engine(labels=30_000, classes=classes, skew=0, inverters=0.1)
    flags = {card.annotator: card.flags for card in engine.cards.annotators()}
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
        seen.append(engine.cards.annotators(annotator="liar")[0].flags)
    assert seen == [(), ("inverted",)]


def test_expertise_is_given_by_class_with_an_interval_that_narrows():
    def card(items):
        labels = [label(str(i), j, "ab"[i % 2]) for i in range(items) for j in "pqrs"]
        labels += [label(str(i), "biased", "b" if i % 4 == 1 else "a") for i in range(items)]
        return fitted([*labels, label("x", "biased", None)]).cards.annotators(annotator="biased", context="c")[0]

    few, many = card(20), card(800)
    assert (many.n_labels, many.n_skips) == (800, 1)
    assert many.expertise["b"].low < 0.5 < many.expertise["b"].high < 0.9 < many.expertise["a"].low
    assert many.accuracy.mean == pytest.approx(0.75, abs=0.03)
    assert many.accuracy.high - many.accuracy.low < (few.accuracy.high - few.accuracy.low) / 3


def test_a_real_valued_card_gives_bias_and_noise_in_the_contexts_units():
    rng = np.random.default_rng(0)
    offsets = {"p": 0, "q": 0, "r": 0, "s": 0, "t": 0, "high": 600}
    labels = [label(str(i), j, 1000.0 * i + b + rng.normal(0, 200)) for i in range(300) for j, b in offsets.items()]
    cards = {card.annotator: card for card in fitted(labels, type="scalar").cards.annotators(context="c")}
    assert cards["high"].bias - cards["p"].bias == pytest.approx(600, rel=0.1)
    assert cards["high"].noise == pytest.approx(200, rel=0.25)


def test_exclusion_removes_past_and_future_labels_and_inclusion_restores_them():
    engine = fitted([label("x", "p", "yes"), label("x", "q", "no"), {"op": "exclude", "annotator": "q"}])
    feed(engine, [label("y", "q", "no", "other")])
    assert engine.standing() == [("c", "x", "p", "yes")]
    assert engine.cards.annotators(annotator="q")[0].flags == ("excluded",)
    assert len(feed(engine, [{"op": "include", "annotator": "q", "context": "other"}]).standing()) == 2
    assert len(feed(engine, [{"op": "include", "annotator": "q"}]).standing()) == 3


def test_a_context_card_counts_and_ranks_difficulty():
    rng, labels = np.random.default_rng(0), []
    for context, skill in (("easy", 0.95), ("hard", 0.7)):
        labels += [
            label(str(i), j, int((i % 4 == 0) == (rng.random() < skill)), context) for i in range(400) for j in "pqrst"
        ]
    easy, hard = fitted([*labels, label("x", "u", None, "easy")]).cards.contexts()
    assert (easy.n_items, easy.n_labels, easy.n_skips, easy.n_annotators, easy.converged) == (400, 2000, 1, 5, True)
    assert (easy.difficulty, hard.difficulty) == pytest.approx((0.05, 0.3), abs=0.05)
    assert (easy.agreement, hard.agreement) == pytest.approx((0.905, 0.58), abs=0.03)
    assert easy.class_balance == pytest.approx({"0": 0.75, "1": 0.25}, abs=0.03)


@pytest.mark.parametrize("kind", ["categorical", "scalar"])
def test_every_card_is_returned_once_and_again_only_when_it_moves(kind):
    _, engine = crowd_and_engine(labels=3000, annotators=10, type=kind)

    def changed():
        cards = []
        while batch := engine.cards.changed(7, {0}):
            assert len(batch) <= 7
            cards += batch
        return sorted((card.annotator if isinstance(card, AnnotatorCard) else "", card.context or "") for card in cards)

    assert len(changed()) == 10 + 10 * 4 + 4
    assert changed() == []
    feed(engine, [label("i0", "new", None, "c0")])
    assert changed() == [("", "c0"), ("new", ""), ("new", "c0")]


def test_large_contexts_and_many_busy_annotators_are_spread_over_slices_that_end_with_the_right_cards():
    _, engine = crowd_and_engine(labels=30_000, annotators=120, contexts=4, skew=0)
    slices = [engine.cards.changed(20, {0})]
    while engine.cards.waiting:
        slices.append(engine.cards.changed(20, {0}))
    contexts = [[card.context for card in cards if not isinstance(card, AnnotatorCard)] for cards in slices]
    assert contexts[0] != [] != contexts[1]
    assert sorted(name for names in contexts for name in names) == ["c0", "c1", "c2", "c3"]
    published = {card.annotator: card.recent_accuracy.mean for cards in slices for card in cards if not card.context}
    current = {card.annotator: card.recent_accuracy.mean for card in engine.cards.annotators()}
    assert published == pytest.approx(current, abs=0.021)


def test_suggestions_are_open_unlabelled_and_ranked():
    _, engine = crowd_and_engine(labels=1500, labels_per_item=3)
    posteriors, suggestions = results(engine), engine.assigner.suggest("a1", limit=1000)
    answered = {(context, item) for context, item, annotator, _ in engine.standing() if annotator == "a1"}
    expected = {key for key, p in posteriors.items() if p.status == "open" and key not in answered}
    assert {(s.context, s.item) for s in suggestions} == expected
    assert [s.gain for s in suggestions] == sorted((s.gain for s in suggestions), reverse=True)
    assert posteriors[suggestions[0].context, suggestions[0].item].confidence < 0.65
    assert feed(engine, [{"op": "exclude", "annotator": "a1"}]).assigner.suggest("a1") == []


@pytest.mark.parametrize("design", [{}, {"classes": 40}, {"type": "scalar"}])
def test_suggestions_use_trust_from_other_contexts(design):
    crowd, engine = crowd_and_engine(labels=8000, skew=0, inverters=0, **design)
    values = [1.0, 4.0, 2.0, 9.0] if "type" in design else ["x", "y", "y", "x"]
    feed(engine, [label(str(at // 2), f"other{at % 2}", value, "new") for at, value in enumerate(values)])
    best = int(np.argmax(crowd.skill * (crowd.role == Role.HONEST)))
    good, stranger, spammer = (
        engine.assigner.suggest(name, context="new")[0].gain
        for name in (f"a{best}", "stranger", f"a{list(crowd.role).index(Role.SPAMMER)}")
    )
    assert good > stranger > spammer >= 0


@pytest.mark.usefixtures("ungrouped_copies")
def test_cards_follow_the_gold():
    panel = judges_with_copies(3)
    engine = fitted(panel.labels())
    assert {card.annotator for card in engine.cards.annotators()[-2:]} == {"good-1", "good-2"}
    assert {(card.n_gold, card.gold_accuracy) for card in engine.cards.annotators()} == {(0, None)}
    cards = feed(engine, panel.gold(range(200))).cards.annotators(detail=True)
    assert {card.annotator for card in cards[:4]} == {"good-1", "good-2"}
    for card in cards:
        right = panel.said[card.annotator] == panel.truth
        assert (card.n_gold, card.gold_accuracy.mean) == (200, pytest.approx(right[:200].mean()))
        assert card.gold_accuracy.high - card.gold_accuracy.low == pytest.approx(0.1, abs=0.03)
        assert card.accuracy.mean == pytest.approx(right.mean(), abs=0.06)


def test_gold_clears_an_expert_who_disagrees_with_a_mistaken_crowd():
    panel = Panel(1000).add("expert", 0.95).add("p", 0.3).add("q", 0.9, following="p").add("r", 0.9, following="p")
    engine = fitted(panel.labels())
    assert flagged(engine, "inverted") == {"expert"}
    assert feed(engine, panel.gold(range(50))).cards.annotators(annotator="expert")[0].flags == ()


@pytest.mark.parametrize("answer", [0, 1, 2])
@pytest.mark.parametrize("shown", ["all", "the other classes"])
def test_someone_who_always_gives_one_class_is_a_spammer(answer, shown):
    panel = Panel(600, balance=(0.6, 0.3, 0.1)).add("p", 0.85).add("q", 0.85).add("r", 0.85)
    panel.said["constant"] = np.where((shown == "all") | (panel.truth != answer), answer, -1)
    assert fitted(panel.labels()).cards.annotators(annotator="constant")[0].flags == ("spam",)


def test_a_label_that_nothing_has_checked_adds_nothing_to_a_card():
    def accuracy(items):
        return fitted([label(str(i), "alone", i % 2) for i in range(items)]).cards.annotators()[0].accuracy

    few, many = accuracy(10), accuracy(2000)
    assert many.mean == pytest.approx(few.mean, abs=0.06)
    assert many.high - many.low > 0.4


@pytest.mark.parametrize("classes", [2, 40])
def test_an_excluded_annotators_card_keeps_their_counts_and_goes_on_counting(classes):
    panel = Panel(100, balance=np.full(classes, 1 / classes)).add("p", 0.9).add("q", 0.9).add("out", 0.6)
    engine = fitted([*panel.labels(), *panel.gold(range(30)), label("skipped", "out", None)])

    def counts(cards):
        return [
            (c.n_labels, c.n_skips, c.n_gold, c.gold_accuracy) for c in cards if getattr(c, "annotator", "") == "out"
        ]

    before = counts(engine.cards.annotators(detail=True))
    assert before[0][:3] == (100, 1, 30)
    assert counts(feed(engine, [{"op": "exclude", "annotator": "out"}]).cards.changed(99, {0})) == before
    assert [c[:3] for c in counts(feed(engine, [label("new", "out", 0)]).cards.changed(99, {0}))] == [(101, 1, 30)] * 2
    assert [c[:3] for c in counts(feed(engine, panel.gold([50])).cards.changed(99, {0}))] == [(101, 1, 31)] * 2
    assert engine.cards.contexts()[0].n_labels == 200


def test_a_real_valued_card_counts_gold_and_has_no_accuracy_on_it():
    labels = [label(str(i), j, i + 0.1 * at) for i in range(10) for at, j in enumerate("pq")]
    engine = fitted([*labels, gold("3", 3.0), {"op": "exclude", "annotator": "q"}], type="scalar")
    assert {(card.n_labels, card.n_gold, card.gold_accuracy) for card in engine.cards.annotators()} == {(10, 1, None)}
