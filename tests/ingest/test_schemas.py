import json
from pathlib import Path

import msgspec
import pytest
from jsonschema import Draft202012Validator

from streamctx.api.aggregator import Aggregator
from streamctx.ingest.schemas import schemas

SHIPPED = Path(__file__).parents[2] / "docs" / "schemas"


def validator(topic):
    schema = json.loads((SHIPPED / f"{topic}.json").read_text(encoding="utf-8"))
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def test_the_shipped_schemas_are_current():
    shipped = {path.name: json.loads(path.read_text(encoding="utf-8")) for path in SHIPPED.iterdir()}
    current = {name: json.loads(text) for name, text in schemas().items()}
    assert shipped == current, "run: python -m streamctx.ingest.schemas docs/schemas"


@pytest.mark.parametrize(
    ("message", "valid"),
    [
        ({"item": 1, "annotator": "w", "label": None, "extra": {}}, True),
        ({"op": "retract", "id": "a"}, True),
        ({"op": "gold", "item": 1, "label": True}, True),
        ({"op": "exclude", "annotator": "w"}, True),
        ({"item": 1, "annotator": "w", "label": {"cat": 0.5, "dog": 0.5}}, True),
        ({"op": "predict", "item": 1, "annotator": "net", "label": {"cat": 1}}, True),
        ({"op": "predict", "item": 1, "label": {"cat": 1}}, False),
        ({"context": "arena", "left": "a", "right": "b", "annotator": "w", "label": "tie"}, True),
        ({"context": "arena", "op": "retract", "left": "a", "right": "b", "annotator": "w"}, True),
        ({"context": "arena", "left": "a", "annotator": "w", "label": "a"}, False),
        ({"context": "tags", "item": 1, "annotator": "w", "label": ["news"]}, True),
        ({"context": "speech", "item": 1, "annotator": "w", "label": "x" * 10_000}, True),
        ({"item": 1, "annotator": "w"}, False),
        ({"op": "retract", "annotator": "w"}, False),
        ({"op": "delete", "id": "a"}, False),
        ({"item": "x" * 5000, "annotator": "w", "label": 1}, False),
    ],
)
def test_the_label_schema_agrees_with_the_decoder(message, valid):
    assert validator("labels").is_valid(message) == validator("labels").is_valid([message]) == valid
    contexts = {"arena": {"type": "pairwise"}, "speech": {"type": "text"}, "tags": {"options": ["news"]}}
    assert (Aggregator(contexts=contexts).update_many([message]) == []) == valid


def test_real_output_fits_its_schema():
    types = {"size": "scalar", "box": "vector", "stars": "ordinal", "speech": "text", "arena": "pairwise"}
    crowd = Aggregator(contexts={context: {"type": name} for context, name in types.items()})
    crowd.compare("a", "b", 0, "a", context="arena")
    crowd.predict(9, "net", {"cat": 0.7, "dog": 0.3}, context="pet")
    labels = {"pet": "cat", "size": 1.5, "box": [1, 2], "stars": 4, "speech": "a b"}
    given = [{"context": c, "item": n % 3, "annotator": n % 2, "label": v} for c, v in labels.items() for n in range(6)]
    rejected = crowd.update_many([*given, {"op": "gold", "context": "pet", "item": 0, "label": "dog"}, {}])
    output = {
        "posteriors": crowd.posteriors(),
        "annotators": [card for context in (None, "pet", *types) for card in crowd.annotators(context=context)],
        "contexts": crowd.contexts(),
        "rejected": rejected,
    }
    for topic, messages in output.items():
        assert messages
        for message in json.loads(msgspec.json.encode(messages)):
            validator(topic).validate(message)
