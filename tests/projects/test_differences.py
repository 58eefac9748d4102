"""Rates by tag, differences and their verdicts, and audits that draw pairs together."""

from collections import Counter

import numpy as np
import pytest

from streamctx import Aggregator, DaemonError
from streamctx.config.differences import Contrast
from streamctx.engine.tags import selection
from tests.projects.support import InPython
from tests.support.engines import compare, feed, fitted, gold, label
from tests.support.systems import CONTRAST, Systems, tagged


def difference(project, label="pass", context="c", **changes):
    return project.difference(label, context=context, **CONTRAST | changes)


def written(*messages, **settings):
    project = InPython(**settings)
    project.write(*messages)
    return project


def refused(cause):
    return pytest.raises((ValueError, DaemonError), match=cause)


def test_flattering_judges_name_no_winner_and_an_audit_finds_the_truth(project):
    systems = Systems(600)
    project.write(*systems.messages)
    project.result("v1/0")
    judged = difference(project)
    assert judged.judged.low > 0.1
    assert (judged.mean, judged.verdict, judged.n_pairs) == (None, "undecided", 600)
    assert "Draw an audit" in judged.advice[0]
    assert project.rates(context="c", by="system")["v2"]["pass"].low is None

    project.write(*systems.audit(every=3))
    project.result("v1/0")
    found, rates = difference(project), project.rates(context="c", by="system")
    assert found.anytime.low < found.low < systems.difference < found.high < found.anytime.high
    assert found.high - found.low < 0.15
    assert (found.verdict, found.of_a.n_sampled, found.of_b.n_items) == ("undecided", 200, 600)
    assert found.judged.mean == pytest.approx(judged.judged.mean, abs=0.005)
    assert "puts 'v2' higher than the audit bears out" in found.advice[-1]
    assert all(own["pass"].low < systems.rate(system) < own["pass"].high for system, own in rates.items())


def test_the_verdict_names_the_higher_side_whichever_way_it_is_asked():
    systems = Systems(rates=(0.7, 0.45), flattered=(0, 0.7))
    project = written(*systems.messages, *systems.audit(every=2))
    found = difference(project)
    assert found.judged.low > 0
    assert (found.verdict, found.n_to_decide) == ("a", None)
    assert found.conclusion.startswith("'v1' has a higher rate of 'pass' than 'v2'.")
    for other in (difference(project, a="v2", b="v1"), difference(project, "FAIL")):
        assert (other.verdict, other.low) == ("b", pytest.approx(-found.high, abs=1e-3))


def test_auditing_as_many_more_as_was_foreseen_about_decides():
    systems = Systems(1500, rates=(0.5, 0.62), seed=1)
    project = written(*systems.messages, *systems.audit(every=25))
    early = difference(project)
    assert early.verdict == "undecided"
    assert f"about {early.n_to_decide:,} more" in early.advice[0]
    project.write(*systems.answers(project.audit(limit=early.n_to_decide, pair_by="prompt")))
    later = difference(project).anytime
    assert (later.high - later.low) / 2 == pytest.approx(abs(early.mean), rel=0.25)


def test_pairing_narrows_the_interval_where_the_answers_are_alike():
    rng, messages, answers = np.random.default_rng(0), [], []
    for prompt in range(400):
        truth = str(rng.choice(["pass", "fail"]))
        for system in ("v1", "v2"):
            item = f"{system}/{prompt}"
            messages += [tagged(item, system=system, prompt=prompt), label(item, "ann", rng.choice(["pass", "fail"]))]
            answers += [gold(item, truth, sampled=True)] * (prompt % 4 == 0)
    project = written(*messages, *answers)
    paired, unpaired = difference(project), difference(project, pair_by=None)
    assert paired.low < 0 < paired.high < paired.low + 0.06 < unpaired.high - unpaired.low


@pytest.mark.parametrize("type", ["ordinal", "scalar"])
def test_ratings_and_numbers_differ_in_their_means(type):
    rng, messages, truths = np.random.default_rng(0), [], {"v1": [], "v2": []}
    for prompt in range(300):
        for system, lead, flattery in (("v1", 0.6, 0), ("v2", 0, 1)):
            item, truth = f"{system}/{prompt}", int(np.clip(round(rng.normal(2.7 + lead, 0.8)), 1, 5))
            truths[system].append(truth)
            said = np.clip((truth + flattery + rng.normal(0, 0.5, 3)).round(), 1, 5).tolist()
            messages += [tagged(item, system=system, prompt=prompt), *map(label, [item] * 3, "xyz", said)]
            messages += [gold(item, truth, sampled=True)] * (prompt % 3 == 0)
    found = difference(written(*messages, type=type), None)
    assert found.judged.low > 0
    assert found.verdict == "a"
    assert found.low < np.mean(truths["v2"]) - np.mean(truths["v1"]) < found.high < found.low + 0.35


