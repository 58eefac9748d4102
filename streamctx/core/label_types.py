"""The only list of label types. Settings, flags, schemas and the console all derive from it."""

from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias


class Traits(NamedTuple):
    """What can be known of a label type without loading its code."""

    folder: str  # in `streamctx.labeltypes`. Types in one folder share a codec and a bank.
    has_classes: bool = False  # labels name classes, which settings may declare
    is_ordered: bool = False  # the classes are levels of a scale, in the order in which they are declared
    has_sides: bool = False  # a label is about two items, `left` and `right`, and each of those gets a posterior
    is_free_text: bool = False  # labels may be long, and are answers unless blank, even if they spell `null`
    has_marks: bool = False  # a label is a list of the places marked in an item, and an empty one is an answer


LABEL_TYPES = {
    "categorical": Traits("categorical", has_classes=True),
    "ordinal": Traits("categorical", has_classes=True, is_ordered=True),
    "scalar": Traits("real"),
    "vector": Traits("real"),
    "pairwise": Traits("pairwise", has_sides=True),
    "text": Traits("text", is_free_text=True),
    "spans": Traits("marks", has_marks=True),
    "boxes": Traits("marks", has_marks=True),
}

if TYPE_CHECKING:
    LabelType: TypeAlias = str
else:
    LabelType = Literal[tuple(LABEL_TYPES)]

DEFAULT_TYPE: LabelType = next(iter(LABEL_TYPES))
