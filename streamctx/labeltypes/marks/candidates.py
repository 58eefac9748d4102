"""Items' marks, sorted into candidates. This depends only on an item's own labels, and is done when those change."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from streamctx.core.columns.arrays import Bools, Floats, Ints, totals
from streamctx.core.columns.segments import Segments
from streamctx.core.values import class_key
from streamctx.inference.protocols import ItemLabels
from streamctx.labeltypes.marks.clustering import candidates_of
from streamctx.labeltypes.marks.codec import Marks
from streamctx.labeltypes.marks.geometry import Geometry
from streamctx.labeltypes.marks.voting import Members

_LABEL, _CANDIDATE, _CLASS, _AGREEMENT, _EXTENT = range(5)  # the first rows of `ItemMarks.table`
_GOLD = -1  # in place of a mark's label
_GOLD_WEIGHT = 1e6  # so that candidates form around gold, and marks are compared with it alone

ITEM_BYTES, MARK_BYTES = 300, 64
"""What an `ItemMarks` takes, at most but for its classes' names."""


@dataclass(frozen=True, slots=True)
class ItemMarks:
    """One item's marks and those of its gold, candidate by candidate."""

    table: Floats  # (rows, marks) the label's place in the item, the candidate, the class, the agreement and the extent
    classes: tuple[str, ...]  # by number; the first is blank
    n_candidates: int
    overruled: bool | None  # whether gold differs from labels that are all the same; `None` if they are not

    @classmethod
    def none(cls, geometry: Geometry) -> Self:
        """Return those of an item that has neither labels nor gold."""
        return cls(np.zeros((_EXTENT + geometry.numbers, 0)), ("",), 0, None)

    @property
    def nbytes(self) -> int:
        return ITEM_BYTES + self.table.nbytes


class Agreements(NamedTuple):
    """Sums over each label's marks, of how they compare with the others in their candidates."""

    class_checked: Floats
    class_right: Floats
    extent_checked: Floats
    extent_error: Floats


@dataclass(frozen=True)
class Candidates:
    """The `C` candidates of `n` items, which have `L` labels and `M` marks."""

    items: Sequence[ItemMarks]
    labels: Segments  # by item
    table: Floats  # (rows, M)

    @classmethod
    def of(cls, items: Sequence[ItemMarks], labels: Segments) -> Self:
        """Join some items, of which there is at least one."""
        return cls(items, labels, np.concatenate([item.table for item in items], axis=1))

    @cached_property
    def of_items(self) -> Segments:
        """The candidates by item."""
        return Segments(np.array([item.n_candidates for item in self.items]))

    @cached_property
    def marks_of_items(self) -> Segments:
        return Segments(np.array([item.table.shape[1] for item in self.items]))

    @cached_property
    def marks(self) -> Segments:
        """The marks by candidate."""
        candidate = self.table[_CANDIDATE].astype(np.intp) + self.marks_of_items.spread(self.of_items.start)
        return Segments(np.bincount(candidate))

    @cached_property
    def is_gold(self) -> Bools:
        """(M,) Which marks are gold's."""
        is_gold: Bools = self.table[_LABEL] == _GOLD
        return is_gold

    @cached_property
    def _label(self) -> Ints:
        """(M,) Each mark's label, or `L` for gold."""
        label = self.table[_LABEL].astype(np.intp) + self.marks_of_items.spread(self.labels.start)
        return np.where(self.is_gold, len(self.labels.owner), label)

    @property
    def class_number(self) -> Ints:
        """(M,) Each mark's place in its item's `classes`."""
        number: Ints = self.table[_CLASS].astype(np.intp)
        return number

    @property
    def agreement(self) -> Floats:
        """(M,) How far each mark has the class and the extent of the others in its candidate."""
        agreement: Floats = self.table[_AGREEMENT]
        return agreement

    @property
    def extent(self) -> Floats:
        return self.table[_EXTENT:]

    def to_marks(self, by_label: Floats, of_gold: float = 0) -> Floats:
        """Give each mark its label's values."""
        padded = np.concatenate([by_label, np.full((*by_label.shape[:-1], 1), of_gold)], axis=-1)
        return padded.take(self._label, axis=-1)

    def to_labels(self, by_mark: Floats) -> Floats:
        """Sum values over each label's marks."""
        return totals(by_mark, self._label, len(self.labels.owner) + 1)[..., :-1]

    def members(self, weight: Floats, annotator: Ints | None = None) -> Members:
        """Return the marks as voters, given their labels' weights. Comparing them needs their annotators too."""
        of_marks = self._label if annotator is None else np.append(annotator, _GOLD).take(self._label)
        return Members(self.marks, of_marks, self.to_marks(weight, _GOLD_WEIGHT))

    def naming_a_class(self, members: Members) -> Members:
        """Return the same voters, with no weight on those that leave the class out."""
        return replace(members, weight=members.weight * (self.class_number > 0))


def sort_marks(labels: ItemLabels, geometry: Geometry) -> tuple[list[ItemMarks], Agreements]:
    """Cluster the marks of each of some items, of which there is at least one, and compare them with each other."""
    readings, gold = labels.readings.tolist(), iter(labels.gold.tolist())
    weight = np.ones(len(readings)) if labels.weight is None else labels.weight
    weights, items = weight.tolist(), []
    for start, count, has_gold in zip(labels.labels.start, labels.labels.count, labels.has_gold, strict=True):
        own = slice(start, start + count)
        items.append(_clustered(readings[own], weights[own], next(gold) if has_gold else None, geometry))

    candidates = Candidates.of(items, labels.labels)
    members = candidates.members(weight, labels.pair)
    naming = candidates.naming_a_class(members)
    extent = geometry.compare(members, candidates.extent)
    class_checked = naming.has_others & (candidates.class_number > 0)
    class_right = np.where(class_checked, naming.agreement(candidates.class_number), 1)
    agreement = class_right * extent.right
    for item, own_agreement in zip(items, np.split(agreement, candidates.marks_of_items.start[1:]), strict=True):
        item.table[_AGREEMENT] = own_agreement
    sums = [class_checked, class_checked * class_right, members.has_others, members.has_others * extent.error]
    return items, Agreements(*candidates.to_labels(np.array(sums, float)))


def _clustered(labels: list[Marks], weights: list[float], gold: Marks | None, geometry: Geometry) -> ItemMarks:
    places = list(range(len(labels)))
    overruled = (gold is not None and gold != labels[0]) if len(set(labels)) == 1 else None
    if gold is not None:
        labels, weights, places = [*labels, gold], [*weights, _GOLD_WEIGHT], [*places, _GOLD]
    candidate = candidates_of(labels, weights, geometry)
    names = {mark.name for mark in candidate}
    spellings = {class_key(name): name for name in (*sorted(names, reverse=True), *(m.name for m in gold or ()))}
    classes = ("", *sorted(set(spellings.values()) - {""}))
    number = {name: place for place, name in enumerate(classes)}
    number |= {name: number[spellings[class_key(name)]] for name in names}
    rows = [
        (place, candidate[mark], number[mark.name], 1, *mark.extent)
        for place, marks in zip(places, labels, strict=True)
        for mark in marks
    ]
    table = np.array(rows, float).reshape(len(rows), _EXTENT + geometry.numbers).T
    by_candidate = np.argsort(table[_CANDIDATE], kind="stable")
    return ItemMarks(table[:, by_candidate], classes, len(set(candidate.values())), overruled)
