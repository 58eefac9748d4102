import random
from dataclasses import replace

import numpy as np
import pytest

from streamctx import Aggregator
from streamctx.config.model import ContextSettings
from streamctx.engine import Engine
from streamctx.evaluation import given_labels
from streamctx.labeltypes.pairwise.metrics import rank_scores, win_rates
from streamctx.simulation import Crowd, Design, Role
from tests.support.engines import (
    assert_sums_equal_a_recount,
    compare,
    events,
    feed,
    fitted,
    gold,
    results,
    with_a_known_spammer,
)

ARENA = Design(type="pairwise", labels=4000, labels_per_item=1, contexts=1, annotators=20, candidates=30, skew=0.5)


def ranked(messages, **settings):
    return fitted(messages, type="pairwise", **settings)


def scores(engine):
    return {key: posterior.label for key, posterior in results(engine).items()}


def order(engine):
    return [posterior.item for posterior in engine.posteriors.ranking("c")[0]]


def coin_tosses(candidates, annotators, count, seed):
    draw, messages = random.Random(seed), []
    for prompt in range(count):
        sides = draw.sample(range(candidates), 2)
        messages.append(compare(*sides, prompt % annotators, draw.choice(sides), prompt=prompt))
    return messages


def test_candidates_have_posteriors_and_matchups_do_not():
    engine = ranked([compare("a", "b", "ann", "a"), compare("c", "b", "ann", "b"), compare("a", "c", "bob", "tie")])
    a, b, c = engine.posteriors.ranking("c")[0]
    assert [(p.item, p.n_labels) for p in (a, b, c)] == [("a", 2), ("b", 2), ("c", 2)]
    assert a.label + b.label + c.label == pytest.approx(0, abs=0.01)
    assert 0.5 < a.stddev < 1
    [card] = engine.cards.contexts()
    assert (card.n_items, card.n_labels, card.n_ignored, card.n_components) == (3, 3, 0, 1)


def test_ties_bring_scores_together():
    wins = [compare("a", "b", who, "a") for who in range(5)]
    ties = [compare("a", "b", who, "TIE") for who in range(5, 15)]
    assert 0 < scores(ranked([*wins, *ties]))["c", "a"] < scores(ranked(wins))["c", "a"] / 2


def test_there_is_one_vote_for_each_annotator_prompt_and_order():
    engine = ranked([compare("a", "b", "ann", "a"), compare("a", "b", "ann", "b"), compare("b", "a", "ann", "b")])
    assert (order(engine), engine.stats.counts().labels) == (["b", "a"], 2)
    feed(engine, [compare("a", "b", "ann", "a", prompt=prompt) for prompt in (1, "1", "long " * 2000, "long " * 2001)])
    assert (order(engine), engine.stats.counts().labels) == (["a", "b"], 5)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (compare("a", "b", "ann", "c"), "`label` 'c' is neither `left` nor `right`"),
        (compare("a", "b", "ann", [1, 2]), "is neither `left` nor `right`"),
        (compare("a", "b", "ann", {"a": 1}), "is neither `left` nor `right`"),
        (compare("a", " a", "ann", "a"), "are the same"),
        (compare("a", None, "ann", "a"), "`right` is missing"),
        (compare("a", "tie", "ann", "tie"), "cannot be named 'tie'"),
        (compare("a", "b\x1fc", "ann", "a"), "control character"),
        (compare("a", "b" * 5000, "ann", "a"), "limit of 4,096"),
        (compare("a", ["b"], "ann", "a"), "`right` must be text or a number"),
        (compare("a", "b", "ann", "a", context="plain"), "need --type pairwise"),
        ({"context": "c", "item": "a", "annotator": "ann", "label": 1}, "`left` is missing"),
        ({"context": "c", "left": "a", "right": "b", "annotator": "ann"}, "`label` is missing"),
        (gold("a", 1200), "in log odds"),
        (gold("a", "best"), "a number"),
    ],
)
def test_a_malformed_comparison_is_rejected_alone(message, cause):
    crowd = Aggregator(contexts={"c": {"type": "pairwise"}})
    [rejection] = crowd.update_many([compare("c", "b", "bob", "c"), message])
    assert rejection.index == 1
    assert cause in rejection.reason
    assert [posterior.item for posterior in crowd.ranking(context="c")] == ["c", "b"]


def test_other_labels_may_still_carry_fields_of_the_same_names():
    crowd = Aggregator(contexts={"c": {"type": "pairwise"}})
    message = {"item": 1, "annotator": "ann", "label": "cat", "left": [3, 4], "right": 7, "prompt": {"text": "Pet?"}}
    assert crowd.update_many([message]) == []
    assert crowd.posterior(1).label == "cat"


