"""Replay public sets, buying labels only for open items, and show what each decision rule costs and gets."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TypeAlias

import numpy as np
from matplotlib.figure import Figure

from benchmarks.cases import Case, load
from benchmarks.fitting import vote_accuracy
from benchmarks.replay import Outcome, Rule, replay
from benchmarks.report import Report, directory, parser_for, run, signed, with_error
from streamctx.cli.options import positive
from streamctx.config.model import ContextSettings
from streamctx.core.columns.arrays import Floats

SETS = ("rte", "dog", "bluebird", "polarity")
SHUFFLES = 20

NO_LIMIT = 1_000_000
"""So many annotators that no item is escalated."""

RULES = (
    *(Rule(confidence, 2, 20) for confidence in (0.8, 0.84, 0.87, 0.9, 0.95)),
    Rule(0.84, 2, NO_LIMIT),
    *(Rule(confidence, 2, 5) for confidence in (0.84, 0.9)),
    *(Rule(confidence, 4, 20) for confidence in (0.84, 0.9)),
)
DETAILED = (Rule(0.84, 2, 20), Rule(0.84, 2, NO_LIMIT))
"""The rules shown set by set: the default, which was picked on `SETS`, and the same with no most."""

_FIXED = (1, 2, 3, 4, 5, 7)  # labels an item, for the vote

Point: TypeAlias = tuple[float, float]
"""The share of labels bought, and the accuracy."""


@dataclass(frozen=True)
class Replays:
    """One rule's outcomes, by shuffle and then by set."""

    outcomes: list[list[Outcome]]

    @classmethod
    def of(cls, cases: list[Case], rule: Rule, shuffles: int) -> "Replays":
        """Replay each set. Every rule meets the same shuffles."""
        return cls([[replay(case, rule, np.random.default_rng(seed)) for case in cases] for seed in range(shuffles)])

    def values(self, name: str) -> Floats:
        """Return one of `Outcome`'s figures, of shape (shuffles, sets)."""
        return np.array([[getattr(outcome, name) for outcome in shuffle] for shuffle in self.outcomes], float)

    def mean(self, name: str) -> float:
        """Average a figure over shuffles and sets."""
        return float(self.values(name).mean())


def fixed_vote(cases: list[Case], labels: int, shuffles: int) -> Point:
    """Return the cost and accuracy of majority vote on so many labels of every item."""
    samples = [(case, case.thinned(labels, np.random.default_rng(seed))) for case in cases for seed in range(shuffles)]
    cost = fmean(len(sample.labels) / len(case.labels) for case, sample in samples)
    return cost, fmean(vote_accuracy(sample) for _, sample in samples)


def _plot(results: dict[Rule, Replays], votes: list[Point]) -> Figure:
    figure = Figure(figsize=(11, 4.8), layout="constrained")
    by_cost, by_threshold = figure.subplots(1, 2, width_ratios=(3, 2))
    by_cost.plot(*zip(*votes, strict=True), "s-", color="0.4", ms=4, label="majority vote on a fixed number")
    by_cost.axhline(votes[-1][1], color="0.4", linestyle="--", linewidth=1, label="majority vote on all labels")
    by_threshold.plot([0.7, 1], [0.7, 1], "--", color="0.4", linewidth=1, label="the threshold")
    for fewest, most in dict.fromkeys((rule.min_annotators, rule.max_annotators) for rule in results):
        family = {r: found for r, found in results.items() if (r.min_annotators, r.max_annotators) == (fewest, most)}
        points = [(1 - found.mean("saved"), found.mean("accuracy")) for found in family.values()]
        name = f"{fewest} to {most} annotators" if most != NO_LIMIT else f"{fewest} or more annotators"
        (line,) = by_cost.plot(*zip(*points, strict=True), "o-", ms=4, label=name)
        for rule, point in zip(family, points, strict=True) if next(iter(results)) in family else ():
            by_cost.annotate(str(rule.confidence), point, (4, -12), textcoords="offset points", color=line.get_color())
        settled = [found.mean("settled_accuracy") for found in family.values()]
        by_threshold.plot([rule.confidence for rule in family], settled, "o-", ms=4, color=line.get_color())
    by_cost.set(xlabel="share of the labels bought", ylabel="accuracy of all items", title="Accuracy against cost")
    by_cost.legend(frameon=False, loc="lower right")
    by_threshold.set(xlabel="confidence", ylabel="accuracy of settled items", title="What the threshold delivers")
    by_threshold.legend(frameon=False, loc="upper left")
    return figure


def _parts(rule: Rule) -> list[str]:
    return ["none" if part == NO_LIMIT else str(part) for part in vars(rule).values()]


def _by_set(report: Report, cases: list[Case], votes: list[float], results: dict[Rule, Replays]) -> None:
    rows = []
    for rule, found in results.items():
        names = ("accuracy", "saved", "settled", "settled_accuracy", "settled_confidence")
        figures = np.array([found.values(name).mean(axis=0) for name in names]).T.tolist()
        for case, vote, (accuracy, saved, settled, *of_settled) in zip(cases, votes, figures, strict=True):
            labels = f"{len(case.labels) / len(case.keys.values):.1f}"
            cells = [accuracy, signed(accuracy - vote), f"{saved:.0%}", f"{settled:.0%}", *of_settled]
            rows.append([", ".join(_parts(rule)), case.name, labels, *cells])
    header = ["Rule", "Set", "Labels an item", "Accuracy", "Against the full vote", "Saved", "Settled"]
    report.table("stopping-by-set", [*header, "Their accuracy", "Their mean confidence"], rows)


def measure(args: argparse.Namespace, report: Report) -> None:
    """Replay every set under every rule."""
    cases = [load(args.data / "single" / name) for name in args.set or SETS]
    votes = list(map(vote_accuracy, cases))
    results = {rule: Replays.of(cases, rule, args.shuffles) for rule in args.rule or RULES}
    header = ["Confidence", "Fewest", "Most", "Accuracy", f"Against the full vote's {fmean(votes):.3f}", "Saved"]
    report.table(
        "stopping",
        [*header, "Settled", "Their accuracy"],
        (
            [
                *_parts(rule),
                found.mean("accuracy"),
                with_error(found.values("accuracy").mean(axis=1) - fmean(votes)),
                f"{found.mean('saved'):.1%}",
                f"{found.mean('settled'):.0%}",
                found.mean("settled_accuracy"),
            ]
            for rule, found in results.items()
        ),
    )
    _by_set(report, cases, votes, {rule: results[rule] for rule in args.rule or DETAILED})
    fixed = [fixed_vote(cases, labels, args.shuffles) for labels in _FIXED]
    report.plot("stopping", _plot(results, [*fixed, (1.0, fmean(votes))]))


def _rule(text: str) -> Rule:
    try:
        confidence, fewest, most = text.split(",")
        rule = Rule(float(confidence), int(fewest), int(most))
        ContextSettings(**vars(rule))
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not CONFIDENCE,FEWEST,MOST: {error}") from None
    return rule


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = parser_for("stopping", __doc__)
    parser.add_argument("--data", type=directory, required=True, metavar="DIR", help="see benchmarks/README.md")
    parser.add_argument("--set", action="append", metavar="NAME", help="a case under DIR/single; may be repeated")
    parser.add_argument("--rule", type=_rule, action="append", metavar="CONFIDENCE,FEWEST,MOST", help="likewise")
    parser.add_argument("--shuffles", type=positive, default=SHUFFLES, metavar="N", help="of each set (%(default)s)")
    run(parser, argv, measure)


if __name__ == "__main__":
    main()
