"""Intervals cover, an audit stands only for its own items, and `final` waits for skill."""

import csv
import json
from statistics import fmean

import numpy as np
import pytest

from benchmarks.cases import simulated
from benchmarks.honesty import audits, cards, final, leaderboards
from benchmarks.honesty.leaderboards import Arena
from streamctx import Aggregator
from streamctx.cli.commands.demo import CROWD
from streamctx.simulation import Crowd
from tests.projects.support import votes
from tests.support.command import streamctx
from tests.support.engines import gold, label

HONEST = {"ann": 0.9, "bob": 0.9, "cleo": 0.9}
CONSTANT = {"dan": final.ALWAYS_YES, "eve": final.ALWAYS_YES}


def covers(project):
    low, high = project.interval
    return low <= fmean(project.passes) <= high


def test_the_cards_of_the_demo_cover_their_annotators_accuracy():
    checked = cards.check(simulated(Crowd(CROWD)))
    assert checked.coverage >= 0.8
    assert checked.width < 0.35


def test_gold_narrows_a_card_and_its_expertise():
    def widths(known):
        crowd = Aggregator()
        crowd.update_many([*votes("c", HONEST, 600), *(gold(f"i{n}", ("no", "yes")[n % 2]) for n in range(known))])
        [card, *_] = crowd.annotators(context="c")
        return np.array([each.high - each.low for each in (card.accuracy, *card.expertise.values())])

    assert (widths(600) < 0.6 * widths(0)).all()


def test_without_an_audit_a_rate_has_no_interval():
    project = audits.Project(0)
    project.add(300, 0.5, overlooked=0.5)
    assert (project.card.rates_corrected, project.card.n_unaudited) == (False, 300)
    assert {(rate.low, rate.high) for rate in project.card.rates.values()} == {(None, None)}


@pytest.mark.parametrize("is_read_between", [True, False])
def test_an_audit_does_not_vouch_for_later_items_until_it_is_topped_up(is_read_between):
    project = audits.Project(0)
    project.add(500, 0.8, overlooked=0.1)
    project.audit(100)
    if is_read_between:
        assert (project.card.rates_corrected, project.card.n_unaudited) == (True, 0)
    project.add(1500, 0.48, overlooked=0.5)
    assert (project.card.rates_corrected, project.card.n_unaudited, project.interval) == (False, 1500, None)
    drawn = [int(each.item) for each in project.crowd.audit(limit=200)]
    assert min(drawn) >= 500
    project.answer(drawn)
    assert (project.card.rates_corrected, project.card.n_unaudited) == (True, 0)
    assert project.card.rates["pass"].mean == pytest.approx(fmean(project.passes), abs=0.1)


def test_items_that_arrive_while_an_audit_is_being_answered_are_not_covered_by_it():
    project = audits.Project(0)
    project.add(500, 0.8, overlooked=0.1)
    drawn = [int(each.item) for each in project.crowd.audit(limit=100)]
    project.add(1500, 0.48, overlooked=0.5)
    project.answer(drawn)
    assert (project.card.rates_corrected, project.card.n_unaudited) == (False, 1999 - max(drawn))


def test_a_few_later_items_widen_the_interval_by_their_share():
    project = audits.Project(0)
    project.add(950, 0.8, overlooked=0.1)
    project.audit(100)
    low, high = project.interval
    project.add(50, 0.5, overlooked=0.5)
    assert project.card.n_unaudited == 50
    assert project.interval == pytest.approx((0.95 * low, 0.95 * high + 0.05), abs=0.005)


@pytest.mark.slow
@pytest.mark.parametrize("of_later_only", [False, True])
def test_a_topped_up_audit_covers_however_it_was_drawn(of_later_only):
    projects = (audits.changing_project(seed, 500, 1500, 100, of_later_only=of_later_only) for seed in range(40))
    assert fmean(map(covers, projects)) >= 0.85


def test_an_audit_outlasts_a_save_and_a_copy_of_the_project(tmp_path):
    project = audits.changing_project(0, 500, 1500, 0)
    project.crowd.save(tmp_path / "crowd")
    assert Aggregator.load(tmp_path / "crowd").contexts()[0].n_unaudited == 1500
    copy = Aggregator(classes=["fail", "pass"])
    assert copy.update_many(project.crowd.export()) == []
    assert (copy.contexts()[0].rates_corrected, copy.contexts()[0].n_unaudited) == (False, pytest.approx(1500, abs=30))


def test_gold_counts_as_sampled_for_as_long_as_its_latest_version_says_so():
    crowd = Aggregator()
    crowd.update_many(votes("c", HONEST, 20))
    for sampled in (False, True, False):
        crowd.update_many(gold(f"i{n}", ("no", "yes")[n % 2], sampled=sampled) for n in range(0, 20, 3))
        assert (crowd.contexts()[0].rates_corrected, crowd.contexts()[0].n_sampled) == (sampled, 7 if sampled else None)


