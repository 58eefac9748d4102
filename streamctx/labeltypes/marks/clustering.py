"""Gather the marks of one item into candidates, each with at most one mark of any label.

Equal marks start as one cluster. Then, for each of a falling series of overlaps, the best-supported cluster takes in
its neighbours that overlap it by that much, and so on down. Close matches are made first, so that in a dense image an
object does not take its neighbour's boxes. Only the nearest few neighbours are looked at, which keeps the time about in
proportion to the marks.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamctx.core.columns.arrays import Floats, Ints
from streamctx.labeltypes.marks.codec import Extent, Mark, Marks
from streamctx.labeltypes.marks.constants import MARKS
from streamctx.labeltypes.marks.geometry import Geometry, overlap

_DECIMALS = 9  # of supports and overlaps, so that the order of a sum cannot break a tie


@dataclass(slots=True)
class _Cluster:
    """Some marks that stand for one thing."""

    seed: Mark  # the best-supported of them
    extent: Extent
    weight: float
    labels: int  # a bit for each label that has a mark in it
    marks: list[Mark]  # the different ones


def candidates_of(labels: Sequence[Marks], weights: Sequence[float], geometry: Geometry) -> dict[Mark, int]:
    """Return the number of each different mark's candidate. It does not depend on the order of the labels."""
    equal: dict[Mark, _Cluster] = {}
    for place, (marks, weight) in enumerate(zip(labels, weights, strict=True)):
        for mark in marks:
            if (cluster := equal.get(mark)) is None:
                cluster = equal[mark] = _Cluster(mark, mark.extent, 0, 0, [mark])
            cluster.weight += weight
            cluster.labels |= 1 << place
    clusters = [equal[mark] for mark in sorted(equal)]
    for least in geometry.overlaps if len(labels) > 1 else ():
        while (before := len(clusters)) > 1:
            clusters = _merged(clusters, least, geometry)
            if len(clusters) == before or len(labels) <= MARKS.neighbours:  # a larger crowd can need several rounds
                break
    return {mark: number for number, cluster in enumerate(clusters) for mark in cluster.marks}


def _merged(clusters: list[_Cluster], least: float, geometry: Geometry) -> list[_Cluster]:
    """Let each cluster, the best-supported first, take in the free neighbours that have none of its labels."""
    weight = np.array([cluster.weight for cluster in clusters])
    near, match = _neighbours(clusters)
    match[match < least] = 0
    support = (weight + (match * weight[near]).sum(axis=1)).round(_DECIMALS)
    matches = np.count_nonzero(match, axis=1)
    order = np.argsort(-support, kind="stable")
    is_taken, has_led = [False] * len(clusters), [False] * len(clusters)
    for place in order[matches[order] > 0].tolist():
        if is_taken[place]:
            continue
        own, has_led[place] = clusters[place], True
        for other in near[place, : matches[place]].tolist():
            if not (is_taken[other] or has_led[other] or own.labels & clusters[other].labels):
                is_taken[other] = True
                _take_in(own, clusters[other], geometry)
    return [cluster for cluster, taken in zip(clusters, is_taken, strict=True) if not taken]


def _neighbours(clusters: list[_Cluster]) -> tuple[Ints, Floats]:
    """Return each cluster's nearest, and how well each of those matches it, the best first: (clusters, neighbours)."""
    extent = np.array([cluster.extent for cluster in clusters], float)
    if len(clusters) <= MARKS.neighbours:
        near = np.arange(len(clusters))[None].repeat(len(clusters), axis=0)
    else:
        from scipy.spatial import KDTree  # slow to import

        near = np.sort(KDTree(extent).query(extent, MARKS.neighbours)[1], axis=1)
    numbers = {"": 0}
    name = np.array([numbers.setdefault(cluster.seed.name.casefold(), len(numbers)) for cluster in clusters])
    match = overlap(extent.T[:, :, None], extent.T[:, near])
    if len(numbers) > 2:
        match[(name[:, None] != name[near]) & (name[:, None] * name[near] > 0)] *= MARKS.other_class_match
    own = np.arange(len(clusters))[:, None]
    match[near == own] = 0
    best_first = np.argsort(-match.round(_DECIMALS), axis=1, kind="stable")
    return near[own, best_first], match[own, best_first]


def _take_in(own: _Cluster, other: _Cluster, geometry: Geometry) -> None:
    own.weight += other.weight
    own.labels |= other.labels
    own.marks += other.marks
    if geometry.is_continuous:
        share = other.weight / own.weight
        own.extent = tuple(a + share * (b - a) for a, b in zip(own.extent, other.extent, strict=True))
