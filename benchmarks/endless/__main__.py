"""Measure a daemon on a stream that outgrows its memory, and instances that share one."""

import argparse
import os
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache

from benchmarks.endless import agreement, growth, leases, neighbours, sharing, slow_readers
from benchmarks.report import Report, parser_for, run
from tests.support.broker import any_broker

PARTS = ("growth", "agreement", "sharing", "neighbours", "slow-readers", "leases")
BACK_ENDS = ("SQLite", "Kafka")


def _measure(args: argparse.Namespace, report: Report) -> None:
    parts = args.only or PARTS
    with ExitStack() as stack:

        @cache
        def bootstrap() -> str:
            return os.environ.get("STREAMCTX_TEST_BOOTSTRAP") or stack.enter_context(any_broker())

        if "growth" in parts:
            back_ends = {name: bootstrap() if name == "Kafka" else None for name in args.back_end or BACK_ENDS}
            growth.measure(report, back_ends, args.labels, args.memory_limit, ids=args.ids)
        if "sharing" in parts:
            sharing.measure(report, bootstrap(), args.labels // 10)
    if "agreement" in parts:
        agreement.measure(report, args.labels // 10)
    if "neighbours" in parts:
        neighbours.measure(report)
    if "slow-readers" in parts:
        slow_readers.measure(report)
    if "leases" in parts:
        leases.measure(report, args.labels // 5)


def main(argv: Sequence[str] | None = None) -> None:
    """Run the benchmark."""
    parser = parser_for("endless", __doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="a part to run; all by default")
    parser.add_argument("--back-end", choices=BACK_ENDS, action="append", help="for growth; both by default")
    parser.add_argument("--labels", type=int, default=20_000_000, help="a multiple of 400,000 (%(default)s)")
    parser.add_argument("--memory-limit", default="1GiB", help="for growth (%(default)s)")
    parser.add_argument("--ids", action="store_true", help="for growth, give every label an id")
    run(parser, argv, _measure)


if __name__ == "__main__":
    main()