def test_sampled_gold_turns_round_a_panel_that_is_mostly_wrong_and_picked_gold_does_not():
    rng = np.random.default_rng(0)
    is_faulty = rng.random(800) < 0.7
    is_seen = is_faulty & (rng.random(800) < 0.15)
    labels = [label(n, who, str(is_seen[n] ^ (rng.random() < 0.05))) for n in range(800) for who in range(5)]

    def accuracy(sampled):
        crowd = Aggregator()
        crowd.update_many([*labels, *(gold(n, str(is_faulty[n]), sampled=sampled) for n in range(0, 800, 8))])
        return fmean(crowd.posterior(n, context="c").label == str(is_faulty[n]) for n in range(800) if n % 8)

    assert accuracy(sampled=True) > 0.65 > 0.5 > accuracy(sampled=False)


def test_aggregate_corrects_rates_with_sampled_gold_and_writes_the_cards(tmp_path):
    rows = (
        f"{each['item']},{each['annotator']},{each['label']},2026-05-04T00:00:00Z\n" for each in votes("c", HONEST, 400)
    )
    (labels := tmp_path / "labels.csv").write_text("item,annotator,label,time\n" + "".join(rows))
    drawn = np.random.default_rng(0).choice(400, 100, replace=False)
    (known := tmp_path / "gold.csv").write_text(
        "item,label\n" + "".join(f"i{n},{('no', 'yes')[n % 2]}\n" for n in drawn)
    )
    assert (
        streamctx("aggregate", labels, "--gold", known, "--sampled", "--contexts", tmp_path / "c.json").returncode == 0
    )
    [card] = json.loads((tmp_path / "c.json").read_text())
    assert (card["rates_corrected"], card["n_sampled"], card["n_unaudited"]) == (True, 100, 0)
    assert list(card["rates"]["yes"].values()) == pytest.approx([0.5, 0.46, 0.54], abs=0.05)
    assert streamctx("aggregate", labels, "--gold", known, "--contexts", tmp_path / "c.csv").returncode == 0
    [row] = csv.DictReader((tmp_path / "c.csv").read_text().splitlines())
    assert (row["n_unaudited"], list(json.loads(row["rates"])["yes"])) == ("300", ["mean"])
    assert "--sampled needs --gold" in streamctx("aggregate", labels, "--sampled").stderr
    assert "named twice" in streamctx("aggregate", labels, "--contexts", labels).stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "arena",
    [Arena(), Arena(judges=60), Arena(judges=1000), Arena(systems=10, bridges=10)],
    ids=["panel", "crowd", "passers-by", "halves"],
)
def test_leaderboards_cover_where_judges_favour_a_side_and_one_system_is_mostly_on_it(arena):
    found = leaderboards.Checked(*np.mean([leaderboards.check(arena, seed) for seed in range(40)], axis=0))
    assert 0.85 <= found.scores_covered < 0.97
    assert found.ranks_covered >= 0.9
    assert found.side_bias == pytest.approx(0.6, abs=0.05)


def test_final_freezes_next_to_nothing_on_two_who_always_give_one_class_and_goes_on_when_others_come():
    project = final.Project(0)
    assert project.label(CONSTANT).items <= 3
    assert len(project.crowd.suggest("ann", limit=1000)) >= final.ITEMS - 3
    frozen = project.label(HONEST)
    assert frozen.items > 200
    assert frozen.wrong <= 0.03 * frozen.items


def test_one_honest_annotator_on_other_items_does_not_vouch_for_them():
    project = final.Project(0)
    project.label(CONSTANT)
    project.crowd.update_many(message | {"context": "default"} for message in votes("c", HONEST, 200))
    assert sum(each.item.isdigit() for each in project.crowd.posteriors(status="settled")) <= 3


@pytest.mark.parametrize("accuracy", [1, 0.95])
def test_where_one_class_truly_prevails_its_items_settle_once_the_crowd_has_shown_that(accuracy):
    frozen = final.Project(0, share_of_yes=0.99).label(dict.fromkeys(HONEST, accuracy))
    assert frozen.items >= 0.8 * final.ITEMS
    assert frozen.wrong <= 1


def test_skill_that_is_shown_in_another_context_frees_the_items_that_waited():
    crowd = Aggregator(final=True, classes=["no", "yes"], max_annotators=3)
    crowd.update_many(label(item, who, "yes") for item in range(20) for who in HONEST)
    assert {each.status for each in crowd.posteriors(context="c")} == {"escalated"}
    crowd.update_many(votes("other", HONEST))
    assert {each.status for each in crowd.posteriors(context="c")} == {"settled"}


def test_items_that_waited_settle_when_their_context_is_no_longer_final():
    crowd = Aggregator(classes=["no", "yes"])
    crowd.declare("c", final=True)
    crowd.update_many(label(item, who, "yes") for item in range(20) for who in HONEST)
    assert {each.status for each in crowd.posteriors()} == {"open"}
    crowd.declare("c", final=False)
    assert {each.status for each in crowd.posteriors()} == {"settled"}
