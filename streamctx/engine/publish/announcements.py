"""Which publications are also decisions: news that an item is settled or escalated, or no longer is."""

import zlib
from collections.abc import Sequence

import numpy as np

from streamctx.core.columns.arrays import Ints
from streamctx.core.columns.table import Table, column
from streamctx.core.messages import Posterior, Tombstone, tombstone_of

_UNDECIDED = 0
_UNKNOWN = 2  # every digest is odd


class Announcements(Table):
    """The last decision that was announced of each item."""

    def __init__(self) -> None:
        self.decision = column(np.uint32)  # a digest of its status and label

    def forget(self, items: Ints) -> None:
        """Note that another owner may have announced anything of some items."""
        self.decision[items] = _UNKNOWN

    def select(self, items: Ints, published: Sequence[Posterior | Tombstone]) -> list[Posterior | Tombstone]:
        """Return the decisions that follow from a publication of each item, and count them as announced."""
        digests = np.fromiter(map(_digest, published), np.uint32, len(published))
        news = np.flatnonzero(digests != self.decision.take(items))
        self.decision[items[news]] = digests[news]
        return [published[at] if digests[at] else tombstone_of(published[at]) for at in news.tolist()]


def _digest(message: Posterior | Tombstone) -> int:
    if isinstance(message, Tombstone) or message.status == "open":
        return _UNDECIDED
    return zlib.crc32(f"{message.status} {message.label}".encode()) | 1
