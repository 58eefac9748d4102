"""Spans and boxes from platforms' files, and back to them. The files are invented."""

import csv
import io
import json
from pathlib import Path

import pytest

from streamctx.core.limits import MAX_TEXT_LENGTH

INPUTS = Path(__file__).parent.parent / "inputs"
TEXT = "😀 Ann met Bob"  # Ann is at 2 to 5 in Python, and 3 to 6 in JavaScript
ANN = (2, 5, "PER")


def lines(*objects):
    return "".join(json.dumps(each) + "\n" for each in objects)


def marks(result):
    """By context and item: each mark's numbers and class."""
    assert result.code == 0, result.said
    posteriors = map(json.loads, result.out.splitlines())
    return {
        (p["context"], p["item"]): [(*m.get("box", [m.get("start"), m.get("end")]), m.get("class")) for m in p["label"]]
        for p in posteriors
        if "dropped" in p
    }


def n_labels(result):
    return {p["item"]: p["n_labels"] for p in map(json.loads, result.out.splitlines())}


def span(start, end, text="Ann", **value):
    value = {"start": start, "end": end, "text": text, "labels": ["PER"]} | value
    return {"id": f"s{start}", "from_name": "names", "to_name": "text", "type": "labels", "value": value}


def rectangle(x=10, y=20, width=30, height=40, size=(200, 100), **value):
    value = {"x": x, "y": y, "width": width, "height": height, "rotation": 0, "rectanglelabels": ["car"]} | value
    names = {"id": f"r{x}", "from_name": "things", "to_name": "image", "type": "rectanglelabels", "value": value}
    return names | ({"original_width": size[0], "original_height": size[1]} if size else {})


def label_studio(data, *results, **last):
    annotations = [{"id": at, "completed_by": at, "result": result} for at, result in enumerate(results, 1)]
    annotations[-1] |= last
    return {"e.json": json.dumps([{"id": 1, "project": 3, "data": data, "annotations": annotations}])}


def coco(boxes, first_id=1, **image):
    images = [
        {"id": first_id + at, "file_name": name, "width": 200, "height": 100} | image for at, name in enumerate(boxes)
    ]
    annotations = [
        {"id": 9, "image_id": first_id + at, "category_id": first_id, "bbox": box[:4], "iscrowd": box[4:] == [1]}
        for at, own in enumerate(boxes.values())
        for box in own
    ]
    return json.dumps(
        {"images": images, "annotations": annotations, "categories": [{"id": first_id, "name": "car"}]}, indent=1
    )


COCO = {
    "ann.json": coco({"a.jpg": [[10, 20, 30, 40]], "b.jpg": []}),
    "bob.json": coco({"b.jpg": [], "a.jpg": [[12, 20, 30, 40]]}, first_id=7),
}


@pytest.mark.parametrize("name", ["l.jsonl", "l.json", "l.csv"])
def test_a_plain_file_holds_lists_of_marks_and_an_empty_one_is_an_answer(run, name):
    given = [{"start": 2, "end": 5, "class": "PER"}]
    rows = [{"item": i, "annotator": j, "label": label} for i, label in (("a", given), ("b", [])) for j in "xy"]
    table = io.StringIO()
    csv.writer(table).writerows([rows[0], *((row["item"], row["annotator"], json.dumps(row["label"])) for row in rows)])
    content = {"l.jsonl": lines(*rows), "l.json": json.dumps(rows, indent=2), "l.csv": table.getvalue()}[name]
    result = run(name, "--type", "spans", files={name: content})
    assert marks(result) == {("default", "a"): [ANN], ("default", "b"): []}
    assert n_labels(result) == {"a": 2, "b": 2}


def test_marks_with_no_type_stop_the_command_and_name_the_flag(run):
    rows = [{"item": "a", "annotator": j, "label": [{"start": 2, "end": 5}] * (j == "x")} for j in "xyz"]
    result = run("l.jsonl", files={"l.jsonl": lines(*rows)})
    assert result.code == 1
    assert "--type spans or --type boxes" in result.said