@pytest.mark.parametrize("settings", [{"model": "paper"}, {"model": "vote"}, {"classes": ["pass", "fail", *range(80)]}])
def test_every_model_of_classes_gives_the_same_difference_and_its_cards_rates(settings):
    systems = Systems(flattered=(0.3, 0.3))
    everything = (tagged(item, all="yes") for item in systems.truth)
    messages = [*systems.messages, *systems.answers(list(systems.truth)[::5])]
    project, usual = written(*messages, **settings), difference(written(*messages))
    found = difference(project)
    assert (found.judged.mean, found.low, found.high) == pytest.approx(
        (usual.judged.mean, usual.low, usual.high), abs=0.02
    )
    project.write(*everything)
    on_card, by_tag = project.context("c").rates, project.rates(by="all")["yes"]
    assert by_tag.keys() == on_card.keys()
    for end in ("mean", "low", "high"):
        assert getattr(by_tag["pass"], end) == pytest.approx(getattr(on_card["pass"], end), abs=2e-4)


def test_a_tag_with_no_audited_item_has_no_interval_and_no_verdict():
    systems = Systems()
    project = written(*systems.messages, *systems.answers([f"v1/{n}" for n in range(0, 300, 3)]))
    rates, found = project.rates(by="system"), difference(project)
    assert rates["v1"]["pass"].low is not None
    assert rates["v2"]["pass"].low is None
    assert (found.low, found.verdict, found.n_unaudited) == (None, "undecided", 300)
    assert found.advice[0].startswith("No audit covers 300")


@pytest.mark.parametrize(("every", "least_reach"), [(300, 0.9), (60, 0.4), (15, 0.1), (3, 0.02)])
def test_an_audit_on_which_all_agree_leaves_room_for_errors_that_it_missed(every, least_reach):
    systems = Systems(rates=(1, 1), accuracy=1)
    found = difference(written(*systems.messages, *systems.audit(every), classes=["pass", "fail"]))
    assert -1 <= found.low < -least_reach < least_reach < found.high <= 1
    assert found.verdict == "undecided"


def test_a_few_audited_pairs_give_no_verdict_however_they_fall():
    systems = Systems(rates=(0, 1), flattered=(0, 0), accuracy=1)
    project = written(*systems.messages, *systems.audit(every=40))
    assert (difference(project).verdict, difference(project).anytime) == ("undecided", None)
    project.write(*systems.audit(every=20))
    assert difference(project).verdict == "b"


def test_prompts_that_only_one_system_answered_are_left_out():
    systems, easy = Systems(), Systems(rates=(1,), flattered=(0,), names=("v2",), first=300)
    project = written(*systems.messages, *easy.messages, *systems.audit(every=2), *easy.audit(every=2))
    found = difference(project)
    assert (found.n_pairs, found.n_unpaired) == (300, 300)
    assert found.low < systems.difference < found.high < difference(project, pair_by=None).low
    assert "300 of the items are left out" in found.advice[-1]


def test_a_prompt_that_was_answered_many_times_weighs_as_one():
    systems = Systems(100, flattered=(0, 0))
    again = [message for n in range(300) for message in (tagged(n, system="v2", prompt=0), label(n, "ann", "pass"))]
    once, often = (difference(written(*systems.messages, *more)).judged.mean for more in ([], again))
    assert often == pytest.approx(once, abs=0.02)


def test_gold_that_was_not_drawn_at_random_is_no_audit():
    systems = Systems()
    failures = [gold(item, "fail") for item, truth in systems.truth.items() if truth == "fail" and "v2" in item][:80]
    project = written(*systems.messages, *failures)
    assert difference(project).mean is None
    project.write(*systems.answers(sorted(systems.truth.keys() - {each["item"] for each in failures})[::3]))
    assert difference(project).low < systems.difference < difference(project).high


def test_an_audit_does_not_speak_for_later_items_until_it_is_topped_up():
    before, few, after = Systems(), Systems(20, first=300), Systems(rates=(0.6, 0.1), first=320)
    project = written(*before.messages, *before.audit(every=2))
    width = difference(project).high - difference(project).low
    project.write(*few.messages)
    found = difference(project)
    assert found.n_unaudited == 40
    assert found.high - found.low > width + 0.1
    project.write(*after.messages)
    assert (difference(project).low, difference(project).verdict) == (None, "undecided")
    after.truth |= before.truth | few.truth
    drawn = project.audit(limit=200, pair_by="prompt")
    assert all(int(each.tags["prompt"]) >= 300 for each in drawn)
    project.write(*after.answers(drawn))
    assert difference(project).anytime.low < after.difference < difference(project).anytime.high < 0


@pytest.mark.parametrize("limit", [3, 7, 100, 101])
def test_an_audit_draws_whole_sets_of_items_side_by_side(project, limit):
    systems = Systems(100, rates=(0.5,) * 3, flattered=(0,) * 3, names=("v1", "v2", "v3"))
    project.write(*systems.messages)
    prompts = [each.tags["prompt"] for each in project.audit(context="c", limit=limit, pair_by="prompt")]
    assert len(prompts) == limit // 3 * 3
    assert prompts[::3] == prompts[1::3] == prompts[2::3]
    assert len(set(prompts)) == limit // 3


