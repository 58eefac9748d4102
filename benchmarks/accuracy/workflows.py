"""Public sets, used as labelling operations use their data: with some gold, or with rechecks of the rarer classes."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean

import numpy as np

from benchmarks.accuracy.categorical import STREAM, Fits, mean
from benchmarks.accuracy.peers import Figures
from benchmarks.cases import Case
from benchmarks.fitting import score, smoothed_vote
from benchmarks.report import Report, signed
from streamctx.labeltypes.base.metrics import Key

_NOTABLE = 0.03  # a gain in accuracy, from which a case is listed
_NOTABLE_LOSS = 0.01


def _at_random(fits: Fits, pool: list[Key]) -> list[Key]:
    return pool


def _contested(fits: Fits, pool: list[Key]) -> list[Key]:
    votes = fits.posteriors(model="vote")
    return sorted(pool, key=lambda key: votes[key].confidence or 0)


def _one_class(fits: Fits, pool: list[Key]) -> list[Key]:
    second_commonest, _ = Counter(fits.case.gold.values()).most_common(2)[-1]
    return [key for key in pool if fits.case.gold[key] == second_commonest]


def _balanced(fits: Fits, pool: list[Key]) -> list[Key]:
    """Take the classes in turn, until the rarest has run out."""
    classes = sorted({str(fits.case.gold[key]) for key in pool})
    by_class = ([key for key in pool if fits.case.gold[key] == name] for name in classes)
    return [key for one_of_each in zip(*by_class, strict=False) for key in one_of_each]


def _corrections(fits: Fits, pool: list[Key]) -> list[Key]:
    return [key for key in pool if fits.posteriors()[key].label != fits.case.gold[key]]


@dataclass(frozen=True)
class Trial:
    """A case as a workflow leaves it, and the scores that it is set against."""

    fits: Fits
    baseline: Figures


def _with_gold(pick: Callable[[Fits, list[Key]], list[Key]], most: int, fits: Fits, seed: int) -> Trial:
    """Give gold from one random half, a quarter of all at most. The other half scores it, beside no gold."""
    keys = list(fits.case.gold)
    keys = [keys[place] for place in np.random.default_rng(seed).permutation(len(keys))]
    pool, scored = keys[: len(keys) // 2], keys[len(keys) // 2 :]
    case = fits.case.with_gold_of(pick(fits, pool)[: min(most, len(keys) // 4)])
    case = replace(case, gold={key: fits.case.gold[key] for key in scored})
    return Trial(Fits(case), Figures.of(score(case, fits.posteriors())))


def _rechecked(fits: Fits, seed: int) -> Trial:
    """Keep one label an item, and two more where the first is not the commonest class. Set it beside their vote."""
    whole: Case = fits.case
    turns, labels = whole.turns(np.random.default_rng(seed)), np.array(whole.labels.label.tolist())
    commonest, _ = Counter(labels.tolist()).most_common(1)[0]
    rechecked_items = whole.keys.codes[(turns == 0) & (labels != commonest)]
    case = whole.take(turns < np.where(np.isin(whole.keys.codes, rechecked_items), 3, 1))
    return Trial(Fits(case), Figures.of(smoothed_vote(case)))


WORKFLOWS: dict[str, Callable[[Fits, int], Trial]] = {
    "random-20": partial(_with_gold, _at_random, 20),
    "random-100": partial(_with_gold, _at_random, 100),
    "contested-100": partial(_with_gold, _contested, 100),
    "one-class-100": partial(_with_gold, _one_class, 100),
    "balanced-100": partial(_with_gold, _balanced, 100),
    "corrections-100": partial(_with_gold, _corrections, 100),
    "recheck": _rechecked,
}


def outcome(workflow: str, fits: Fits, seeds: int) -> tuple[Figures, Figures]:
    """Return a case's scores under a workflow, and its baseline's, as means over seeds."""
    trials = (WORKFLOWS[workflow](fits, seed) for seed in range(seeds))
    ours, baseline = zip(*((trial.fits.figures(), trial.baseline) for trial in trials), strict=True)
    return mean(list(ours)), mean(list(baseline))


def show(report: Report, cases: list[Fits], seeds: int) -> None:
    """Show each workflow's means, and the cases that it moves most."""
    rows = []
    for workflow, trial in WORKFLOWS.items():
        ours, baseline = zip(*(outcome(workflow, fits, seeds) for fits in cases), strict=True)
        leads = [found.accuracy - other.accuracy for found, other in zip(ours, baseline, strict=True)]
        ranked = sorted(zip(leads, (fits.case.name for fits in cases), strict=True))
        lost = ", ".join(f"{name} {signed(lead)}" for lead, name in ranked if lead <= -_NOTABLE_LOSS)
        gained = sum(lead >= _NOTABLE for lead in leads)
        agreement = min(trial(fits, 0).fits.agreement(stream=STREAM) for fits in cases)
        means = [
            fmean(getattr(found, name) for found in part) for name in Figures._fields[:2] for part in (ours, baseline)
        ]
        rows.append([workflow, *means, f"{agreement:.1%}", gained, lost or "none"])
    header = ["Workflow", "Accuracy", "Baseline", "Log loss", "Baseline", "Same as a stream"]
    report.table("workflows", [*header, f"Gains of {_NOTABLE}", f"Losses of {_NOTABLE_LOSS}"], rows)
