"""A model and a report for labels that name no class, but can each be scored as partly right.

A subclass of `Agreement` sets `name` and `sizes`, and returns shares that begin with `Marks` from `seed` and
`update_items`. It gets trust that is shared with other label types. `AgreementReport` turns the marks into cards.
"""

from typing import ClassVar, NamedTuple, TypeVar

import numpy as np

from streamctx.core.columns.arrays import Floats, Ints, get
from streamctx.inference.estimates import CARD_DECIMALS, beta_estimates
from streamctx.inference.hierarchy.model import PairInputs, PairUpdate
from streamctx.inference.hierarchy.one_accuracy import CHALLENGE_TERMS, OneAccuracy
from streamctx.inference.hierarchy.report import BlockReport
from streamctx.inference.protocols import Fields
from streamctx.inference.tally import Tally

D = TypeVar("D")


class Marks(NamedTuple):
    """How right a label is: the first rows of its share. All are 0 for a label that nothing has checked."""

    right: Floats
    wrong: Floats
    on_gold: Floats  # 1 if the label was scored against gold
    right_on_gold: Floats


MARKS = len(Marks._fields)
AGREEMENT_TERMS = CHALLENGE_TERMS + 2
"""A pair's challenge terms: those of `OneAccuracy`, then its right and wrong. A model may add more."""


class Agreement(OneAccuracy):
    """Gives each pair one accuracy, from the sums of its labels' `Marks`."""

    def update_pairs(self, pairs: PairInputs) -> PairUpdate:
        """Also put each pair's right and wrong in its challenge terms, so that its context sums them."""
        update = super().update_pairs(pairs)
        return update._replace(challenge_terms=np.concatenate([update.challenge_terms, pairs.statistics[:2, 0]]))


class AgreementReport(BlockReport[D]):
    """Describes pairs and contexts by their marks."""

    model: Agreement
    chance: ClassVar[float]  # how right a label is if it is given at random

    def _marks_of_contexts(self, contexts: Ints) -> Floats:
        marks: Floats = np.maximum(get(self.block.contexts.pair_sums[CHALLENGE_TERMS:AGREEMENT_TERMS], contexts), 0)
        return marks

    def pair_tallies(self, pairs: Ints, *, checks_only: bool) -> Floats:
        tally, inputs = super().pair_tallies(pairs, checks_only=checks_only), self.block.pair_inputs(pairs)
        marks = Marks(*np.maximum(inputs.statistics[:MARKS, 0], 0))
        compared = marks.right + marks.wrong
        right, wrong = self.model.accuracy(inputs)
        all_right, all_wrong = self._marks_of_contexts(self.block.pairs.context.take(pairs))
        usual = all_right / np.maximum(all_right + all_wrong, 1)
        tally[Tally.SCORED] = inputs.given[0]
        tally[Tally.RIGHT] = inputs.given[0] * right / (right + wrong)
        tally[Tally.COMPARED] = compared
        tally[Tally.CONFIRMED] = marks.right
        tally[Tally.LEAD] = marks.right - self.chance * compared
        tally[Tally.USUAL_LEAD] = np.maximum(usual - self.chance, 0) * compared
        tally[Tally.LEAD_VARIANCE] = compared / 4  # at most
        tally[Tally.GOLD_SCORED] = marks.on_gold.round()
        tally[Tally.GOLD_RIGHT] = np.minimum(marks.right_on_gold.round(CARD_DECIMALS), tally[Tally.GOLD_SCORED])
        tally[Tally.GOLD_CHANCE] = np.maximum(self.chance, usual / 2) * tally[Tally.GOLD_SCORED]
        return tally

    def describe_pairs(self, pairs: Ints) -> Fields:
        return {"accuracy": beta_estimates(*self.model.accuracy(self.block.pair_inputs(pairs)))}

    def describe_contexts(self, contexts: Ints) -> Fields:
        marks = self._marks_of_contexts(contexts).T.tolist()
        shares = [
            round(wrong / (right + wrong), CARD_DECIMALS) if right + wrong > 0.5 else None for right, wrong in marks
        ]
        return {"difficulty": shares}
