"""Messages on stderr, and the errors that end a command."""

import re
import sys

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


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
