"""The order of a full export, in which it can be sent again."""

from collections.abc import Callable, Iterable, Iterator
from typing import Literal, TypeAlias, get_args

from streamctx.core.messages import Label

ListedOp: TypeAlias = Literal["context", "exclude", "item", "gold", "label"]
"""Each kind of message that can be listed. Labels come with skips and predictions, and exclusions with inclusions."""


def in_sending_order(listed: Callable[[ListedOp], Iterable[Label]]) -> Iterator[Label]:
    """Yield the messages of every `op`: settings first, and the closing of contexts last."""
    closings = []
    for op in get_args(ListedOp):
        for message in listed(op):
            if message.closed:
                closings.append(Label(op="context", context=message.context, closed=True))
                message.closed = None
            yield message
    yield from closings
