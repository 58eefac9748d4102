"""`streamctx send`: files of labels, gold or items to a daemon."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

from streamctx.api.client import Receipt
from streamctx.cli import options
from streamctx.cli.connection import FAILURES, Connection, add_connection, connect, report_sending
from streamctx.cli.declaring import DECLARED, declarations, with_known
from streamctx.cli.progress import Progress
from streamctx.cli.reading import (
    FILES_HELP,
    add_predictions,
    add_reading,
    gold_options,
    open_gold,
    open_labels,
    open_predictions,
    print_preview,
    read_files,
    read_options,
    report_reading,
)
from streamctx.cli.terminal import CommandError, UsageError, say
from streamctx.config.service import Settings
from streamctx.core.fields import shown
from streamctx.core.messages import Label
from streamctx.files.label_file import LabelFile
from streamctx.files.overwriting import Outranked

_BATCH = 5000
_ALL_FILES = True  # where --gold or --items names no file of its own


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the flags."""
    parser.add_argument("files", nargs="*", metavar="FILE", help=FILES_HELP)
    for flag, what in (("--gold", "known answers"), ("--items", "items to be labelled, with their text or url")):
        text = f"a file of {what}; with no name here, all the files are that"
        parser.add_argument(flag, nargs="?", const=_ALL_FILES, metavar="FILE", help=text)
    parser.add_argument("--sampled", action="store_true", help="the gold is for items that were drawn at random")
    overwrite = "make the files win over later or live events, such as gold that was given by hand"
    parser.add_argument("--overwrite", action="store_true", help=overwrite)
    add_predictions(parser)
    add_reading(parser, gold=True)
    options.add_settings(parser, "labels", DECLARED)
    add_connection(parser)


def main(args: argparse.Namespace) -> None:
    """Declare what the flags say of the files' contexts, and send their rows in order."""
    settings = options.settings_from(args, Settings)
    _check_files(args)
    if args.dry_run:
        print_preview(_open(args, settings)[-1])
        return
    with connect(args, settings) as connection:
        try:
            known, repeats = connection.settings_of_contexts(), connection.repeats_by_pattern()
        except FAILURES:  # what is wrong with the files is told too
            _open(args, settings)
            raise
        flags = options.flags_from(args)
        as_known = with_known(settings, flags, known, repeats)
        files = _open(args, as_known)
        declared = declarations(files, settings, flags, known)
        connection.expect({context for file in files for context in file.contexts}, as_known)
        receipt = connection.send(_with_progress(files), declared)
        lost = Outranked(files, receipt.outranked_at)
        n_lost = len(lost.messages)
        if args.overwrite:
            lost.overwrite(partial(_send_again, connection, receipt))
    what = "items" if args.items is _ALL_FILES or _has_only_items(args) else "labels"
    report_sending(receipt, connection.name, what)
    if n_lost > len(lost.messages):
        say(f"{n_lost - len(lost.messages):,} of them overwrote later or live events")
    _check_none_lost(receipt, lost.messages, overwrite=args.overwrite)


def _send_again(connection: Connection, total: Receipt, batches: list[list[Label]]) -> list[int]:
    """Send messages that are counted in `total` already, and return the places of those that lose again."""
    receipt = connection.send(batches)
    total.rejected += receipt.rejected
    if receipt.outranked is None:
        total.outranked = None
    return receipt.outranked_at


def _check_none_lost(receipt: Receipt, lost: list[Label], *, overwrite: bool) -> None:
    if receipt.outranked is None:
        cause = "could not find out whether later or live events outrank any of them"
        if overwrite:
            raise CommandError(f"{cause}; run this again")
        say(cause)
    if lost:
        example = shown(lost[0].item or lost[0].left or lost[0].annotator)
        cause = f"{len(lost):,} of them changed nothing, as later or live events outrank them, such as for {example}"
        advice = "--overwrite makes the file win"
        if overwrite:
            advice = "those events are dated in the future, so run this again later"
        raise CommandError(f"{cause}; {advice}")


def _has_only_items(args: argparse.Namespace) -> bool:
    return bool(args.items) and not (args.files or args.gold or args.predictions)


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
    labels = open_labels(args.files, args, settings) if has_labels else None
    files = []
    if args.items:
        how = replace(read_options(args), items=True)
        if labels and len(asked := labels.asked()) == 1:
            how = replace(how, context=min(asked))
        files.append(read_files(args.files if args.items is _ALL_FILES else [args.items], settings, how))
    if args.gold and labels:
        files.append(open_gold(args, settings, labels))
    elif args.gold:
        files.append(read_files(args.files if args.gold is _ALL_FILES else [args.gold], settings, gold_options(args)))
    files += [*open_predictions(args, settings, labels), *([labels] if labels else [])]
    for file in files:
        report_reading(file)
    return files


def _with_progress(files: list[LabelFile]) -> Iterator[list[Label]]:
    sent, total = 0, sum(file.n_events for file in files)
    with Progress() as progress:
        for batch in chain.from_iterable(file.messages(_BATCH) for file in files):
            yield batch
            sent += len(batch)
            progress.show(f"sending: {sent:,} of {total:,}")
