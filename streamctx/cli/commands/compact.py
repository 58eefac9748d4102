"""`streamctx compact`: drop superseded events from the journal."""

import argparse
from contextlib import closing
from pathlib import Path

from streamctx.backends import sqlite
from streamctx.backends.compaction import compact
from streamctx.cli import options
from streamctx.cli.connection import add_connection, connect
from streamctx.cli.terminal import CommandError, UsageError, say
from streamctx.core.messages import Compacted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data-dir", type=Path, metavar="DIR", help="the directory of a daemon that is stopped")
    add_connection(parser)
    options.add_settings(parser, "journal", ("partitions",))


def main(args: argparse.Namespace) -> None:
    """Compact a stopped daemon's directory, Kafka's journal topic, or the journal of the daemon at a URL."""
    if args.data_dir is None:
        with connect(args) as connection:
            counts = connection.compact()
    elif args.url or options.flags_from(args).get("bootstrap_servers"):
        raise UsageError("give only one of --data-dir, --url and --bootstrap-servers")
    else:
        counts = _compact_directory(args.data_dir)
    say(f"compacted the journal from {counts.before:,} events to {counts.after:,}")


def _compact_directory(directory: Path) -> Compacted:
    if not (directory / sqlite.FILE_NAME).exists():
        raise CommandError(f"{directory} is not a data directory: it has no {sqlite.FILE_NAME}")
    try:
        with closing(sqlite.SqliteBackend(directory)) as backend:
            return compact(backend.store())
    except sqlite.LockedError as error:
        raise CommandError(f"{error}; give that daemon's --url instead") from None
