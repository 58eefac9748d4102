"""Find a page of annotators in some order, without making the cards of the others."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Floats, Ints
from streamctx.core.columns.index import Alphabet
from streamctx.core.columns.searching import found_in
from streamctx.core.messages import AnnotatorCard, AnnotatorFlag
from streamctx.engine.cards.scorecards import Scorecards, Subjects
from streamctx.engine.fit.fit import Fit

AnnotatorOrder: TypeAlias = Literal["name", "trust", "labels", "flagged"]
FlagFilter: TypeAlias = Literal[AnnotatorFlag, "any"]

_FLAGGED, _EXCLUDED = -4.0, -2.0  # added to trust, which is at most 1


@dataclass(frozen=True, kw_only=True)
class AnnotatorFilter:
    """Which cards are wanted, in which order. Equal ranks go by name."""

    flag: FlagFilter | None = None
    search: str | None = None
    order: AnnotatorOrder = "name"


def rank_of(card: AnnotatorCard, order: AnnotatorOrder) -> float:
    """Return a card's place in an order, the lowest first."""
    if order == "flagged":
        return card.trust + (_EXCLUDED if "excluded" in card.flags else _FLAGGED if card.flags else 0)
    return {"name": 0.0, "trust": -card.trust, "labels": -float(card.n_labels)}[order]


class AnnotatorPages:
    """Pages through overall cards, or those of one context."""

    def __init__(self, fit: Fit, scorecards: Scorecards) -> None:
        self._graph, self._scorecards = fit.graph, scorecards
        self._alphabet = Alphabet(fit.graph.annotators.names)

    def first(
        self, pairs: Ints | None, wanted: AnnotatorFilter, after: tuple[float, str] | None, limit: int
    ) -> Subjects:
        """Return the first annotators, or the first of some pairs of one context, that follow a rank and a name."""
        subjects = self._by_name(pairs)
        if wanted.search is not None:
            subjects = subjects.take(found_in(self._graph.annotators.names.at(subjects.annotators), wanted.search))
        if wanted.flag is not None:
            subjects = subjects.take(self._scorecards.may_be_flagged(subjects))
        rank = self._ranks(subjects, wanted.order)
        if after is not None:
            is_later_by_name = self._graph.annotators.among(self._alphabet.after(after[1])).take(subjects.annotators)
            is_later = (rank > after[0]) | ((rank == after[0]) & is_later_by_name)
            subjects, rank = subjects.take(is_later), rank[is_later]
        subjects = subjects.take(np.argsort(rank, kind="stable"))
        chosen = subjects.take(slice(limit)) if wanted.flag is None else self._flagged(subjects, wanted.flag, limit)
        self._scorecards.bring_up_to_date(chosen.annotators)
        return chosen

    def _by_name(self, pairs: Ints | None) -> Subjects:
        annotators = self._alphabet.after("")
        if pairs is None:
            return Subjects(annotators)
        pair_of = np.full(self._graph.annotators.size, -1)
        pair_of[self._graph.pairs.annotator[pairs]] = pairs
        return Subjects(annotators, pair_of[annotators]).take(pair_of[annotators] >= 0)

    def _ranks(self, subjects: Subjects, order: AnnotatorOrder) -> Floats:
        """Return what `rank_of` would give for each subject's card."""
        if order == "name":
            return np.zeros(len(subjects.annotators))
        if order == "labels":
            return -self._scorecards.labels(subjects)
        trust = self._scorecards.trust(subjects)
        if order == "trust":
            return -trust
        flags = self._scorecards.flags(subjects)
        has_any = np.any(list(flags.values()), axis=0)
        ranks: Floats = trust + np.select([flags["excluded"], has_any], [_EXCLUDED, _FLAGGED])
        return ranks

    def _flagged(self, subjects: Subjects, flag: FlagFilter, limit: int) -> Subjects:
        """Return the first subjects that have a flag, working out no more tallies than that needs."""
        found, start, step = NO_ROWS, 0, limit
        while len(found) < limit and start < len(subjects.annotators):
            some = subjects.take(slice(start, start + step))
            if flag in ("duplicate", "drifted"):
                self._scorecards.bring_up_to_date(some.annotators)
            flags = self._scorecards.flags(some)
            passes = np.any(list(flags.values()), axis=0) if flag == "any" else flags[flag]
            found = np.append(found, start + np.flatnonzero(passes))
            start, step = start + step, 2 * step
        return subjects.take(found[:limit])
