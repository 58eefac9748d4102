"""Run `streamctx` with a hot set smaller than any `memory_limit` gives, and perhaps crash at a chosen moment.

python small_daemon.py HOT_BYTES [METHOD:CALLS] run

With METHOD:CALLS, the process kills itself as that method of the cold store returns for that many-th time.
"""

import itertools
import os
import signal
import sys

from streamctx.backends.cold_store import SqliteColdStore
from streamctx.cli import main
from streamctx.service import checkpoints, engine_factory


def crash_after(method: str, calls: int) -> None:
    original, numbers = getattr(SqliteColdStore, method), itertools.count(1)

    def call_and_crash(*arguments: object) -> object:
        result = original(*arguments)
        if next(numbers) == calls:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(SqliteColdStore, method, call_and_crash)


if __name__ == "__main__":
    hot_bytes, *crashes, command = sys.argv[1:]
    engine_factory.hot_bytes = lambda limit: int(hot_bytes)
    checkpoints._TIME_SHARE = 0.3  # so that snapshots and deletions fall among the evictions
    for method, calls in (crash.split(":") for crash in crashes):
        crash_after(method, int(calls))
    sys.exit(main([command]))
