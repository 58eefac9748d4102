"""Which records of the input topics came before an erasure, by their offsets: producers' clocks may be wrong."""

from fnmatch import fnmatchcase
from functools import cache
from operator import attrgetter

import msgspec
import numpy as np

from streamctx.backends.protocols import Delivery
from streamctx.core.columns.arrays import Ints
from streamctx.store.erasures import Erasures

_REST_OF_A_MILLISECOND = 999


class InputEnds(msgspec.Struct):
    """How far the input topics went at one moment. Journals store this, as JSON."""

    patterns: list[str] = []  # a topic that matches one, and is not listed, had no records yet
    topics: dict[str, list[int]] = {}  # each partition's end, by the topic's id or, on an old broker, its name

    def end_of(self, topic: str, topic_id: str, partition: int) -> int | None:
        """Return a partition's end, or `None` if its topic was not known to be an input."""
        if (ends := self.topics.get(topic_id or topic)) is not None:
            return ends[partition] if partition < len(ends) else 0
        return 0 if any(fnmatchcase(topic, pattern) for pattern in self.patterns) else None


class ErasuresInInput:
    """Places some erasures among the input's records.

    An erasure of format 2 has no ends, and none has those of a topic that became an input later. Then timestamps
    decide.
    """

    def __init__(self, erasures: Erasures) -> None:
        self._erasures = erasures
        self._ends = [
            (each.time, msgspec.json.decode(each.input_ends or "{}", type=InputEnds)) for each in erasures.in_order()
        ]
        self._of_partition = cache(self._find_in_partition)

    def updated(self, erasures: Erasures) -> "ErasuresInInput":
        """Return the same for the erasures as they are now."""
        return self if erasures is self._erasures else ErasuresInInput(erasures)

    def known_to(self, delivery: Delivery, sent: Ints) -> Ints:
        """Return for each record, given their timestamps, a time after which all erasures came later than it did."""
        ends, times_of_ends, other_times = self._of_partition(delivery.topic, delivery.topic_id, delivery.partition)
        offsets = np.fromiter(map(attrgetter("offset"), delivery.messages), np.int64, len(sent))
        next_by_offset = times_of_ends[ends.searchsorted(offsets, "right")]
        next_by_clock = other_times[other_times[:-1].searchsorted(sent + _REST_OF_A_MILLISECOND, "right")]
        known: Ints = np.minimum(next_by_offset, next_by_clock) - 1
        return known

    def _find_in_partition(self, topic: str, topic_id: str, partition: int) -> tuple[Ints, Ints, Ints]:
        """Return the ends that erasures have, their times, and the times of the others. Times end with a later one."""
        found = [(time, ends.end_of(topic, topic_id, partition)) for time, ends in self._ends]
        later = self._erasures.latest + 1
        return (
            np.maximum.accumulate(np.array([end for _, end in found if end is not None], np.int64)),
            np.array([*(time for time, end in found if end is not None), later]),
            np.array([*(time for time, end in found if end is None), later]),
        )
