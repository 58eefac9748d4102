"""What a run of one annotator's checked labels says of their accuracy now, and of whether it has fallen.

A label that is right with chance `q`, going by the others, has this likelihood if its annotator's accuracy is `a`:

    a q + (1 - a) (1 - q) / (K - 1)

So a label on a contested item, or an unchecked one, says nothing. To compare contexts, *skill* is an annotator's log
odds over chance as a multiple of those usual in each: 0 is guessing, and 1 is usual.
"""

import numpy as np

from streamctx.core.columns.arrays import Floats
from streamctx.inference.protocols import Checks

RECENT = 100
"""The labels that count as recent."""

_ACCURACIES = np.linspace(0.005, 0.995, 100)[:, None]
_SKILLS = np.linspace(-1.5, 3, 37)[:, None]
_GUESSING = int(np.abs(_SKILLS).argmin())
_LEAST_USUAL_ODDS = 0.5  # in logs
_FEWEST_BEFORE, _FEWEST_AFTER = 50, 40  # a shorter run of bad luck is too common
_EVIDENCE = 9.5  # the log likelihood ratio of a change to guessing, against no change
SUSPICION = 3.5  # likewise, for a closer look
_LEFT_AFTER = 0.5  # of the former lead over chance, at most
_LEFT_NOW = 0.7  # likewise, in the recent labels


def recent_counts(checks: Checks) -> tuple[float, float]:
    """Return the numbers of right and of wrong answers that would say as much as the recent labels do."""
    log_likelihood = _log_likelihoods(checks.take(slice(-RECENT, None)), _ACCURACIES).sum(axis=1)
    belief = np.exp(log_likelihood - log_likelihood.max())
    mean = np.average(_ACCURACIES[:, 0], weights=belief)
    variance = np.average((_ACCURACIES[:, 0] - mean) ** 2, weights=belief)
    worth = min(mean * (1 - mean) / max(variance, 1e-9) - 1, RECENT + 2)
    return float(mean * worth), float((1 - mean) * worth)


def fall(checks: Checks, least_evidence: float = _EVIDENCE) -> int | None:
    """Return the place of the first label after a clear fall in skill, unless there was none or it has passed."""
    if (count := len(checks.chance)) < _FEWEST_BEFORE + _FEWEST_AFTER:
        return None
    accuracy = _accuracies(checks)
    lead = (accuracy - 1 / checks.classes).mean(axis=1)  # of each skill over chance
    earlier = _log_likelihoods(checks, accuracy).cumsum(axis=1)  # (skills, places), each place included
    later = earlier[:, -1:] - earlier
    evidence = earlier[_GUESSING:].max(axis=0) + later[_GUESSING] - earlier[:, -1].max()
    evidence[: _FEWEST_BEFORE - 1] = 0
    if evidence[: count - _FEWEST_AFTER].max() < least_evidence:
        return None

    last_good = int(evidence.argmax())
    former, since = lead[earlier[:, last_good].argmax()], lead[later[:, last_good].argmax()]
    now = lead[later[:, max(last_good, count - RECENT)].argmax()]
    return last_good + 1 if since < _LEFT_AFTER * former and now < _LEFT_NOW * former else None


def _accuracies(checks: Checks) -> Floats:
    """Return the accuracy that each skill has for each label."""
    usual = np.clip(checks.usual, 1 / checks.classes, 0.97)
    usual_odds = np.maximum(np.log((checks.classes - 1) * usual / (1 - usual)), _LEAST_USUAL_ODDS)
    accuracy: Floats = 1 / (1 + (checks.classes - 1) * np.exp(-_SKILLS * usual_odds))
    return accuracy


def _log_likelihoods(checks: Checks, accuracy: Floats) -> Floats:
    logs: Floats = np.log(accuracy * checks.chance + (1 - accuracy) * (1 - checks.chance) / (checks.classes - 1))
    return logs
