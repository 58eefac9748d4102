"""Annotators who are not independent: `groups`, gold, and the `duplicate` flag."""

import numpy as np
import pytest

from streamctx.core.messages import AnnotatorCard
from streamctx.engine import Engine
from tests.support.engines import feed, fitted, label
from tests.support.panels import Panel, flagged, judges_with_copies

GROUPS = {"weak": ["weak*"]}


@pytest.mark.parametrize("copies", [1, 2, 3, 5])
def test_copies_are_flagged_with_their_partners_and_count_as_one(copies):
    panel = judges_with_copies(copies, seed=copies)
    engine = fitted(panel.labels())
    assert flagged(engine, "duplicate") == {name for name in panel.said if name.startswith("weak")}
    assert engine.stats.engine().flagged["duplicate"] == copies + 1
    weak = sorted(name for name in panel.said if name.startswith("weak"))
    for card in engine.cards.annotators(detail=True):
        assert card.duplicate_of == (sorted({*weak} - {card.annotator}) if card.annotator in weak else None)
    assert panel.accuracy(engine) >= 0.86
    assert panel.accuracy(fitted(panel.labels(), groups=GROUPS)) >= 0.86
    assert panel.accuracy(feed(engine, panel.gold(range(100))), leaving_out=range(100)) >= 0.85


@pytest.mark.parametrize("likeness", [1, 0.95, 0.9])
@pytest.mark.parametrize("balance", [(0.5, 0.5), (0.8, 0.2), (0.025,) * 40], ids=["even", "skewed", "many"])
def test_copies_of_a_judge_who_is_not_on_the_panel_form_one_group(likeness, balance):
    panel = Panel(1000, balance=balance).add("good-1", 0.85).add("good-2", 0.85).add("absent", 0.65)
    for number in range(4):
        panel.add(f"weak-{number}", (1 + likeness) / 2, following="absent")
    del panel.said["absent"]
    assert panel.accuracy(fitted(panel.labels())) > panel.accuracy(fitted(panel.labels(), groups=GROUPS)) - 0.005


def test_copies_count_as_one_in_a_stream_after_a_restart_and_until_one_is_excluded():
    panel, engine = judges_with_copies(1, items=1000), fitted()
    labels = sorted(panel.labels(), key=lambda message: int(message["item"]))
    for start in range(0, len(labels), 40):
        feed(engine, labels[start : start + 40], converge=False).sweep(500)
    engine.converge()
    assert panel.accuracy(engine) >= 0.86
    restarted = Engine(engine.settings, clock=lambda: 0.0)
    restarted.snapshots.restore(engine.snapshots.take([0]).values())
    assert panel.accuracy(feed(restarted, [label("0", "new", 1)])) >= 0.86
    assert restarted.cards.annotators(annotator="weak")[0].duplicate_of == ["weak-copy-0"]
    alone = fitted([message for message in labels if message["annotator"] != "weak-copy-0"])
    assert (
        np.mean(panel.answers(feed(engine, [{"op": "exclude", "annotator": "weak-copy-0"}])) == panel.answers(alone))
        > 0.99
    )


@pytest.mark.parametrize("model", ["paper", "vote"])
def test_only_the_default_model_groups_copies(model):
    panel = judges_with_copies(3, items=500)
    assert panel.accuracy(fitted(panel.labels(), model=model)) < 0.7


def test_good_judges_who_are_merely_alike_are_not_grouped():
    panel = Panel(3000).add("best", 0.85).add("p", 0.7).add("q", 0.7).add("r", 0.7).add("kin", 0.9, following="best")
    engine = fitted(panel.labels())
    assert flagged(engine, "duplicate") == {"best", "kin"}
    assert engine.fit.banks["categorical"].common.found_groups is None


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("skills", [(0.97, 0.97, 0.65, 0.7), (1, 1, 0.8, 0.8), (0.95,) * 5, (0.99, 0.99)], ids=str)
@pytest.mark.parametrize("balance", [(0.5, 0.5), (0.9, 0.1), (0.025,) * 40], ids=["even", "skewed", "many"])
def test_independent_experts_are_not_flagged(skills, balance, seed):
    panel = Panel(500, seed=seed, balance=balance)
    for number, skill in enumerate(skills):
        panel.add(f"a{number}", skill)
    assert flagged(fitted(panel.labels()), "duplicate") == set()


