"""Measure the intervals and verdicts of differences, and the intervals of rates by tag."""

import argparse
from collections.abc import Callable, Iterable, Sequence
from importlib.util import find_spec

import numpy as np

from benchmarks.cases import DataError, load, load_group
from benchmarks.differences import panels
from benchmarks.differences.systems import Systems
from benchmarks.differences.watching import Run, covers, watch
from benchmarks.report import Report, directory, parser_for, run
from streamctx.cli.options import positive
from streamctx.core.messages import Difference

_PAIRS, _BATCH, _SMALL, _EARLY = 400, 200, (10, 20, 50), 50
_APART = "Equal, audited apart"
_SYSTEMS = {
    "Equal": Systems(),
    "A lead of 0.1": Systems(lead=0.1),
    _APART: Systems(),
    "Equal, and nearly the same answers": Systems(likeness=0.99),
    "Equal, 98% pass": Systems(rate=0.98),
    "Equal, judges wrong on 1% of the second's": Systems(accuracy=1, flattery=(0, 0.033)),
    "Equal, judges no better than chance": Systems(accuracy=0.5),
    "Equal, 400 prompts": Systems(prompts=400),
    "Ratings, equal": Systems(type="ordinal"),
    "Ratings, a lead": Systems(type="ordinal", lead=0.15),
    "Numbers, equal": Systems(type="scalar"),
    "Numbers, a lead": Systems(type="scalar", lead=0.15),
}


def _share(values: Iterable[object]) -> float:
    return float(np.mean(list(map(bool, values))))


def _ever(runs: list[Run], test: Callable[[Difference], object]) -> float:
    return _share(any(map(test, each.readings.values())) for each in runs)


def _interval_rows(systems: Systems, runs: list[Run]) -> tuple[list[object], list[object]]:
    """Return the cells for coverage, and those for widths."""
    at_batch = [each.readings[_BATCH] for each in runs]
    rates, card, gold_alone, peer = np.mean([each.batch for each in runs], axis=0)
    width = np.nanmean(np.diff(np.array([(each.low, each.high) for each in at_batch], float)))
    covered = [_share(covers(each.readings[pairs], systems.difference) for each in runs) for pairs in (*_SMALL, _BATCH)]
    among_these = _share(covers(each.readings[_BATCH], each.among_these) for each in runs)
    return [*covered, among_these, rates, card], [width, width / gold_alone, width / peer]


def _verdict_row(systems: Systems, runs: list[Run]) -> list[object]:
    by_judges = _share(not each.readings[_BATCH].judged.low <= 0 <= each.readings[_BATCH].judged.high for each in runs)
    by_interval = _ever(runs, lambda reading: reading.low is not None and not covers(reading, 0))
    named = _ever(runs, lambda reading: reading.verdict != "undecided")
    row: list[object] = [by_judges, by_interval, named, _share(each.readings[_PAIRS].verdict == "b" for each in runs)]
    if not systems.lead:
        return [*row, "", ""]
    taken = [next((n for n, own in each.readings.items() if own.verdict == "b"), np.inf) for each in runs]
    waiting = [(each.readings[_EARLY], n) for each, n in zip(runs, taken, strict=True) if n > _EARLY]
    foreseen = [_EARLY + (early.n_to_decide or np.inf) / 2 for early, _ in waiting]
    return [*row, f"{np.median([n for _, n in waiting]):.0f}", f"{np.median(foreseen):.0f}"]


def measure_simulated(args: argparse.Namespace, report: Report) -> None:
    """Watch each kind of systems over many seeds. ppi-python is measured if it is installed."""
    coverages, widths, verdicts, peer = [], [], [], find_spec("ppi_py") is not None
    for name, systems in list(_SYSTEMS.items())[: args.kinds]:
        sizes = {"pairs": _PAIRS, "batch": _BATCH}
        runs = [watch(systems, seed, **sizes, together=name != _APART, peer=peer) for seed in range(args.seeds)]
        covered, width = _interval_rows(systems, runs)
        coverages.append([name, *covered])
        widths.append([name, *width])
        verdicts.append([name, *_verdict_row(systems, runs)])
    of_sizes = [f"{pairs} pairs" for pairs in (*_SMALL, _BATCH)]
    report.table(
        "differences-covered", ["Systems", *of_sizes, "Of these prompts", "Rates by tag", "The card's rate"], coverages
    )
    report.table("differences-widths", ["Systems", "Width", "Against gold alone", "Against ppi-python"], widths)
    winners = ["The judges alone", "The 90% interval, ever", "The verdict, ever", f"`b` at {_PAIRS}"]
    report.table("differences-verdicts", ["Systems", *winners, "Pairs taken", "Pairs foreseen"], verdicts)


def measure_panels(args: argparse.Namespace, report: Report) -> None:
    """Measure the real panels, with a small audit and a larger one."""
    if not args.data:
        raise DataError("the real panels need --data")
    cases = [load(args.data / "multi" / "llmbar"), *load_group(args.data / "more" / "panels")]
    rows = [[case.name, sample, *panels.coverage(case, args.seeds, sample)] for case in cases for sample in (50, 200)]
    covered = ["Rates covered", "Differences covered", "By the judges alone"]
    report.table("differences-panels", ["Case", "Audited", "Values", "Items", *covered, "No interval", "Width"], rows)


def measure(args: argparse.Namespace, report: Report) -> None:
    """Run one part, or all that there is data for."""
    if args.only in (None, "simulated"):
        measure_simulated(args, report)
    if args.only == "panels" or (args.data and not args.only):
        measure_panels(args, report)


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = parser_for("differences", __doc__)
    parser.add_argument("--data", type=directory, metavar="DIR", help="the public data sets")
    parser.add_argument("--only", choices=("simulated", "panels"), help="run just this part")
    parser.add_argument("--seeds", type=positive, default=300, metavar="N", help="runs of each kind (%(default)s)")
    parser.add_argument("--kinds", type=positive, metavar="N", help="only the first kinds of simulated systems")
    run(parser, argv, measure)


if __name__ == "__main__":
    main()
