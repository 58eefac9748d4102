"""Ownership epochs. An epoch is the number from which an owner's revisions count up.

It is the time of the takeover in microseconds, so revisions go on rising when the stored epoch is lost, or is
restored from an old backup. The stored epoch keeps them rising when a clock is behind.
"""

import time

from streamctx.backends.errors import StartupError
from streamctx.engine.status.publication_table import EPOCH_LIMIT

_LEAST_STEP = 100_000


def next_epoch(former: int) -> int:
    """Return a new owner's epoch, given the epoch or the highest revision of the former owner."""
    epoch = max(time.time_ns() // 1000, former + _LEAST_STEP)
    if epoch >= EPOCH_LIMIT:
        raise StartupError(f"revisions have reached {epoch}, and the limit is {EPOCH_LIMIT}; check the clock")
    return epoch


def from_format_1(takeovers: int) -> int:
    """Return a number above the revisions of format 1, which had a count of takeovers above their low 32 bits."""
    return (takeovers + 1) << 32
