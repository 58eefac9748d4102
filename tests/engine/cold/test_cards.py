"""Cards are those of an engine that keeps everything, whichever items and annotators are cold."""

from datetime import datetime

import msgspec
import numpy as np
import pytest

from streamctx.config.model import ContextSettings
from tests.labeltypes.cases import CASES
from tests.projects.support import votes
from tests.projects.test_watching import periods
from tests.support.cold import ROOMY, cold_engine, evict, restarted, wake_all
from tests.support.engines import compare, feed, fitted, gold, label, reports

ALL_CASES = [case for cases in CASES.values() for case in cases]


def flattened(value, path=()):
    if not isinstance(value, dict):
        return {path: value}
    return {key: leaf for name, part in value.items() for key, leaf in flattened(part, (*path, name)).items()}


def context_cards(engine):
    cards = {card.context: msgspec.to_builtins(card) for card in engine.cards.contexts()}
    for measure in ("top_class_ratio", "top_vote_ratio"):
        cards[measure] = engine.stats.contexts(10)[measure]
    return flattened(cards)


def annotator_cards(engine):
    contexts = [None, *(card.context for card in engine.cards.contexts())]
    cards = [card for context in contexts for card in engine.cards.pages.annotators(1000, context=context)]
    return flattened({(card.annotator, card.context): msgspec.to_builtins(card) for card in cards})


def assert_close(cards, expected, slack):
    """Fitted numbers may differ by the slack, and an item on the verge of settling may have the other status."""
    assert cards.keys() == expected.keys()
    for key, value in expected.items():
        if "statuses" in key:
            assert abs(cards[key] - value) <= 1, key
        elif "n_unaudited" in key:  # where the 10 items with other gold lie among cold ones is not kept
            assert abs(cards[key] - value) <= 10, key
        elif np.asarray(value).dtype.kind == "f":
            assert cards[key] == pytest.approx(value, abs=1.1e-6 if "alpha" in key else slack), key
        else:
            assert cards[key] == value, key


def stages(directory, messages, **settings):
    """Yield an engine with part of its items cold, with all, after a restart, with part woken and with all."""
    engine = feed(cold_engine(directory, ROOMY, **settings), messages)
    yield converged(evict(engine, 0.5))
    yield (engine := converged(restarted(engine, directory, **settings)))
    yield converged(evict(engine))
    yield (engine := converged(restarted(engine, directory, **settings)))
    names = [(each.context, each.item) for each in engine.posteriors.page(limit=7)[0]]
    engine.hot_set.waker.items(*zip(*names, strict=True))
    yield converged(engine)
    yield converged(wake_all(engine))
    for report in reports(engine):
        contexts = np.arange(report.block.contexts.size)
        assert not any(len(sums.of(contexts).context) for sums in report.cold_sums.values())


def converged(engine):
    engine.converge()
    return engine


def settings_of(case):
    settings = dict(case.settings)
    contexts = {"*": ContextSettings(type=settings.pop("type", "categorical"))}
    return settings | {"contexts": contexts}


@pytest.mark.parametrize("with_gold", [False, True])
@pytest.mark.parametrize("case", ALL_CASES, ids=lambda case: case.name)
def test_cards_are_the_same_whatever_is_cold(tmp_path, case, with_gold):
    settings = settings_of(case)
    messages = case.labels(labels=1200)
    if with_gold:
        known = case.gold(40, labels=1200)[: 3 if case.name == "pairwise" else None]
        messages += [message | {"sampled": place % 4 > 0} for place, message in enumerate(known)]
    in_memory = fitted(messages, **settings)
    for engine in stages(tmp_path, messages, **settings):
        assert_close(context_cards(engine), context_cards(in_memory), 0.02 if with_gold else 0.005)
        assert_close(annotator_cards(engine), annotator_cards(in_memory), 0.03)