def test_experts_beside_copies_and_two_constant_voters_are_not_flagged():
    panel = judges_with_copies(3).add("expert-1", 0.93).add("expert-2", 0.93)
    panel.said |= {"constant-1": np.ones(2000, int), "constant-2": np.ones(2000, int)}
    assert flagged(fitted(panel.labels()), "duplicate") == {name for name in panel.said if name.startswith("weak")}


@pytest.mark.parametrize("balance", [(0.5, 0.5), (0.025,) * 40], ids=["few", "many"])
def test_a_copy_is_found_across_many_small_contexts(balance):
    panels = [judges_with_copies(1, 10, seed=seed, context=f"c{seed}", balance=balance) for seed in range(60)]
    engine = fitted([m for panel in panels for m in panel.labels()], classes=list(map(str, range(len(balance)))))
    assert flagged(engine, "duplicate") == {"weak", "weak-copy-0"}


def test_the_flag_is_published_when_a_copy_joins_and_withdrawn_when_it_is_excluded():
    panel = judges_with_copies(1)
    panel.said["weak-copy-0"][300:] = -1
    engine = fitted([m for m in panel.labels() if m["annotator"] != "weak-copy-0"])

    def published_flags():
        cards = [card for card in engine.cards.changed(100, {0}) if isinstance(card, AnnotatorCard)]
        return [card.flags for card in cards if card.annotator == "weak"]

    assert published_flags() == [(), ()]
    feed(engine, [m for m in panel.labels() if m["annotator"] == "weak-copy-0"])
    assert published_flags() == [("duplicate",)] * 2
    feed(engine, [{"op": "exclude", "annotator": "weak-copy-0"}])
    assert published_flags() == [(), ()]


def test_in_a_large_crowd_no_card_is_published_before_its_annotator_has_been_looked_at():
    panel = Panel(300)
    for number in range(60):
        panel.add(f"a{number}", 0.7)
    engine, rounds = fitted(panel.add("copy", 0.98, following="a59").labels()), []
    while not rounds or engine.cards.waiting:
        rounds.append([card for card in engine.cards.changed(500, {0}) if isinstance(card, AnnotatorCard)])
    assert len(rounds) > 1
    assert {card.flags for cards in rounds for card in cards if card.annotator == "copy"} == {("duplicate",)}


@pytest.mark.parametrize("model", ["robust", "paper", "vote"])
@pytest.mark.parametrize("classes", [2, 200])
def test_a_group_that_agrees_weighs_as_much_as_one_annotator(model, classes):
    labels = [label("x", "p", 0), label("x", "q", 0), *(label("x", f"weak-{number}", 1) for number in range(5))]
    posterior = fitted(labels, groups=GROUPS, model=model, classes=list(map(str, range(classes)))).posteriors.get(
        "c", "x"
    )
    assert (posterior.label, posterior.n_labels, posterior.votes) == ("0", 7, {"0": 2, "1": 5})


def test_a_group_weighs_as_one_among_real_values():
    labels = [label("x", "p", 0.0), *(label("x", f"weak-{number}", 12.0) for number in range(5))]
    assert fitted(labels, groups=GROUPS, type="scalar", model="vote").posteriors.get("c", "x").label == pytest.approx(6)


def test_a_group_counts_once_toward_the_fewest_and_the_most_annotators():
    labels = [label("x", f"weak-{number}", "yes") for number in range(4)]
    rule = {"confidence": 0.6, "min_annotators": 2, "max_annotators": 3, "classes": ["no", "yes"]}
    assert fitted(labels, **rule).posteriors.get("c", "x").status == "settled"
    engine = fitted(labels, groups=GROUPS, **rule)
    assert engine.posteriors.get("c", "x").status == "open"
    assert feed(engine, [label("x", "p", "yes")]).posteriors.get("c", "x").status == "settled"
