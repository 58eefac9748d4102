"""Decide which candidates to keep, with what class and extent, and how sure each decision is."""

from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np

from streamctx.core import messages
from streamctx.core.columns.arrays import Bools, Floats, Ints, mixed
from streamctx.core.limits import MAX_MARKS
from streamctx.inference.hierarchy.model import Evidence
from streamctx.labeltypes.marks import model
from streamctx.labeltypes.marks.candidates import Candidates
from streamctx.labeltypes.marks.codec import Mark
from streamctx.labeltypes.marks.constants import MARKS
from streamctx.labeltypes.marks.geometry import Geometry
from streamctx.labeltypes.marks.model import CLASS, EXTENT, RATES, REAL

SUREST = 1 - 1e-4
"""Only gold is certain."""

_DECIMALS = 4
_DIGEST_RANGE = 2**31 - 1  # of a candidate: a prime, and so small that an item's sum is exact in a float
_PLAIN_LOG_ODDS = 2.0  # of every annotator, under the plain vote


@dataclass(frozen=True)
class Consensus:
    """The decisions on the `C` candidates of `n` items."""

    candidates: Candidates
    is_kept: Bools  # (C,)
    is_real: Floats  # (C,) the chance
    confidence: Floats  # (C,) that it is real, and has this class and extent
    class_number: Ints  # (C,)
    extent: Floats  # (numbers, C)
    if_empty: Floats  # (n,) the chance that an item which has no candidate has nothing to mark
    has_gold: Bools  # (n,)

    @classmethod
    def of(cls, evidence: Evidence, geometry: Geometry, *, is_vote: bool) -> Self:
        """Decide by the tables and balances in some evidence or, with `is_vote`, by a majority."""
        candidates = model.candidates_in(evidence, geometry)
        is_real, if_empty = (_by_majority if is_vote else _by_model)(candidates, evidence)
        table = candidates.to_marks(np.full_like(evidence.table, _PLAIN_LOG_ODDS) if is_vote else evidence.table)
        members = candidates.members(evidence.weighted(np.ones(len(evidence.given))))
        winner, class_confidence = candidates.naming_a_class(members).vote(table[CLASS], -candidates.class_number)
        class_number = candidates.class_number[winner]
        extent, extent_confidence = geometry.fuse(members, candidates.extent, table[EXTENT])
        of_answer = 1 if is_vote else np.where(class_number > 0, class_confidence, 1) * extent_confidence
        confidence = np.minimum(is_real * of_answer, SUREST)

        in_gold = candidates.marks.owner[candidates.is_gold]
        is_real[candidates.of_items.spread(evidence.has_gold)] = 0
        confidence[candidates.of_items.spread(evidence.has_gold)] = 0
        is_real[in_gold] = confidence[in_gold] = 1
        extent[:, in_gold] = candidates.extent[:, candidates.is_gold]
        class_number[in_gold] = candidates.class_number[candidates.is_gold]
        is_kept = is_real > (0.5 + 1 - SUREST if is_vote else MARKS.keep_above)
        return cls(candidates, is_kept, is_real, confidence, class_number, extent, if_empty, evidence.has_gold)

    def least_confidence(self) -> Floats:
        """Return each item's confidence in its least certain decision, to keep a candidate or to drop one."""
        of_items = self.candidates.of_items
        least = np.where(of_items.count > 0, 1, self.if_empty)
        np.minimum.at(least, of_items.owner, np.where(self.is_kept, self.confidence, 1 - self.is_real))
        return np.where(self.has_gold, 1, np.clip(least, 1 - SUREST, SUREST))

    def mean_confidence(self) -> Floats:
        """Return the mean confidence of each item's kept marks, or 0."""
        of_items = self.candidates.of_items
        return of_items.sum(self.confidence * self.is_kept) / np.maximum(of_items.sum(1.0 * self.is_kept), 1)

    def digests(self, geometry: Geometry) -> Ints:
        """Return a number for each item, which changes when a mark comes or goes, or changes its class or range."""
        of_items = self.candidates.of_items
        number = np.arange(len(self.is_kept)) - of_items.spread(of_items.start)
        hashes = mixed(*([number] if geometry.is_continuous else self.extent), self.class_number, np.zeros(len(number)))
        return of_items.sum(1.0 * (1 + hashes % _DIGEST_RANGE) * self.is_kept).astype(np.int64)

    def against_vote(self) -> Bools:
        """Tell which items' labels are all the same, and differ from their result."""
        drops_any = (self.candidates.of_items.sum(1.0 * ~self.is_kept) > 0).tolist()
        overruled = [item.overruled for item in self.candidates.items]
        return np.array([own is not None and (own or drops) for own, drops in zip(overruled, drops_any, strict=True)])

    def lists(self) -> tuple[list[list[messages.Mark]], list[list[messages.Mark]]]:
        """Return each item's kept marks, and the likeliest of its dropped ones, both in order of place."""
        candidates = self.candidates
        n_labels = candidates.marks.sum(1.0 * ~candidates.is_gold).astype(int)
        confidence = self.confidence.round(_DECIMALS)
        order = np.lexsort((*self.extent[::-1], -n_labels, -confidence, candidates.of_items.owner))
        columns = (self.is_kept, self.extent.T, self.class_number, confidence, n_labels)
        rows = zip(*(column[order].tolist() for column in columns), strict=True)
        kept, dropped = [], []
        for item in candidates.items:
            own: dict[bool, dict[Mark, messages.Mark]] = {True: {}, False: {}}
            for is_kept, extent, number, sure, count in islice(rows, item.n_candidates):
                if len(own[is_kept]) < (MAX_MARKS if is_kept else MARKS.most_dropped):
                    mark = Mark(tuple(extent), item.classes[number])
                    own[is_kept].setdefault(mark, mark.as_sent() | {"confidence": sure, "n_labels": count})
            kept.append([own[True][mark] for mark in sorted(own[True])])
            dropped.append([own[False][mark] for mark in sorted(own[False])])
        return kept, dropped


def _by_model(candidates: Candidates, evidence: Evidence) -> tuple[Floats, Floats]:
    """Return the chance that each candidate is real, and `Consensus.if_empty`.

    For that, an item is taken to have one real thing or none at even odds, which all its annotators would have missed.
    """
    found = model.kinds(candidates, evidence, evidence.table[RATES], evidence.balance, MARKS.existence_temper)
    real_kinds = np.exp(evidence.balance[REAL])
    missed = (real_kinds * (1 - found.seen[REAL])).sum(axis=0) / real_kinds.sum(axis=0)
    return found.probability[REAL].sum(axis=0), 1 / (1 + missed)


def _by_majority(candidates: Candidates, evidence: Evidence) -> tuple[Floats, Floats]:
    """Return the share of its item's sources that marked each candidate, and certainty that nothing else is there."""
    marking = candidates.marks.sum(candidates.to_marks(evidence.weighted(np.ones(len(evidence.given)))))
    return marking / candidates.of_items.spread(np.maximum(evidence.sources, 1)), np.ones(len(evidence))