def test_the_aggregator_refuses_a_bad_comparison_at_once():
    crowd = Aggregator(type="pairwise")
    crowd.compare(1, 2, "ann", 2.0)
    with pytest.raises(ValueError, match="neither"):
        crowd.compare(1, 2, "bob", 3)
    assert [posterior.item for posterior in crowd.ranking()] == ["2", "1"]


def test_weighing_annotators_beats_counting_them_alike():
    crowd = Crowd(replace(ARENA, spammers=0.3, inverters=0.15))
    engine, plain = (ranked(crowd.messages(crowd.assignments), model=model) for model in ("robust", "vote"))
    ours, alike, by_wins = (
        rank_scores(found, crowd.gold()).kendall_tau
        for found in (scores(engine), scores(plain), win_rates(given_labels(plain)))
    )
    assert ours > max(alike, by_wins) + 0.03


def test_spammers_and_inverters_are_flagged():
    crowd = Crowd(replace(ARENA, labels=8000, skew=0))
    engine = ranked(crowd.messages(crowd.assignments))
    flags = {int(card.annotator[1:]): card.flags for card in engine.cards.annotators()}
    flagged = {role: [flags[who] for who in np.flatnonzero(crowd.role == role)] for role in Role}
    assert set(flagged[Role.HONEST]) == {()}
    assert set(flagged[Role.INVERTER]) == {("inverted",)}
    assert set(flagged[Role.SPAMMER]) == {("spam",)}


def test_the_standard_deviation_covers_the_error():
    crowd = Crowd(replace(ARENA, candidates=200, spammers=0, inverters=0))
    found = results(ranked(crowd.messages(crowd.assignments)))
    covered = [abs(found[key].label - truth) < 1.645 * found[key].stddev for key, truth in crowd.gold().items()]
    assert 0.82 < np.mean(covered) < 0.97


def test_a_known_spammer_is_discounted_on_their_first_comparison():
    engine = with_a_known_spammer(type="pairwise")
    feed(engine, [compare("a", "b", "spammer", "a"), compare("a", "b", "newcomer", "b")])
    assert scores(engine)["c", "b"] > 0.15


def test_comparisons_teach_trust_to_other_contexts_and_other_instances():
    crowd = Crowd(replace(ARENA, context_names=("c",), skew=0))
    spammer = f"a{np.flatnonzero(crowd.role == Role.SPAMMER)[0]}"
    here = fitted(crowd.messages(crowd.assignments), contexts={"c": ContextSettings(type="pairwise")})
    elsewhere = Engine(here.fit.settings, partitions=2)
    elsewhere.exchange.receive(1, here.exchange.export(0))
    for engine in (here, elsewhere):
        votes = (spammer, "cat"), ("newcomer", "dog")  # a tie would go to the first class
        feed(engine, [{"context": "pets", "item": 1, "annotator": who, "label": pet} for who, pet in votes])
        assert engine.posteriors.get("pets", "1").label == "dog"


def test_a_stream_that_begins_with_an_inverter_ends_the_right_way_up():
    crowd = Crowd(replace(ARENA, labels=2000, inverters=0.2, skew=0))
    rows = crowd.assignments
    messages = crowd.messages(rows[np.argsort(crowd.role[rows.annotator] != Role.INVERTER, kind="stable")])
    engine = ranked([])
    for start in range(0, len(messages), 100):
        feed(engine, messages[start : start + 100], converge=False).sweep()
    engine.converge()
    assert scores(engine) == pytest.approx(scores(ranked(messages)), abs=0.03)


def test_a_new_comparison_moves_its_candidates_at_once_and_leaves_most_others_alone():
    crowd = Crowd(replace(ARENA, labels=20_000, candidates=1000, annotators=500, skew=0, context_names=("c",)))
    engine = ranked(crowd.messages(crowd.assignments))
    before, updates = engine.posteriors.get("c", "m001").label, engine.fit.updated.item_updates
    engine.apply(events([compare("m001", "m002", "new", "m001")], engine.settings))
    assert engine.posteriors.get("c", "m001").label > before
    engine.converge()
    assert engine.fit.updated.item_updates - updates < 10_000


def test_candidates_that_nothing_connects_are_counted_and_offered_first():
    engine = ranked([compare(*pair, who, "tie") for pair in ("ab", "bc", "xy") for who in range(5)])
    assert engine.cards.contexts()[0].n_components == 2
    [offer] = engine.assigner.suggest("new", limit=1)
    assert (offer.item, len({offer.left, offer.right} & {"x", "y"})) == (None, 1)
    feed(engine, [compare(offer.left, offer.right, "new", "tie")])
    assert engine.cards.contexts()[0].n_components == 1


