"""`streamctx export`: every item's current posterior."""

import argparse
from itertools import islice
from pathlib import Path

from streamctx.cli import options
from streamctx.cli.connection import add_connection, connect
from streamctx.cli.output import check_output, write_posteriors
from streamctx.config.service import Settings

_PAGE = 5000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the flags."""
    parser.add_argument(
        "--output", "-o", type=Path, metavar="FILE", help=".jsonl, .json, .csv or .tsv; JSON Lines on stdout by default"
    )
    parser.add_argument("--context", type=options.identifier, metavar="NAME", help="only this context")
    add_connection(parser)


def main(args: argparse.Namespace) -> None:
    """Write all the posteriors, or fail."""
    check_output(args.output, args.config)
    with connect(args, options.settings_from(args, Settings)) as connection:
        posteriors = connection.dump(args.context)
        write_posteriors(iter(lambda: list(islice(posteriors, _PAGE)), []), args.output)
