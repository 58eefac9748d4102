"""Keep the state in memory within its size."""

from collections.abc import Callable

from streamctx.core.columns.arrays import Ints
from streamctx.engine.cold.revision import Revision
from streamctx.engine.cold.waking import Waker
from streamctx.engine.fit.fit import Fit
from streamctx.engine.state.eviction import Evictor
from streamctx.store.archive import Archive
from streamctx.store.errors import ColdStoreError

_EVICTED_SHARE = 1 / 16  # at a time. Higher costs less for each label, and holds the engine for longer.
_REVISED_SHARE = 1 / 8  # of the hot set's size, that is woken at a time for revision, within these bytes:
_LEAST_REVISED, _MOST_REVISED = 2**20, 2**24
_SWEEPS = 3  # before an eviction, where labels have come too fast for the fit to converge
_LEAST_COPIED = 2**24  # bytes. An eviction copies what leaves, so it takes at most half of this or of the size.
_MOST_REWRITTEN = 64  # bundles, at an eviction


class HotSet:
    """Evicts the quietest items when the state outgrows `size` bytes. With no size, nothing ever leaves memory."""

    def __init__(
        self,
        fit: Fit,
        archive: Archive,
        waker: Waker,
        evictor: Evictor,
        size: int | None,
        active_elsewhere: Callable[[], Ints],
    ) -> None:
        self.archive, self.waker, self.evictor, self.size = archive, waker, evictor, size
        self.revision = Revision(fit, archive, waker)
        self.problem: str | None = None  # why the last eviction failed, if it did
        self._fit, self._active_elsewhere = fit, active_elsewhere
        self._unevictable = 0  # the bytes that were left when no item was

    @property
    def nbytes(self) -> int:
        """The size of the state in memory."""
        return self._fit.nbytes + self.archive.nbytes

    @property
    def is_full(self) -> bool:
        """Whether anything has to leave memory. Contexts cannot, and a quarter of the size is for items even so."""
        if self.size is None:
            return False
        return bool(self._fit.deferred) or self.nbytes > max(self.size, self._unevictable + self.size // 4)

    def make_room(self, *, keep_annotators: bool = False) -> None:
        """Evict until the hot set is no longer full. If the cold store cannot be written, `problem` says why."""
        self.problem = None
        if not self.is_full:
            return
        assert self.size is not None
        fit, share = self._fit, _EVICTED_SHARE
        for _ in range(_SWEEPS):
            fit.refine(max(fit.labels.size, 1))
        try:
            while self.is_full:
                share = max(share, 1 - (1 - _EVICTED_SHARE) * self.size / self.nbytes)
                items = self.evictor.prepare(min(share, max(self.size, _LEAST_COPIED) / 2 / max(self.nbytes, 1)))
                self.revision.review()
                self.evictor.evict(items, None if keep_annotators else self._active_elsewhere())
                self._unevictable = min(self._unevictable, self.nbytes) if fit.graph.items.size else self.nbytes
                share *= 2
            for entry in self.archive.sparse()[:_MOST_REWRITTEN]:
                self.archive.rewrite(entry)
        except ColdStoreError as error:
            self.problem = str(error)
        self._unevictable *= not keep_annotators

    def revise(self) -> None:
        """Make room, and wake some of the cold items that wait to be revised."""
        self.make_room()
        if self.size is not None and self.problem is None:
            self.revision.step(min(max(_REVISED_SHARE * self.size, _LEAST_REVISED), _MOST_REVISED))
