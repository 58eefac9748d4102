"""Compare the marks of a candidate with each other, and let them vote."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamctx.core.columns.arrays import Array, Bools, Floats, Ints, totals
from streamctx.core.columns.segments import Segments
from streamctx.labeltypes.marks.constants import MARKS

_NO_WEIGHT = 1e-6
_DECIMALS = 6  # of a total of votes. Closer ones are tied, and the first answer in order wins.


@dataclass(frozen=True)
class Members:
    """The `M` marks of `C` candidates, candidate by candidate. Every candidate has one at least."""

    candidates: Segments
    annotator: Ints  # (M,) any number that an annotator's samples share
    weight: Floats  # (M,) of the mark's label

    @cached_property
    def _of_annotator(self) -> Ints:
        return self._groups(self.annotator)

    @cached_property
    def weight_of_others(self) -> Floats:
        """The weight of the other annotators' marks in each mark's candidate."""
        return self._sum_of_others(np.ones(len(self.weight)))

    @property
    def has_others(self) -> Bools:
        return self.weight_of_others > _NO_WEIGHT

    @cached_property
    def tempered_weight(self) -> Floats:
        """Each mark's weight, lowered for the errors that it shares with the rest of its candidate."""
        sources = np.maximum(self.candidates.sum(self.weight), 1)
        return self.weight / self.candidates.spread(1 + MARKS.vote_temper * (sources - 1))

    def agreement(self, *answer: Array) -> Floats:
        """Return the share of the others that give each mark's answer, which has a number in each argument."""
        of_all, of_own = self._groups(*answer), self._groups(self.annotator, *answer)
        agreeing = np.bincount(of_all, self.weight)[of_all] - np.bincount(of_own, self.weight)[of_own]
        return np.where(self.has_others, agreeing / np.maximum(self.weight_of_others, _NO_WEIGHT), 1)

    def mean_of_others(self, values: Floats) -> Floats:
        """Return the mean of the others' values for each mark, or else its own."""
        mean = self._sum_of_others(values) / np.maximum(self.weight_of_others, _NO_WEIGHT)
        return np.where(self.has_others, mean, values)

    def vote(self, log_odds: Floats, *answer: Array) -> tuple[Ints, Floats]:
        """Return a mark that has each candidate's winning answer, and the chance that this answer is right.

        A mark's vote is ln(1 + alternatives · odds). The chance is a softmax over the answers and one that nobody gave.
        """
        group = self._groups(*answer)
        votes = np.bincount(group, self.tempered_weight * np.logaddexp(0, np.log(MARKS.alternatives) + log_odds))
        of_mark = votes[group]
        winner = np.lexsort((group, -of_mark.round(_DECIMALS), self.candidates.owner))[self.candidates.start]
        most = of_mark[winner]
        relative = np.exp(of_mark - self.candidates.spread(most)) / np.bincount(group)[group]
        return winner, 1 / (self.candidates.sum(relative) + np.exp(-most))

    def _sum_of_others(self, values: Floats) -> Floats:
        weighted, own = values * self.weight, self._of_annotator
        of_all = self.candidates.spread(self.candidates.sum(weighted))
        others: Floats = of_all - totals(weighted, own, len(own))[..., own]
        return others

    def _groups(self, *keys: Array) -> Ints:
        """Number the sets of marks that have the same candidate and keys, in the order of those."""
        columns = np.array([self.candidates.owner, *keys])
        order = np.lexsort(columns[::-1])
        in_order, group = columns[:, order], np.zeros(len(order), np.intp)
        group[order[1:]] = (in_order[:, 1:] != in_order[:, :-1]).any(axis=0).cumsum()
        return group
