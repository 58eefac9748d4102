"""Score the default model on public data sets, beside its peers, and on simulated crowds."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.accuracy import categorical, crowds, panels, real, workflows
from benchmarks.accuracy.categorical import Group
from benchmarks.cases import DataError, load_group
from benchmarks.report import Report, directory, parser_for, run
from streamctx.cli.options import positive


def _public(report: Report, data: Path, seeds: int) -> None:
    found = [Group.read(data, name) for name in ("single", "multi", "hard", "rules")]
    groups = [group for group in (*found, Group.read(data / "more", "panels")) if group.cases]
    reals = {name: cases for name in ("scalar", "vector") if (cases := load_group(data / name))}
    if not (groups or reals):
        raise DataError(
            f"{data} has no case under single/, multi/, hard/, rules/, scalar/ or vector/; see benchmarks/README.md"
        )
    if groups:
        categorical.against_peers(report, groups)
        categorical.reliability(report, groups)
        categorical.arrival(report, groups)
    if crowd_groups := [group for group in groups if group.name in ("single", "multi")]:
        categorical.sharing(report, crowd_groups, Group.read(data, "other"))
        workflows.show(report, [fits for group in crowd_groups for fits in group.cases], seeds)
    if reals:
        real.show(report, "real", reals)
        real.gold(report, [case for cases in reals.values() for case in cases])


def measure(args: argparse.Namespace, report: Report) -> None:
    """Make the tables that there is data for."""
    if args.only != "simulated":
        if args.data:
            _public(report, args.data, args.seeds)
        elif args.only:
            raise DataError("the public sets need --data")
        else:
            print("left out the public sets, which need --data", file=sys.stderr)
    if args.only != "public":
        crowds.many_classes(report, args.seeds)
        crowds.transfer(report, args.seeds)
        crowds.flags(report, args.seeds)
        panels.copies(report, args.seeds)
        crowds.real_values(report)


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = parser_for("accuracy", __doc__)
    parser.add_argument("--data", type=directory, metavar="DIR", help="the public data sets; see benchmarks/README.md")
    parser.add_argument("--only", choices=("public", "simulated"), help="one half of the tables")
    parser.add_argument("--seeds", type=positive, default=5, metavar="N", help="random draws a row (%(default)s)")
    run(parser, argv, measure)


if __name__ == "__main__":
    main()