@pytest.mark.parametrize("start", [2, 3, 2.0], ids=["code points", "UTF-16", "with a point"])
def test_label_studios_spans_are_in_code_points_whichever_it_counted(run, start):
    files = label_studio({"text": TEXT}, [span(start, start + 3)], [span(start, start + 3)])
    assert marks(run("e.json", files=files)) == {("project3/names", "1"): [ANN]}


def test_label_studio_may_count_a_windows_line_break_as_one(run):
    files = label_studio({"text": "Hi\r\nAnn"}, [span(3, 6)])
    assert marks(run("e.json", files=files)) == {("project3/names", "1"): [(4, 7, "PER")]}


def test_label_studios_percentages_become_pixels(run):
    files = label_studio({"image": "/data/a.jpg"}, [rectangle()], [rectangle()])
    assert marks(run("e.json", files=files)) == {("project3/things", "1"): [(20, 20, 80, 60, "car")]}


def test_a_rotated_rectangle_is_the_box_around_it(run):
    result = run("e.json", files=label_studio({}, [rectangle(x=50, rotation=90)]))
    assert marks(result) == {("project3/things", "1"): [(60, 20, 100, 80, "car")]}
    assert "rotated" in result.said


def test_a_rectangle_and_its_labels_are_one_box(run):
    shape = rectangle(rectanglelabels=None) | {"type": "rectangle", "from_name": "shape"}
    result = run(
        "e.json", files=label_studio({}, [shape, rectangle(rectanglelabels=None, labels=["car"]) | {"type": "labels"}])
    )
    assert marks(result) == {("project3/things", "1"): [(20, 20, 80, 60, "car")]}
    assert not result.remarks


def test_an_annotation_with_no_region_is_an_answer_and_a_cancelled_one_a_skip(run):
    result = run("e.json", files=label_studio({"text": TEXT}, [span(2, 5)], [], [], [], [], was_cancelled=True))
    assert n_labels(result) == {"1": 4}
    assert "1 blank answer" in result.said


def test_rectangles_on_an_image_of_unknown_size_are_not_taken_for_an_empty_answer(run):
    result = run("e.json", files=label_studio({}, [rectangle()], [rectangle(size=None)]))
    assert n_labels(result) == {"1": 1}
    assert "no `original_width`" in result.said


@pytest.mark.parametrize("region", [span(1, 4) | {"original_length": 9.5}, span(1.5, 4), span("/p[1]", "/p[1]")])
def test_regions_of_sounds_and_pages_are_still_left_out(run, region):
    assert "unsupported 'labels' answers" in run("e.json", files=label_studio({}, [region])).said


def test_marks_keep_their_type_beside_a_flag_for_the_other_questions(run):
    stars = {"from_name": "stars", "type": "rating", "value": {"rating": 4}}
    result = run("e.json", "--type", "scalar", files=label_studio({"text": TEXT}, [span(2, 5), stars]))
    assert {json.loads(line)["type"] for line in result.out.splitlines()} == {"spans", "scalar"}


def test_plain_gold_takes_the_type_that_an_export_implies(run):
    files = label_studio({"text": TEXT}, [span(2, 5)]) | {
        "g.jsonl": lines({"item": 1, "label": [{"start": 10, "end": 13}]})
    }
    assert marks(run("e.json", "--gold", "g.jsonl", "--sampled", files=files)) == {
        ("project3/names", "1"): [(10, 13, None)]
    }


def test_label_studios_flat_export_has_spans(run):
    assert marks(run(INPUTS / "ls-flat-spans.csv")) == {("project/label", "1"): [(0, 4, "PLACE")]}


def test_label_studios_pairwise_control_gives_a_side(run):
    result = run(INPUTS / "ls-pairwise.json")
    assert result.items == {"1": {"left": 2, "right": 1}, "2": {"right": 2}}


