"""Estimate an annotator's recent accuracy, and find a change point in it, from a run of their checked labels.

A label that is right with chance `q`, going by the others, has this likelihood if its annotator's accuracy is `a`:

    a q + (1 - a) (1 - q) / (K - 1)

So a label on a contested item, or an unchecked one, says nothing. To compare contexts, *skill* is an annotator's log
odds over chance as a multiple of those usual in each: 0 is guessing, and 1 is usual.
"""

from dataclasses import dataclass

import numpy as np

from streamctx.core.columns.arrays import Floats, Ints
from streamctx.inference.protocols import Checks

ACCURACIES = np.linspace(0.005, 0.995, 100)[:, None]  # the grids over which likelihoods are worked out
_SKILLS = np.linspace(-1.5, 3, 37)[:, None]
_GUESSING = int(np.abs(_SKILLS).argmin())


@dataclass(frozen=True)
class _Constants:
    """`evidence` was chosen on simulated crowds like those of `benchmarks.projects`, and the rest by judgement."""

    recent: int = 100  # the labels that count as recent. Higher: a steadier recent accuracy, which follows later.
    evidence: float = 9.5  # the log likelihood ratio of a change to guessing. Higher: later flags, fewer false ones.
    suspicion: float = 3.5  # the ratio at which a larger sample is read. Higher: quicker, but may miss a change.
    min_before: int = 50  # labels before a change point. Higher: early changes are missed.
    min_after: int = 40  # labels after it. Higher: later flags, and fewer from bad luck.
    lead_after: float = 0.5  # the most of the former lead over chance that is left after it. Higher: more flags.
    lead_now: float = 0.7  # the most that is left in the recent labels. Higher: flags outlast a recovery for longer.
    min_usual_odds: float = 0.5  # a floor, in logs. Higher: labels in hard contexts weigh more.
    max_usual_accuracy: float = 0.97  # a ceiling. Higher: a slip in an easy context weighs more.
    latest_read: int = 200  # the last labels of a run, which are all read. Higher: slower, and surer.
    earlier_read: int = 400  # the labels read from the rest of it, evenly spread. Higher: slower, and surer.
    earlier_read_on_suspicion: int = 4000  # the larger sample. Higher: slower, and `drifted_since` is more exact.
    stale_labels: float = 1e-4  # the share by which counts may change before another search. Higher: staler cards.
    stale_accuracy: float = 0.005  # how far accuracy may move before another search. Higher: staler cards.
    searches: int = 10  # annotators, and pairs, searched for each batch of cards. Higher: fresher cards, longer pauses.
    shortlist: int = 50  # annotators whose tallies are read to choose those. Higher: a better choice, longer pauses.


TUNED = _Constants()


def recent_counts(checks: Checks) -> tuple[float, float]:
    """Return the numbers of right and of wrong answers that would say as much as the recent labels do."""
    right, wrong = as_counts(log_likelihoods(checks.take(slice(-TUNED.recent, None)), ACCURACIES).sum(axis=1)[:, None])
    return float(right[0]), float(wrong[0])


def as_counts(log_likelihood: Floats) -> Floats:
    """Return the right and wrong answers, (2, n), that say as much as some log likelihoods of the `ACCURACIES`."""
    posterior = np.exp(log_likelihood - log_likelihood.max(axis=0))
    posterior /= posterior.sum(axis=0)
    mean = (ACCURACIES * posterior).sum(axis=0)
    variance = ((ACCURACIES - mean) ** 2 * posterior).sum(axis=0)
    worth = np.minimum(mean * (1 - mean) / np.maximum(variance, 1e-9) - 1, TUNED.recent + 2)
    return np.array([mean * worth, (1 - mean) * worth])


def change_point(checks: Checks, least_evidence: float = TUNED.evidence) -> int | None:
    """Return the place of the first label after a clear drop in skill; `None` if there is none, or it is over."""
    if (count := len(checks.chance)) < TUNED.min_before + TUNED.min_after:
        return None
    accuracy = accuracies(checks, _SKILLS)
    lead = (accuracy - 1 / checks.classes).mean(axis=1)  # of each skill over chance
    earlier = log_likelihoods(checks, accuracy).cumsum(axis=1)  # (skills, places), each place included
    later = earlier[:, -1:] - earlier
    evidence = earlier[_GUESSING:].max(axis=0) + later[_GUESSING] - earlier[:, -1].max()
    evidence[: TUNED.min_before - 1] = 0
    if evidence[: count - TUNED.min_after].max() < least_evidence:
        return None

    last_good = int(evidence.argmax())
    former, since = lead[earlier[:, last_good].argmax()], lead[later[:, last_good].argmax()]
    now = lead[later[:, max(last_good, count - TUNED.recent)].argmax()]
    return last_good + 1 if since < TUNED.lead_after * former and now < TUNED.lead_now * former else None


def accuracies(checks: Checks, skills: Floats) -> Floats:
    """Return the accuracy that each skill has for each label."""
    usual = np.clip(checks.usual, 1 / checks.classes, TUNED.max_usual_accuracy)
    usual_odds = np.maximum(np.log((checks.classes - 1) * usual / (1 - usual)), TUNED.min_usual_odds)
    return 1 / (1 + (checks.classes - 1) * np.exp(-skills * usual_odds))


def log_likelihoods(checks: Checks, accuracy: Floats) -> Floats:
    """Return the log likelihood of each accuracy, by each label."""
    return np.log(accuracy * checks.chance + (1 - accuracy) * (1 - checks.chance) / (checks.classes - 1))


def thinned(run: Ints, kept: int = TUNED.earlier_read) -> Ints:
    """Return the latest rows of a run, after at most `kept` that are spread evenly over the rest."""
    earlier = len(run) - TUNED.latest_read
    if earlier <= kept:
        return run
    return np.concatenate([run[np.arange(kept) * earlier // kept], run[earlier:]])
