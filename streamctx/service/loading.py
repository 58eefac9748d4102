"""Load partitions' snapshots into an engine. Nothing is stored meanwhile, so a newer format is refused untouched."""

import gc
import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from streamctx.backends.errors import StartupError, UnavailableError
from streamctx.backends.protocols import StoredSnapshot
from streamctx.core.events import SHARED
from streamctx.service.cold_cache import ColdCache, sizes_of
from streamctx.service.metrics import Metrics
from streamctx.service.shared_engine import SharedEngine
from streamctx.store.erasures import Erasures
from streamctx.store.errors import DamagedColdStoreError, NewerFormatError
from streamctx.store.formats.snapshot import PartitionState

log = logging.getLogger(__name__)

_OBJECTS_BETWEEN_COLLECTIONS = 200_000  # the cycle collector's threshold in a replay: more than one poll keeps alive


class Found(NamedTuple):
    """A partition's snapshot, without its data."""

    position: StoredSnapshot = StoredSnapshot(b"")
    erased_until: int = 0  # the time of the latest erasure that it has been through


class BadSnapshotError(Exception):
    """A snapshot could not be loaded, and has left the engine unfit for use."""

    def __init__(self, partition: int) -> None:
        super().__init__(partition)
        self.partition = partition


class Loader:
    """Reads snapshots, but for those of the `distrusted` partitions, which are rebuilt from the journal."""

    def __init__(self, shared: SharedEngine, cache: ColdCache, metrics: Metrics, distrusted: Collection[int]) -> None:
        self._shared, self._cache, self._metrics, self._distrusted = shared, cache, metrics, distrusted

    def read(self, partition: int) -> tuple[Found, PartitionState | None]:
        """Return a partition's snapshot, if it has a sound one. Tell the cache which bundles that names."""
        self._cache.saved[partition] = {}
        try:
            snapshot = self._shared.backend.snapshots.load(partition)
            if snapshot is None or partition in self._distrusted:
                return Found(), None
            state = PartitionState.decode(snapshot.data)
        except NewerFormatError as error:
            raise StartupError(f"the snapshot of {_subject(partition)} is refused: {error}") from error
        except (StartupError, UnavailableError):
            raise
        except Exception as error:  # whatever is wrong with it, it is never the only copy
            self._note_damage(partition, error)
            return Found(), None
        self._cache.saved[partition] = sizes_of(state.cold)
        return Found(snapshot._replace(data=b""), Erasures().updated_by(state.rules).latest), state

    def load(self, partition: int, found: Found, state: PartitionState | None) -> Found:
        """Load what `read` has returned into the engine, once the cache has fetched what bundles it can."""
        if state is not None and self._cache.store.missing(self._cache.saved[partition]):
            self._note_damage(partition, "some of its cold bundles are lost")
            found, state = Found(), None
        with self._shared.locked() as engine:
            engine.exchange.forget(partition)
            if state is not None:
                try:
                    engine.snapshots.restore([state])
                except DamagedColdStoreError:
                    raise
                except Exception as error:
                    self._note_damage(partition, error)
                    raise BadSnapshotError(partition) from error
                engine.erasing.done_until[partition] = found.erased_until
        return found

    def _note_damage(self, partition: int, cause: object) -> None:
        log.warning("the snapshot of %s is damaged (%s); rebuilding it from the journal", _subject(partition), cause)
        self._metrics.errors.labels("snapshot").inc()


def _subject(partition: int) -> str:
    return "ids and exclusions" if partition == SHARED else f"partition {partition}"


@contextmanager
def rare_garbage_collection() -> Iterator[None]:
    """Keep the cycle collector from scanning each poll's records again and again; reference counts free them."""
    thresholds = gc.get_threshold()
    if thresholds[0] == _OBJECTS_BETWEEN_COLLECTIONS:  # another daemon in this process is replaying, and restores them
        yield
        return
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
