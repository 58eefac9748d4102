"""Find how much memory the daemon may use."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from streamctx.config.service import Settings
from streamctx.config.sizes import read_size

_DEFAULT_SHARE = 0.8  # of the memory that is available. The rest is for requests and event streams.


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
