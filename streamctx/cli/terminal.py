"""Messages and progress on stderr, and the errors that end a command."""

import re
import shlex
import sys
from collections.abc import Sequence

from streamctx.config.secrets import hide, secrets_in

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


def command_line(argv: Sequence[str], flags: Sequence[str]) -> str:
    """Spell a command with some more flags, for a shell. Secrets in it are hidden.

    >>> print(command_line(["send", "my labels.csv", "--token", "abc"], ["--error-column", ""]))
    streamctx send 'my labels.csv' --token '***' --error-column ''
    """
    shown = []
    for before, word in zip(["", *argv], argv, strict=False):
        name, value = word.split("=", 1) if word.startswith("--") and "=" in word else (before, word)
        secrets = secrets_in(name.replace("-", "_") if name.startswith("--") and "=" not in name else "", value)
        shown.append(word.removesuffix(value) + hide(value, secrets))
    end = shown.index("--") if "--" in shown else len(shown)
    return shlex.join(["streamctx", *shown[:end], *flags, *shown[end:]])
