"""A question with `options` is one thing."""

import json

import pytest

from streamctx import Aggregator, Client
from tests.projects.support import table
from tests.support import wait_until
from tests.support.command import streamctx
from tests.support.engines import gold, label

OPTIONS = ["news", "sport", "weather"]  # of two partitions, both have some


def declare(context="q", closed=None, **settings):
    return {"op": "context", "context": context, "settings": settings, "closed": closed}


def items(*names):
    return [{"op": "item", "context": "q", "item": name, "text": f"About {name}"} for name in names]


def ticks(item, *annotators, ticked=("sport",)):
    return [label(item, annotator, list(ticked), "q") for annotator in annotators]


def statuses(project):
    project.result("i", "q/sport")
    return {posterior.context: posterior.status for posterior in project.posteriors(context="q")}


def test_its_rules_reach_its_options_unless_one_has_its_own(project):
    project.write(declare(options=OPTIONS, min_annotators=4, confidence=0.6), *ticks("i", "ann", "bob", "cleo"))
    assert statuses(project) == {f"q/{option}": "open" for option in OPTIONS}
    project.write(declare(min_annotators=2), declare("q/news", min_annotators=5))
    assert statuses(project) == {"q/news": "open", "q/sport": "settled", "q/weather": "settled"}


def test_rules_from_the_settings_reach_its_options():
    crowd = Aggregator(contexts={"q": {"options": OPTIONS, "max_annotators": 1, "confidence": 1, "repeats": "all"}})
    crowd.update_many(ticks("i", "ann", "ann"))
    assert {(each.status, each.n_labels) for each in crowd.posteriors()} == {("escalated", 2)}
    assert crowd.contexts()[0].context == "q"


def test_closing_it_closes_its_options(project):
    project.write(declare(options=OPTIONS), *ticks("i", "ann"))
    project.declare("q", closed=True)
    direct = label("i", "bob", "no", "q/sport")
    assert project.refusals(direct, *ticks("i", "bob")) == ["the context is closed"] * 2
    assert all(card.closed for card in project.contexts())
    project.write({"op": "exclude", "annotator": "ann"})
    assert project.result("i", "q/sport").label == "yes"  # frozen
    project.declare("q", closed=False)
    project.write(direct)
    assert project.result("i", "q/sport").label == "no"


def test_an_option_that_is_closed_alone_takes_no_part_of_a_list(project):
    project.write(declare(options=OPTIONS), *ticks("i", "ann"), declare("q/news", closed=True))
    project.write(*ticks("i", "bob"))
    assert [project.result("i", f"q/{option}").n_labels for option in OPTIONS] == [1, 2, 2]


def test_deleting_it_erases_its_options_and_nothing_else(project):
    project.write(declare(options=OPTIONS), *ticks("i", "ann"), label("i", "ann", "yes", "q/unrelated"))
    project.delete_context("q")
    assert table(project.labels()) == [("q/unrelated", "i", "ann", "yes")]
    assert [card.context for card in project.contexts()] == ["q/unrelated"]


def test_its_card_covers_its_options(project):
    project.write(declare(options=OPTIONS), *items("new"), *ticks("i", "ann", "bob"), *ticks("j", "ann"))
    project.write(gold("j", ["sport"], "q"))
    card = project.context("q")
    assert (card.n_items, card.n_unlabelled, card.n_annotators, card.n_gold) == (2, 1, 2, 1)
    assert (card.n_labels, sum(card.statuses.values())) == (9, 6)
    assert card.rates["sport"].mean > 0.5 > card.rates["news"].mean
    assert next(each for each in project.contexts() if each.context == "q").n_labels == 9
    assert [(each.context, each.item) for each in project.audit(context="q")] == [("q", "i")]


