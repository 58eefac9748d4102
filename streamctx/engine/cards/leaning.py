"""Find where an annotator began to lean toward other answers, as when a judge turns lenient.

Such a change can leave accuracy much as it was, so `change_points` does not see it. Here each answer is a number, and
three things must hold from some label on. Together they rule out a change in the items, or in another annotator:

- Their own answers have shifted, clearly and far.
- They have shifted clearly against the other answers on the same items.
- Those others have hardly shifted.

Answers are measured from their pairs' means over all labels, so the search needs none of the labels that are cold.
"""

from dataclasses import dataclass

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Floats, Ints
from streamctx.engine.cards.change_points import TUNED, thinned
from streamctx.engine.fit.fit import Fit
from streamctx.inference.protocols import Leans


@dataclass(frozen=True)
class _Constants:
    """All are set by judgement. `benchmarks.projects` measures how often the flag is right."""

    evidence: float = 4.5  # standard errors of a clear shift. Higher: later flags, and fewer false ones.
    suspicion: float = 2.5  # the standard errors at which a larger sample is read. Higher: quicker, but may miss one.
    least_shift: float = 0.2  # in deviations of their answers. Higher: small lasting shifts are not flagged.
    most_of_others: float = 1 / 3  # the others' shift, as a part of theirs. Higher: a change of items can be flagged.
    min_after: int = 80  # labels after the change. Higher: later flags, and fewer from bad luck.
    shift_now: float = 0.5  # the least of the shift that is left in the latest labels. Higher: flags end sooner.
    improvement: float = 3.0  # standard errors of a rise in agreement that excuses a shift. Higher: more flags.
    least_variance: float = 0.02  # of an answer. Higher: a few odd answers from a steady annotator count for less.


LEANING = _Constants()


def first_changed_labels(fit: Fit, runs: list[Ints], totals: Floats) -> Ints:
    """Return the label row at which each of some subjects' lean changed, or -1.

    `runs` are their rows in memory that can be checked, in order of time. `totals` count their cold ones too.
    """
    first, in_question = np.full(len(runs), -1), [at for at, run in enumerate(runs) if len(run) >= LEANING.min_after]
    for kept in (TUNED.earlier_read, TUNED.earlier_read_on_suspicion):
        samples, suspected = [thinned(np.arange(len(runs[at])), kept) for at in in_question], []
        all_leans = _leans(fit, [runs[at][sample] for at, sample in zip(in_question, samples, strict=True)])
        for at, sample, leans in zip(in_question, samples, all_leans, strict=True):
            known = np.flatnonzero(~np.isnan(leans[0]))
            weight = np.diff(sample, append=len(runs[at]))[known].astype(float)
            evidence, place = _change(Leans(*leans[:, known]), weight, totals[at])
            is_conclusive = len(sample) == len(runs[at]) or kept > TUNED.earlier_read
            if not is_conclusive and evidence >= LEANING.suspicion:
                suspected.append(at)
            elif place is not None:
                first[at] = runs[at][sample[known[place]]]
        in_question = suspected
    return first


def _leans(fit: Fit, samples: list[Ints]) -> list[Floats]:
    """Return the `Leans` of each of some samples of label rows, as one array."""
    rows = np.concatenate([NO_ROWS, *samples])
    items, pairs = fit.labels.item.take(rows), fit.labels.pair.take(rows)
    columns = np.full((len(Leans._fields), len(rows)), np.nan)
    for report, at in fit.reports(fit.contexts_of(items)):
        columns[:, at] = report.leans(items[at], pairs[at])
    return np.split(columns, np.cumsum(list(map(len, samples)), dtype=np.intp), axis=1)[:-1]


def _change(leans: Leans, weight: Floats, total: float) -> tuple[float, int | None]:
    """Return the evidence of a shift, and the place of the first label after it, if it is a change of lean that lasts.

    Each of the `leans` stands for `weight` of the subject's `total` labels.
    """
    after = _from_each(weight)
    places = np.flatnonzero((after >= LEANING.min_after) & (total - after >= TUNED.min_before))
    if not len(places):
        return 0, None
    series = np.array([leans.own, leans.own - leans.others, leans.agreement])
    variance = np.maximum((series**2).mean(axis=1), LEANING.least_variance)
    sums, after = _from_each(weight * series)[:, places], after[places]
    errors = np.sqrt(variance[:, None] * (_from_each(weight**2)[places] - after**2 / total))
    own_z, apart_z, agreement_z = sums / errors
    evidence = float(np.minimum(np.abs(own_z), np.sign(own_z) * apart_z).max())
    if evidence < LEANING.evidence:
        return evidence, None

    best = int(np.abs(own_z + apart_z).argmax())
    own, apart, _ = sums[:, best] * total / after[best] / (total - after[best])  # after, less before
    before = -sums[1, best] / (total - after[best])
    now = series[1, max(places[best], len(weight) - TUNED.latest_read) :].mean() - before
    is_far = abs(own) >= LEANING.least_shift * np.sqrt(variance[0])
    is_their_own = abs(own - apart) < LEANING.most_of_others * abs(own)
    lasts = now * apart >= LEANING.shift_now * apart**2
    is_found = is_far and is_their_own and lasts and agreement_z[best] < LEANING.improvement
    return evidence, int(places[best]) if is_found else None


def _from_each(values: Floats) -> Floats:
    """Sum the last axis from each place to its end."""
    return values[..., ::-1].cumsum(axis=-1)[..., ::-1]
