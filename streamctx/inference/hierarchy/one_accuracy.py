"""The base of models that count a pair's right and wrong answers, and keep no confusion matrix.

    right, wrong = ξ + φ + the pair's own counts

Challenge, trust and their reflexive fit are those of a confusion matrix that is tied to two numbers.
"""

import numpy as np

from streamctx.core.columns.arrays import Floats
from streamctx.inference.hierarchy.constants import FIT
from streamctx.inference.hierarchy.model import ContextInputs, Model, PairInputs, PairUpdate, Step
from streamctx.inference.hierarchy.reflexive import GammaPrior, RowSums, newton_step, plain_target
from streamctx.inference.hierarchy.tied import PRIOR, Gain, TiedTrust, gain, row_sums

CHALLENGE_TERMS = 6
"""A pair's `Gain` by right and by wrong answers (4 rows), and by both (2 rows). A model may add more."""

_CHALLENGE_PRIOR = GammaPrior(FIT.challenge_shape, PRIOR)


class OneAccuracy(Model):
    """A label's share begins with its weights of being right and wrong. A table is the log odds of being right."""

    trust_rule = TiedTrust()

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
