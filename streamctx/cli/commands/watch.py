"""`streamctx watch`: posteriors as they are published, as JSON Lines."""

import argparse
from contextlib import suppress

from streamctx.cli import options
from streamctx.cli.connection import add_connection, connect
from streamctx.cli.output import print_json
from streamctx.cli.terminal import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_filters(parser)
    parser.add_argument("--from-start", action="store_true", help="begin with what is already published")
    add_connection(parser)


def main(args: argparse.Namespace) -> None:
    """Print until interrupted."""
    with suppress(KeyboardInterrupt), connect(args) as connection:
        updates = connection.subscribe(context=args.context, status=args.status, from_start=args.from_start)
        say(f"watching {connection.name}")
        print_json(updates)
