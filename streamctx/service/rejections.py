"""Keep the recent reasons for rejecting input. The input itself is not kept here, since it may name people."""

import threading
import time
from collections import Counter
from collections.abc import Sequence

import msgspec

from streamctx.core.messages import Rejection
from streamctx.core.times import iso_time

MOST_REASONS = 20


class Reason(msgspec.Struct):
    """How often input from a source was refused for one reason, and when it last was."""

    reason: str
    source: str
    count: int
    time: str


class RecentReasons:
    """The latest different reasons. Threads may share one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reasons: dict[tuple[str, str], Reason] = {}  # the latest last

    def add(self, rejections: Sequence[Rejection]) -> None:
        """Count some rejections. Of too many reasons at once, the commonest are kept."""
        now = iso_time(time.time_ns() // 1000)
        counts = Counter((each.reason, each.source) for each in rejections).most_common(MOST_REASONS)
        with self._lock:
            for key, count in reversed(counts):
                former = self._reasons.pop(key, None)
                self._reasons[key] = Reason(*key, count + (former.count if former else 0), now)
            self._reasons = dict(list(self._reasons.items())[-MOST_REASONS:])

    def latest(self) -> list[Reason]:
        """Return the reasons, the latest last."""
        with self._lock:
            return list(self._reasons.values())
