import pytest

from streamctx import Aggregator
from tests.people.support import items
from tests.projects.support import votes
from tests.support.cold import cold_engine, evict
from tests.support.engines import feed, gold, label

RULES = {"qualifying_gold": 10, "min_gold_accuracy": 0.7}


def known(count, context="c", answer="yes"):
    return [gold(f"g{number}", answer, context) for number in range(count)]


def project(*messages, **settings):
    crowd = Aggregator(**settings)
    assert not crowd.update_many(messages)
    return crowd


def kinds(offers):
    """Return `g` for each test, and `i` for each real item."""
    return "".join(offer.item[0] for offer in offers)


def answer(crowd, who, offers, said):
    messages = [label(offer.item, who, each, offer.context) for offer, each in zip(offers, said, strict=True)]
    assert not crowd.update_many(messages)


@pytest.mark.parametrize(("right", "then"), [(10, "iiii"), (6, "iiii"), (4, "")])
def test_a_newcomer_gets_tests_first_and_no_work_if_clearly_below(right, then):
    crowd = project(*items(30), *known(20), **RULES)
    first = crowd.assign("new", limit=4)
    assert kinds(first) == "gggg"
    assert {offer.item for offer in crowd.assign("new", limit=4)} == {offer.item for offer in first}
    answer(crowd, "new", first, ["yes"] * 4)
    rest = crowd.assign("new", limit=20)
    assert kinds(rest) == "g" * 6
    answer(crowd, "new", rest, ["yes"] * (right - 4) + ["no"] * (10 - right))
    assert kinds(crowd.assign("new", limit=4)) == then


@pytest.mark.parametrize(("skips", "then"), [(1, "ii"), (6, "")])
def test_skipping_tests_is_no_way_round_them(skips, then):
    crowd = project(*items(5), *known(10), **RULES)
    answer(crowd, "new", crowd.assign("new"), [None] * skips + ["yes"] * (10 - skips))
    assert kinds(crowd.assign("new", limit=2)) == then


def test_a_context_asks_for_no_more_tests_than_it_has_and_holds_up_no_other():
    crowd = project(*items(5), *known(3), *items(2, "d"), **RULES)
    offers = crowd.assign("new")
    assert sorted((offer.context, offer.item[0]) for offer in offers) == [("c", "g")] * 3 + [("d", "i")] * 2
    answer(crowd, "new", offers, ["yes"] * 5)
    assert kinds(crowd.assign("new")) == "i" * 5


@pytest.mark.parametrize(("ticks", "then"), [(["red"], "ii"), (["blue"], "")])
def test_a_question_is_tested_as_one(ticks, then):
    crowd = project(
        *items(5), *known(8, answer=["red"]), options=["red", "blue"], qualifying_gold=5, min_gold_accuracy=0.7
    )
    offers = crowd.assign("new")
    assert (kinds(offers), {offer.context for offer in offers}) == ("g" * 5, {"c"})
    answer(crowd, "new", offers, [ticks] * 5)
    assert kinds(crowd.assign("new", limit=2)) == then


def test_numbers_are_tested_first_too():
    crowd = project(*items(5), *known(3, answer=1.5), type="scalar", **RULES)
    answer(crowd, "new", crowd.assign("new"), [1.4] * 3)
    assert kinds(crowd.assign("new")) == "i" * 5


@pytest.mark.parametrize(("accuracy", "flag"), [(0.5, "spam"), (0.1, "inverted")])
def test_a_flagged_annotator_gets_only_tests_in_any_context_until_the_flag_clears(accuracy, flag):
    crowd = project(*items(5, "d"))
    assert kinds(crowd.assign("bad")) == "i" * 5
    tests = [gold(f"g{number}", ("no", "yes")[number % 2], "d") for number in range(40)]
    crowd.update_many([*votes("c", {"a": 0.95, "b": 0.95, "c": 0.95, "bad": accuracy}, 100), *tests])
    assert next(card for card in crowd.annotators() if card.annotator == "bad").flags == (flag,)
    offers = crowd.assign("bad", limit=50)
    assert kinds(offers) == "g" * 40
    answer(crowd, "bad", offers, [("no", "yes")[int(offer.item[1:]) % 2] for offer in offers])
    assert kinds(crowd.assign("bad", context="d")) == "i" * 5


def test_tests_are_found_among_cold_items(tmp_path):
    engine = feed(cold_engine(tmp_path, **RULES), [*items(5), *known(20)])
    evict(engine)
    assert engine.fit.graph.items.size == 0
    assert kinds(engine.assigner.assign("new", limit=20, seconds=60)[0]) == "g" * 10
