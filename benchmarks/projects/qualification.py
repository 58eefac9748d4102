"""The labels, tests included, that assignments need to reach an accuracy when a fifth of the crowd are spammers."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.cases import simulated
from benchmarks.fitting import published
from benchmarks.projects.assignments import CROWD, MAX_ANNOTATORS, describe_items, take_items
from streamctx.core.columns.arrays import Floats
from streamctx.core.events import Column, Events, Kind
from streamctx.engine import Engine
from streamctx.engine.assign import assigner
from streamctx.simulation import Assignments, Crowd, Design

N_GOLD = 30

POLICIES: dict[str, dict[str, Any] | None] = {
    "nobody is held back": None,
    "flags alone (default)": {},
    "5 tests, 0.6": {"qualifying_gold": 5, "min_gold_accuracy": 0.6},
    "10 tests, 0.7": {"qualifying_gold": 10, "min_gold_accuracy": 0.7},
    "20 tests, 0.7": {"qualifying_gold": 20, "min_gold_accuracy": 0.7},
}


def design(classes: int, items: int, seed: int) -> Design:
    return replace(CROWD, labels=items + N_GOLD, classes=classes, seed=seed, spammers=0.2, inverters=0)


def progress(design: Design, settings: dict[str, Any] | None, budget: int) -> Floats:
    """Return the labels spent after each round, and the accuracy then on the items that have no gold: (2, rounds)."""
    crowd, rng = Crowd(design), np.random.default_rng([design.seed, 4])
    case = simulated(crowd)
    engine = Engine(case.settings(max_annotators=MAX_ANNOTATORS, **settings or {}), rng=rng)
    describe_items(engine, list(case.gold))
    known, unknown = list(case.gold.items())[:N_GOLD], list(case.gold.items())[N_GOLD:]
    context, item = map(Column.of, zip(*(key for key, _ in known), strict=True))
    answers: Column[Any] = Column.of([truth for _, truth in known])
    engine.apply(Events.of(Kind.GOLD, np.zeros(N_GOLD), context=context, item=item, label=answers))
    rounds = [(0, 1 / design.classes)]
    with mock.patch.object(assigner, "trials", return_value=[]) if settings is None else nullcontext():
        while rounds[-1][0] < budget:
            order = rng.permutation(design.annotators)
            taken = [take_items(engine, annotator) for annotator in order.tolist()]
            if not len(items := np.concatenate(taken)):
                break
            engine.apply(crowd.events(Assignments(items, order.repeat(list(map(len, taken))))))
            engine.converge()
            found = published(engine)
            right = [found[key].label == truth if key in found else 1 / design.classes for key, truth in unknown]
            rounds.append((rounds[-1][0] + len(items), float(np.mean(right))))
    return np.array(rounds).T


def labels_to_reach(accuracy: float, spent: Floats, reached: Floats) -> float:
    """Return when a run first had an accuracy, between two of its rounds; infinity if it never did."""
    if not len(at := np.flatnonzero(reached >= accuracy)):
        return np.inf
    return float(np.interp(accuracy, reached[at[0] - 1 : at[0] + 1], spent[at[0] - 1 : at[0] + 1]))
