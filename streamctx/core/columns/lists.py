"""A list of numbers for each row of a table."""

import numpy as np

from streamctx.core.columns.arrays import Ints, owners, pack, pieces, ranges, unpack
from streamctx.core.columns.grouping import starts_of_runs
from streamctx.core.columns.table import Table, column, zeros

_MOVED_AT_ONCE = 2**18  # members; bounds the memory of the index arrays


class Lists(Table):
    """A list of members for each owner, all in one pool. Members leave only by `renumber_members`."""

    def __init__(self) -> None:
        self.start = column(np.uint32)  # where the owner's list begins in the pool
        self.count = column(np.int32)
        self.room = column(np.int32)
        self._pool = np.zeros(0, np.int32)
        self._used = 0

    def extend(self, owner: Ints, member: Ints) -> None:
        """Add each member to its owner's list. Members that come in order stay in order."""
        if not len(owner):
            return
        if (owner[1:] < owner[:-1]).any():
            owner, member = unpack(np.sort(pack(owner, member)))
        first = starts_of_runs(owner).nonzero()[0]
        extra = np.concatenate([first[1:], [len(member)]]) - first
        owner = owner[first]
        self.ensure_size(int(owner[-1]) + 1)
        count = self.count[owner]
        full = count + extra > self.room[owner]
        if full.any():
            self._move(owner[full], (count + extra + count // 2)[full])
        self._pool[ranges(self.start[owner] + count, extra)] = member
        self.count[owner] += extra

    def _move(self, moved: Ints, room: Ints) -> None:
        """Give lists more room at the end of the pool. A full pool is first rewritten without its holes."""
        self.room[moved] = room
        pool = self._pool
        if self._used + room.sum() > len(pool):
            moved = np.arange(self.size)
            room = self.room[: self.size]
            pool = zeros((int(room.sum()) * 3 // 2,), pool.dtype)
            self._used = 0
        start = self._used + room.cumsum() - room
        count = self.count[moved]
        filled = count.nonzero()[0]
        for piece in pieces(filled, count[filled], _MOVED_AT_ONCE):
            pool[ranges(start[piece], count[piece])] = self.members(moved[piece])
        self.start[moved] = start
        self._pool = pool
        self._used += int(room.sum())

    def renumber_members(self, renumbered: Ints) -> None:
        """Give all members new numbers, and remove those whose number is -1."""
        counts = self.count[: self.size]
        members = renumbered.take(self._pool.take(ranges(self.start[: self.size], counts)))
        ends = np.append(0, (members >= 0).cumsum(dtype=np.int32)).take(counts.cumsum())
        self.room[: self.size] = counts[:] = np.diff(ends, prepend=0)
        self.start[: self.size] = ends - counts
        self._used = int(counts.sum())
        self._pool = zeros((self._used * 3 // 2,), self._pool.dtype)
        self._pool[: self._used] = members[members >= 0]

    def members(self, of: Ints) -> Ints:
        """Return the lists of some owners, concatenated."""
        return self._pool.take(ranges(self.start.take(of), self.count.take(of))).astype(np.intp)

    def at(self, of: Ints, places: Ints) -> Ints:
        """Return the member at a place in the list of each of some owners."""
        return self._pool.take(self.start.take(of) + places).astype(np.intp)

    def grouped(self, of: Ints) -> tuple[Ints, Ints]:
        """Return the lists of some owners, concatenated, and for each member its owner's place in `of`."""
        return self.members(of), owners(self.count.take(of))

    @property
    def nbytes(self) -> int:
        return super().nbytes + self._used * self._pool.itemsize
