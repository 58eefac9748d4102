import json

import pytest

from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.core.events import Kind
from streamctx.files.errors import FileError
from streamctx.files.platforms.label_studio.webhook import webhook_messages

CONFIG = """<View>
  <Choices name="pet" toName="photo"><Choice value="cat"/><Choice value="dog"/></Choices>
  <Choices name="tags" toName="photo" choice="multiple">
    <Choice value="In doors" alias="in"/><Choice value="dark"/>
  </Choices>
</View>"""
SECRET = "hunter2"


def choices(name, *chosen, **fields):
    return {"from_name": name, "to_name": "photo", "type": "choices", "value": {"choices": chosen}} | fields


def annotation(number, *result, **fields):
    times = {"created_at": "2020-01-13T21:30:00Z", "updated_at": "2020-01-14T08:00:00Z"}
    return {"id": number, "task": 5, "completed_by": 3, "result": result} | times | fields


def export(*annotations):
    return json.dumps([{"id": 5, "project": 7, "data": {"photo": "p.jpg"}, "annotations": annotations}], indent=1)


def hook(action, config=CONFIG, settings=None, **fields):
    project = {"id": 7, "label_config": config, "token": SECRET, "task_data_password": SECRET}
    return webhook_messages(
        json.dumps({"action": action, "project": project} | fields).encode(), settings or ModelSettings()
    )


def answers(messages):
    return {message.context: message.label for message in messages}


def test_an_export_has_a_context_for_each_question(read):
    stars = {"from_name": "stars", "type": "rating", "value": {"rating": 4}}
    result = read(export(annotation(1, choices("pet", "cat"), stars, completed_by={"id": 9, "email": "a@example.org"})))
    assert result.rows == [("project7/pet", "5", "9", "cat"), ("project7/stars", "5", "9", 4)]
    assert result.events.id.tolist() == ["label-studio/1"] * 2


def test_in_an_export_one_double_choice_makes_a_question_multi_select(read):
    given = ([choices("tags", "a")], [choices("tags", "a", "b")], [])
    result = read(export(*(annotation(number, *ticks, completed_by=number) for number, ticks in enumerate(given, 1))))
    assert [row[0] for row in result.rows] == ["project7/tags/a", "project7/tags/b"] * 3
    assert result.labels == ["yes", "no", "yes", "yes", "no", "no"]


def test_cancelled_is_a_skip_and_ground_truth_is_gold(read):
    result = read(export(annotation(1, choices("pet", "cat"), ground_truth=True), annotation(2, was_cancelled=True)))
    assert (result.events.kind.tolist(), result.labels) == ([Kind.GOLD, Kind.LABEL], ["cat", None])


def test_what_is_unsupported_is_named(read):
    box = {"id": "r1", "from_name": "box", "type": "rectanglelabels", "value": {"x": 1}}
    result = read(
        export(annotation(1, choices("pet", "cat"), box, choices("breed", "pug", id="r1"), {"type": "relation"}))
    )
    assert result.labels == ["cat"]
    assert all(
        name in result.said for name in ("'rectanglelabels'", "per-region answers to 'project7/breed'", "'relation'")
    )


def test_a_fractional_number_names_the_context_that_needs_a_type(read):
    content = export(annotation(1, {"from_name": "age", "type": "number", "value": {"number": 2.5}}))
    with pytest.raises(FileError, match=r"'project7/age'.*--type"):
        read(content)
    assert read(content, settings=ModelSettings(contexts={"*/age": ContextSettings(type="scalar")})).labels == [2.5]


@pytest.mark.parametrize("action", ["ANNOTATION_CREATED", "ANNOTATION_UPDATED", "ANNOTATIONS_CREATED"])
def test_a_webhook_takes_its_options_from_the_labelling_config(action):
    given = annotation(1, choices("pet", "cat"), choices("tags", "in"))
    messages, unsupported = hook(action, annotation=[given] if action == "ANNOTATIONS_CREATED" else given)
    assert answers(messages) == {"project7/pet": "cat", "project7/tags/in": "yes", "project7/tags/dark": "no"}
    assert {(m.item, m.annotator, m.id, m.time) for m in messages} == {(5, 3, "label-studio/1", "2020-01-14T08:00:00Z")}
    assert unsupported == []


def test_without_a_config_multi_select_needs_options_in_the_settings():
    given = annotation(1, choices("tags", "a", "b"))
    messages, (unsupported,) = hook("ANNOTATION_CREATED", None, annotation=given)
    assert "`options`" in unsupported
    assert [message.label for message in messages] == [None]
    declared = ModelSettings(contexts={"*/tags": ContextSettings(options=["a", "b", "c"])})
    messages, _ = hook("ANNOTATION_CREATED", None, declared, annotation=given)
    assert list(answers(messages).values()) == ["yes", "yes", "no"]


@pytest.mark.parametrize("config", [CONFIG, None, "<View", '<!DOCTYPE v [<!ENTITY a "b">]><View/>'])
def test_an_edit_that_cancels_an_annotation_still_replaces_it(config):
    messages, _ = hook("ANNOTATION_UPDATED", config, annotation=annotation(1, was_cancelled=True))
    assert {(message.id, message.label) for message in messages} == {("label-studio/1", None)}


def test_deletes_are_retractions():
    messages, _ = hook("ANNOTATIONS_DELETED", annotations=[{"id": 1}, 2])
    assert [(m.op, m.id) for m in messages] == [("retract", "label-studio/1"), ("retract", "label-studio/2")]
    messages, _ = hook("TASKS_DELETED", tasks=[{"id": 5}])
    assert {(m.op, m.item, m.annotator) for m in messages} == {("retract", 5, None)}
    assert set(answers(messages)) == {"project7/pet", "project7/tags/in", "project7/tags/dark"}


def test_other_actions_are_named_and_change_nothing():
    assert hook("PROJECT_UPDATED") == ([], ["the action 'PROJECT_UPDATED'"])


@pytest.mark.parametrize(
    "payload",
    [
        f'{{"project": {{"token": "{SECRET}"',
        f'{{"action": "ANNOTATION_CREATED", "project": "{SECRET}"}}',
        f'{{"action": "ANNOTATION_CREATED", "project": {{"id": 1}}, "annotation": {{"result": "{SECRET}"}}}}',
        f'["{SECRET}"]',
        '{"action": "ANNOTATION_CREATED"}',
        "",
    ],
)
def test_a_bad_webhook_is_refused_without_quoting_it(payload):
    with pytest.raises(ValueError, match="webhook") as refusal:
        webhook_messages(payload.encode(), ModelSettings())
    assert SECRET not in str(refusal.value)
