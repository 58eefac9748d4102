"""Tell whether two annotators are more alike than their skill explains.

Let κ be two annotators' agreement beyond chance. If their errors are independent, κ_ab = s_a s_b, where `s` is skill.
Other annotators then measure that skill, as Spearman's tetrads do:

    s_a s_b = κ_a,others · κ_b,others / κ_among others

Two experts agree about as well as that predicts. Duplicates disagree less than half as often as it predicts.
It takes two others who are not duplicates themselves; with fewer, labels alone cannot tell.
"""

from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Bools, Floats, Ints, pack, totals, unpack
from streamctx.core.columns.grouping import components, starts_of_runs
from streamctx.labeltypes.categorical.constants import DUPLICATES


class Comparisons(NamedTuple):
    """Comparisons of two labels on one item. The κ of any set of them is Σ excess / Σ disagreement."""

    item: Ints
    first: Ints  # annotators
    second: Ints
    excess: Floats  # 1 if the labels agree, less the chance of that
    disagreement: Floats  # the chance that they differ

    def kappas(self) -> tuple[Ints, Ints, Floats]:
        """Return the first annotator, the second and their κ, for each two who have enough items in common."""
        both, place = np.unique(pack(self.first, self.second), return_inverse=True)
        excess, disagreement = totals(np.array([self.excess, self.disagreement]), place, len(both))
        known = disagreement >= DUPLICATES.least_disagreements
        return *unpack(both[known]), excess[known] / disagreement[known]


class Suspect(NamedTuple):
    """An annotator who agrees closely with someone."""

    annotator: int
    closest: int
    alike: Ints  # all with whom they agree about as closely


class Verdict(NamedTuple):
    """What the items that two annotators share show of them."""

    are_copies: bool
    are_misleading: bool  # whether they and their like give many of an item's labels, and are very alike or far weaker


def suspects(comparisons: Comparisons) -> list[Suspect]:
    """Return the first annotators who agree closely with someone."""
    first, second, kappa = comparisons.kappas()
    order = np.lexsort((-kappa, first))
    closest = order[starts_of_runs(first[order])]
    return [
        Suspect(int(first[at]), int(second[at]), second[(first == first[at]) & (kappa >= _as_close_as(kappa[at]))])
        for at in closest[kappa[closest] >= DUPLICATES.least_kappa].tolist()
    ]


def _as_close_as(kappa: float) -> float:
    return min(kappa, DUPLICATES.cluster_kappa) - DUPLICATES.cluster_margin


def verdict(comparisons: Comparisons, one: int, other: int) -> Verdict | None:
    """Tell whether two annotators agree far better than their skill explains; `None` if their items cannot show."""
    comparisons = comparisons._replace(item=np.unique(comparisons.item, return_inverse=True)[1])
    first, second = comparisons.first, comparisons.second
    mutual, mutual_errors = _kappa(comparisons, (first == one) & (second == other))
    cluster = _clusters(comparisons, _as_close_as(mutual))
    outsider = (cluster[second] != cluster[one]) & (second != other)
    among_outsiders = outsider & (cluster[first] != cluster[one]) & (first != other)
    among_outsiders &= cluster[first] != cluster[second]
    # Each comparison is there both ways round.
    if comparisons.disagreement[among_outsiders].sum() < 2 * DUPLICATES.least_disagreements:
        return None
    among, among_errors = _kappa(comparisons, among_outsiders)
    of_one, one_errors = _kappa(comparisons, outsider & (first == one))
    of_other, other_errors = _kappa(comparisons, outsider & (first == other))

    twice_the_disagreement = 1 - 2 * (1 - mutual)  # as a κ
    statistic = twice_the_disagreement * among - of_one * of_other
    errors = twice_the_disagreement * among_errors + 2 * among * mutual_errors
    errors -= of_other * one_errors + of_one * other_errors
    needed = DUPLICATES.standard_errors if statistic > 0 else DUPLICATES.refuting_errors
    if among <= 0 or abs(statistic) <= needed * np.linalg.norm(errors):
        return None
    is_plain = mutual >= DUPLICATES.copy_kappa or (of_one + of_other) / 2 < DUPLICATES.weak_kappa * among
    labels = np.count_nonzero(first == one) + comparisons.item.max() + 1  # on the shared items
    are_many = 1 - np.count_nonzero(outsider & (first == one)) / labels >= DUPLICATES.least_share
    return Verdict(bool(statistic > 0), bool(are_many and is_plain))


def _kappa(comparisons: Comparisons, chosen: Bools) -> tuple[float, Floats]:
    """Return the κ of some comparisons, and each item's part in its sampling error. Items are numbered from 0."""
    parts = np.array([comparisons.excess[chosen], comparisons.disagreement[chosen]])
    excess, disagreement = totals(parts, comparisons.item[chosen], int(comparisons.item.max()) + 1)
    all_disagreement = max(disagreement.sum(), 1.0)
    kappa = float(excess.sum() / all_disagreement)
    return kappa, (excess - kappa * disagreement) / all_disagreement


def _clusters(comparisons: Comparisons, least_kappa: float) -> Ints:
    """Return a cluster for each annotator, where any two whose κ is at least `least_kappa` share one."""
    first, second, kappa = comparisons.kappas()
    close, size = kappa >= least_kappa, int(max(comparisons.first.max(), comparisons.second.max())) + 1
    return components(size, first[close], second[close])
