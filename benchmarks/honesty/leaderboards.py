"""How often the intervals of compared systems hold their scores and ranks, where judges favour the left side."""

from typing import NamedTuple

import numpy as np

from streamctx import Aggregator

_NORMAL_QUANTILE = 1.645


class Arena(NamedTuple):
    """Systems are drawn in pairs at random, and the first system is put on the left `first_on_left` of the time."""

    systems: int = 6
    judges: int = 3
    comparisons: int = 3000
    bias: float = 0.6
    first_on_left: float = 0.9
    bridges: int | None = None  # if given, only this many comparisons join one half of the systems to the other


class Checked(NamedTuple):
    """Shares of one arena's systems, and the mean of its judges' `side_bias`."""

    scores_covered: float
    first_covered: bool
    ranks_covered: float
    rank_width: float
    side_bias: float


def played(arena: Arena, seed: int) -> tuple[Aggregator, list[float]]:
    """Return an aggregator that has the arena's comparisons, and the systems' true scores."""
    rng, count = np.random.default_rng(seed), arena.comparisons
    truth = rng.normal(0, 0.7, arena.systems)
    sides = np.argsort(rng.random((count, arena.systems)), axis=1)[:, :2]
    if arena.bridges is not None:
        is_bridge = np.ptp(sides // (arena.systems // 2), axis=1) > 0
        sides = sides[~is_bridge | (is_bridge.cumsum() <= arena.bridges)]
    in_order = np.where(rng.random((len(sides), 1)) < arena.first_on_left, np.sort(sides), np.sort(sides)[:, ::-1])
    left, right = np.where((sides == 0).any(axis=1, keepdims=True), in_order, sides).T
    winner = np.where(rng.logistic(size=len(left)) < truth[left] - truth[right] + arena.bias, left, right)
    rows = zip(left.tolist(), right.tolist(), winner.tolist(), strict=True)
    crowd = Aggregator(type="pairwise")
    crowd.update_many(
        {"left": one, "right": other, "label": won, "annotator": prompt % arena.judges, "prompt": prompt}
        for prompt, (one, other, won) in enumerate(rows)
    )
    return crowd, (truth - truth.mean()).tolist()


def check(arena: Arena, seed: int) -> Checked:
    crowd, truth = played(arena, seed)
    covered, ranks_covered, widths = [], [], []
    for system, score in enumerate(truth):
        found = crowd.posterior(system)
        assert found is not None
        assert found.rank is not None
        covered.append(abs(float(str(found.label)) - score) <= _NORMAL_QUANTILE * float(str(found.stddev)))
        ranks_covered.append(found.rank.low <= sum(other >= score for other in truth) <= found.rank.high)
        widths.append(found.rank.high - found.rank.low + 1)
    side_bias = np.mean([card.side_bias or 0 for card in crowd.annotators()])
    return Checked(
        float(np.mean(covered)), covered[0], float(np.mean(ranks_covered)), float(np.mean(widths)), float(side_bias)
    )
