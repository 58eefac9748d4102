"""Move each of the default model's constants, and pick its value again with one whole data set left out."""

import argparse
from collections.abc import Sequence
from importlib import import_module
from unittest.mock import patch

import numpy as np

from benchmarks.accuracy.categorical import Fits
from benchmarks.accuracy.workflows import WORKFLOWS
from benchmarks.cases import Case, DataError, load_group
from benchmarks.fitting import scores_of
from benchmarks.report import Report, directory, parser_for, run, signed
from streamctx.core.columns.arrays import Floats

OF_THE_FIT = {
    "robust.ANCHOR": (0.25, 0.45),
    "robust.BALANCE_POWER": (0.6, 1.0),
    "robust.TEMPER": (2.0, 8.0),
    "robust.HEDGE": (3.0, 12.0),
    "correlation.OVERRULED": (0.175, 0.7),
    "one_class.RULE_ODDS": (2.5, 10.0),
}
OF_GOLD = {
    "gold.learning.WEIGHT_VARIANCE": (0.075, 0.3),
    "gold.learning.BIAS_VARIANCE": (0.075, 0.3),
    "gold.learning.SHARPENING_VARIANCE": (0.05, 0.2),
    "gold.lessons.HALF_SUPPORT": (2.5, 10.0),
    "gold.selection.BY_CHANCE": (1.0, 4.0),
    "gold.selection.LEAST_RIGHT": (0.4, 0.8),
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


def _rows(constants: dict[str, tuple[float, float]], cases: list[Case]) -> list[list[object]]:
    default, rows = _scores(cases), list[list[object]]()
    sets = [case.name.split("-")[0] for case in cases]  # variants of a set share the first word of their names
    for name, values in constants.items():
        module_name, _, constant = f"streamctx.labeltypes.categorical.{name}".rpartition(".")
        module, scores = import_module(module_name), [default]
        for value in values:
            with patch.object(module, constant, value):
                scores.append(_scores(cases))
        changes = [
            (found - default).mean(axis=0) for found in (*scores[1:], picked_without_each(np.array(scores), sets))
        ]
        tried = f"{values[0]:g}, **{getattr(module, constant):g}**, {values[1]:g}"
        rows.append([f"`{constant}`", tried, *(", ".join(map(signed, change)) for change in changes)])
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