def test_a_paired_audit_takes_each_item_as_often_whether_or_not_it_has_a_partner():
    project = written(*Systems(10).messages, *(label(f"lone{n}", "ann", "pass") for n in range(20)))
    drawn = Counter(each.item[0] for _ in range(300) for each in project.audit(limit=20, pair_by="prompt"))
    assert drawn["l"] / drawn["v"] == pytest.approx(1, abs=0.15)


def test_items_that_were_audited_together_tell_less_of_a_rate():
    def widths(prompt_of):
        messages = []
        for item in range(2000):
            messages += [tagged(item, prompt=prompt_of(item), all="yes"), label(item, "ann", "pass")]
        answers = [gold(item, ("pass", "fail")[item // 50 % 2], sampled=True) for item in range(2000) if item % 50 < 5]
        project = written(*messages, *answers)
        return [
            rate.high - rate.low
            for rate in (project.context("c").rates["pass"], project.rates(by="all")["yes"]["pass"])
        ]

    assert np.divide(widths(lambda item: item // 5), widths(lambda item: item)) == pytest.approx(5**0.5, rel=0.1)


def test_a_question_that_has_no_answer_is_refused_with_its_cause(clients):
    first, second = clients
    messages = [*Systems(5).messages, *Systems(1, context="d").messages]
    assert not first.send([*messages, {"op": "context", "context": "default"}]).rejected
    for client in (first, second):
        assert difference(client).n_pairs == 5
        for changes, cause in (
            ({"by": "model"}, "has the tag 'model'; they have 'prompt', 'system'"),
            ({"b": "v3"}, "'v3' as its 'system'; they have 'v1', 'v2'"),
            ({"b": "v1"}, "two different values"),
            ({"pair_by": "question"}, "has the tag 'question'"),
            ({"pair_by": "system"}, "another tag"),
            ({"label": "good"}, "not one of the fitted classes, 'fail', 'pass'"),
            ({"label": None}, "classes have no mean"),
            ({"context": "d"}, "only one value of 'prompt' in common"),
            ({"context": "nowhere"}, "no labels in the context"),
        ):
            with refused(cause) as caught:
                difference(client, **changes)
            assert caught.value.status == 400
        with refused("400: no item that could be audited has the tag 'question'"):
            client.audit("c", pair_by="question")
        with refused("400: more than 3 items have"):
            client.audit("c", limit=3, pair_by="system")


def test_types_that_have_no_mean_are_refused(project):
    for name, settings in {"p": {"type": "pairwise"}, "s": {"type": "scalar"}, "q": {"options": ["x", "y"]}}.items():
        project.declare(name, **settings)
    project.write(compare("x", "y", "ann", "x", "p"))
    for context, answer in (("s", 2.5), ("q", ["x"])):
        for item in range(4):
            project.write(
                tagged(item, context, system=f"v{1 + item % 2}", prompt=item // 2), label(item, "ann", answer, context)
            )
    for context, name, cause in (
        ("p", None, "has type pairwise"),
        ("s", "x", "numbers have no classes"),
        ("s", None, "every item has the value 2.5"),
        ("q", "x", "name the context of one"),
    ):
        with refused(cause):
            difference(project, name, context)
    with refused("has numbers, and so no rates"):
        project.rates(context="s", by="system")
    assert difference(project, "yes", "q/x").n_pairs == 2


def test_a_query_past_a_limit_is_refused(monkeypatch):
    crowd = Aggregator()
    crowd.update_many(Systems(20).messages)
    monkeypatch.setattr(selection, "MAX_TAG_VALUES", 10)
    with refused("more values than the limit of 10"):
        crowd.rates(by="prompt")
    monkeypatch.setattr(selection, "MAX_TAGGED_ITEMS", 30)
    with refused("than the limit of 30"):
        difference(crowd)


def test_a_difference_of_numbers_need_not_wait_for_the_fit_to_take_in_its_audit():
    rng, labels, answers = np.random.default_rng(0), [], []
    bias = rng.normal(0, 0.5, 100)
    for prompt in range(500):
        for system in ("v1", "v2"):
            item, truth = f"{system}/{prompt}", rng.normal()
            labels.append(tagged(item, system=system, prompt=prompt))
            labels += [label(item, int(j), truth + bias[j] + rng.normal(0, 0.5)) for j in rng.choice(100, 3, False)]
            answers += [gold(item, truth, sampled=True)] * (prompt % 10 == 0)
    engine = feed(fitted(labels, type="scalar"), answers, converge=False)
    at_once = engine.by_tag.difference("c", Contrast(**CONTRAST))()
    engine.converge()
    later = engine.by_tag.difference("c", Contrast(**CONTRAST))()
    assert (at_once.low, at_once.high) == pytest.approx((later.low, later.high), abs=0.02)
