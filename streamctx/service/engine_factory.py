"""Make the daemon's engines: within its memory limit, and setting aside the contexts that have made one fail."""

import contextlib
import gc
import logging
import os
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from streamctx.backends.cold_store import SqliteColdStore
from streamctx.config.service import Settings, read_size
from streamctx.engine import Engine
from streamctx.engine.fault_isolation import find_faulty_context
from streamctx.engine.fit.memory import hot_bytes
from streamctx.store.erasures import Erasures

log = logging.getLogger(__name__)

_MOST_FAULTY = 20  # with more faulty contexts than this, the fault is not theirs and the daemon stops
_DEFAULT_SHARE = 0.8  # of the memory that is available. The rest is for requests and event streams.


class EngineFactory:
    """Makes the daemon's engines, and remembers the contexts that have made one fail."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.memory_limit = memory_limit(settings)
        self.cold_store = SqliteColdStore(Path(settings.data_dir))
        self._faulty: set[str] = set()  # which the engine reads too
        self._latest: Engine | None = None
        self._has_made_one = False

    def new(self, partitions: int) -> Engine:
        """Return an empty engine. The last is freed first, since `memory_limit` has room for only one."""
        self._latest = None
        if self._has_made_one:
            gc.collect()  # its parts refer to each other
        self._has_made_one = True
        size = hot_bytes(self.memory_limit)
        self._latest = Engine(
            self._settings, partitions=partitions, cold_store=self.cold_store, hot_bytes=size, faulty=self._faulty
        )
        return self._latest

    def forget_erased(self, erasures: Erasures) -> None:
        self._faulty -= {context for context in self._faulty if erasures.includes_any("context", [context])}

    def isolate_fault(self, error: Exception) -> bool:
        """After a failure, look for a context that causes one. Tell whether later engines will set one more aside."""
        failed, self._latest = self._latest, None
        if failed is None or len(self._faulty) >= _MOST_FAULTY:
            return False
        log.error("the loop has failed; looking for a context that causes it", exc_info=error)
        if (faulty := find_faulty_context(failed)) is None:
            return False
        self._faulty.add(faulty)
        return True


def why_set_aside(engine: Engine, context: str) -> str:
    """Return the message that tells a user why a context has no results."""
    cause = "its model fails" if context in engine.fit.faulty else "its model does not fit in `memory_limit`"
    return f"the context {context!r} is set aside, since {cause}; its labels are safe in the journal"


def memory_limit(settings: Settings, root: Path = Path("/")) -> int:
    """Return the limit that is set, or else a share of the tightest that the system imposes."""
    if settings.memory_limit is not None:
        return read_size(settings.memory_limit)
    return int(_DEFAULT_SHARE * min([*_process_limits(), *_cgroup_limits(root)], default=sys.maxsize))


def _process_limits() -> Iterator[int]:
    if sys.platform != "win32":
        import resource

        yield os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                yield limit


def _cgroup_limits(root: Path) -> Iterator[int]:
    memberships = root / "proc/self/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        file = "memory.limit_in_bytes" if controllers else "memory.max"  # cgroup v1, or v2
        group = PurePosixPath(path.lstrip("/"))
        for each in (group, *group.parents):
            with contextlib.suppress(OSError, ValueError):  # not visible in this container, or "max"
                yield int((root / "sys/fs/cgroup" / controllers / each / file).read_text())
