"""`streamctx export`: a daemon's current posteriors, scorecards or labels."""

import argparse
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TypeVar

from streamctx.cli import options
from streamctx.cli.connection import add_connection, connect
from streamctx.cli.output import add_output, check_class_columns, check_output, extension, write
from streamctx.cli.platform_output import add_format, check_format, write_in_format
from streamctx.cli.terminal import UsageError
from streamctx.core.descriptions import read_tag_filters
from streamctx.files.writers.results import encode_cards, encode_labels, encode_posteriors

T = TypeVar("T")

_PAGE = 5000
_IN_PLACE = True  # of posteriors, where a flag names no file of its own


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_output(parser)
    add_format(parser)
    for flag, what in (("--annotators", "scorecards"), ("--labels", "settings, items, gold and labels, for `send`")):
        text = f"write the {what}: to this file, or else in place of the posteriors"
        parser.add_argument(flag, nargs="?", const=_IN_PLACE, type=Path, metavar="FILE", help=text)
    options.add_filters(parser)
    parser.add_argument("--tag", action="append", metavar="NAME=VALUE", help="only posteriors of items with this tag")
    add_connection(parser)


def main(args: argparse.Namespace) -> None:
    files = _files(args)
    for what, path in files.items():
        check_output(path, args.config, *(other for name, other in files.items() if name != what))
    check_class_columns(args)
    check_format(args)
    try:
        tags = read_tag_filters(args.tag or ())
    except ValueError as error:
        raise UsageError(f"--tag: {error}") from None
    with connect(args) as connection:
        for what, path in files.items():
            if what == "posteriors":
                posteriors = connection.posteriors(context=args.context, status=args.status, tags=tags)
                if args.format:
                    write_in_format(args, posteriors, connection.export(context=args.context))
                else:
                    pages = _pages(posteriors)
                    write(encode_posteriors(pages, extension(path), class_columns=args.class_columns), path)
            elif what == "annotators":
                write(encode_cards(_pages(connection.annotators(context=args.context)), extension(path)), path)
            else:
                write(encode_labels(_pages(connection.export(context=args.context)), extension(path)), path)


def _files(args: argparse.Namespace) -> dict[str, Path | None]:
    """Return the file for each of posteriors, annotators and labels that is wanted; `None` is stdout."""
    given = {what: path for what in ("annotators", "labels") if (path := getattr(args, what)) is not None}
    in_place = [what for what, path in given.items() if path is _IN_PLACE]
    if len(in_place) > 1:
        raise UsageError("give --annotators or --labels a file of its own")
    if not in_place and (args.output or not given):
        in_place = ["posteriors"]
    if in_place != ["posteriors"] and (args.status or args.tag or args.class_columns or args.format):
        raise UsageError("--status, --tag, --format and --class-columns are about posteriors, and none are written")
    return dict.fromkeys(in_place, args.output) | {what: path for what, path in given.items() if what not in in_place}


def _pages(messages: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(messages)
    return iter(lambda: list(islice(rest, _PAGE)), [])
