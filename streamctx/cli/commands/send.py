"""`streamctx send`: files of labels, gold or items to a daemon."""

import argparse
from collections.abc import Collection, Mapping
from itertools import chain

from msgspec import structs

from streamctx.api.client import DaemonError
from streamctx.backends.errors import StartupError, UnavailableError
from streamctx.cli import options, reading
from streamctx.cli.connection import Connection, add_connection, connect, report_sending
from streamctx.cli.terminal import CommandError, UsageError, say
from streamctx.config.model import ContextSettings, Repeats
from streamctx.config.service import Settings
from streamctx.core.fields import shown
from streamctx.core.label_types import DEFAULT_TYPE
from streamctx.core.messages import Label
from streamctx.core.progress import Progress
from streamctx.files.label_file import LabelFile
from streamctx.files.overwriting import Outranked
from streamctx.ingest.declarations import unset_among
from streamctx.store.declarations import as_json

_ALL_FILES = True  # where --gold or --items names no file of its own
_BATCH = 5000
_DECLARED = ("type", "classes", "dimensions", "options", "repeats")  # the settings whose flags declare the contexts


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", metavar="FILE", help=reading.FILES_HELP)
    for flag, what in (("--gold", "known answers"), ("--items", "items to be labelled, with any text, url and tags")):
        text = f"a file of {what}; with no name here, all the files are that"
        parser.add_argument(flag, nargs="?", const=_ALL_FILES, metavar="FILE", help=text)
    parser.add_argument("--sampled", action="store_true", help="the gold is for items that were drawn at random")
    overwrite = "make the files win over later or live events, such as gold that was given by hand"
    parser.add_argument("--overwrite", action="store_true", help=overwrite)
    reading.add_predictions(parser)
    reading.add_reading(parser, gold=True)
    options.add_settings(parser, "labels", _DECLARED)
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
        as_daemon = _with_daemons_settings(settings, flags, known, repeats)
        files = _open(args, as_daemon)
        declared = _declarations(files, settings, flags, known)
        connection.expect({context for file in files for context in file.contexts}, as_daemon)
        has_only_items = args.items is _ALL_FILES or not (args.files or args.gold or args.predictions)
        _send_files(connection, files, declared, "items" if has_only_items else "labels", overwrite=args.overwrite)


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
        files.append(
            reading.open_items(args.files if args.items is _ALL_FILES else [args.items], args, settings, labels)
        )
    if args.gold and labels:
        files.append(reading.open_gold(args, settings, labels))
    elif args.gold:
        paths = args.files if args.gold is _ALL_FILES else [args.gold]
        files.append(reading.read_files(paths, settings, reading.gold_options(args)))
    files += [*reading.open_predictions(args, settings, labels), *([labels] if labels else [])]
    reading.report_reading(*files)
    return files


def _with_daemons_settings(
    settings: Settings, flags: Collection[str], known: Mapping[str, ContextSettings], repeats: Mapping[str, Repeats]
) -> Settings:
    """Return settings with the daemon's `type`, `options` and `repeats`, except where a flag sets them.

    The daemon's classes are left out, so that it is the daemon that refuses a label outside them.
    """
    if repeats and "repeats" not in flags:
        patterns = dict(settings.contexts)
        for pattern, value in repeats.items():
            patterns[pattern] = structs.replace(patterns.get(pattern, ContextSettings()), repeats=value)
        settings = structs.replace(settings, contexts=patterns)
    declared = {}
    for context, own in known.items():
        label_type = (DEFAULT_TYPE if own.has_classes else own.type) if own.type or own.classes else None
        fields = {"type": label_type, "options": own.options, "repeats": own.repeats}
        if taken := {name: value for name, value in fields.items() if value and name not in flags}:
            declared[context] = as_json(taken)
    return settings.with_declared(declared, {})


def _declarations(
    files: list[LabelFile], settings: Settings, flags: Collection[str], known: Mapping[str, ContextSettings]
) -> list[Label]:
    """Return the messages that declare the flags' settings where the daemon lacks them. Fails on a conflict."""
    messages = []
    for context in sorted({context for file in files for context in file.asked()}):
        given = settings.for_context(context).given()
        fields = {name: given[name] for name in _DECLARED if name in flags and name in given}
        try:
            if fields and unset_among(fields, context, known.get(context) or ContextSettings()):
                messages.append(Label(op="context", context=context, settings=fields, if_unset=True))
        except ValueError as error:
            raise CommandError(f"{error}; nothing was sent. `streamctx context` changes a declaration") from None
    return messages


def _send_files(
    connection: Connection, files: list[LabelFile], declared: list[Label], what: str, *, overwrite: bool
) -> None:
    """Send declarations and then the files' rows, which messages call `what`. Fails if any is refused or loses."""
    with Progress() as progress:
        batches = chain.from_iterable(file.messages(_BATCH) for file in files)
        total = sum(file.n_events for file in files)
        receipt = connection.send_all(progress.counting("sending", batches, total), declared)
    lost = Outranked(files, receipt.outranked_at)
    n_lost = len(lost.messages)

    def send_again(batches: list[list[Label]]) -> list[int]:
        again = connection.send_all(batches)
        receipt.rejected += again.rejected
        if again.outranked is None:
            receipt.outranked = None
        return again.outranked_at

    if overwrite:
        lost.overwrite(send_again)
    report_sending(receipt, connection.name, what)
    if n_lost > len(lost.messages):
        say(f"{n_lost - len(lost.messages):,} of them overwrote later or live events")
    if receipt.outranked is None:
        cause = "could not find out whether later or live events outrank any of them"
        if overwrite:
            raise CommandError(f"{cause}; run this again")
        say(cause)
    if lost.messages:
        example = shown(lost.messages[0].item or lost.messages[0].left or lost.messages[0].annotator)
        cause = f"{len(lost.messages):,} of them changed nothing, as later or live events outrank them"
        if overwrite:
            fix = "those events are dated in the future, so run this again later"
        else:
            fix = "--overwrite makes the file win"
        raise CommandError(f"{cause}, such as for {example}; {fix}")
