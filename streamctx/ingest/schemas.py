"""JSON Schemas of the public topics' messages. `python -m streamctx.ingest.schemas DIRECTORY` writes them."""

import json
import sys
from pathlib import Path
from typing import Any

import msgspec

from streamctx.core.limits import MAX_MESSAGE_EVENTS, MAX_NAME_LENGTH, MAX_NAMED_CLASSES, MAX_VECTOR_LENGTH
from streamctx.core.messages import AnnotatorCard, ContextCard, Label, Posterior, Rejection
from streamctx.ingest.extras import OP_OF_FIELD

_TOPICS: dict[str, Any] = {
    "labels": Label | list[Label],
    "posteriors": Posterior,
    "annotators": AnnotatorCard,
    "contexts": ContextCard,
    "rejected": Rejection,
}
_ITEM_OR_SIDES = [{"required": ["item"]}, {"required": ["left", "right"]}]
_REQUIRED_BY_OP: dict[str, dict[str, Any]] = {
    "label": {"required": ["annotator", "label"], "anyOf": _ITEM_OR_SIDES},
    "retract": {"anyOf": [{"required": ["id"]}, *_ITEM_OR_SIDES]},
    "gold": {"required": ["label"], "anyOf": _ITEM_OR_SIDES},
    "exclude": {"required": ["annotator"]},
    "include": {"required": ["annotator"]},
    "predict": {"required": ["item", "annotator", "label"], "properties": {"label": {"type": ["object", "null"]}}},
    "item": {"required": ["item"]},
}


def schemas() -> dict[str, str]:
    """Return each schema's text by the name of its file."""
    found = {topic: msgspec.json.schema(message) for topic, message in _TOPICS.items()}
    _add_label_rules(found["labels"])
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {
        f"{topic}.json": json.dumps(header | {"title": f"A message of the {topic} topic"} | schema, indent=2) + "\n"
        for topic, schema in found.items()
    }


def _has_op(op: str) -> dict[str, Any]:
    return {"properties": {"op": {"const": op}}, "required": [] if op == "label" else ["op"]}


def _add_label_rules(schema: dict[str, Any]) -> None:
    """Add what the type does not say: the fields that each `op` needs, and the limits."""
    next(form for form in schema["anyOf"] if form.get("type") == "array")["maxItems"] = MAX_MESSAGE_EVENTS
    label = schema["$defs"]["Label"]
    label["allOf"] = [{"if": _has_op(op), "then": rules} for op, rules in _REQUIRED_BY_OP.items()]
    for name, op in OP_OF_FIELD.items():
        label["allOf"].append({"if": _has_op(op), "then": {"properties": {name: label["properties"][name]}}})
        label["properties"][name] = {}
    # Beside an `item`, these may be the sender's own fields, of any type.
    sides = {name: label["properties"][name] for name in ("left", "right", "prompt")}
    label["properties"] |= {name: {} for name in sides}
    label["allOf"].append({"if": {"required": ["item"]}, "else": {"properties": sides}})
    for name in ("context", "item", "annotator", "id", "id_scope"):
        label["properties"][name]["maxLength"] = MAX_NAME_LENGTH
    label["properties"]["label"]["maxItems"] = MAX_VECTOR_LENGTH
    label["properties"]["label"]["maxProperties"] = MAX_NAMED_CLASSES
    label["properties"]["label"]["additionalProperties"] = {"minimum": 0}


if __name__ == "__main__":
    for file_name, text in schemas().items():
        Path(sys.argv[1], file_name).write_text(text, encoding="utf-8")
