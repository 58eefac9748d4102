"""Telling a near-copy of an annotator from a second expert.

Let κ be two annotators' agreement beyond chance. If their errors are independent, κ_ab = s_a s_b, where `s` is skill.
Other annotators then measure that skill, as Spearman's tetrads do:

    s_a s_b = κ_a,others · κ_b,others / κ_among others

Two experts agree about as well as that predicts. Near-copies disagree less than half as often as it predicts.
It takes two others who are not copies themselves; with fewer, labels alone cannot tell.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streamctx.core.columns.arrays import Bools, Floats, Ints, pack, totals, unpack
from streamctx.core.columns.grouping import starts_of_runs

LEAST_ROOM = 15.0  # disagreements that chance would have brought, below which κ is not judged
LEAST_KAPPA = 0.6
_ALIKE = 0.9  # others count as one if their κ is within `_MARGIN` of the suspects', or of this
_MARGIN = 0.1
_STANDARD_ERRORS = 3.0


@dataclass(frozen=True)
class Comparisons:
    """Couples of labels on one item. The κ of any set of them is Σ lead / Σ room."""

    item: Ints
    first: Ints  # annotators
    second: Ints
    lead: Floats  # whether the labels agree, less the chance of that
    room: Floats  # 1 less that chance

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        """Put one or more sets end to end."""
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def links(self) -> tuple[Ints, Ints, Floats]:
        """Return the couples of annotators who have enough items in common, and their κ."""
        couples, couple = np.unique(pack(self.first, self.second), return_inverse=True)
        lead, room = totals(np.array([self.lead, self.room]), couple, len(couples))
        known = room >= LEAST_ROOM
        return *unpack(couples[known]), lead[known] / room[known]


def suspects(comparisons: Comparisons) -> tuple[Ints, Ints]:
    """Return the first annotators who agree closely with someone, and the closest partner of each."""
    first, second, kappa = comparisons.links()
    order = np.lexsort((-kappa, first))
    closest = order[starts_of_runs(first[order])]
    closest = closest[kappa[closest] >= LEAST_KAPPA]
    return first[closest], second[closest]


def are_copies(comparisons: Comparisons, one: int, other: int) -> bool:
    """Tell whether two annotators agree far better than their skill explains, from all labels on their items."""
    comparisons = replace(comparisons, item=np.unique(comparisons.item, return_inverse=True)[1])
    first, second = comparisons.first, comparisons.second
    mutual, mutual_errors = _kappa(comparisons, (first == one) & (second == other))
    own_cluster, first_cluster, second_cluster = _clusters(comparisons, min(mutual, _ALIKE) - _MARGIN, one)
    outsider = (second_cluster != own_cluster) & (second != other)
    among_outsiders = outsider & (first_cluster != own_cluster) & (first != other) & (first_cluster != second_cluster)
    if comparisons.room[among_outsiders].sum() < 2 * LEAST_ROOM:  # each couple is there both ways round
        return False
    among, among_errors = _kappa(comparisons, among_outsiders)
    of_one, one_errors = _kappa(comparisons, outsider & (first == one))
    of_other, other_errors = _kappa(comparisons, outsider & (first == other))

    twice_the_disagreement = 1 - 2 * (1 - mutual)  # as a κ
    excess = twice_the_disagreement * among - of_one * of_other
    errors = twice_the_disagreement * among_errors + 2 * among * mutual_errors
    errors -= of_other * one_errors + of_one * other_errors
    return bool(among > 0 and excess > _STANDARD_ERRORS * np.linalg.norm(errors))


def _kappa(comparisons: Comparisons, chosen: Bools) -> tuple[float, Floats]:
    """Return the κ of some comparisons, and each item's part in its sampling error. Items are numbered from 0."""
    parts = np.array([comparisons.lead[chosen], comparisons.room[chosen]])
    lead, room = totals(parts, comparisons.item[chosen], int(comparisons.item.max()) + 1)
    all_room = max(room.sum(), 1.0)
    kappa = float(lead.sum() / all_room)
    return kappa, (lead - kappa * room) / all_room


def _clusters(comparisons: Comparisons, least_kappa: float, annotator: int) -> tuple[int, Ints, Ints]:
    """Join annotators who agree this well. Return the cluster of one annotator, then of all firsts and all seconds."""
    from scipy.sparse import coo_array, csgraph  # slow to import, and most crowds have no suspects

    first, second, kappa = comparisons.links()
    close, size = kappa >= least_kappa, int(max(comparisons.first.max(), comparisons.second.max())) + 1
    links = coo_array((kappa[close], (first[close], second[close])), (size, size))
    cluster = csgraph.connected_components(links, directed=False)[1]
    return int(cluster[annotator]), cluster[comparisons.first], cluster[comparisons.second]
