"""The bases of models that count a pair's right and wrong answers, and keep no confusion matrix.

    right, wrong = ξ + φ + the pair's own counts

Challenge, trust and their reflexive fit are those of a confusion matrix that is tied to two numbers.

Where labels name no class, but can each be scored as partly right, a subclass of `Agreement` sets `name` and `sizes`,
and returns shares that begin with `Marks` from `seed` and `update_items`. `AgreementReport` turns the marks into cards.
"""

from typing import ClassVar, NamedTuple, TypeVar

import numpy as np

from streamctx.core.columns.arrays import Floats, Ints, get
from streamctx.inference.estimates import CARD_DECIMALS, beta_estimates
from streamctx.inference.hierarchy.constants import FIT
from streamctx.inference.hierarchy.model import ContextInputs, Model, PairInputs, PairUpdate
from streamctx.inference.hierarchy.reflexive import GammaPrior, RowSums, newton_step, plain_target
from streamctx.inference.hierarchy.report import BlockReport
from streamctx.inference.hierarchy.tied import PRIOR, Gain, TiedTrust, gain, row_sums
from streamctx.inference.hierarchy.trust import Step
from streamctx.inference.protocols import Fields
from streamctx.inference.tally import Tally

CHALLENGE_TERMS = 6
"""A pair's `Gain` by right and by wrong answers (4 rows), and by both (2 rows). A model may add more."""

_CHALLENGE_PRIOR = GammaPrior(FIT.challenge_shape, PRIOR)
_LEAST_DOUBT = 1e-6

D = TypeVar("D")


class OneAccuracy(Model):
    """A label's share begins with its weights of being right and wrong. A table is the log odds of being right."""

    trust_rule = TiedTrust()
    challenge_rows = 1

    def accuracy(self, pairs: PairInputs) -> Floats:
        """Return the Beta parameters of each pair's accuracy."""
        return pairs.challenge + pairs.trust[:, 0] + pairs.statistics[:2, 0]

    def update_pairs(self, pairs: PairInputs) -> PairUpdate:
        trust, counts = pairs.trust[:, 0], pairs.statistics[:2, 0]
        prior = pairs.challenge + trust
        right, wrong = prior + counts
        gains, costs = gain(prior, counts), gain(prior.sum(axis=0), counts.sum(axis=0))
        return PairUpdate(
            table=np.log(right / wrong)[None, None],
            challenge_terms=np.concatenate([*gains, costs]),
            trust_terms=TiedTrust.terms_of(trust, gains, costs),
        )

    def first_challenge(self, frame: Floats) -> Floats:
        return np.tile(PRIOR, frame.shape[1])

    def challenge_target(self, contexts: ContextInputs) -> Floats:
        sums = _row_sums(contexts)
        return plain_target(_CHALLENGE_PRIOR, sums.gains, sums.costs)

    def step_challenge(self, contexts: ContextInputs, velocity: Floats) -> Step:
        return newton_step(_CHALLENGE_PRIOR, _row_sums(contexts), contexts.challenge, velocity)

    def table_drift(self, old: Floats, new: Floats) -> Floats:
        drift: Floats = np.abs(new - old)[0]
        return drift


def _row_sums(contexts: ContextInputs) -> RowSums:
    sums = contexts.pair_sums
    return row_sums(contexts.challenge, Gain(sums[:2], sums[2:4]), Gain(sums[4], sums[5]))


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
        return np.maximum(get(self.block.contexts.pair_sums[CHALLENGE_TERMS:AGREEMENT_TERMS], contexts), 0)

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

    def gain(self, items: Ints, inputs: PairInputs, place: Ints) -> Floats:
        """Return the entropy of an item's doubt, times the chance that the annotator is right."""
        right, wrong = self.model.accuracy(inputs)
        doubt = np.clip(self.doubt(self.block.items.node.take(items)), _LEAST_DOUBT, 0.5)
        entropy = -doubt * np.log(doubt) - (1 - doubt) * np.log1p(-doubt)
        nats: Floats = entropy * (right / (right + wrong)).take(place)
        return nats

    def describe_pairs(self, pairs: Ints) -> Fields:
        return {"accuracy": beta_estimates(*self.model.accuracy(self.block.pair_inputs(pairs)))}

    def describe_contexts(self, contexts: Ints) -> Fields:
        marks = self._marks_of_contexts(contexts).T.tolist()
        shares = [
            round(wrong / (right + wrong), CARD_DECIMALS) if right + wrong > 0.5 else None for right, wrong in marks
        ]
        return {"difficulty": shares}
