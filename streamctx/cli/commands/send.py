"""`streamctx send`: files of labels, gold or items to a daemon."""

import argparse
from dataclasses import replace

from streamctx.api.client import DaemonError
from streamctx.backends.errors import StartupError, UnavailableError
from streamctx.cli import options, reading
from streamctx.cli.connection import add_connection, connect
from streamctx.cli.sending import DECLARED, declarations, send_files, with_daemons_settings
from streamctx.cli.terminal import UsageError
from streamctx.config.service import Settings
from streamctx.files.label_file import LabelFile

_ALL_FILES = True  # where --gold or --items names no file of its own


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", metavar="FILE", help=reading.FILES_HELP)
    for flag, what in (("--gold", "known answers"), ("--items", "items to be labelled, with their text or url")):
        text = f"a file of {what}; with no name here, all the files are that"
        parser.add_argument(flag, nargs="?", const=_ALL_FILES, metavar="FILE", help=text)
    parser.add_argument("--sampled", action="store_true", help="the gold is for items that were drawn at random")
    overwrite = "make the files win over later or live events, such as gold that was given by hand"
    parser.add_argument("--overwrite", action="store_true", help=overwrite)
    reading.add_predictions(parser)
    reading.add_reading(parser, gold=True)
    options.add_settings(parser, "labels", DECLARED)
    add_connection(parser)


def main(args: argparse.Namespace) -> None:
    """Declare what the flags say of the files' contexts, and send their rows in order."""
    settings = options.settings_from(args, Settings)
    _check_files(args)
    if args.dry_run:
        reading.print_preview(_open(args, settings)[-1])
        return
    with connect(args, settings) as connection:
        try:
            known, repeats = connection.settings_of_contexts(), connection.repeats_by_pattern()
        except (DaemonError, StartupError, UnavailableError):
            _open(args, settings)  # so that the files' own faults are reported too
            raise
        flags = options.flags_from(args)
        as_daemon = with_daemons_settings(settings, flags, known, repeats)
        files = _open(args, as_daemon)
        declared = declarations(files, settings, flags, known)
        connection.expect({context for file in files for context in file.contexts}, as_daemon)
        has_only_items = args.items is _ALL_FILES or not (args.files or args.gold or args.predictions)
        send_files(connection, files, declared, "items" if has_only_items else "labels", overwrite=args.overwrite)


def _check_files(args: argparse.Namespace) -> None:
    named = [*args.files, *args.predictions, *(path for path in (args.gold, args.items) if isinstance(path, str))]
    if not named or (_ALL_FILES in (args.gold, args.items) and not args.files):
        raise UsageError("name a file to send")
    if named.count("-") > 1:
        raise UsageError("only one file can come from stdin")
    if args.gold is args.items is _ALL_FILES:
        raise UsageError("give --gold or --items a file of its own")
    if args.sampled and not args.gold:
        raise UsageError("--sampled needs --gold")


def _open(args: argparse.Namespace, settings: Settings) -> list[LabelFile]:
    """Read all the files, in the order in which they are sent."""
    has_labels = args.files and _ALL_FILES not in (args.gold, args.items)
    labels = reading.open_labels(args.files, args, settings) if has_labels else None
    files = []
    if args.items:
        how = replace(reading.read_options(args), items=True)
        if labels and len(asked := labels.asked()) == 1:
            how = replace(how, context=min(asked))
        files.append(reading.read_files(args.files if args.items is _ALL_FILES else [args.items], settings, how))
    if args.gold and labels:
        files.append(reading.open_gold(args, settings, labels))
    elif args.gold:
        paths = args.files if args.gold is _ALL_FILES else [args.gold]
        files.append(reading.read_files(paths, settings, reading.gold_options(args)))
    files += [*reading.open_predictions(args, settings, labels), *([labels] if labels else [])]
    for file in files:
        reading.report_reading(file)
    return files
