"""How well scores put candidates in the order of their gold."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import msgspec
import numpy as np

from streamctx.core.composites import MARK, split_composite


class RankScores(msgspec.Struct):
    """`kendall_tau` is tau-b, as a mean over contexts."""

    n_items: int
    kendall_tau: float


def rank_scores(scores: Mapping[tuple[str, str], float], gold: Mapping[tuple[str, str], float]) -> RankScores:
    """Score the candidates that have gold, by context and name. A context with no order scores 0.

    >>> rank_scores({("c", "a"): 0.1, ("c", "b"): 0.2}, {("c", "a"): 1200, ("c", "b"): 1100}).kendall_tau
    -1.0
    """
    from scipy.stats import kendalltau  # slow to import

    by_context = defaultdict(list)
    for key, truth in gold.items():
        by_context[key[0]].append((scores[key], truth))
    taus = [kendalltau(*zip(*points, strict=True)).statistic for points in by_context.values() if len(points) > 1]
    return RankScores(len(gold), float(np.nan_to_num(taus).mean()) if taus else 0.0)


def win_rates(standing: Iterable[tuple[str, str, str, object]]) -> dict[tuple[str, str], float]:
    """Return each candidate's share of wins in an engine's label table, with a tie as half of one."""
    wins = defaultdict(list)
    for context, item, _, won in standing:
        if item.startswith(MARK) and isinstance(won, float):
            first, second, _ = split_composite(item)
            wins[context, first].append(won)
            wins[context, second].append(1 - won)
    return {key: sum(shares) / len(shares) for key, shares in wins.items()}
