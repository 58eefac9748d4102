"""What earlier releases stored, which every later one must open. Add to these directories; never change them."""

from pathlib import Path
from typing import Any

from streamctx.config.model import ContextSettings

HERE = Path(__file__).parent
RECORDS = "kafka-records.jsonl"
SUFFIXES = ("journal", "state", "trust", "posteriors")
SETTINGS: dict[str, Any] = {
    "contexts": {"height": ContextSettings(type="scalar"), "box": ContextSettings(type="vector")}
}


def _label(context: str, item: str, annotator: str, label: object, **more: object) -> dict[str, Any]:
    return {"context": context, "item": item, "annotator": annotator, "label": label, **more}


IN_SNAPSHOT = [
    _label("joy", "é", "ann", "Yes", id="a-1", time="2026-01-05T09:30:00Z"),
    _label("joy", "é", "bob", "Yes", backfill=True),
    _label("joy", "é", "cat", "no", id="a-2"),
    _label("joy", "é", "dan", None),
    _label("fear", "7", "ann", 1),
    _label("fear", "7", "eve", 0),
    _label("fear", "gone", "ann", 1),
    _label("height", "tree", "ann", 2.5),
    _label("box", "cat", "ann", [1, 2.5]),
    {"op": "gold", "context": "fear", "item": "7", "label": 1},
    {"op": "exclude", "annotator": "eve"},
    {"op": "retract", "id": "a-3"},
]
AFTER_SNAPSHOT = [
    {"op": "retract", "id": "a-2"},
    {"op": "retract", "context": "fear", "item": "gone"},
    _label("joy", "é", "ann", "no", time="2026-01-05T09:00:00Z"),
    _label("joy", "é", "fay", "no", id="a-3"),
    _label("fear", "7", "bob", 0),
]
OVERRULED = [  # labels that what was stored must keep down
    _label("joy", "new", "cat", "no", id="a-2"),
    _label("joy", "new", "cat", "no", id="a-1", time="2026-01-05T09:00:00Z"),
    _label("joy", "new", "eve", "no"),
    _label("fear", "gone", "bob", 1, time="2026-01-05T09:00:00Z"),
]
TABLE = {
    ("joy", "é", "ann", "Yes"),
    ("joy", "é", "bob", "Yes"),
    ("fear", "7", "ann", "1"),
    ("fear", "7", "bob", "0"),
    ("height", "tree", "ann", (2.5,)),
    ("box", "cat", "ann", (1.0, 2.5)),
}
