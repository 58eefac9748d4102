import csv
import io
import json

from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.core.events import Kind
from streamctx.core.times import iso_time


def table(*rows, separator=","):
    content = io.StringIO()
    names = list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.DictWriter(content, names, delimiter=separator)
    writer.writeheader()
    writer.writerows(rows)
    return content.getvalue()


def assignment(worker, fields, status="Approved"):
    common = {"HITId": "H1", "AssignmentId": f"A-{worker}", "WorkerId": worker, "AssignmentStatus": status}
    return common | {"SubmitTime": "Mon Jan 13 13:30:00 PST 2020"} | fields


def test_mturk_answers_are_contexts_of_the_hit(read):
    content = table(assignment("w", {"Input.url": "u", "Answer.pet.label": "cat", "Answer.blurry.on": "false"}))
    result = read(content.replace("\r\n", ",Approve,Reject\r\n", 1))
    assert result.rows == [("blurry", "H1", "w", "false"), ("pet", "H1", "w", "cat")]
    assert result.events.id.tolist() == ["mturk/A-w"] * 2
    assert iso_time(int(result.events.time[0])) == "2020-01-13T21:30:00+00:00"


def test_mturk_numbered_answers_pair_with_inputs_by_name(read):
    fields = {"Input.image1": "a", "Input.image10": "c", "Input.image2": "b", "Input.image3": ""}
    fields |= {"Answer.pet2": "dog", "Answer.pet1": "cat", "Answer.pet3": "", "Answer.pet10": "fish"}
    result = read(table(assignment("w", fields)))
    assert sorted(result.rows) == [("pet", "a", "w", "cat"), ("pet", "b", "w", "dog"), ("pet", "c", "w", "fish")]


def test_mturk_json_answers_read_like_dotted_ones(read):
    dotted = {"Answer.pet.label": "cat", "Answer.mood.calm": "false", "Answer.mood.wild": "true"}
    form = [{"pet": {"label": "cat"}, "mood": {"calm": False, "wild": True}}]
    expected = [("mood", "H1", "w", "wild"), ("pet", "H1", "w", "cat")]
    assert read(table(assignment("w", dotted))).rows == expected
    assert read(table(assignment("w", {"Answer.taskAnswers": json.dumps(form)}))).rows == expected


def test_mturk_boxes_become_binary_contexts_once_anyone_ticks_two(read):
    result = read(table(assignment("v", {"Answer.tags": "a"}), assignment("w", {"Answer.tags": "b|a"})))
    assert [(c, w, label) for c, _, w, label in result.rows] == [
        *(("tags/a", "v", "yes"), ("tags/b", "v", "no"), ("tags/a", "w", "yes"), ("tags/b", "w", "yes"))
    ]


def test_mturk_rejected_work_is_retracted_and_comments_are_named(read):
    answer = {"Answer.pet": "cat", "Answer.comments": "fun"}
    result = read(
        table(assignment("u", answer), assignment("v", answer, "Rejected"), assignment("w", answer | {"Reject": "x"}))
    )
    assert [row for row in result.rows if row[0]] == [("pet", "H1", "u", "cat")]
    assert result.events.take(result.events.kind == Kind.RETRACT_ID).id.tolist() == ["mturk/A-v", "mturk/A-w"]
    assert "rejected assignments (2)" in result.said
    assert "free-text answers to 'comments'" in result.said


def test_naming_a_column_reads_an_export_as_a_plain_table(read):
    content = table(assignment("w", {"Input.url": "u", "Answer.pet": "cat"}))
    assert read(content, columns={"item": "Input.url", "label": "Answer.pet"}).rows == [("default", "u", "w", "cat")]


def classification(number, user, annotations, **fields):
    row = {"classification_id": number, "user_name": user, "user_id": "", "workflow_id": 12, "workflow_version": "4.10"}
    row |= {"created_at": "2020-01-13 21:30:00 UTC", "gold_standard": "", "annotations": json.dumps(annotations)}
    return row | {"subject_ids": "55"} | fields


def test_zooniverse_tasks_are_contexts_however_they_nest(read):
    combined = [{"task": "T9", "value": [{"task": "T0", "value": "Spiral"}, {"task": "T1", "value": None}]}]
    result = read(table(classification(1, "not-logged-in-4f", combined, subject_ids="56;55")))
    assert result.rows == [
        *(
            ("workflow12/T0", "55;56", "not-logged-in-4f", "Spiral"),
            ("workflow12/T1", "55;56", "not-logged-in-4f", None),
        )
    ]
    assert result.events.id.tolist() == ["zooniverse/1"] * 2


