"""How a label type whose labels have sides names their items."""

from typing import Any, NamedTuple, Protocol

from streamctx.core.columns.arrays import Bools, Ints
from streamctx.core.events import Column
from streamctx.core.messages import Label
from streamctx.core.problems import Problems
from streamctx.core.values import Value


class Sides(NamedTuple):
    """The fields that stand in place of `item`, as they were given."""

    left: Column[Any]
    right: Column[Any]
    prompt: Column[Any]

    def given(self) -> Bools:
        """Tell which rows have either side."""
        left, right = (side.numbers(lambda name: name not in (None, "")) for side in (self.left, self.right))
        return (left | right).astype(bool)


class Keyed(NamedTuple):
    """Items and labels as the journal keeps them. The item of a row that has sides is a composite."""

    item: Column[str]
    label: Column[Any]
    is_swapped: Bools  # whether `left` is the composite's second part


class Keys(Protocol):
    """Goes between messages that have `left` and `right`, and events that have one item."""

    def key(self, rows: Bools, kind: Ints, sides: Sides, given: Keyed, problems: Problems) -> Keyed:
        """Rewrite the items and labels of some rows, each of an event `Kind`, and refuse the bad ones."""

    def is_plainly_valid(self, message: Label) -> bool:
        """Tell cheaply that `key` would accept one label. It may raise `ValueError` in place of saying no."""

    def restore_label(self, message: Label, label: Value) -> None:
        """Undo `key` for a stored label, if it is of this type. The message has its composite's parts as sides."""