def sampled_ratings(spell, classes=5):
    rng = np.random.default_rng(0)
    return [
        label(item, f"a{annotator}", spell(int(np.clip(truth + rng.integers(-1, 2), 0, classes))), sample=sample)
        for item, truth in enumerate(rng.integers(classes, size=2 * classes + 80).tolist())
        for annotator in rng.choice(6, rng.integers(1, 4), replace=False)
        for sample in range(rng.integers(1, 4))
    ]


@pytest.mark.parametrize(
    ("label_type", "messages"),
    [
        ("categorical", [*sampled_ratings(str), label(0, "a9", "typo")]),
        ("categorical", sampled_ratings(str, classes=40)),
        ("ordinal", sampled_ratings(int)),
        ("ordinal", sampled_ratings(int, classes=200)),
        ("scalar", sampled_ratings(lambda level: 1e9 + level / 10)),
        ("scalar", sampled_ratings(lambda level: 0.1)),
        ("categorical", sampled_ratings(lambda level: "same")),
    ],
)
def test_alpha_is_exact_with_samples_and_far_from_zero(tmp_path, label_type, messages):
    settings = {"contexts": {"c": ContextSettings(type=label_type)}}
    [expected] = fitted(messages, **settings).cards.contexts()
    for engine in stages(tmp_path, messages, **settings):
        [(report, _)] = engine.fit.reports(context := engine.fit.graph.contexts.find(["c"]))
        alpha = np.nan if expected.alpha is None else expected.alpha
        assert report.alpha(context)[0] == pytest.approx(alpha, abs=1e-6, nan_ok=True)  # which no cache can give


def test_a_retracted_outlier_leaves_nothing_in_alpha(tmp_path):
    settings, messages = {"contexts": {"c": ContextSettings(type="scalar")}}, sampled_ratings(float)
    outlier = [label("far", "a0", 1e14), label("far", "a1", 3.0)]
    engine = evict(feed(cold_engine(tmp_path, ROOMY, **settings), messages + outlier))
    feed(engine, [{"op": "retract", "context": "c", "item": "far"}])
    assert engine.cards.contexts()[0].alpha == fitted(messages, **settings).cards.contexts()[0].alpha


def test_alpha_counts_cold_items_again_after_a_refit(tmp_path):
    messages, new_class = sampled_ratings(str), [label(f"new{n}", f"a{n % 3}", "new") for n in range(12)]
    engine = feed(evict(feed(cold_engine(tmp_path, ROOMY), messages)), new_class, converge=False)
    engine.cards.contexts()
    assert converged(engine).cards.contexts()[0].alpha == fitted(messages + new_class).cards.contexts()[0].alpha


SIDES = {"contexts": {"c": ContextSettings(type="pairwise")}}


def chain(name, length):
    return [compare(f"{name}{n}", f"{name}{n + 1}", "a", f"{name}{n}") for n in range(length)]


def test_cold_matchups_and_gold_scores_connect_candidates(tmp_path):
    engine, in_memory = cold_engine(tmp_path, ROOMY, **SIDES), fitted(**SIDES)
    steps = [
        (chain("x", 4) + chain("y", 3) + chain("z", 2) + chain("w", 1), 4),
        ([compare("x0", "x4", "b", "x0")], 4),
        ([compare("x1", "y0", "b", "y0")], 3),
        ([gold("z0", 1.0)], 3),
        ([gold("w1", 0.0)], 2),
        ([compare("z0", "x2", "b", "z0")], 1),
        ([compare("y3", "x4", "b", "y3")], 1),
    ]
    for messages, components in steps:
        assert feed(in_memory, messages).cards.contexts()[0].n_components == components
        assert feed(engine, messages).cards.contexts()[0].n_components == components
        assert evict(engine).cards.contexts()[0].n_components == components
        engine = restarted(engine, tmp_path, **SIDES)
    assert wake_all(engine).cards.contexts()[0].n_components == 1
    assert feed(engine, [{"op": "retract", "context": "c", "item": "x2"}]).cards.contexts()[0].n_components == 2


