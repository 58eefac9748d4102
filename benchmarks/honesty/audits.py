"""What an audit does for the other items of a weak crowd, and for a rate that changes afterwards."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from benchmarks.cases import Case
from benchmarks.fitting import fit, published, score
from streamctx import Aggregator, ContextCard

AUDITED = 100
DRAWS = 10  # audits of each case
LEAST_GOLD = 400  # items, for a case to be audited


class Outcome(NamedTuple):
    """Of the items that were not audited."""

    accuracy: float
    log_loss: float
    settled: float
    right_when_settled: float  # NaN if none is


def audited(case: Case, seed: int) -> Case:
    """Give the engine a random sample of a case's gold."""
    keys = sorted(case.gold)
    drawn = np.random.default_rng(seed).choice(len(keys), AUDITED, replace=False)
    return case.with_gold_of([keys[at] for at in drawn], sampled=True)


def outcome(case: Case) -> Outcome:
    posteriors = published(fit(case))
    right = [posteriors[key].label == truth for key, truth in case.gold.items() if posteriors[key].status == "settled"]
    scores = score(case, posteriors)
    return Outcome(scores.accuracy, scores.log_loss, len(right) / len(case.gold), fmean(right) if right else np.nan)


class Project:
    """Three judges label items as they come. They are right nine times in ten, but all pass some that should fail."""

    def __init__(self, seed: int) -> None:
        self.crowd, self.passes = Aggregator(classes=["fail", "pass"]), list[bool]()
        self._rng, self._audited = np.random.default_rng(seed), set[int]()

    def add(self, items: int, rate: float, overlooked: float) -> None:
        """Add items of which `rate` truly pass. The judges overlook a share of the failures."""
        truth = self._rng.random(items) < rate
        said = (truth | (self._rng.random(items) < overlooked)) ^ (self._rng.random((3, items)) < 0.1)
        self.crowd.update_many(
            {"item": len(self.passes) + item, "annotator": judge, "label": "pass" if passes else "fail"}
            for (judge, item), passes in np.ndenumerate(said)
        )
        self.passes += truth.tolist()

    def audit(self, count: int, among: Sequence[int] | None = None) -> None:
        """Answer a random sample of some items, by default of all, that have no gold yet."""
        eligible = sorted({*(among or range(len(self.passes)))} - self._audited)
        self.answer(self._rng.choice(eligible, count, replace=False).tolist())

    def answer(self, items: Sequence[int]) -> None:
        self._audited.update(items)
        for item in items:
            self.crowd.gold(item, "pass" if self.passes[item] else "fail", sampled=True)

    @property
    def card(self) -> ContextCard:
        return self.crowd.contexts()[0]

    @property
    def interval(self) -> tuple[float, float] | None:
        """That of the rate of passes."""
        rate = (self.card.rates or {})["pass"]
        return None if rate.low is None or rate.high is None else (rate.low, rate.high)


def changing_project(seed: int, first: int, later: int, top_up: int, *, of_later_only: bool = False) -> Project:
    """Audit some good items, add worse ones on which the judges are more lenient, and audit `top_up` more."""
    project = Project(seed)
    project.add(first, 0.8, overlooked=0.1)
    project.audit(AUDITED)
    project.add(later, 0.48, overlooked=0.5)
    project.audit(top_up, range(first, first + later) if of_later_only else None)
    return project
