"""Columns of tags, in files of labels and of items."""

import json

import pytest

from streamctx import Aggregator

ROWS = [
    {"item": "a", "System": "v1", "prompt": 7, "judge": "ann", "label": "pass"},
    {"item": "a", "System": "v1", "prompt": 7, "judge": "bob", "label": "pass"},
    {"item": "b", "System": "v2", "prompt": 7, "judge": "ann", "label": "fail"},
]
LONG = "item,System,prompt,judge,label\na,v1,7,ann,pass\na, v1 ,7,bob,pass\nb,v2,7,ann,fail\n"
TAGS = {"a": {"prompt": "7", "system": "v1"}, "b": {"prompt": "7", "system": "v2"}}


@pytest.fixture
def tags_in(tmp_path):
    def tags_in(text, crowd=None, **options):
        (path := tmp_path / "table").write_text(text)
        crowd = crowd or Aggregator()
        crowd.update_from(path, **{"tag_columns": ["system", "prompt"]} | options)
        return {each.item: each.tags for each in crowd.export() if each.op == "item"}

    return tags_in


@pytest.mark.parametrize(
    "text",
    [
        LONG,
        LONG.replace("a,v1,7", "a,v1,") + "Total,,14,,\n",
        "\n".join(map(json.dumps, ROWS)),
        json.dumps(ROWS),
        "item,system,prompt,judge_1,judge_2\na,v1,7,pass,pass\nb,v2,7,fail,\n",
    ],
)
def test_any_table_of_labels_gives_its_items_their_tags(tags_in, text):
    crowd = Aggregator()
    assert tags_in(text, crowd) == TAGS
    assert [(each.item, each.votes) for each in crowd.posteriors()] == [("a", {"pass": 2}), ("b", {"fail": 1})]


def test_tags_from_a_file_of_labels_leave_the_items_texts(tags_in):
    crowd = Aggregator()
    tags_in("item,text\na,Hello\n", crowd, items=True, tag_columns=[])
    assert tags_in(LONG, crowd) == TAGS
    assert {each.item: each.text for each in crowd.export() if each.op == "item"} == {"a": "Hello", "b": None}


def test_a_file_of_items_has_tags_in_columns_or_in_an_object(tags_in):
    assert tags_in("id,system,prompt\na,v1,7\nb,v2,7\n", items=True) == TAGS
    objects = "\n".join(json.dumps({"item": item, "tags": tags}) for item, tags in TAGS.items())
    assert tags_in(objects, items=True, tag_columns=[]) == TAGS
    assert tags_in('item,tags\na,"red,blue"\n', items=True, tag_columns=[]) == {"a": None}


@pytest.mark.parametrize(
    "text",
    [
        "question,system,prompt,judge,label\nq,v1,7,ann,pass\nq,v2,7,ann,fail\n",
        "system,prompt,judge_1,judge_2\nv1,7,pass,pass\nv2,7,fail,fail\n",
    ],
)
def test_items_can_be_named_by_their_tags(tags_in, text):
    crowd, naming = Aggregator(), {"columns": {"item": ""}}
    assert tags_in(text, crowd, **naming) == {"v1/7": TAGS["a"], "v2/7": TAGS["b"]}
    tags_in("system,prompt,label\nv1,7,fail\n", crowd, gold=True, **naming)
    tags_in("item,label\nv2/7,pass\n", crowd, gold=True, **naming)
    assert [(each.label, "gold" in each.flags) for each in crowd.posteriors()] == [("fail", True), ("pass", True)]


def test_the_options_of_a_list_get_their_items_tags(tmp_path):
    (tmp_path / "lists.csv").write_text("item,system,judge,label\na,v1,ann,\"['x', 'y']\"\nb,v2,ann,['x']\n")
    crowd = Aggregator()
    crowd.update_from(tmp_path / "lists.csv", tag_columns=["system"])
    found = crowd.posteriors(tags={"system": "v2"})
    assert {(each.context, each.item, each.label) for each in found} == {
        ("default/x", "b", "yes"),
        ("default/y", "b", "no"),
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (LONG + "a,v2,7,cy,pass\n", "line 5: the 'system' of the item 'a' is 'v2' here, but 'v1' before, from line 2"),
        ("item,system,judge,label\na,v1,ann,pass\n", "there is no column 'prompt'"),
        ("system,prompt,judge,label\nv1,7,ann,pass\n", "--item-column '' names each item by its tags"),
    ],
)
def test_a_file_that_leaves_the_tags_in_doubt_is_refused(tags_in, text, cause):
    with pytest.raises(ValueError, match=cause):
        tags_in(text)
