"""`streamctx send`: files of labels to a daemon."""

import argparse
from collections.abc import Iterator
from itertools import chain

from streamctx.cli import options
from streamctx.cli.connection import add_connection, connect, report_sending
from streamctx.cli.progress import Progress
from streamctx.cli.reading import (
    FILES_HELP,
    add_predictions,
    add_reading,
    open_labels,
    open_predictions,
    print_preview,
    report_reading,
)
from streamctx.config.service import Settings
from streamctx.files.label_file import LabelFile
from streamctx.messages import Label

_BATCH = 500


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the flags."""
    parser.add_argument("files", nargs="+", metavar="FILE", help=FILES_HELP)
    add_predictions(parser)
    add_reading(parser)
    options.add_settings(parser, "labels", ("type", "classes", "dimensions", "options"))
    add_connection(parser)


def main(args: argparse.Namespace) -> None:
    """Send the files' rows in order."""
    settings = options.settings_from(args, Settings)
    file = open_labels(args.files, args, settings)
    files = [*open_predictions(args, settings, file), file]
    for each in files:
        report_reading(each)
    if args.dry_run:
        print_preview(file)
        return
    with connect(args, settings) as connection:
        receipt = connection.send(_with_progress(files))
    report_sending(receipt, connection.name)


def _with_progress(files: list[LabelFile]) -> Iterator[list[Label]]:
    sent, total = 0, sum(file.n_events for file in files)
    with Progress() as progress:
        for batch in chain.from_iterable(file.messages(_BATCH) for file in files):
            yield batch
            sent += len(batch)
            progress.show(f"sending: {sent:,} of {total:,}")
