"""Filling in the fields of messages that a family's report provides."""

from collections import deque
from collections.abc import Sequence
from itertools import repeat

from streamctx.inference.protocols import Fields


def set_fields(messages: Sequence[object], fields: Fields) -> None:
    """Give each message its own values for some fields."""
    for name, values in fields.items():
        deque(map(setattr, messages, repeat(name), values), maxlen=0)  # runs the loop in C
