"""`streamctx erase`: remove a person from a daemon's memory and from every store."""

import argparse

from streamctx.cli import options
from streamctx.cli.connection import add_connection, connect, report_erasure


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--annotator", required=True, type=options.identifier, metavar="NAME", help="whom to erase")
    add_connection(parser)


def main(args: argparse.Namespace) -> None:
    with connect(args) as connection:
        report_erasure("the annotator", connection.erase("annotator", args.annotator))