@pytest.mark.parametrize("options_come_first", [True, False])
def test_its_items_are_assigned_once_each(project, options_come_first):
    steps = [[declare(options=OPTIONS, max_annotators=2, confidence=1)], items("a", "b")]
    for step in steps if options_come_first else reversed(steps):
        project.write(*step)

    def assigned(annotator, **where):
        return sorted((each.context, each.item, each.text) for each in project.assign(annotator, **where))

    both = [("q", "a", "About a"), ("q", "b", "About b")]
    assert assigned("ann", context="q") == assigned("ann") == both
    project.write(*ticks("a", "ann"))
    assert assigned("ann", context="q") == both[1:]
    assert sorted(each.item for each in project.suggest("bob", context="q")) == ["a", "b"]
    assert assigned("bob", context="q") == both
    assert assigned("cleo", context="q") == []


def test_an_option_has_both_classes(project):
    project.write(declare(options=OPTIONS), *ticks("i", "ann", "bob"))
    for option in OPTIONS:
        posterior = project.result("i", f"q/{option}")
        assert (list(posterior.probabilities), posterior.other) == (["no", "yes"], None)


def test_an_option_that_only_a_file_shows_has_both_classes(tmp_path):
    (file := tmp_path / "lists.jsonl").write_text("\n".join(map(json.dumps, ticks("i", "ann", ticked=OPTIONS))))
    (crowd := Aggregator()).update_from(file)
    assert [list(posterior.probabilities) for posterior in crowd.posteriors()] == [["no", "yes"]] * 3


def test_a_file_of_items_reaches_its_options(tmp_path):
    (file := tmp_path / "items.csv").write_text("item,text\na,About a\n")
    crowd = Aggregator(contexts={"q": {"options": OPTIONS}})
    crowd.update_from(file, items=True, context="q")
    assert [each.item for each in crowd.suggest("ann", context="q/sport")] == ["a"]


def test_an_export_of_it_stays_one_thing(project):
    project.write(declare(options=OPTIONS, min_annotators=4), *ticks("i", "ann", "bob", "cleo"))
    copy = Aggregator()
    assert copy.update_many(project.export(context="q")) == []
    copy.declare("q", min_annotators=1, confidence=0.6)
    assert [posterior.status for posterior in copy.posteriors()] == ["settled"] * 3


def test_it_is_one_thing_across_instances(clients):
    first, second = clients
    first.declare("q", options=OPTIONS, max_annotators=1)
    first.send(items("a", "b", "c"))
    with second.subscribe(context="q") as updates:
        mine = [each.item for each in first.assign("ann", context="q", limit=2)]
        theirs = [each.item for each in second.assign("bob", context="q")]
        assert (len(mine), sorted(mine + theirs)) == (2, ["a", "b", "c"])
        first.send(ticks("a", "ann"))
        heard = set()
        while len(heard) < len(OPTIONS):
            heard.add(next(updates).context)
    card = second.declare("q", closed=True)
    assert (card.closed, card.n_items, card.n_labels) == (True, 1, 3)
    assert [each.reason for each in first.send(label("a", "bob", "no", "q/news")).rejected] == ["the context is closed"]
    assert first.delete_context("q") == 3
    wait_until(lambda: second.contexts() == [], "every instance to forget it")


def test_commands_treat_it_as_one_thing_through_kafka(topics, serve, tmp_path):
    client = Client(serve(**topics.settings))
    flags = ["--bootstrap-servers", topics.settings["bootstrap_servers"], "--prefix", topics.prefix]
    (file := tmp_path / "lists.jsonl").write_text(json.dumps(ticks("i", "ann")[0]))
    assert streamctx("send", file, "--options", ",".join(OPTIONS), *flags).returncode == 0
    wait_until(lambda: '"n_labels": 3' in streamctx("context", "q", *flags).stdout, "the question's card")
    assert len(streamctx("export", "--context", "q", *flags).stdout.splitlines()) == 3
    assert streamctx("context", "q", "--delete", *flags).returncode == 0
    assert list(client.labels()) == []
