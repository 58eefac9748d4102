"""Messages and progress on stderr, and the errors that end a command."""

import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Self, TypeVar

B = TypeVar("B", bound=Sized)

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_FIRST_LINE_SECONDS = 1.0
_TERMINAL_SECONDS = 0.2
_LOG_SECONDS = 5.0
_CLEAR_LINE = "\r\x1b[K"


class CommandError(Exception):
    """The command failed. Its message is shown without a traceback."""

    exit_code = 1


class UsageError(CommandError):
    """The command was misused."""

    exit_code = 2


def printable(text: str) -> str:
    r"""Spell out the characters that would steer a terminal.

    >>> print(printable("a\x1b[2Jb"))
    a\x1b[2Jb
    """
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def say(message: str) -> None:
    """Write a line to stderr."""
    print(printable(message), file=sys.stderr, flush=True)


class Progress:
    """Shows that long work is going on: in one line that is rewritten on a terminal, else in a line now and then."""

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

    def counting(self, action: str, batches: Iterable[B], total: int) -> Iterator[B]:
        """Yield batches, and show how many of the `total` rows in them are done."""
        done = 0
        for batch in batches:
            yield batch
            done += len(batch)
            self.show(f"{action}: {done:,} of {total:,}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Clear the line on a terminal."""
        if self._drawn:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)
            self._drawn = False
