"""Replay a labelled set as if its labels were bought one at a time, and only for open items."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.cases import Case
from benchmarks.fitting import published, score
from streamctx.engine import Engine


@dataclass(frozen=True)
class Rule:
    """A decision rule, by the names of its settings. `None` leaves the product's default."""

    confidence: float | None = None
    min_annotators: int | None = None
    max_annotators: int | None = None


@dataclass(frozen=True)
class Outcome:
    """The end of a replay. All but the counts of labels are over the items that have gold."""

    bought: int
    available: int
    accuracy: float
    settled: float  # share of the items
    settled_accuracy: float  # NaN if none is settled
    settled_confidence: float

    @property
    def saved(self) -> float:
        """The share of the set's labels that were never asked for."""
        return 1 - self.bought / self.available


def replay(case: Case, rule: Rule, rng: np.random.Generator, **settings: Any) -> Outcome:
    """Give every item one label; then, round by round, one more to each item that the engine calls open.

    An item that reopens is served again. The replay ends when no open item has a label left.
    """
    engine = Engine(case.settings(**vars(rule), **settings))
    item, turn = case.keys.codes, case.turns(rng)
    number = {key: place for place, key in enumerate(case.keys.values)}
    bought, wanted = np.zeros(len(number), np.int64), np.ones(len(number), bool)
    while (rows := wanted[item] & (turn == bought[item])).any():
        engine.apply(case.labels.take(rows))
        engine.converge()
        bought[item[rows]] += 1
        still_open, _ = engine.posteriors.page(status="open", limit=len(number))
        wanted[:] = False
        wanted[[number[posterior.context, posterior.item] for posterior in still_open]] = True

    posteriors = published(engine)
    settled = [
        (posterior.label == truth, posterior.confidence)
        for key, truth in case.gold.items()
        if (posterior := posteriors[key]).status == "settled"
    ]
    right, confidence = np.mean(np.array(settled, float), axis=0).tolist() if settled else (np.nan, np.nan)
    accuracy = score(case, posteriors).accuracy
    return Outcome(int(bought.sum()), len(item), accuracy, len(settled) / len(case.gold), right, confidence)
