"""The `streamctx` command.

Each command is a module with `add_arguments(parser)` and `main(args)`. Only the one asked for is imported.
"""

import argparse
import gc
import os
import re
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

from streamctx import __version__
from streamctx.backends.errors import StartupError, UnavailableError
from streamctx.cli.terminal import CommandError, UsageError, command_line, printable, say
from streamctx.files.errors import FileError

COMMANDS = {
    "run": "run the daemon, on Kafka or embedded",
    "demo": "watch an embedded daemon work on a simulated crowd",
    "aggregate": "turn files of labels into posteriors",
    "context": "show, declare, close or delete a context",
    "send": "send files of labels, gold or items to a daemon",
    "preview": "show how a topic's first records would be read, storing nothing",
    "watch": "follow a daemon's posteriors as they change",
    "export": "write out a daemon's posteriors, scorecards, labels or work",
    "audit": "draw items at random, for an expert to answer",
    "compare": "tell whether one system is better than another",
    "report": "write a page on a difference, rates, a leaderboard and the judges",
    "token": "make, list or revoke personal tokens",
    "erase": "erase an annotator from every store",
    "compact": "drop superseded events from the journal",
    "simulate": "make a crowd with known truth",
    "evaluate": "score posteriors against gold",
    "settings": "print the settings in effect, with secrets hidden",
}

_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code: 0 on success, 1 on failure, 2 on misuse."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if argv is None:  # the process is the command's own, and so is its garbage collector
            argv = sys.argv[1:]
            _preload_command(argv)
        _dispatch(argv)
        sys.stdout.flush()
    except SystemExit as stop:
        return int(stop.code or 0)
    except FileError as error:
        say(f"streamctx: {error.cause}")
        for what, flags in error.readings.items():
            say(f"  {what}:\n    {command_line(argv or (), flags)}")
        return CommandError.exit_code
    except (CommandError, StartupError, UnavailableError) as error:
        say(f"streamctx: {error}")
        return getattr(error, "exit_code", CommandError.exit_code)
    except BrokenPipeError:
        # The reader, such as `head`, has all it wants. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        say(f"streamctx: {error.filename}: {error.strerror}" if error.filename else f"streamctx: {error}")
        return CommandError.exit_code
    except KeyboardInterrupt:
        return _INTERRUPTED
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _preload_command(argv: Sequence[str]) -> None:
    """Import the command, and exempt its modules from the cycle collector's scans: now, later and at exit."""
    if not argv or argv[0] not in COMMANDS:
        return
    gc.disable()
    try:
        import_module(f"{__name__}.commands.{argv[0]}")
        gc.freeze()
    finally:
        gc.enable()


class _Parser(argparse.ArgumentParser):
    required: tuple[str, ...] = ()  # the positional and required arguments, as a usage line spells them

    def add_argument(self, *names: str, **details: Any) -> argparse.Action:
        action = super().add_argument(*names, **details)
        if action.required or not action.option_strings:
            self.required += (*action.option_strings, f"{action.metavar}{'...' if action.nargs else ''}")
        return action

    def error(self, message: str) -> NoReturn:
        """Report misuse in two lines, without the usage text."""
        self.exit(UsageError.exit_code, printable(f"{self.prog}: {message}\nTry `{self.prog} --help`.\n"))


def command_parser(name: str) -> argparse.ArgumentParser:
    """Return the parser of one command's arguments."""
    command = import_module(f"{__name__}.commands.{name}")
    summary = COMMANDS[name]
    parser = _Parser(prog=f"streamctx {name}", description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False)
    command.add_arguments(parser)
    parser.usage = " ".join(("%(prog)s", *parser.required, "[options]"))
    parser.set_defaults(main=command.main)
    return parser


def _dispatch(argv: Sequence[str]) -> None:
    top = _Parser(
        prog="streamctx",
        usage="streamctx COMMAND [options]",
        description="Live, trustworthy answers from a stream of crowd labels.\n\ncommands:\n"
        + "\n".join(f"  {name:<12}{summary}" for name, summary in COMMANDS.items()),
        epilog="`streamctx COMMAND --help` lists a command's options.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="version", version=f"streamctx {__version__}")
    top.add_argument("command", nargs="?", help=argparse.SUPPRESS)
    name = top.parse_args(argv[:1]).command
    if name is None:
        top.print_help(sys.stderr)
        top.exit(UsageError.exit_code)
    if name not in COMMANDS:
        top.error(f"there is no command {name!r}{_suggestion(name, list(COMMANDS))}")
    parser = command_parser(name)
    args, unknown = parser.parse_known_intermixed_args(argv[1:])
    if unknown:
        word = unknown[0].partition("=")[0]  # what follows a mistyped --token must not be echoed
        parser.error(f"unexpected argument {word}{_suggestion(word, _flags(parser))}")
    args.main(args)


def _flags(parser: argparse.ArgumentParser) -> list[str]:
    """Return the flags in the left column of a parser's help, which is the only public list of them."""
    entries = re.findall(r"^  (-.*?)(?:  |$)", parser.format_help(), re.MULTILINE)
    return [spelling.split()[0] for entry in entries for spelling in entry.split(", ")]


def _suggestion(word: str, known: list[str]) -> str:
    import difflib  # only a mistake needs it

    return "".join(f"; did you mean {near}?" for near in difflib.get_close_matches(word, known, n=1))
