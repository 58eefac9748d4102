"""`streamctx context`: show, declare, close or delete one context of a running daemon."""

import argparse

from streamctx.cli import options
from streamctx.cli.connection import add_connection, connect, report_erasure
from streamctx.cli.output import print_json
from streamctx.cli.terminal import CommandError, UsageError
from streamctx.config import loading
from streamctx.config.model import ContextSettings
from streamctx.config.service import Settings

_FIELDS = ContextSettings.__struct_fields__


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", type=options.identifier, metavar="NAME", help="with no flags, its card is shown")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--close", dest="closed", action="store_const", const=True, help="refuse further labels, and freeze results")
    add("--reopen", dest="closed", action="store_const", const=False, help="undo --close")
    add("--delete", action="store_true", help="erase it, with its labels, from every store")
    add = options.add_settings(parser, "settings", _FIELDS, tables=True)
    add("--unset", metavar="A,B", help="Settings that are to follow the daemon's own again.")
    add_connection(parser)


def main(args: argparse.Namespace) -> None:
    """Make the change, and print the context's card."""
    fields = _fields(args)
    if args.delete and fields:
        raise UsageError("--delete takes no settings")
    with connect(args, options.settings_from(args, Settings, without=_FIELDS)) as connection:
        if args.delete:
            report_erasure(f"the context {args.name!r}", connection.erase("context", args.name))
            return
        is_read = not fields and args.closed is None
        card = connection.context(args.name) if is_read else connection.declare(args.name, closed=args.closed, **fields)
    if card is None:
        raise CommandError(f"there is no context {args.name!r}; declare it with a flag such as --classes or --type")
    print_json([card], indent=2)


def _fields(args: argparse.Namespace) -> dict[str, object]:
    """Return the settings that the flags set, and `None` for those that they unset."""
    flags = {name: value for name, value in options.flags_from(args).items() if name in _FIELDS}
    unset = [name.strip().replace("-", "_") for name in args.unset.split(",")] if args.unset else []
    for name in unset:
        if name not in _FIELDS or name in flags:
            cause = "is also being set" if name in flags else f"is not a setting{loading.suggestion(name, _FIELDS)}"
            raise UsageError(f"--unset: {name!r} {cause}")
    try:
        return loading.context_fields(flags) | dict.fromkeys(unset)
    except loading.SettingsError as error:
        raise UsageError(str(error)) from None