@pytest.mark.parametrize("remembers_merges", [True, False])
def test_components_follow_groups_that_merge_while_partly_cold(tmp_path, monkeypatch, remembers_merges):
    if not remembers_merges:
        monkeypatch.setattr("streamctx.labeltypes.pairwise.components._MOST_MERGES", 0)
    rng, errors = np.random.default_rng(2), []
    engine, in_memory = cold_engine(tmp_path, ROOMY, **SIDES), fitted(**SIDES)
    for _ in range(20):
        sides = [[f"x{n}" for n in rng.choice(30, 2, replace=False)] for _ in range(5)]
        for each in (engine, in_memory):
            feed(each, [compare(left, right, "a", left) for left, right in sides], converge=False)
        engine = restarted(evict(engine, 0.5), tmp_path, **SIDES)
        errors.append(engine.cards.contexts()[0].n_components - in_memory.cards.contexts()[0].n_components)
    assert errors[-1] == 0
    assert any(errors) != remembers_merges


def test_candidates_that_only_cold_matchups_connect_are_not_offered_as_apart(tmp_path):
    def gain(engine):
        ends = engine.fit.graph.items.find(engine.fit.graph.contexts.find(["c", "c"]), ["x0", "x3"])
        [report] = reports(engine)
        engine.fit.refresh()
        offers = report.offers(ends, engine.fit.annotator_number("new"), ends[:0])
        return offers.gain[np.isin(offers.items, ends) & np.isin(offers.partners, ends)]

    engine = evict(feed(cold_engine(tmp_path, ROOMY, **SIDES), chain("x", 3)))
    engine.hot_set.waker.items(["c", "c"], ["x0", "x3"])
    assert gain(converged(engine)) == pytest.approx(gain(fitted(chain("x", 3), **SIDES)), rel=0.02)


def crowd(items, *, guesses=range(0), copies=range(0), absent=range(0), contexts=1):
    """Return each item's labels. On the items in these ranges `busy` guesses, `copy` copies `a0`, and both are away."""
    rng, by_item = np.random.default_rng(1), []
    for item in range(items):
        truth = int(rng.integers(3))
        names = ["a0", "copy", "busy", *(f"a{n}" for n in 1 + rng.choice(6, 3, replace=False))]
        answers = {name: truth if rng.random() < 0.8 else int(rng.integers(3)) for name in names}
        answers |= {"busy": int(rng.integers(3))} if item in guesses else {}
        answers |= {"copy": answers["a0"]} if item in copies else {}
        more = {"context": f"c{item % contexts}", "time": 1_700_000_000 + item}
        present = [name for name in names if item not in absent or name not in ("busy", "copy")]
        by_item.append([label(item, name, answers[name], **more) for name in present])
    return by_item


def streamed(directory, by_item, hot):
    """Return an engine that has kept about `hot` items in memory, and whose cards nobody has read."""
    engine, step = cold_engine(directory, ROOMY), hot // 2
    for start in range(0, len(by_item), step):
        feed(engine, [message for labels in by_item[start : start + step] for message in labels])
        if engine.fit.graph.items.size > hot:
            evict(engine, 1 - hot / engine.fit.graph.items.size)
    return engine


def findings(engine, by_item):
    names = sorted({message["annotator"] for labels in by_item for message in labels})
    return {(c.annotator, c.context): c for name in names for c in engine.cards.annotators(annotator=name, detail=True)}


def assert_same_findings(engine, by_item, in_memory):
    cards, expected = findings(engine, by_item), findings(in_memory, by_item)
    for key, card in expected.items():
        assert cards[key].flags == card.flags, key
        assert cards[key].recent_accuracy.mean == pytest.approx(card.recent_accuracy.mean, abs=0.02), key
        if card.drifted_since:
            apart = datetime.fromisoformat(cards[key].drifted_since) - datetime.fromisoformat(card.drifted_since)
            assert abs(apart.total_seconds()) <= 20


