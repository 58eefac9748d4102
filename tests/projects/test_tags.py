"""Items' tags: how they are given, kept, exported and filtered by."""

import pandas as pd
import pytest

from streamctx import Aggregator, DaemonError
from streamctx.backends.compaction import compact
from streamctx.core.limits import MAX_TAGS
from tests.backends.test_compaction import Store
from tests.support.command import request
from tests.support.engines import label
from tests.support.systems import tagged

TEXT = {"op": "item", "context": "c", "item": "i", "text": "Hello"}


def described(project):
    return {each.item: (each.text, each.tags) for each in project.export() if each.op == "item"}


def test_tags_and_text_are_each_replaced_without_the_other(project):
    project.write(TEXT | {"tags": {"system": "v1", "prompt": 17.0, "topic": None, "long": True}})
    assert described(project) == {"i": ("Hello", {"long": "true", "prompt": "17", "system": "v1"})}
    project.write(tagged("i", system="v2"))
    assert described(project) == {"i": ("Hello", {"system": "v2"})}
    project.write(TEXT | {"text": "Bye"})
    assert described(project) == {"i": ("Bye", {"system": "v2"})}
    project.write(tagged("i"))
    assert described(project) == {"i": ("Bye", {})}


def test_a_retracted_item_loses_only_what_came_before(project):
    project.write(tagged("i", system="v1"), {"op": "retract", "context": "c", "item": "i"})
    assert described(project) == {}
    project.write(TEXT)
    assert described(project) == {"i": ("Hello", None)}


def test_older_tags_are_outranked_and_a_repeat_is_not(project):
    project.write(TEXT | {"tags": {"system": "v2"}, "time": 20})
    assert project.write(tagged("i", system="v1") | {"time": 10}) == 1
    assert project.write(tagged("i", system="v2") | {"time": 10}, TEXT | {"time": 10}) == 0


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        (["a"], "`tags` must be an object"),
        ({"a": {"b": 1}}, "`tags` must be an object"),
        ({" ": "x"}, "is blank"),
        ({"a=b": "x"}, "has `=` in it"),
        ({"a": 1, "a ": 2}, "twice"),
        ({"a" * 101: 1}, "limit of 100"),
        ({f"t{n}": n for n in range(MAX_TAGS + 1)}, f"limit of {MAX_TAGS}"),
    ],
)
def test_bad_tags_are_refused_with_their_cause(project, tags, cause):
    [reason] = project.refusals(TEXT | {"tags": tags})
    assert cause in reason
    assert described(project) == {}
    with pytest.raises(ValueError, match=cause):
        Aggregator().add_item("i", tags=tags)


def test_a_labels_own_field_called_tags_is_ignored(project):
    assert project.refusals(label("i", "ann", "yes", tags=["mine"])) == []


def test_a_whole_prompt_can_be_a_tags_value(project):
    long = "Explain. " * 2000
    project.write(tagged("i", prompt=long), tagged("j", prompt=long), tagged("k", prompt=long + "Briefly."))
    i, j, k = (tags["prompt"] for _, tags in described(project).values())
    assert i == j != k


def test_posteriors_are_filtered_by_all_of_some_tags(project):
    project.write(*(tagged(n, system=f"v{n % 2}", sum=f"{n % 3}=x") for n in range(12)))
    project.write(*(label(n, "ann", "yes") for n in range(14)))
    assert {each.item for each in project.posteriors(tags={"system": "v1"})} == {"1", "3", "5", "7", "9", "11"}
    assert {each.item for each in project.posteriors(tags={"system": "v1", "sum": "0=x"})} == {"3", "9"}
    with pytest.raises((ValueError, DaemonError), match="NAME=VALUE"):
        list(project.posteriors(tags={"system": ""}))


def test_a_filter_by_tag_holds_in_every_order(serve):
    url = serve()
    request(url, "/v1/labels", [tagged("i", system="v1"), label("i", "ann", "yes"), label("j", "ann", "yes")])
    found = request(url, "/v1/posteriors?tag=system=v1&order=doubt").json["posteriors"]
    assert [each["item"] for each in found] == ["i"]


def test_tags_outlast_saving_erasing_and_copying(tmp_path):
    crowd = Aggregator()
    crowd.update_many([TEXT, tagged("i", system="v1"), label("i", "ann", "yes")])
    crowd.save(tmp_path / "saved")
    loaded, copy = Aggregator.load(tmp_path / "saved"), Aggregator()
    loaded.erase_annotator("ann")
    assert copy.update_many(loaded.export()) == []
    assert described(copy) == {"i": ("Hello", {"system": "v1"})}


@pytest.mark.parametrize(
    "later", [tagged("i", system="v2"), TEXT | {"text": "Bye"}, TEXT | {"text": "Bye", "tags": {"system": "v2"}}]
)
def test_a_compaction_keeps_the_latest_text_and_the_latest_tags(later):
    store = Store([TEXT | {"text": "Old", "tags": {"system": "v0"}}, TEXT | {"tags": {"system": "v1"}}, later])
    before = store.replayed()
    counts = compact(store)
    assert store.replayed() == before
    assert counts.after == (1 if {"text", "tags"} <= later.keys() else 2)


def test_a_data_frame_gives_labels_and_tags():
    frame = pd.DataFrame({"task": [1, 1, 2], "worker": list("aba"), "label": [1, 1, 0], "round": [3, 3, None]})
    crowd = Aggregator()
    crowd.update_from(frame, tag_columns=["round"])
    assert [(each.item, each.votes) for each in crowd.posteriors(tags={"round": 3})] == [("1", {"1": 2})]
    items = pd.DataFrame({"item": [2], "text": ["Two"], "round": [4]}).set_index("item")
    crowd.update_from(items, items=True, tag_columns=["round"])
    assert described(crowd) == {"1": (None, {"round": "3"}), "2": ("Two", {"round": "4"})}
