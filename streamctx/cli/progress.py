"""Show on stderr that long work is going on. Short work shows nothing."""

import sys
import time
from collections.abc import Callable
from typing import Self

from streamctx.cli.terminal import printable, say

_FIRST_LINE_SECONDS = 1.0
_TERMINAL_SECONDS = 0.2
_LOG_SECONDS = 5.0
_CLEAR_LINE = "\r\x1b[K"


class Progress:
    """One line that is rewritten on a terminal; elsewhere, a new line now and then."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._terminal = sys.stderr.isatty()
        self._due = clock() + (_FIRST_LINE_SECONDS if self._terminal else _LOG_SECONDS)
        self._drawn = False

    def show(self, text: str) -> None:
        """Display a line of progress, unless the last was too recent."""
        if (now := self._clock()) < self._due:
            return
        self._due = now + (_TERMINAL_SECONDS if self._terminal else _LOG_SECONDS)
        if self._terminal:
            print(_CLEAR_LINE + printable(text), end="", file=sys.stderr, flush=True)
            self._drawn = True
        else:
            say(text)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Clear the line on a terminal."""
        if self._drawn:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)
            self._drawn = False
