import json

import pytest

from streamctx import Aggregator

FIELDS = ("id", "item", "annotator", "label", "time")


def content(form, id_of):
    """Three annotators label three items, each at another time."""
    rows = [(id_of(i, a), f"p{i}", f"w{a}", "yes", f"2026-01-05T09:3{a}:0{i}Z") for a in range(3) for i in range(3)]
    if form == "csv":
        return "".join(",".join(map(str, row)) + "\n" for row in [FIELDS, *rows])
    return "".join(json.dumps(dict(zip(FIELDS, row, strict=True))) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("form", "id_of"),
    [
        pytest.param("csv", lambda item, annotator: 100 + item, id="the item"),
        pytest.param("jsonl", lambda item, annotator: 100 + item, id="the item, in JSON"),
        pytest.param("csv", lambda item, annotator: (item + annotator) % 3, id="a count for each annotator"),
        pytest.param("csv", lambda item, annotator: f"u{annotator}", id="the annotator"),
    ],
)
def test_an_id_that_names_something_else_loses_no_label(tmp_path, form, id_of):
    (path := tmp_path / f"labels.{form}").write_text(content(form, id_of))
    crowd = Aggregator()
    assert "so it is ignored" in crowd.update_from(path)[0]
    assert [posterior.n_labels for posterior in crowd.posteriors()] == [3, 3, 3]


def test_row_numbers_are_recognised_after_sorting(read):
    assert read(content("csv", lambda item, annotator: 1 + 3 * item + annotator)).events.id.tolist() == [""] * 9


def test_json_keeps_doubtful_ids_with_a_warning(read):
    result = read(content("jsonl", lambda item, annotator: 3 * annotator + item))
    assert result.events.id.tolist() == list("012345678")
    assert "--id-column ''" in result.said


def test_an_id_may_cover_one_annotators_questions_and_be_revised(read):
    result = read(
        "id,context,item,annotator,label,time\na,q,p,w,x,2026-01-05\na,r,p,w,x,2026-01-05\na,s,p,w,y,2026-01-06"
    )
    assert (result.events.id.tolist(), result.said) == (["a"] * 3, "")


def test_a_named_id_column_is_trusted(read):
    result = read(content("csv", lambda item, annotator: "batch"), columns={"id": "id"})
    assert result.events.id.tolist() == ["batch"] * 9