@pytest.mark.parametrize(
    ("changes", "flagged"),
    [
        (
            {"guesses": range(700, 1000), "copies": range(1000)},
            {"busy": "drifted", "a0": "duplicate", "copy": "duplicate"},
        ),
        (
            {"guesses": range(500, 1000), "copies": range(1000), "absent": range(750, 995), "contexts": 2},
            {"busy": "drifted", "a0": "duplicate", "copy": "duplicate"},
        ),
        ({"guesses": range(400, 600), "copies": range(200)}, {}),
    ],
    ids=["to the end", "away and back", "recovered"],
)
def test_guessing_and_copying_are_flagged_with_a_tenth_of_the_items_in_memory(tmp_path, changes, flagged):
    by_item = crowd(1000, **changes)
    in_memory = fitted([message for labels in by_item for message in labels])
    assert {card.annotator: card.flags[0] for card in in_memory.cards.annotators() if card.flags} == flagged
    engine = streamed(tmp_path, by_item, hot=100)
    assert_same_findings(engine, by_item, in_memory)
    assert_same_findings(evict(engine), by_item, in_memory)

    engine, more = restarted(engine, tmp_path), crowd(1003, **changes)[1000:]
    for each in (engine, in_memory):
        feed(each, [message for labels in more for message in labels])
    assert_same_findings(engine, by_item, in_memory)
    assert_same_findings(converged(wake_all(engine)), by_item, in_memory)


def test_a_change_point_is_found_from_visits_of_a_few_labels_each(tmp_path):
    by_item, engine = crowd(300, guesses=range(180, 300)), cold_engine(tmp_path, ROOMY)
    for start in range(0, 300, 20):
        evict(feed(engine, [message for labels in by_item[start : start + 20] for message in labels]))
    assert [name for (name, context), card in findings(engine, by_item).items() if card.flags and not context] == [
        "busy"
    ]


def test_a_turn_to_lenience_is_found_against_labels_that_are_cold(tmp_path):
    labels = periods((0.7, 0), (0.7, 0.5))[: 4 * 900]
    engine = streamed(tmp_path, [labels[start : start + 4] for start in range(0, len(labels), 4)], hot=400)
    assert {card.annotator for card in engine.cards.annotators() if card.flags} == {"ann"}


def test_cold_candidates_count_in_ranks_and_are_ranked_again_among_many_more(tmp_path):
    engine = evict(feed(cold_engine(tmp_path, ROOMY, **SIDES), [gold(f"old{n}", n) for n in range(4)]))
    feed(engine, [gold("new", 1.5), gold("best", 9)])
    ranks = {each.item: (each.rank.low, each.rank.high) for each in converged(engine).posteriors.page()[0]}
    assert ranks == {name: (at, at) for at, name in enumerate(["best", "old3", "old2", "new", "old1", "old0"], 1)}


def test_an_audit_of_cold_items_goes_to_those_that_came_after_the_last(tmp_path):
    first, later = votes("c", {"p": 0.9, "q": 0.9}, 300), votes("c", {"p": 0.9, "q": 0.9}, 700, first=300)
    engine = evict(feed(cold_engine(tmp_path, ROOMY), first))
    for messages, least in (([], 0), (later, 300)):
        engine = restarted(evict(feed(engine, messages)), tmp_path)
        assert (engine.cards.contexts()[0].n_unaudited, engine.cards.contexts()[0].rates_corrected) == (
            len(messages or first) // 2,
            False,
        )
        drawn = [int(each.item[1:]) for each in engine.assigner.audit("c", 100)]
        assert min(drawn) >= least
        feed(engine, [gold(f"i{item}", ("no", "yes")[item % 2], sampled=True) for item in drawn])
        assert (evict(engine).cards.contexts()[0].n_unaudited, engine.cards.contexts()[0].rates_corrected) == (0, True)
