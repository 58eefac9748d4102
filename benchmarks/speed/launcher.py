"""Run a command with its stderr discarded, and print its seconds and peak bytes on stderr.

Linux starts a child's peak memory at its parent's, so the parent has to be a process as small as this one.
"""

import os
import sys
import time

_BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def main(command: list[str]) -> int:
    """Return the command's exit code."""
    discard_stderr = (os.POSIX_SPAWN_OPEN, sys.stderr.fileno(), os.devnull, os.O_WRONLY, 0)
    began = time.perf_counter()
    child = os.posix_spawnp(command[0], command, os.environ, file_actions=[discard_stderr])
    _, status, usage = os.wait4(child, 0)
    print(time.perf_counter() - began, usage.ru_maxrss * _BYTES_PER_RSS_UNIT, file=sys.stderr)
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