@pytest.mark.parametrize(
    "spans",
    [
        {"label": [[3, 6, "PER"]], "Comments": []},
        {"entities": [[3, 6, "PER"]], "cats": []},
        {"entities": [{"id": 4, "label": "PER", "start_offset": 3, "end_offset": 6}], "relations": []},
    ],
)
def test_doccano_counts_as_javascript_does_and_has_a_file_for_each_person(run, spans):
    empty = {"id": 1, "text": "Nobody"} | dict.fromkeys(spans, ())
    files = dict.fromkeys(("ann.jsonl", "bob.jsonl"), lines(empty, {"id": 2, "text": TEXT} | spans))
    result = run(*files, files=files)
    assert marks(result) == {("spans", "1"): [], ("spans", "2"): [ANN]}
    assert n_labels(result) == {"1": 2, "2": 2}


def test_a_doccano_member_who_marked_nothing_at_all_has_no_vote(run):
    document = {"id": 2, "text": TEXT, "Comments": []}
    files = {"ann.jsonl": lines(document | {"label": [[3, 6, "PER"]]}), "admin.jsonl": lines(document | {"label": []})}
    result = run(*sorted(files), files=files)
    assert marks(result) == {("spans", "2"): [ANN]}
    assert n_labels(result) == {"2": 1}


def prodigy(who, **task):
    return {"_input_hash": 5, "_task_hash": len(who), "_annotator_id": who, "answer": "accept"} | task


def test_prodigys_spans_are_about_their_input_whatever_was_suggested(run):
    task = {"text": TEXT, "_view_id": "ner_manual", "spans": [{"start": 2, "end": 5, "label": "PER", "token_start": 1}]}
    tasks = prodigy("a", **task), prodigy("bo", **task), prodigy("cy.", **task | {"answer": "ignore"})
    result = run("p.jsonl", files={"p.jsonl": lines(*tasks, prodigy("dora", text=TEXT, _view_id="ner_manual"))})
    assert marks(result) == {("spans", "5"): [ANN]}
    assert n_labels(result) == {"5": 3}


def test_prodigys_shapes_are_boxes(run):
    shape = {"label": "car", "type": "rect", "points": [[10, 20], [10, 60], [40, 60], [40, 20]]}
    task = prodigy("a", image="data:image/png;base64," + "A" * 9000, _view_id="image_manual", spans=[shape])
    assert marks(run("p.jsonl", files={"p.jsonl": lines(task)})) == {("boxes", "5"): [(10, 20, 40, 60, "car")]}


def test_coco_files_are_matched_by_names_and_not_by_ids(run):
    result = run(*COCO, files=COCO)
    assert marks(result) == {("boxes", "a.jpg"): [(11, 20, 41, 60, "car")], ("boxes", "b.jpg"): []}
    assert n_labels(result) == {"a.jpg": 2, "b.jpg": 2}


def test_cocos_numbers_may_have_a_point_or_be_text(run):
    files = {"c.json": coco({"a.jpg": [[1, 1, "5", 5]]}, first_id=1.0, width="200")}
    assert marks(run("c.json", "--annotator", "ann", files=files)) == {("boxes", "a.jpg"): [(1, 1, 6, 6, "car")]}


def test_one_coco_file_needs_its_annotator(run):
    assert "--annotator" in run("ann.json", files=COCO).said
    assert n_labels(run("ann.json", "--annotator", "ann")) == {"a.jpg": 1, "b.jpg": 1}


def test_a_crowd_region_is_left_out_and_a_box_with_no_area_refuses_its_image(run):
    files = {"c.json": coco({"a.jpg": [[1, 1, 5, 5], [0, 0, 90, 90, 1]], "b.jpg": [[1, 1, 0, 5]]})}
    result = run("c.json", "--annotator", "ann", files=files)
    assert marks(result) == {("boxes", "a.jpg"): [(1, 1, 6, 6, "car")]}
    assert "iscrowd" in result.said
    assert "no area" in result.said


def test_a_coco_file_can_be_the_gold(run):
    files = COCO | {"expert.json": coco({"a.jpg": [[10, 20, 31, 41], [100, 0, 9, 9]]})}
    pinned = marks(run(*COCO, "--gold", "expert.json", files=files))
    assert pinned["boxes", "a.jpg"] == [(10, 20, 41, 61, "car"), (100, 0, 109, 9, "car")]
    scores = run(*COCO, "--gold", "expert.json", "--json", command="evaluate")
    assert json.loads(scores.out)["marks"]["streamctx"] == {"n_items": 1, "precision": 1, "recall": 0.5, "f1": 2 / 3}
    assert json.loads(scores.out)["n_missing"] == 0


