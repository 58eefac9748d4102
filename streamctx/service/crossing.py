"""How the events that bear on every context reach the instances that do not own their partition.

A partition's owner forwards them to the crossing log, in reports that say which journal offsets they cover. The log
only saves reading: wherever it has a gap, or the owner falls silent, a follower reads the journal itself. So every
position is a journal offset, and the log may be trimmed or deleted at any time.
"""

from dataclasses import dataclass, field

from streamctx.backends import chunks
from streamctx.backends.waste import WasteTally


@dataclass
class Cursor:
    """How far one journal partition has been delivered, and how it is being read."""

    partition: int
    offset: int  # of the next record to deliver
    crossed: int  # the offset after the last record known to have a crossing event
    goal: int = 0  # until here it is catching up, from the journal itself
    skipped_from: int | None = None  # where it was, if it lacks crossing events that only a compaction's repeats have

    # While it is owned here:
    owned_from: int | None = None  # records from here on are delivered whole, and earlier ones have been
    lacks_own: bool = False  # whether it lacks other events too that only a compaction's repeats have
    awaited_cut: int = 0  # the partition's start, until a compaction's record has accounted for it
    tally: WasteTally = field(default_factory=WasteTally)
    reported: int = 0  # the offset that reports have reached
    reported_at: float = float("-inf")

    # While another instance owns it:
    behind_since: float | None = None  # when the journal was first seen to be ahead of the last report
    is_silent: bool = False  # whether its owner has stopped reporting

    @property
    def followed(self) -> int:
        """The offset before which every crossing event has been delivered."""
        return self.offset if self.skipped_from is None else self.skipped_from

    @property
    def reads_journal(self) -> bool:
        """Whether its records come from the journal, rather than from reports."""
        return self.owned_from is not None or self.is_silent or self.offset < self.goal

    def rewind(self, offset: int) -> None:
        """Deliver the crossing events from an offset on, even those that have been. Call `catch_up` next."""
        self.offset, self.skipped_from = min(offset, self.followed), None

    def catch_up(self, extent: range) -> None:
        """Begin to read up to an extent's end. From 0 it needs repeats too, since a restored copy begins with them."""
        if self.offset < max(extent.start, 1):
            self.skipped_from = self.followed
        if self.owned_from is not None and self.owned_from < max(extent.start, 1):
            self.lacks_own = True
            if self.offset <= extent.start:
                self.awaited_cut = extent.start
        self.goal, self.crossed = extent.stop, min(self.crossed, extent.stop)
        self.advance(min(max(self.offset, extent.start), extent.stop))

    def advance(self, offset: int) -> None:
        """Record delivery up to an offset. Raises `StartupError` if records are gone that no compaction repeated."""
        self.offset = offset
        if offset >= self.goal:
            if self.awaited_cut:
                raise chunks.missing_records_error(self.partition, self.awaited_cut)
            self.skipped_from, self.lacks_own = None, False
        if self.owned_from is not None and not self.lacks_own:
            self.owned_from = max(self.owned_from, offset)
