"""`streamctx export`: a daemon's current posteriors, scorecards or labels."""

import argparse
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TypeVar

from streamctx.cli import options
from streamctx.cli.connection import add_connection, connect
from streamctx.cli.output import (
    add_output,
    check_class_columns,
    check_output,
    write_cards,
    write_labels,
    write_posteriors,
)
from streamctx.cli.terminal import UsageError
from streamctx.config.service import Settings

T = TypeVar("T")

_PAGE = 5000
_IN_PLACE = True  # of posteriors, where a flag names no file of its own


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the flags."""
    add_output(parser)
    for flag, what in (("--annotators", "scorecards"), ("--labels", "settings, items, gold and labels, for `send`")):
        text = f"write the {what}: to this file, or else in place of the posteriors"
        parser.add_argument(flag, nargs="?", const=_IN_PLACE, type=Path, metavar="FILE", help=text)
    options.add_filters(parser)
    add_connection(parser)


def main(args: argparse.Namespace) -> None:
    """Write each file whole, or fail."""
    files = _files(args)
    for what, path in files.items():
        check_output(path, args.config, *(other for name, other in files.items() if name != what))
    check_class_columns(args)
    with connect(args, options.settings_from(args, Settings)) as connection:
        if "posteriors" in files:
            posteriors = _pages(connection.dump(args.context, args.status))
            write_posteriors(posteriors, files["posteriors"], class_columns=args.class_columns)
        if "annotators" in files:
            write_cards(_pages(connection.annotators(args.context)), files["annotators"])
        if "labels" in files:
            write_labels(_pages(connection.export(args.context)), files["labels"])


def _files(args: argparse.Namespace) -> dict[str, Path | None]:
    """Return where each thing that is wanted goes; `None` is stdout."""
    given = {what: path for what in ("annotators", "labels") if (path := getattr(args, what)) is not None}
    in_place = [what for what, path in given.items() if path is _IN_PLACE]
    if len(in_place) > 1:
        raise UsageError("give --annotators or --labels a file of its own")
    if not in_place and (args.output or not given):
        in_place = ["posteriors"]
    if in_place != ["posteriors"] and (args.status or args.class_columns):
        raise UsageError("--status and --class-columns are about posteriors, and none are being written")
    return given | dict.fromkeys(in_place, args.output)


def _pages(messages: Iterator[T]) -> Iterator[list[T]]:
    return iter(lambda: list(islice(messages, _PAGE)), [])