def test_the_consensus_is_written_as_coco_and_can_be_read_again(run):
    assert run(*COCO, "--format", "coco", "-o", "out.json", files=COCO).code == 0
    written = json.loads(Path("out.json").read_text())
    assert written["images"][0] == {"id": 1, "file_name": "a.jpg", "width": 200, "height": 100}
    [annotation] = written["annotations"]
    assert (annotation["bbox"], annotation["area"]) == ([11, 20, 30, 40], 1200)
    assert 0.5 < annotation["score"] < 1
    assert marks(run("out.json", "--annotator", "all")) == marks(run(*COCO))


def test_the_consensus_is_written_for_label_studio_in_its_own_units(run):
    files = label_studio({"text": TEXT, "image": "/data/a.jpg"}, [span(3, 6), rectangle()])
    names, things = json.loads(run("e.json", "--format", "label-studio", files=files).out)
    assert (names["data"]["text"], things["data"]["image"]) == (TEXT, "/data/a.jpg")
    for task, expected in ((names, span(2, 5)), (things, rectangle())):
        [result] = task["predictions"][0]["result"]
        assert result == expected | {"id": "m0", "score": result["score"]}


def test_a_plain_file_needs_its_items_for_label_studio(run):
    files = {"l.jsonl": lines({"item": "a", "annotator": "x", "label": [{"start": 2, "end": 5}]})}
    flags = "l.jsonl", "--type", "spans", "--format", "label-studio"
    assert "--items" in run(*flags, files=files).said
    [task] = json.loads(run(*flags, "--items", "i.csv", files={"i.csv": "item,text\na,  Ann met\n"}).out)
    assert task["predictions"][0]["result"][0]["value"]["text"] == "Ann"


def test_plain_boxes_take_their_images_sizes_from_tags(run):
    files = {"l.jsonl": lines({"item": "a", "annotator": "x", "label": [{"box": [20, 20, 80, 60]}]})}
    flags = "l.jsonl", "--type", "boxes", "--format", "label-studio"
    assert "--items and --tag-columns width,height" in run(*flags, files=files).said
    result = run(
        *flags, "--items", "i.csv", "--tag-columns", "width,height", files={"i.csv": "item,width,height\na,200,100"}
    )
    assert json.loads(result.out)[0]["predictions"][0]["result"][0]["value"]["x"] == 10


def test_a_format_that_cannot_hold_the_results_is_refused(run):
    files = label_studio({"text": TEXT}, [span(2, 5)])
    assert "is for boxes, and there are none" in run("e.json", "--format", "coco", files=files).said
    assert "ends in .json" in run("e.json", "--format", "label-studio", "-o", "out.csv").said


def test_spans_in_a_text_that_is_too_long_to_keep_still_count(run):
    result = run("e.json", files=label_studio({"text": TEXT + "." * MAX_TEXT_LENGTH}, [span(2, 5)]))
    assert marks(result) == {("project3/names", "1"): [ANN]}
    assert "not kept" in result.said


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.parquet"])
def test_written_posteriors_can_be_scored(run, name):
    run(*COCO, "-o", name, files=COCO)
    scores = run(name, "--gold", "ann.json", "--json", command="evaluate")
    assert json.loads(scores.out)["marks"]["streamctx"] == {"n_items": 2, "precision": 1, "recall": 1, "f1": 1}


def test_lists_that_pandas_wrote_to_a_table_are_read_as_json_would_be(run):
    pd = pytest.importorskip("pandas")
    ann = {"start": 2, "end": 5, "class": "PER"}
    frame = pd.DataFrame({"item": ["a", "a", "b", "b"], "annotator": [*"xyxy"], "label": [[ann], [ann], [], []]})
    result = run("m.csv", "--type", "spans", files={"m.csv": frame.to_csv(index=False)})
    assert marks(result) == {("default", "a"): [ANN], ("default", "b"): []}