def test_zooniverse_options_come_from_the_whole_file_and_the_settings(read):
    content = table(
        classification(1, "v", [{"task": "T0", "value": []}]),
        classification(2, "w", [{"task": "T0", "value": ["ring"]}]),
    )
    declared = ModelSettings(contexts={"workflow12/T0": ContextSettings(options=["Bar", "Ring"])})
    assert [(row[0], row[3]) for row in read(content).rows] == [
        ("workflow12/T0/ring", "no"),
        ("workflow12/T0/ring", "yes"),
    ]
    assert [(row[0], row[3]) for row in read(content, settings=declared).rows[2:]] == [
        *(("workflow12/T0/Bar", "no"), ("workflow12/T0/Ring", "yes"))
    ]


def test_zooniverse_gold_drawings_and_damage_are_told_apart(read):
    answers = [{"task": "T0", "value": "Spiral"}, {"task": "T1", "value": [{"x": 1, "y": 2}]}]
    empty = [{"task": "T1", "value": []}]
    result = read(
        table(
            classification(1, "v", answers, gold_standard="true"),
            classification(2, "w", empty) | {"annotations": "[{"},
            classification(3, "w", empty),
        )
    )
    assert (result.rows, result.events.kind.tolist()) == ([("workflow12/T0", "55", "", "Spiral")], [Kind.GOLD])
    assert "unsupported structured answers to 'workflow12/T1'" in result.said
    assert "`annotations` is not valid JSON" in result.skipped[3]


def task(worker, image, output, status="APPROVED", **fields):
    row = {"INPUT:image": image, "OUTPUT:pet": output, "GOLDEN:pet": "", "ASSIGNMENT:assignment_id": f"page-{worker}"}
    row |= {"ASSIGNMENT:worker_id": worker, "ASSIGNMENT:status": status, "ASSIGNMENT:started": "2020-01-13T21:30:00.1"}
    return row | fields


def test_toloka_tasks_on_one_page_are_separate_labels(read):
    result = read(table(task("w", "a", "cat"), task("w", "b", "dog"), {}, separator="\t"))
    assert result.rows == [("pet", "a", "w", "cat"), ("pet", "b", "w", "dog")]
    assert len(set(result.events.id.tolist())) == 2


def test_toloka_prefers_the_task_id_and_shortens_long_inputs(read):
    assert read(table(task("w", "a", "cat", **{"ASSIGNMENT:task_id": "t1"}))).rows[0][1] == "t1"
    result = read(table(task("w", "x" * 9000 + "1", "cat"), task("w", "x" * 9000 + "2", "cat")))
    assert len({row[1] for row in result.rows}) == 2


def test_toloka_statuses_and_gold(read):
    statuses = ("SUBMITTED", "SKIPPED", "REJECTED", "EXPIRED", "ACTIVE")
    result = read(table(*(task(s, "a", "cat", s, **{"GOLDEN:pet": "dog"}) for s in statuses), separator="\t"))
    assert result.events.kind.tolist() == [Kind.GOLD, Kind.LABEL, Kind.LABEL, Kind.RETRACT_ID]
    assert result.labels == ["dog", "cat", None, None]
    assert all(f"{status} assignments (1)" in result.said for status in ("rejected", "expired", "active"))


def test_toloka_arrays_are_vectors_where_declared_and_else_choices(read):
    content = table(task("w", "a", "[1, 2]"))
    assert read(content, settings=ModelSettings(type="vector")).labels == [(1, 2)]
    assert [row[0] for row in read(content).rows] == ["pet/1", "pet/2"]


def test_mturk_empty_braces_are_a_skip(read):
    result = read(table(assignment("w", {"Answer.pet": "{}"})))
    assert (result.rows, result.said) == ([("pet", "H1", "w", None)], "")


def test_a_platforms_unreadable_times_can_be_ignored(read):
    content = table(assignment("w", {"Answer.pet": "cat", "SubmitTime": "Mon Jan 13 13:30:00 IST 2020"}))
    assert read(content, columns={"time": ""}).rows == [("pet", "H1", "w", "cat")]
