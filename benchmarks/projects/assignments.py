"""Thirty annotators who each take ten items at a time, all before any of them answers."""

from dataclasses import replace
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from benchmarks.cases import simulated
from benchmarks.fitting import published
from streamctx.core.columns.arrays import Bools, Ints
from streamctx.core.events import Column, Events, Kind
from streamctx.core.values import Tag
from streamctx.engine import Engine
from streamctx.simulation import Assignments, Crowd, Design

Policy: TypeAlias = Literal["assigned", "fewest labels first", "random", "suggested"]
POLICIES: tuple[Policy, ...] = get_args(Policy)

CROWD = Design(labels=1000, labels_per_item=1, contexts=1, annotators=30, skew=0)
BUDGET = 3  # labels an item
MAX_ANNOTATORS = 7

_VISIT = 10


class Outcome(NamedTuple):
    """Of one run. An item with no label counts as a guess."""

    accuracy: float
    spent: int
    most_labels: int  # on one item


def describe_items(engine: Engine, keys: list[tuple[str, str]]) -> None:
    """Make some items known, so that they can be assigned."""
    context, item = map(Column.of, zip(*keys, strict=True))
    blank = Column.full((Tag.ITEM, "", ""), len(keys))
    engine.apply(Events.of(Kind.ITEM, np.zeros(len(keys)), context=context, item=item, label=blank))  # type: ignore[arg-type]


def take_items(engine: Engine, annotator: int, *, is_leased: bool = True) -> Ints:
    """Return the items that one visit gives an annotator."""
    name, assigner = f"a{annotator}", engine.assigner
    offers = assigner.assign(name, limit=_VISIT, seconds=600)[0] if is_leased else assigner.suggest(name)
    return np.array([int(str(offer.item).removeprefix("i")) for offer in offers], np.int64)


def _choose(engine: Engine, policy: Policy, annotator: int, given: Bools, rng: np.random.Generator) -> Ints:
    """Take who has been given which item so far: (annotators, items)."""
    if policy in ("assigned", "suggested"):
        return take_items(engine, annotator, is_leased=policy == "assigned")
    candidates = rng.permutation(np.flatnonzero(~given[annotator]))
    if policy == "fewest labels first":
        candidates = candidates[np.argsort(given.sum(axis=0)[candidates], kind="stable")]
    return candidates[:_VISIT]


def run(design: Design, policy: Policy) -> Outcome:
    """Spend the budget, or as much of it as the policy asks for."""
    crowd, rng = Crowd(design), np.random.default_rng([design.seed, 4])
    case = simulated(crowd)
    engine = Engine(case.settings(max_annotators=MAX_ANNOTATORS), rng=rng)
    describe_items(engine, list(case.gold))
    given = np.zeros((design.annotators, design.items), bool)
    while True:
        before = given.copy()
        for annotator in rng.permutation(design.annotators).tolist():
            left = BUDGET * design.items - given.sum()
            given[annotator, _choose(engine, policy, annotator, given, rng)[:left]] = True
        annotators, items = np.nonzero(given & ~before)
        if not len(items):
            break
        engine.apply(crowd.events(Assignments(items, annotators)))
        engine.converge()
    found = published(engine)
    right = [found[key].label == truth if key in found else 1 / design.classes for key, truth in case.gold.items()]
    return Outcome(float(np.mean(right)), int(given.sum()), int(given.sum(axis=0).max()))


def compare(classes: int, seeds: int, policies: tuple[Policy, ...] = POLICIES) -> dict[Policy, list[Outcome]]:
    """Run each policy on the same crowds."""
    designs = [replace(CROWD, classes=classes, seed=seed) for seed in range(seeds)]
    return {policy: [run(design, policy) for design in designs] for policy in policies}
