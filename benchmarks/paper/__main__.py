"""Repeat the experiments of the published model, with its baselines and the default model."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.cases import DataError
from benchmarks.paper import affect, birds, quadrature, synthetic
from benchmarks.report import Report, directory, parser_for, run
from streamctx.cli.options import positive

SEEDS = {"synthetic": 40, "affect": 10, "birds": 20, "quadrature": 10}
"""Each experiment, and how many samples it draws for each point."""


def measure(args: argparse.Namespace, report: Report) -> None:
    """Run the chosen experiments, or all that there is data for."""
    lacking = {"affect": not args.data, "birds": not (args.data or args.cub)}
    for name in args.only or SEEDS:
        seeds = args.seeds or SEEDS[name]
        if lacking.get(name):
            if args.only:
                raise DataError(f"{name} needs --data")
            print(f"left out {name}, which needs --data", file=sys.stderr)
        elif name == "synthetic":
            synthetic.run(report, seeds)
        elif name == "affect":
            affect.run(report, args.data, seeds)
        elif name == "birds":
            labels = birds.read_cub(args.cub) if args.cub else birds.read_case(args.data / "other" / "birds")
            birds.run(report, labels, seeds)
        else:
            quadrature.run(report, seeds)


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = parser_for("paper", __doc__)
    parser.add_argument("--data", type=directory, metavar="DIR", help="the public data sets; see benchmarks/README.md")
    parser.add_argument("--cub", type=Path, metavar="FILE", help="attributes/labels.txt of CUB-200 (2010), for birds")
    parser.add_argument("--only", choices=list(SEEDS), action="append", help="one experiment; may be repeated")
    parser.add_argument("--seeds", type=positive, metavar="N", help="samples for each point, in every experiment")
    run(parser, argv, measure)


if __name__ == "__main__":
    main()
