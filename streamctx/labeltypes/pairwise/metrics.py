"""How well scores put candidates in the order of their gold."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import cast

import msgspec
import numpy as np

from streamctx.core.composites import MARK, split_composite
from streamctx.core.label_types import LabelType
from streamctx.core.values import as_reals
from streamctx.labeltypes.base.metrics import OURS, Case, GivenLabels, Key, Metrics


class RankScores(msgspec.Struct):
    """`kendall_tau` is tau-b, as a mean over contexts."""

    n_items: int
    kendall_tau: float


def rank_scores(scores: Mapping[Key, float], gold: Mapping[Key, float]) -> RankScores:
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


def win_rates(labels: GivenLabels) -> dict[Key, float]:
    """Return each candidate's share of wins, with a tie as half of one."""
    wins: dict[Key, list[float]] = defaultdict(list)
    for (context, item), outcomes in labels.items():
        if item.startswith(MARK):
            first, second, _ = split_composite(item)
            wins[context, first] += outcomes
            wins[context, second] += [1 - won for won in outcomes]
    return {key: sum(shares) / len(shares) for key, shares in wins.items()}


class RankMetrics(Metrics[RankScores]):
    """The baseline is each candidate's win rate."""

    columns = (("kendall_tau", "tau", ".4f"),)

    def gold_type(self, label_type: LabelType) -> LabelType:
        """Take numbers on any scale, such as Elo ratings, since only their order is used."""
        return "scalar"

    def can_score(self, case: Case) -> bool:
        return isinstance(case.posterior.label, float)

    def score(self, cases: Sequence[Case], labels: GivenLabels | None) -> dict[str, RankScores]:
        gold = {case.key: as_reals(cast("str | float", case.truth))[0] for case in cases}
        scores = {OURS: rank_scores({case.key: cast("float", case.posterior.label) for case in cases}, gold)}
        if labels is not None:
            scores["win rate"] = rank_scores(dict.fromkeys(gold, 0.5) | win_rates(labels), gold)
        return scores


METRICS = RankMetrics()
