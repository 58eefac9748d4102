"""Measure the accuracy, the confidence and the speed of spans and boxes."""

import argparse
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import pairwise
from statistics import fmean

import numpy as np

from benchmarks.accuracy.categorical import STREAM
from benchmarks.cases import Case, DataError, read_rows
from benchmarks.fitting import fit
from benchmarks.marks import accuracy, speed
from benchmarks.report import Report, directory, parser_for, run
from streamctx.cli.options import positive

_PEERS = ("single", "vote", "best-peer")
_CONFIDENCES = (0, 0.5, 0.7, 0.9, 1.01)
_THINNED, _DRAWS = (2, 3, 4), 3
_LABELS_FOR_CARDS = 3
_SIZES = ((5, 0.1), (5, 1), (20, 0.1), (20, 0.4), (20, 1))  # annotators, and the share of `--things`
_SPEED_PEERS = {"boxes": ("ensemble_boxes", speed.boxes_fusion), "spans": ("crowdkit", speed.dawid_skene)}


def measure_accuracy(args: argparse.Namespace, report: Report) -> None:
    """Make the tables for F1, confidence and cards."""
    cases, recorded = _cases(args), args.data / "more" / "marks-peers.csv"
    rows = read_rows(recorded, "case", "method", "f1") if recorded.exists() else []
    peers = {(row["case"], row["method"]): float(row["f1"]) for row in rows}
    scores, confidences, cards = {}, {}, []
    for case in cases:
        engine = fit(case)
        ours = accuracy.f1(case, engine), accuracy.f1(case, fit(case, stream=STREAM))
        votes = (accuracy.vote_f1(case, engine, keeps_ties=keeps_ties) for keeps_ties in (False, True))
        scores[case.name] = [*ours, *votes, *(peers.get((case.name, method), np.nan) for method in _PEERS)]
        confidences[case.name] = accuracy.confidence_and_rightness(case, engine)
        thin = accuracy.thinned(case, _LABELS_FOR_CARDS, seed=0)
        cards.append([case.name, *accuracy.check_cards(case, engine)])
        cards.append([f"{case.name}, {_LABELS_FOR_CARDS} labels", *accuracy.check_cards(thin, fit(thin))])
    for label_type in dict.fromkeys(case.type for case in cases):
        scores[f"**{label_type}**"] = np.mean([scores[c.name] for c in cases if c.type == label_type], axis=0).tolist()
    confidences["**all**"] = [mark for own in confidences.values() for mark in own]

    header = ["Case", "streamctx", "As a stream", "Over half", "At least half", "One annotator", "Vote", "Best peer"]
    report.table("marks-f1", header, ([name, *row] for name, row in scores.items()))
    bands = [f"{low:g} to {min(high, 1):g}" for low, high in pairwise(_CONFIDENCES)]
    report.table("marks-confidence", ["Case", *bands], ([name, *_bands(own)] for name, own in confidences.items()))
    header = ["Case", "Annotators", "Precision, correlation", "Recall, correlation", "Precision, covered"]
    report.table("marks-cards", [*header, "Recall, covered"], cards)


def _bands(marks: list[tuple[float, bool]]) -> list[str]:
    bands = ([right for sure, right in marks if low <= sure < high] for low, high in pairwise(_CONFIDENCES))
    return [f"{fmean(band):.3f} of {len(band):,}" if band else "" for band in bands]


def measure_thinned(args: argparse.Namespace, report: Report) -> None:
    """Score each case with only a few labels an item."""

    def cell(case: Case, labels: int) -> str:
        scores = []
        for thin in (accuracy.thinned(case, labels, seed) for seed in range(_DRAWS)):
            engine = fit(thin)
            votes = (accuracy.vote_f1(thin, engine, keeps_ties=keeps_ties) for keeps_ties in (False, True))
            scores.append([accuracy.f1(thin, engine), *votes])
        return ", ".join(f"{score:.3f}" for score in np.mean(scores, axis=0))

    rows = [[case.name, *(cell(case, labels) for labels in _THINNED)] for case in _cases(args)]
    report.table("marks-thinned", ["Case", *(f"{labels} labels" for labels in _THINNED)], rows)


def _cases(args: argparse.Namespace) -> list[Case]:
    if not args.data or not (cases := list(accuracy.load_cases(args.data))):
        raise DataError("this needs --data, with cases under more/spans or more/boxes; see benchmarks/README.md")
    return cases


def measure_speed(args: argparse.Namespace, report: Report) -> None:
    """Time one item of each size. A peer is measured if it is installed."""
    for label_type, (module, peer) in _SPEED_PEERS.items():
        items = [speed.crowded(label_type, annotators, round(share * args.things)) for annotators, share in _SIZES]
        marks, ours = [sum(map(len, item.labels)) for item in items], list(map(speed.ours, items))
        rows = []
        for item, count, own in zip(items, marks, ours, strict=True):
            theirs = peer(item) if find_spec(module) else speed.Timed(np.nan, np.nan)
            growth = own.seconds / count / (ours[-1].seconds / marks[-1])
            sizes = len(item.labels), len(item.truth), f"{count:,}"
            rows.append([*sizes, own.seconds, growth, own.seconds / theirs.seconds, own.f1, theirs.f1])
        header = ["Annotators", "Things", "Marks", "Seconds", "A mark, against the last row", "Against the peer"]
        report.table(f"marks-speed-{label_type}", [*header, "F1", "The peer's F1"], rows)


_PARTS = {"accuracy": measure_accuracy, "thinned": measure_thinned, "speed": measure_speed}


def measure(args: argparse.Namespace, report: Report) -> None:
    """Run one part, or all that there is data for."""
    for name in [args.only] if args.only else _PARTS if args.data else ["speed"]:
        _PARTS[name](args, report)


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = parser_for("marks", __doc__)
    parser.add_argument("--data", type=directory, metavar="DIR", help="the public data sets")
    parser.add_argument("--only", choices=_PARTS, help="run just this part")
    parser.add_argument("--things", type=positive, default=700, metavar="N", help="in the largest item (%(default)s)")
    run(parser, argv, measure)


if __name__ == "__main__":
    main()
