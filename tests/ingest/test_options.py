import json

import pytest

from streamctx import Aggregator
from tests.support.engines import gold, label

TAGS = ["Sport", "news", "7"]


def votes(crowd):
    return {posterior.context: posterior.votes for posterior in crowd.posteriors()}


@pytest.fixture(
    params=[{"options": TAGS}, {"contexts": {"c": {"options": TAGS}}}], ids=["everywhere", "in one context"]
)
def crowd(request):
    return Aggregator(**request.param)


def test_a_list_gives_what_it_gives_in_a_file(crowd, tmp_path):
    messages = [
        label(1, "ann", ["sport", "news"]),
        label(1, "bob", []),
        label(1, "cleo", [7]),
        label(1, "dan", [7, "news"]),
    ]
    assert crowd.update_many(messages) == []
    assert votes(crowd) == {"c/Sport": {"no": 3, "yes": 1}, "c/news": {"no": 2, "yes": 2}, "c/7": {"no": 2, "yes": 2}}
    (tmp_path / "labels.json").write_text(json.dumps(messages))
    imported = Aggregator(options=TAGS)
    imported.update_from(tmp_path / "labels.json")
    assert votes(imported) == votes(crowd)


@pytest.mark.parametrize(
    "undo",
    [
        label(1, "ann", None),
        {"op": "retract", "context": "c", "item": 1, "annotator": "ann"},
        {"op": "retract", "context": "c", "item": 1},
        {"op": "retract", "id": "form"},
        {"op": "exclude", "context": "c", "annotator": "ann"},
    ],
)
def test_whatever_takes_back_a_label_takes_back_every_option(crowd, undo):
    crowd.update(1, "ann", ["news"], context="c", id="form")
    assert len(votes(crowd)) == len(TAGS)
    crowd.update_many([undo])
    assert votes(crowd) == {}


def test_gold_can_be_a_list(crowd):
    crowd.update_many([gold(1, ["news"])])
    assert {p.context: p.label for p in crowd.posteriors()} == {"c/Sport": "no", "c/news": "yes", "c/7": "no"}


def test_a_label_or_a_skip_for_one_option_stays_in_its_context(crowd):
    crowd.update_many([label(1, "ann", "yes", "c/news"), label(1, "bob", None, "c/news")])
    assert [each.context for each in crowd.labels()] == ["c/news"] * 2


@pytest.mark.parametrize(
    ("context", "cause"),
    [("c", "'weather', which is not one of the declared options"), ("other", "declare its context's")],
)
def test_an_unknown_option_is_refused_with_its_whole_list(context, cause):
    crowd = Aggregator(contexts={"c": {"options": TAGS}})
    with pytest.raises(ValueError, match=cause):
        crowd.update(1, "ann", ["news", "weather"], context=context)
    assert votes(crowd) == {}
