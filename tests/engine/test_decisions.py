import itertools

from streamctx.config.model import ContextSettings
from tests.support.engines import feed, fitted, gold, label


def statuses(answers, **settings):
    engine = fitted(**{"model": "vote"} | settings)
    return [
        feed(engine, [label("x", str(j), answer)]).posteriors.get("c", "x").status for j, answer in enumerate(answers)
    ]


def test_an_item_settles_with_enough_annotators_and_confidence():
    assert statuses("yyy", min_annotators=3) == ["open", "open", "settled"]
    assert statuses("ynyyy", confidence=0.8) == ["open"] * 4 + ["settled"]


def test_an_unsure_item_is_escalated_at_the_most_annotators():
    assert statuses("yny", max_annotators=3) == ["open", "open", "escalated"]


def test_a_class_can_need_more_confidence():
    rule = {"confidence": 0.6, "class_confidence": {"Y": 0.9}}
    assert (statuses("nyy", **rule)[-1], statuses("ynn", **rule)[-1]) == ("open", "settled")


def test_rules_are_set_by_context():
    labels = [label("x", j, "y", context) for j in "pq" for context in ("easy", "medical-1")]
    engine = fitted(labels, model="vote", contexts={"medical-*": ContextSettings(min_annotators=3)})
    assert [engine.posteriors.get(context, "x").status for context in ("easy", "medical-1")] == ["settled", "open"]


def test_it_does_not_flap_at_the_threshold_but_does_reopen():
    wobble = "n" * 4 + "y" * 16 + "nyyyy" * 4 + "n" * 5  # the share touches 0.8 again and again, then falls
    runs = [
        status
        for status, _ in itertools.groupby(statuses(wobble, confidence=0.8, min_annotators=20, max_annotators=99))
    ]
    assert runs == ["open", "settled", "open"]


def test_a_real_value_settles_by_its_standard_deviation():
    values = [1.0, 3.0, 2.0, 2.0, 2.0]
    assert statuses(values, type="scalar", stddev=0.5) == ["open", "open", "open", "settled", "settled"]
    assert set(statuses(4 * values, type="scalar")) == {"open"}


def test_gold_settles_an_item_and_is_marked_when_it_goes_against_everyone():
    engine = fitted([label("x", "p", "y"), gold("x", "n"), label("z", "p", "n")])
    assert [(p.item, p.status, p.flags) for p in engine.posteriors.page(flag="against_vote")[0]] == [
        ("x", "settled", ("gold", "against_vote"))
    ]


def test_a_known_inverter_alone_is_overruled_and_the_item_marked():
    labels = [label(str(i), j, (i + (j == "liar")) % 2) for i in range(200) for j in ("p", "q", "r", "liar")]
    posterior = fitted([*labels, label("x", "liar", 1)]).posteriors.get("c", "x")
    assert (posterior.label, posterior.flags) == ("0", ("against_vote",))
