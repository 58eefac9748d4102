"""The messages from which `format-2/label-types.chunk` and `format-2/label-types.saved` were written."""

from streamctx.config.model import ContextSettings
from tests.support.engines import gold, label

CONTEXTS = {
    "stars": ContextSettings(type="ordinal"),
    "arena": ContextSettings(type="pairwise"),
    "speech": ContextSettings(type="text"),
}


def comparison(left, right, annotator, winner, **more):
    return {"context": "arena", "left": left, "right": right, "annotator": annotator, "label": winner, **more}


MESSAGES = [
    label("essay", "ann", 4, "stars"),
    label("essay", "bob", {"4": 0.75, "5": 0.25}, "stars"),
    label("photo", "ann", {"cat": 0.75, "dog": 0.25}, "pets"),
    label("unseen", "net", {"cat": 0.125, "dog": 0.875}, "pets", op="predict"),
    label("clip", "ann", "Two\nlines, 二行.", "speech"),
    comparison("large", "small", "ann", "small", prompt="q1", time=1),
    comparison("small", "large", "ann", "large", prompt="q1", time=2),
    comparison("medium", "small", "bob", "tie"),
    comparison("medium", "large", "", "large", op="gold"),
    comparison("gone", "large", "bob", "gone", time=1),
    {"op": "retract", "context": "arena", "item": "gone", "time": 2},
    gold("small", -1.5, "arena"),
]
