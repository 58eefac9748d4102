"""What an engine, and each of its snapshots, knows of a cold bundle."""

from typing import NamedTuple

import msgspec

from streamctx.store.cold import Holds


class Selector(NamedTuple):
    """Some items of a context: all, those that an annotator has labelled, or the composites of a part."""

    context: str
    annotator: str | None = None
    part: str | None = None


EVERYTHING = Selector("")


class Entry(msgspec.Struct, array_like=True, gc=False):
    """What is known of a bundle without reading it. Its summaries are of the nodes that are still cold."""

    name: int
    partition: int
    holds: Holds
    size: int  # nodes
    nbytes: int  # of its blob
    woken: bytes = b""  # a bit for each node
    marks: int = 0  # that any node has
    first: int = 0  # the lowest and highest serial of its items
    last: int = 0
    doubt: float = 0.0  # the highest of its items'
    score: float = 0.0  # likewise
    leased_until: int = 0  # when the last lease of its items ends
    due: tuple[Selector, ...] = ()  # the items that wait to be revised
    is_unpublished: bool = False  # whether the output has lost its posteriors
