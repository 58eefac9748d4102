"""What spans and boxes do differently. An extent has the low end on each axis, and then the high ends."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Floats
from streamctx.labeltypes.marks.voting import Members


def overlap(first: Floats, second: Floats) -> Floats:
    """Return the intersection over union (IoU) of extents, whose numbers are on the first axis.

    >>> float(overlap(np.array([0.0, 0, 2, 2]), np.array([0.0, 0, 2, 1])))
    0.5
    """
    low, high = slice(len(first) // 2), slice(len(first) // 2, None)
    both = np.maximum(np.minimum(first[high], second[high]) - np.maximum(first[low], second[low]), 0).prod(axis=0)
    share: Floats = both / ((first[high] - first[low]).prod(axis=0) + (second[high] - second[low]).prod(axis=0) - both)
    return share


class Compared(NamedTuple):
    """How the extent of each of `M` marks compares with those of the other annotators' marks in its candidate."""

    error: Floats  # (M,) from 0 to 1
    right: Floats  # (M,) how far it counts as the same extent


class Fused(NamedTuple):
    """The extents of `C` candidates."""

    extent: Floats  # (numbers, C)
    confidence: Floats  # (C,) that it is right, if the candidate is real


class Geometry(ABC):
    """The extents of one label type."""

    name: ClassVar[str]
    numbers: ClassVar[int]  # in an extent
    is_continuous: ClassVar[bool]  # whether extents are averaged, and not voted on
    overlaps: tuple[float, ...]  # at which clusters are merged, in turn
    usual_error: float

    @abstractmethod
    def compare(self, members: Members, extent: Floats) -> Compared:
        """Compare each mark with the others. What it returns for a mark that has none is not used."""

    @abstractmethod
    def fuse(self, members: Members, extent: Floats, log_odds: Floats) -> Fused:
        """Combine each candidate's marks, given the log odds against an error by each one's annotator."""