def test_close_pairs_are_offered_before_lopsided_ones_and_never_twice():
    labels = [compare(side, "weak", who, side) for side in "ab" for who in range(10)]
    engine = ranked(labels)
    [best] = engine.assigner.suggest("new", limit=1)
    assert {best.left, best.right} == {"a", "b"}
    assert (len(engine.assigner.suggest("new")), len(engine.assigner.suggest("0"))) == (3, 1)


def test_candidates_settle_on_their_standard_deviation_and_are_then_not_offered():
    labels = [compare("a", "b", who, "tie") for who in range(30)]
    assert {p.status for p in results(ranked(labels)).values()} == {"open"}
    engine = ranked(labels, stddev=0.5)
    assert ({p.status for p in results(engine).values()}, engine.assigner.suggest("new")) == ({"settled"}, [])


def test_retracting_a_comparison_or_a_whole_candidate_leaves_tombstones():
    engine = ranked([compare(*pair, "ann", pair[0]) for pair in ("ab", "bc", "cd", "de")])
    engine.publisher.publish()
    feed(engine, [{"op": "retract", "context": "c", "left": "e", "right": "d", "annotator": "ann"}])
    assert [message.item for message in engine.publisher.publish().updates if hasattr(message, "deleted")] == ["e"]
    feed(engine, [{"op": "retract", "context": "c", "item": "b"}])
    assert {message.item for message in engine.publisher.publish().updates if hasattr(message, "deleted")} == {"a", "b"}
    assert order(engine) == ["c", "d"]
    assert order(feed(engine, [compare("b", "c", "ann", "b")])) == ["b", "c", "d"]
    assert_sums_equal_a_recount(engine)


def test_a_gold_comparison_outweighs_a_few_labels_and_grades_their_annotators():
    engine = ranked([compare("a", "b", "ann", "a"), compare("a", "b", "bob", "a"), compare("a", "b", "cleo", "b")])
    feed(engine, [compare("b", "a", None, "b", op="gold")])
    assert order(engine) == ["b", "a"]
    assert {card.annotator: card.gold_accuracy.mean for card in engine.cards.annotators()} == {
        "ann": 0,
        "bob": 0,
        "cleo": 1,
    }


def test_a_gold_score_anchors_the_scale_until_it_is_withdrawn():
    labels = [compare("a", "b", who, "a") for who in range(5)]
    engine = feed(ranked(labels), [gold("b", 3)])
    a, b = engine.posteriors.ranking("c")[0]
    assert (b.label, b.stddev, b.status, b.flags) == (3, 0, "settled", ("gold",))
    assert a.label > 3.5
    assert scores(feed(engine, [gold("b", None)])) == pytest.approx(scores(ranked(labels)), abs=0.01)


def test_a_snapshot_keeps_candidates_revisions_and_opens_under_another_type():
    engine = ranked([compare("a", "b", "ann", "a")])
    engine.publisher.publish()
    same, other = Engine(engine.settings, clock=lambda: 0.0), Engine(fitted().fit.settings)
    for new in (same, other):
        new.snapshots.restore(engine.snapshots.take([0]).values())
    assert (results(same), same.publisher.publish().updates) == (results(engine), [])
    assert [(message.item, message.deleted) for message in other.publisher.publish().updates] == [
        ("a", True),
        ("b", True),
    ]
    assert other.stats.counts().ignored == 1


@pytest.mark.parametrize(("candidates", "annotators", "seed"), [(10, 1, 0), (10, 1, 2), (2, 4, 2), (2, 1, 0)])
def test_the_fit_comes_to_rest_where_candidates_are_equally_good(candidates, annotators, seed):
    engine = feed(ranked([]), coin_tosses(candidates, annotators, 500, seed), converge=False)
    for _ in range(300):
        engine.sweep()
    assert engine.converged
    assert all(abs(posterior.label) < 2 * posterior.stddev < 1 for posterior in results(engine).values())


@pytest.mark.parametrize("seed", range(4))
def test_slopes_do_not_oscillate_where_comparisons_are_few_and_random(seed):
    engine = feed(ranked([]), coin_tosses(30, 3, 300, seed), converge=False)
    for _ in range(100):
        engine.sweep()
    assert engine.converged


@pytest.mark.parametrize(("annotators", "count", "seed"), [(2, 20, 1), (2, 20, 24), (3, 50, 3), (3, 50, 4)])
def test_scores_do_not_oscillate_between_two_equal_candidates(annotators, count, seed):
    engine = feed(ranked([]), coin_tosses(2, annotators, count, seed), converge=False)
    for _ in range(100):
        engine.sweep()
    assert engine.converged


