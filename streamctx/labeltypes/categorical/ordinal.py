"""Ratings: the default model, in which a wrong answer is expected to be a near one.

With `m` a true level, `l` a given level and K levels, nearness takes the place of the even 1 / (K − 1):

    near_ml ∝ exp(−|m − l| / (REACH (K − 1))),  for l ≠ m

It shares out the wrong evidence of trust, and the prior of challenge. A pair still has a whole confusion matrix, so
one who has given many ratings can be lenient, harsh or erratic at some levels only. The votes that anchor the fit,
and that hedge what is published, give a part of each rating to the levels near it, unless the ratings agree.
The fit is capped, so that it does not depend on the order in which a weak crowd's ratings arrive.
"""

import numpy as np

from streamctx.core.columns.arrays import Floats
from streamctx.inference.hierarchy.model import Evidence, PairInputs
from streamctx.inference.hierarchy.reflexive import GammaPrior
from streamctx.inference.hierarchy.tied import PRIOR, Gain, TiedTrust
from streamctx.labeltypes.categorical.few_classes import Probabilities, diagonal_of, vote_shares
from streamctx.labeltypes.categorical.probabilities import TINY, softmax
from streamctx.labeltypes.categorical.robust import Robust

REACH = 0.2  # of the scale: over this distance, a mistake becomes e times less likely
SPILL = 0.3  # the part of a vote that goes to the levels near it
SHARPENING = 1.35  # the power of published probabilities: spilled votes blur both the matrices and the hedge


class Ordinal(Robust):
    """Classes are levels, in order."""

    def __init__(self, classes: int, tolerance: float) -> None:
        super().__init__(classes, tolerance, is_capped=True)
        self.name = f"ordinal-{classes}"
        distance = np.abs(np.subtract.outer(np.arange(classes), np.arange(classes)))
        near = np.exp(-distance / (REACH * (classes - 1))) * (distance > 0)
        near /= near.sum(axis=1, keepdims=True)
        self._near = near[:, :, None].astype(self.float_type)  # (true level, given level, 1)
        self._log_nearness = np.log((classes - 1) * near + np.eye(classes)).astype(self.float_type)
        spill = SPILL * min((classes - 2) / 2, 1)  # on a scale of two, the next level is the opposite
        self._spill = (spill * near.T + (1 - spill) * np.eye(classes)).astype(self.float_type)
        mean = np.where(self.diagonal, PRIOR[0], PRIOR[1] * near[:, :, None])
        self._challenge_prior = GammaPrior(self._challenge_prior.shape, mean.swapaxes(0, 1))

    def _prior(self, pairs: PairInputs) -> Floats:
        right, wrong = pairs.trust[:, 0]
        prior: Floats = pairs.challenge.reshape(self.classes, self.classes, -1) + wrong * self._near
        prior += right * self.diagonal
        return prior

    def _trust_terms(self, pairs: PairInputs, gains: Gain, costs: Gain) -> Floats:
        """Tie the cells together. Each wrong cell has its nearness of φ_wrong, which enters the fall twice."""

        def tied(by_cell: Floats, share: Floats) -> Floats:
            return np.array([diagonal_of(by_cell).sum(axis=0), (by_cell * share).sum(axis=(0, 1))])

        tied_gains = Gain(tied(gains.value, self._near), tied(gains.fall, self._near**2))
        return TiedTrust.terms_of(pairs.trust[:, 0], tied_gains, Gain(*(part.sum(axis=0) for part in costs)))

    def first_challenge(self, frame: Floats) -> Floats:
        """Return the prior mean of ξ."""
        return np.tile(self._flat(self._challenge_prior.mean), frame.shape[1])

    def probabilities(self, evidence: Evidence, correlation: Floats | float) -> Probabilities:
        """Sharpen what the default model would publish, where there are several ratings."""
        blurred = super().probabilities(evidence, correlation)
        power = np.where(evidence.lone, 1, SHARPENING).astype(self.float_type)
        return Probabilities(softmax(power * np.log(np.maximum(blurred.value, TINY))), power * blurred.sensitivity)

    def _logit_by_accuracy(self, evidence: Evidence) -> Floats:
        logit: Floats = super()._logit_by_accuracy(evidence) + self._log_nearness @ evidence.votes
        return logit

    def _by_vote(self, evidence: Evidence) -> Floats:
        return self._spilled(super()._by_vote(evidence), evidence)

    def _weighted_votes(self, evidence: Evidence) -> Floats:
        return self._spilled(super()._weighted_votes(evidence), evidence)

    def _spilled(self, votes: Floats, evidence: Evidence) -> Floats:
        """Let votes spill as far as an item's ratings differ: in full once two of them differ half of the time."""
        differ = 1 - (vote_shares(evidence) ** 2).sum(axis=0)
        spilled: Floats = votes + np.minimum(2 * differ, 1) * (self._spill @ votes - votes)
        return spilled
