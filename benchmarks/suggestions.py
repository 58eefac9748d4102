"""Spend one budget on a simulated crowd in three ways: by the engine's suggestions, and at random."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, TypeAlias, get_args

import numpy as np
from matplotlib.figure import Figure

from benchmarks.cases import simulated
from benchmarks.fitting import fit, published, score
from benchmarks.report import Report, parser_for, run, with_error
from streamctx.cli.options import positive
from streamctx.core.columns.arrays import Bools, Floats, Ints
from streamctx.engine import Engine
from streamctx.simulation import Assignments, Crowd, Design

Policy: TypeAlias = Literal["suggested", "random open item", "random item"]
POLICIES: tuple[Policy, ...] = get_args(Policy)

BUDGETS = (1.5, 2.0, 2.5, 3.0)  # labels an item
CLASSES = (2, 5)
CROWD = Design(labels=400, labels_per_item=1, annotators=20, skew=0)
"""The crowd, and the first label of each item: the engine knows of an item only once it has one."""

_VISIT = 10  # labels that an annotator gives at a time


def choose(engine: Engine, policy: Policy, annotator: int, unseen: Bools, rng: np.random.Generator) -> Ints:
    """Pick a visit's items. Where a policy offers too few, random ones make up the number, so budgets stay equal."""
    offered: list[str] = []
    if policy == "suggested":
        offered = [str(suggestion.item) for suggestion in engine.assigner.suggest(f"a{annotator}", limit=_VISIT)]
    elif policy == "random open item":
        offered = [posterior.item for posterior in engine.posteriors.page(status="open", limit=len(unseen))[0]]
    priority = rng.random(len(unseen))
    priority[[int(name.removeprefix("i")) for name in offered]] += 1
    candidates = np.flatnonzero(unseen)
    return candidates[np.argsort(-priority[candidates])[:_VISIT]]


def spend(design: Design, policy: Policy) -> list[float]:
    """Return the accuracy at each budget. Annotators visit in the same order under every policy, a sweep apart."""
    crowd = Crowd(design)
    case, visitors, rng = simulated(crowd), *map(np.random.default_rng, ([design.seed, 2], [design.seed, 3]))
    engine, spent, accuracies = fit(case), design.labels, []
    unseen = np.ones((design.annotators, design.items), bool)
    unseen[crowd.assignments.annotator, crowd.assignments.item] = False
    for budget in BUDGETS:
        while (left := round(budget * design.items) - spent) > 0:
            annotator = int(visitors.integers(design.annotators))
            items = choose(engine, policy, annotator, unseen[annotator], rng)[:left].astype(np.int64)
            if len(items):
                engine.apply(crowd.events(Assignments(items, np.full(len(items), annotator))))
                engine.sweep()
                unseen[annotator, items], spent = False, spent + len(items)
        engine.converge()
        accuracies.append(score(case, published(engine)).accuracy)
    return accuracies


def compare(design: Design, seeds: int, policies: Sequence[Policy] = POLICIES) -> Floats:
    """Return accuracies, of shape (policies, seeds, budgets)."""
    return np.array([[spend(replace(design, seed=seed), policy) for seed in range(seeds)] for policy in policies])


def measure(args: argparse.Namespace, report: Report) -> None:
    """Compare the policies on crowds with few classes and with more."""
    figure, rows = Figure(figsize=(9, 3.8), layout="constrained"), []
    for classes, axes in zip(CLASSES, figure.subplots(1, len(CLASSES)), strict=True):
        accuracy = compare(replace(CROWD, classes=classes, labels=args.items), args.seeds)
        for policy, runs in zip(POLICIES, accuracy, strict=True):
            axes.plot(BUDGETS, runs.mean(axis=0), "o-", ms=4, label=policy)
        axes.set(title=f"{classes} classes", xlabel="labels an item", ylabel="accuracy", xticks=BUDGETS)
        for budget, (ours, *others) in zip(BUDGETS, accuracy.transpose(2, 0, 1), strict=True):
            leads = [(with_error(ours - other), f"{np.sum(ours > other)} of {args.seeds}") for other in others]
            rows.append([classes, f"{budget:g}", float(ours.mean()), *(cell for lead in leads for cell in lead)])
    figure.axes[0].legend(frameon=False)
    report.plot("suggestions", figure)
    against = (title for policy in POLICIES[1:] for title in (f"Lead over a {policy}", "Seeds won"))
    report.table("suggestions", ["Classes", "Labels an item", "Accuracy", *against], rows)


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = parser_for("suggestions", __doc__)
    parser.add_argument("--seeds", type=positive, default=20, metavar="N", help="crowds of each kind (%(default)s)")
    parser.add_argument("--items", type=positive, default=CROWD.items, metavar="N", help="in each (%(default)s)")
    run(parser, argv, measure)


if __name__ == "__main__":
    main()
