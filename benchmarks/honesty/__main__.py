"""Check the intervals of cards, real values, rates and leaderboards, and what settles after an audit or for good."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.cases import Case, load_group, simulated
from benchmarks.constants import picked_without_each
from benchmarks.honesty import audits, cards, final, leaderboards, real
from benchmarks.honesty.leaderboards import Arena
from benchmarks.report import Report, directory, parser_for, run
from streamctx.cli.commands.demo import CROWD
from streamctx.cli.options import positive
from streamctx.inference import estimates
from streamctx.labeltypes.categorical.constants import GOLD
from streamctx.labeltypes.real.constants import REAL
from streamctx.simulation import Crowd

_CROWDS, _WEAK, _REAL = ("single", "multi"), ("hard", "more/panels"), ("scalar", "vector")
_ARENAS = {
    "6 systems, 3 judges": Arena(),
    "60 judges": Arena(judges=60),
    "300 judges": Arena(judges=300),
    "1,000 judges": Arena(judges=1000),
    "The first always on the left": Arena(first_on_left=1),
    "2 systems": Arena(systems=2),
    "50 systems": Arena(systems=50),
    "Halves joined by 10 comparisons": Arena(systems=10, bridges=10),
    "No bias, and even sides": Arena(bias=0, first_on_left=0.5),
}
_PROJECTS: dict[str, dict[str, Any]] = {
    "2,000; 100 more": {"first": 2000, "later": 100, "top_up": 0},
    "500; 1,500 more": {"first": 500, "later": 1500, "top_up": 0},
    "500; 1,500 more; 100 of all audited": {"first": 500, "later": 1500, "top_up": 100},
    "500; 1,500 more; 100 of those audited": {"first": 500, "later": 1500, "top_up": 100, "of_later_only": True},
    "1,000; 1,000 more; 50 of those audited": {"first": 1000, "later": 1000, "top_up": 50, "of_later_only": True},
}
_FIRST_TO_LABEL: dict[str, tuple[float, Sequence[float | None]]] = {
    "Two who always say yes": (0.5, [final.ALWAYS_YES] * 2),
    "Three who always say yes": (0.5, [final.ALWAYS_YES] * 3),
    "Two who guess": (0.5, [0.5] * 2),
    "Three at 0.9": (0.5, [0.9] * 3),
    "Three at 0.9, where 99% are yes": (0.99, [0.9] * 3),
    "Three at 1, where 99% are yes": (0.99, [1.0] * 3),
}


def _cases(data: Path | None, groups: Sequence[str]) -> list[Case]:
    return [case for group in groups for case in load_group(data / group)] if data else []


def _with_mean(name: str, rows: list[list[Any]]) -> list[list[Any]]:
    return [*rows, [f"**{name}**", *np.nanmean([row[1:] for row in rows], axis=0).tolist()]] if rows else []


def measure_cards(args: argparse.Namespace, report: Report) -> None:
    rows = []
    for name, groups in (("Crowds", _CROWDS), ("Weak crowds and panels", _WEAK)):
        found = ((case.name, cards.check(case)) for case in _cases(args.data, groups))
        rows += _with_mean(name, [[case, *checked] for case, checked in found if checked])
    rows.append(["The demo's crowd", *(cards.check(simulated(Crowd(CROWD))) or ())])
    report.table("honest-cards", ["Case", "Covered", "Width", "Interval score"], rows)


def measure_real(args: argparse.Namespace, report: Report) -> None:
    if rows := [[case.name, *real.check(case)] for case in _cases(args.data, _REAL)]:
        report.table("honest-real", ["Case", "Within 1.96 `stddev`", "Log loss"], _with_mean("Mean", rows))


def _auditable(data: Path | None) -> list[Case]:
    return [case for case in _cases(data, _WEAK) if len(case.gold) >= audits.LEAST_GOLD]


def measure_audits(args: argparse.Namespace, report: Report) -> None:
    rows = []
    for case in _auditable(args.data):
        after = np.nanmean([audits.outcome(audits.audited(case, seed)) for seed in range(audits.DRAWS)], axis=0)
        rows.append([case.name, *np.column_stack([audits.outcome(case), after]).ravel().tolist()])
    header = [name for each in ("Accuracy", "Log loss", "Settled", "Of those, right") for name in (each, "Audited")]
    if rows:
        report.table("honest-audits", ["Case", *header], _with_mean("Mean", rows))


def measure_rates(args: argparse.Namespace, report: Report) -> None:
    rows = []
    for name, shape in _PROJECTS.items():
        projects = [audits.changing_project(seed, **shape) for seed in range(args.seeds)]
        given = [(*interval, fmean(project.passes)) for project in projects if (interval := project.interval)]
        low, high, true = np.array(given).reshape(-1, 3).T
        figures = [fmean((low <= true) & (true <= high)), fmean(high - low)] if given else [np.nan] * 2
        unaudited = fmean(project.card.n_unaudited or 0 for project in projects)
        rows.append([name, f"{unaudited:.0f}", f"{len(given)} of {args.seeds}", *figures])
    report.table("honest-rates", ["Items", "Unaudited", "Has an interval", "Covered", "Width"], rows)


def measure_leaderboards(args: argparse.Namespace, report: Report) -> None:
    rows = [
        [name, *np.mean([leaderboards.check(arena, seed) for seed in range(args.seeds)], axis=0).tolist()]
        for name, arena in _ARENAS.items()
    ]
    header = ["Arena", "Scores covered", "The first's", "Ranks covered", "Ranks in an interval", "`side_bias`"]
    report.table("honest-leaderboards", header, rows)


def measure_final(args: argparse.Namespace, report: Report) -> None:
    rows = []
    for name, (share_of_yes, accuracies) in _FIRST_TO_LABEL.items():
        annotators = {f"a{number}": accuracy for number, accuracy in enumerate(accuracies)}
        runs = np.array([final.Project(seed, share_of_yes).label(annotators) for seed in range(min(args.seeds, 10))])
        rows.append([name, *(f"{low} to {high}" for low, high in zip(runs.min(axis=0), runs.max(axis=0), strict=True))])
    report.table("honest-final", ["Annotators", f"Frozen, of {final.ITEMS}", "Wrongly"], rows)


def _varied(
    owner: object, name: str, values: Sequence[float], cases: list[Case], check: Callable[[Case], Any]
) -> list[str]:
    """Score some cases with each value of a constant. `check` gives two figures, of which the second is a loss."""
    scores = []
    for value in values:
        with patch.dict(vars(owner), {name: value}):
            scores.append(list(map(check, cases)))
    found = np.array(scores, float)
    picked = picked_without_each(found, [case.name.split("-")[0] for case in cases])
    figures = [", ".join(f"{mean:.3f}" for mean in np.mean(each, axis=0)) for each in (*found, picked)]
    return [f"`{name}`", "{:g}, **{:g}**, {:g}".format(*values), *figures]


def measure_constants(args: argparse.Namespace, report: Report) -> None:
    if not args.data:
        return
    with_cards = [case for case in _cases(args.data, _CROWDS) if cards.check(case)]
    with_audits = [audits.audited(case, 0) for case in _auditable(args.data)]
    varied: list[tuple[object, str, tuple[float, float], list[Case], Callable[[Case], Any]]] = [
        (estimates, "SHARED_DOUBT", (0.35, 0.65), with_cards, lambda case: (cards.check(case) or ())[::2]),
        (REAL, "shared_error", (0.2, 0.5), _cases(args.data, _REAL), real.check),
        (GOLD, "sampled_bias_variance", (0.3, 3), with_audits, lambda case: audits.outcome(case)[:2]),
    ]
    rows = [
        _varied(owner, name, (lower, getattr(owner, name), higher), cases, check)
        for owner, name, (lower, higher), cases, check in varied
        if cases
    ]
    report.table(
        "honest-constants", ["Constant", "Values", "Lower", "Default", "Higher", "Picked on the other sets"], rows
    )


_PARTS = {
    "cards": measure_cards,
    "real": measure_real,
    "audits": measure_audits,
    "rates": measure_rates,
    "leaderboards": measure_leaderboards,
    "final": measure_final,
    "constants": measure_constants,
}


def measure(args: argparse.Namespace, report: Report) -> None:
    """Run one part, or all."""
    for name, part in _PARTS.items():
        if args.only in (None, name):
            part(args, report)


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = parser_for("honesty", __doc__)
    parser.add_argument("--data", type=directory, metavar="DIR", help="the public data sets")
    parser.add_argument("--only", choices=_PARTS, help="run just this part")
    parser.add_argument("--seeds", type=positive, default=100, metavar="N", help="simulations a row (%(default)s)")
    run(parser, argv, measure)


if __name__ == "__main__":
    main()