def test_a_fit_in_single_precision_is_near_one_in_double_precision():
    crowd = Crowd(ARENA)
    single, double = (ranked(crowd.messages(crowd.assignments), tolerance=tolerance) for tolerance in (1e-4, 1e-7))
    assert scores(single) == pytest.approx(scores(double), abs=1e-3)


def test_a_comparison_does_not_confirm_itself():
    [card] = ranked(coin_tosses(2000, 1, 1000, seed=0)).cards.annotators()
    assert card.accuracy.mean < 0.65


def test_a_judges_bias_toward_the_left_is_on_their_cards_and_not_in_the_scores():
    draw, messages = random.Random(0), []
    for prompt in range(3000):
        sides = ("a", "b") if draw.random() < 0.9 else ("b", "a")
        for judge, of_left in (("fair", 0.5), ("leftish", 0.73), ("rightish", 0.38)):
            messages.append(compare(*sides, judge, sides[draw.random() > of_left], prompt=prompt))
    engine = ranked(messages)
    biases = {(card.annotator, card.context): card.side_bias for card in engine.cards.annotators(detail=True)}
    expected = {"fair": 0, "leftish": 1, "rightish": -0.5}
    assert biases == pytest.approx({(name, c): bias for name, bias in expected.items() for c in (None, "c")}, abs=0.15)
    assert all(abs(each.label) < 2 * each.stddev for each in results(engine).values())


def test_a_table_with_every_winner_on_the_left_is_ranked_as_one_with_sides_at_random():
    draw, winners_first, at_random = random.Random(0), [], []
    for prompt in range(2000):
        sides = draw.sample(range(6), 2)
        winner, loser = sides if draw.random() < 1 / (1 + 1.5 ** (sides[1] - sides[0])) else sides[::-1]
        winners_first.append(compare(winner, loser, prompt % 3, winner, prompt=prompt))
        at_random.append(compare(*sides, prompt % 3, winner, prompt=prompt))
    assert scores(ranked(winners_first)) == pytest.approx(scores(ranked(at_random)), abs=0.02)


def test_two_candidates_that_never_change_sides_are_not_told_apart():
    draw = random.Random(0)
    engine = ranked([compare("a", "b", "ann", "ab"[draw.random() > 0.6], prompt=prompt) for prompt in range(2000)])
    assert {(each.rank.low, each.rank.high) for each in results(engine).values()} == {(1, 2)}


def test_offers_put_each_candidate_on_either_side():
    engine = ranked([compare(*pair, who, "a") for pair in ("ab", "ba") for who in range(5)])
    on_the_left = [engine.assigner.suggest(f"new{number}")[0].left for number in range(60)]
    assert 20 <= on_the_left.count("a") <= 40


def test_a_rank_is_published_again_when_another_candidate_changes_it():
    def duels(winner, loser):
        return [compare(*pair, who, winner) for pair in ((winner, loser), (loser, winner)) for who in range(30)]

    engine = ranked([*duels("a", "b"), gold("a", 1), gold("b", -1)])
    assert [(each.rank.low, each.rank.high) for each in engine.publisher.publish().updates] == [(1, 1), (2, 2)]
    updates = feed(engine, [gold("best", 5)]).publisher.publish().updates
    assert {each.item: each.rank.low for each in updates} == {"best": 1, "a": 2, "b": 3}
    updates = feed(engine, [gold("best", None)]).publisher.publish().updates
    assert {each.item: each.rank.low for each in updates if each.item != "best"} == {"a": 1, "b": 2}


def test_a_large_context_inverts_its_hessian_again_only_once_a_candidate_is_known_differently(monkeypatch):
    messages = coin_tosses(candidates=6, annotators=5, count=6000, seed=0)
    engine, inverted, invert = ranked(messages), [], np.linalg.inv
    monkeypatch.setattr(np.linalg, "inv", lambda hessians: inverted.append(hessians) or invert(hessians))
    feed(engine, [messages[0] | {"prompt": "another"}])
    assert inverted == []
    opponent = messages[0]["left"]
    one_sided = [compare("new", opponent, "newcomer", ("new", opponent)[n % 2], prompt=n) for n in range(100)]
    streamed, at_once = results(feed(engine, one_sided)), results(ranked([*messages, *one_sided]))
    assert streamed["c", "new"].stddev == pytest.approx(at_once["c", "new"].stddev, rel=0.02)
    assert streamed["c", "new"].stddev > 0.4  # its 100 labels alone would give 0.2
