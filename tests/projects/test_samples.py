"""An annotator's samples of an item all stand, and together weigh as one source."""

import pytest

from streamctx import Aggregator
from tests.projects.support import table
from tests.support.engines import compare, label

FOUR_TO_ONE = ["pass", "pass", "pass", "pass", "fail"]


def declare(context="c", **settings):
    return {"op": "context", "context": context, "settings": settings}


def retract(**fields):
    return {"op": "retract", "context": "c", **fields}


def samples(answers, item="r1", annotator="judge", **more):
    return [label(item, annotator, answer, sample=number, **more) for number, answer in enumerate(answers)]


def test_a_judge_sampled_five_times_gives_five_votes(project):
    project.write(*samples(FOUR_TO_ONE))
    result = project.result("r1")
    assert (result.label, result.votes, result.n_labels) == ("pass", {"fail": 1, "pass": 4}, 5)


def test_a_sample_is_corrected_by_its_name(project):
    project.write(*samples(FOUR_TO_ONE), label("r1", "judge", "pass", sample="4"))
    assert project.result("r1").votes == {"pass": 5}


def test_nine_samples_do_not_outvote_two_people(project):
    project.write(*samples(["fail"] * 9), label("r1", "ann", "pass"), label("r1", "bob", "pass"))
    result = project.result("r1")
    assert (result.label, result.n_labels) == ("pass", 11)


def test_rules_count_samples_as_one_annotator(project):
    project.write(declare(classes=["fail", "pass"], confidence=0.51, max_annotators=3), *samples(["pass"] * 9))
    assert project.result("r1").status == "open"
    project.write(label("r1", "ann", "pass"))
    assert project.result("r1").status == "settled"


@pytest.mark.parametrize(
    ("kind", "judges", "peoples"),
    [("ordinal", 1, 5), ("scalar", 1.0, 5.0), ("vector", [1.0, 1.0], [5.0, 5.0]), ("text", "a dog", "a cat")],
)
def test_samples_of_every_type_stand_as_one_source(project, kind, judges, peoples):
    people = [label("r1", "ann", peoples), label("r1", "bob", peoples)]
    project.write(declare(type=kind), *samples([judges] * 9), *people)
    result = project.result("r1")
    assert result.n_labels == 11
    assert result.label == (pytest.approx(peoples, abs=1.5) if kind in ("scalar", "vector") else str(peoples))


@pytest.mark.parametrize("naming", [{}, {"id": "call-{}"}, {"time": "2026-01-05T09:30:0{}"}], ids=str)
def test_with_all_repeats_each_label_is_a_sample(project, naming):
    messages = [
        label("r1", "judge", answer, **{field: name.format(number) for field, name in naming.items()})
        for number, answer in enumerate(FOUR_TO_ONE)
    ]
    project.write(declare(repeats="all"), *messages[:3])
    project.write(*messages[3:])
    if naming:  # which makes sending them again safe
        project.write(*messages)
    assert project.result("r1").votes == {"fail": 1, "pass": 4}


def test_with_first_repeats_each_sample_keeps_its_first_label(project):
    project.write(declare(repeats="first"), *samples(["pass", "fail"]))
    project.write(*samples(["fail", "fail", "pass"]))
    assert project.result("r1").votes == {"fail": 1, "pass": 2}


def test_a_retraction_takes_all_earlier_samples_whenever_they_arrive(project):
    project.write(*samples(FOUR_TO_ONE[:3], time=10), label("r1", "ann", "fail"))
    project.write(retract(item="r1", annotator="judge", time=20), label("r1", "judge", "fail", time=30))
    project.write(label("r1", "judge", "pass", sample="late", time=15))
    assert table(project.labels()) == [("c", "r1", "ann", "fail"), ("c", "r1", "judge", "fail")]


def test_a_retraction_that_names_a_sample_takes_only_that(project):
    project.write(*samples(FOUR_TO_ONE), label("r1", "judge", "fail"))
    project.write(retract(item="r1", annotator="judge", sample=4), retract(item="r1", annotator="judge", sample=""))
    assert project.result("r1").votes == {"pass": 4}


def test_a_sample_needs_its_annotator_to_be_retracted(project):
    project.write(*samples(FOUR_TO_ONE))
    assert project.refusals(retract(item="r1", sample=4)) == ["`annotator` is missing or blank"]
    assert project.refusals(label("r1", "judge", "pass", sample=[1])) == ["`sample` must be text or a number"]
    assert project.result("r1").n_labels == 5


def in_both_orders(prompts):
    """A judge that always picks the side shown first."""
    orders = [("old", "new"), ("new", "old")]
    return [compare(left, right, "judge", left, prompt=prompt) for prompt in range(prompts) for left, right in orders]


def test_a_judge_that_picks_the_first_side_leaves_two_systems_level(project):
    project.write(declare(type="pairwise"), *in_both_orders(50))
    old, new = project.result("old"), project.result("new")
    assert (old.n_labels, new.n_labels) == (100, 100)
    assert abs(old.label - new.label) < 0.05
    assert next(iter(project.annotators())).consistency == 0


def test_an_order_corrects_itself_and_a_retraction_takes_both(project):
    project.write(declare(type="pairwise"), *in_both_orders(1), compare("old", "new", "judge", "new", prompt=0))
    assert {(each.left, each.right, each.label) for each in project.labels()} == {
        ("old", "new", "new"),
        ("new", "old", "new"),
    }
    project.write(retract(left="old", right="new", prompt=0, annotator="judge"))
    assert list(project.labels()) == []


def test_consistency_is_how_often_two_samples_agree(project):
    project.write(*samples(["pass", "Pass", "pass", "fail"]), *samples(["fail", "fail"], item="r2"))
    project.write(label("r1", "ann", "pass"), label("r3", "judge", "pass"))

    def consistency(**where):
        return {card.annotator: card.consistency for card in project.annotators(**where)}

    assert consistency() == consistency(context="c") == {"judge": 0.75, "ann": None}
    project.write(label("r1", "judge", "pass", sample=3))
    assert consistency()["judge"] == 1
    project.write(retract(item="r1"), retract(item="r2", annotator="judge"))
    assert consistency(context="c")["judge"] is None


def test_an_export_carries_samples_and_orders(project):
    comparisons = [message | {"context": "arena", "sample": "a"} for message in in_both_orders(1)]
    project.write(declare("arena", type="pairwise"), declare(repeats="all"), *comparisons)
    project.write(*(label("r1", "judge", answer) for answer in FOUR_TO_ONE))
    copy = Aggregator()
    for _ in range(2):
        assert copy.update_many(project.export()) == []
    assert copy.labels() == list(project.labels())
    assert len(copy.labels()) == 7


def test_the_verbs_take_a_sample():
    crowd = Aggregator(contexts={"arena": {"type": "pairwise"}})
    for sample in (1, 2, 3):
        crowd.update("r1", "judge", "pass", sample=sample)
        crowd.compare("old", "new", "judge", "new", sample=sample, context="arena")
    crowd.retract("r1", "judge", sample=2)
    assert [posterior.n_labels for posterior in crowd.posteriors()] == [2, 3, 3]
