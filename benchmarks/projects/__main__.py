"""Measure assignments, qualification, rates and the flag for drift."""

import argparse
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.cases import load, load_group
from benchmarks.projects import assignments, drift, qualification, rates
from benchmarks.report import Report, directory, parser_for, run, with_error
from streamctx.cli.options import positive

_DRIFTS: dict[str, dict[str, Any]] = {
    "2 classes, 85% right, 3 labels an item": {},
    "5 classes": {"classes": 5},
    "2 labels an item": {"labels_an_item": 2},
    "70% right": {"accuracy": 0.7},
    "Turns lenient": {"turns_lenient": True},
    "Turns lenient, 75% of items pass": {"turns_lenient": True, "share_of_last": 0.75},
    "Turns lenient, in a panel of 3": {"turns_lenient": True, "annotators": 3},
}
_REAL_RATES = ("multi/llmbar", "single/rte")


def measure_assignments(args: argparse.Namespace, report: Report) -> None:
    """Set each other policy against assignments."""
    rows = []
    for classes in (2, 5):
        runs = assignments.compare(classes, args.seeds)
        ours = np.array([outcome.accuracy for outcome in runs["assigned"]])
        for policy, outcomes in runs.items():
            accuracy, spent, most = np.array(outcomes).T
            lead = (with_error(ours - accuracy), f"{np.sum(ours > accuracy)} of {args.seeds}")
            row = (classes, policy, accuracy.mean(), f"{spent.mean():.0f}", f"{most.max():.0f}")
            rows.append([*row, *(("", "") if policy == "assigned" else lead)])
    header = ["Classes", "Policy", "Accuracy", "Labels", "Most on an item", "Lead of assignments", "Seeds won"]
    report.table("assignments", header, rows)


def measure_qualification(args: argparse.Namespace, report: Report) -> None:
    """Set each policy against holding nobody back, whose accuracy at two labels an item is the one to reach."""
    rows = []
    for classes, items, share_of_seeds in ((2, 1000, 0.5), (5, 1000, 0.5), (2, 4000, 0.25)):
        seeds = math.ceil(share_of_seeds * args.seeds)
        designs = [qualification.design(classes, items, seed) for seed in range(seeds)]
        runs = {
            policy: [qualification.progress(design, settings, 3 * items) for design in designs]
            for policy, settings in qualification.POLICIES.items()
        }
        goals = [float(np.interp(2 * items, *run)) for run in next(iter(runs.values()))]
        for policy, own in runs.items():
            needed = np.array([qualification.labels_to_reach(goal, *run) for goal, run in zip(goals, own, strict=True)])
            accuracies = (np.mean([np.interp(each * items, *run) for run in own]) for each in (2, 3))
            fewer = f"{np.sum(needed < 2 * items - 1)} of {seeds}"
            rows.append([classes, items, policy, f"{np.median(needed) / (2 * items):.2f}", fewer, *accuracies])
    header = ["Classes", "Items", "Policy", "Labels needed", "Seeds with fewer", "Accuracy at 2", "Accuracy at 3"]
    report.table("qualification", header, rows)


def measure_rates(args: argparse.Namespace, report: Report) -> None:
    """Measure the real cases, if there is data, and simulated panels."""
    cases = [load(args.data / name) for name in _REAL_RATES] if args.data else []
    rows = []
    for case in (*cases, rates.biased_panel()):
        truth, plain, *figures = rates.coverage(case, args.draws)
        rows.append([case.name, truth, plain.mean, *figures])
    report.table("rates", ["Case", "True rate", "Uncorrected", "Covered", "Width", "Width from gold alone"], rows)


def measure_drift(args: argparse.Namespace, report: Report) -> None:
    """Watch simulated crowds and, if there is data, real ones in a random order."""
    rows = []
    for name, shape in _DRIFTS.items():
        delay, stays, out_by, steady, false = np.array([drift.watch(seed, **shape) for seed in range(args.seeds)]).T
        figures = (f"{np.median(delay):.0f}", delay.max(), f"{stays.sum()} of {args.seeds}", f"{np.median(out_by):.0f}")
        rows.append([name, *figures, f"{false.sum()} of {steady.sum()}"])
    if args.data:
        cases = [case for group in ("single", "multi", "hard") for case in load_group(args.data / group)]
        steady, false = np.sum(list(map(drift.flagged_when_shuffled, cases)), axis=0)
        rows.append(["Public sets, shuffled", "", "", "", "", f"{false} of {steady}"])
    header = ["Crowd", "Median delay", "Longest", "Still flagged", "Error of `drifted_since`", "Steady ones flagged"]
    report.table("drift", header, rows)


_PARTS = {
    "assignments": measure_assignments,
    "qualification": measure_qualification,
    "rates": measure_rates,
    "drift": measure_drift,
}


def measure(args: argparse.Namespace, report: Report) -> None:
    """Run one part, or all."""
    for name, part in _PARTS.items():
        if args.only in (None, name):
            part(args, report)


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = parser_for("projects", __doc__)
    parser.add_argument("--data", type=directory, metavar="DIR", help="the public data sets")
    parser.add_argument("--only", choices=_PARTS, help="run just this part")
    parser.add_argument("--seeds", type=positive, default=20, metavar="N", help="crowds of each kind (%(default)s)")
    parser.add_argument("--draws", type=positive, default=1000, metavar="N", help="samples of gold (%(default)s)")
    run(parser, argv, measure)


if __name__ == "__main__":
    main()
