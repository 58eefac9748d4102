"""Move each of the default model's constants, and pick its value again with one whole data set left out."""

import argparse
from collections.abc import Sequence
from unittest.mock import patch

import numpy as np

from benchmarks.accuracy.categorical import Fits
from benchmarks.accuracy.workflows import WORKFLOWS
from benchmarks.cases import Case, DataError, load_group
from benchmarks.fitting import scores_of
from benchmarks.report import Report, directory, parser_for, run, signed
from streamctx.core.columns.arrays import Floats
from streamctx.labeltypes.categorical import constants

OF_THE_FIT = {
    "robust.anchor": (0.25, 0.45),
    "robust.balance_power": (0.6, 1.0),
    "robust.temper": (2.0, 8.0),
    "robust.hedge": (3.0, 12.0),
    "robust.overruled": (0.175, 0.7),
    "one_class.rule_odds": (2.5, 10.0),
}
OF_GOLD = {
    "gold.weight_variance": (0.075, 0.3),
    "gold.bias_variance": (0.075, 0.3),
    "gold.sharpening_variance": (0.1, 0.4),
    "gold.half_support": (2.5, 10.0),
    "gold.by_chance": (1.0, 4.0),
    "gold.least_right": (0.4, 0.8),
}
_GOLD_WORKFLOWS = ("random-20", "random-100", "contested-100", "one-class-100", "corrections-100")


def _scores(cases: list[Case]) -> Floats:
    """Return accuracy and log loss, of shape (cases, 2)."""
    return np.array([(found.accuracy, found.log_loss) for found in map(scores_of, cases)])


def picked_without_each(scores: Floats, sets: Sequence[str]) -> Floats:
    """Score each case by the value that has the least log loss on the other sets. `scores` is (values, cases, 2)."""
    best = [scores[:, np.array(sets) != name, 1].sum(axis=1).argmin() for name in sets]
    picked: Floats = scores[best, range(len(sets))]
    return picked


def _rows(varied: dict[str, tuple[float, float]], cases: list[Case]) -> list[list[object]]:
    default, rows = _scores(cases), list[list[object]]()
    sets = [case.name.split("-")[0] for case in cases]  # variants of a set share the first word of their names
    for path, (lower, higher) in varied.items():
        group, name = path.split(".")
        of_group, scores = vars(getattr(constants, group.upper())), [default]  # its dataclass is frozen
        for value in (lower, higher):
            with patch.dict(of_group, {name: value}):
                scores.append(_scores(cases))
        changes = [
            (found - default).mean(axis=0) for found in (*scores[1:], picked_without_each(np.array(scores), sets))
        ]
        tried = f"{lower:g}, **{of_group[name]:g}**, {higher:g}"
        rows.append([f"`{name}`", tried, *(", ".join(map(signed, change)) for change in changes)])
    return rows


def measure(args: argparse.Namespace, report: Report) -> None:
    """Vary the fit's constants on every categorical case, and the gold layer's under each way of picking gold."""
    crowds = [case for group in ("single", "multi") for case in load_group(args.data / group)]
    if not crowds:
        raise DataError(f"{args.data} has no case under single/ or multi/; see benchmarks/README.md")
    others = [case for group in ("hard", "rules") for case in load_group(args.data / group)]
    with_gold = [WORKFLOWS[name](fits, 0).fits.case for fits in map(Fits, crowds) for name in _GOLD_WORKFLOWS]
    rows = _rows(OF_THE_FIT, crowds + others) + _rows(OF_GOLD, with_gold)
    report.table("constants", ["Constant", "Values", "Lower", "Higher", "Picked on the other sets"], rows)


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = parser_for("constants", __doc__)
    parser.add_argument("--data", type=directory, required=True, metavar="DIR", help="see benchmarks/README.md")
    run(parser, argv, measure)


if __name__ == "__main__":
    main()
