"""`streamctx export`: a daemon's current posteriors, scorecards or labels, or the work of a period."""

import argparse
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TypeVar

from streamctx.cli import options
from streamctx.cli.connection import add_connection, connect, connect_over_http
from streamctx.cli.output import add_output, check_class_columns, check_output, extension, write
from streamctx.cli.platform_output import add_format, check_format, write_in_format
from streamctx.cli.terminal import UsageError
from streamctx.core.descriptions import read_tag_filters
from streamctx.files.writers.results import encode_cards, encode_labels, encode_posteriors, encode_work

T = TypeVar("T")

_PAGE = 5000
_IN_PLACE = True  # of posteriors, where a flag names no file of its own
_OTHERS = {
    "annotators": "scorecards",
    "labels": "settings, items, gold and labels, for `send`",
    "work": "labels, skips and tests of each annotator",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_output(parser)
    add_format(parser)
    for name, what in _OTHERS.items():
        text = f"write the {what}: to this file, or else in place of the posteriors"
        parser.add_argument(f"--{name}", nargs="?", const=_IN_PLACE, type=Path, metavar="FILE", help=text)
    parser.add_argument("--since", metavar="TIME", help="with --work, count from this time")
    parser.add_argument("--until", metavar="TIME", help="with --work, count up to this time, without it")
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
    if "work" in files:
        with connect_over_http(args) as daemon:
            work = daemon.work(context=args.context, since=args.since, until=args.until)
        path = files.pop("work")
        write(encode_work(work, extension(path)), path)
    if not files:
        return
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
    """Return the file for each of posteriors and `_OTHERS` that is wanted; `None` is stdout."""
    given = {what: path for what in _OTHERS if (path := getattr(args, what)) is not None}
    in_place = [what for what, path in given.items() if path is _IN_PLACE]
    if len(in_place) > 1:
        raise UsageError(f"give --{in_place[0]} or --{in_place[1]} a file of its own")
    if (args.since or args.until) and "work" not in given:
        raise UsageError("--since and --until are for --work")
    if not in_place and (args.output or not given):
        in_place = ["posteriors"]
    if in_place != ["posteriors"] and (args.status or args.tag or args.class_columns or args.format):
        raise UsageError("--status, --tag, --format and --class-columns are about posteriors, and none are written")
    return dict.fromkeys(in_place, args.output) | {what: path for what, path in given.items() if what not in in_place}


def _pages(messages: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(messages)
    return iter(lambda: list(islice(rest, _PAGE)), [])
