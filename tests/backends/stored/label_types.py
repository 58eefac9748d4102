"""The messages from which `format-2/label-types.chunk` and `format-2/label-types.saved` were written."""

from streamctx.config.model import ContextSettings
from tests.support.engines import compare, gold, label

CONTEXTS = {
    "stars": ContextSettings(type="ordinal"),
    "arena": ContextSettings(type="pairwise"),
    "speech": ContextSettings(type="text"),
}

MESSAGES = [
    label("essay", "ann", 4, "stars"),
    label("essay", "bob", {"4": 0.75, "5": 0.25}, "stars"),
    label("photo", "ann", {"cat": 0.75, "dog": 0.25}, "pets"),
    label("unseen", "net", {"cat": 0.125, "dog": 0.875}, "pets", op="predict"),
    label("clip", "ann", "Two\nlines, 二行.", "speech"),
    compare("large", "small", "ann", "small", "arena", prompt="q1", time=1),
    compare("small", "large", "ann", "large", "arena", prompt="q1", time=2),
    compare("medium", "small", "bob", "tie", "arena"),
    compare("medium", "large", "", "large", "arena", op="gold"),
    compare("gone", "large", "bob", "gone", "arena", time=1),
    {"op": "retract", "context": "arena", "item": "gone", "time": 2},
    gold("small", -1.5, "arena"),
]
