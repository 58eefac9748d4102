"""A simulated panel of judges in which the weakest has near-copies."""

from statistics import fmean

import numpy as np

from benchmarks.cases import Case, label_events
from benchmarks.fitting import fit, scores_of, vote_accuracy
from benchmarks.report import Report
from streamctx.core.events import Column

ITEMS = 2000

_JUDGES = {"good-1": 0.85, "good-2": 0.85, "weak": 0.65}
_LIKENESS = 0.95  # the share of items on which a copy answers as the weak judge does
_GOLD = 100


def _panel(copies: int, seed: int) -> Case:
    rng, items = np.random.default_rng(seed), list(map(str, range(ITEMS)))
    truth = rng.random(ITEMS) < 0.5
    said = {name: truth == (rng.random(ITEMS) < accuracy) for name, accuracy in _JUDGES.items()}
    said |= {f"weak-{number}": said["weak"] == (rng.random(ITEMS) < _LIKENESS) for number in range(copies)}
    labels = label_events(
        Column.full("c", len(said) * ITEMS),
        Column.of(items * len(said)),
        Column.of([name for name in said for _ in items]),
        Column.of([str(int(answer)) for answers in said.values() for answer in answers]),
    )
    gold = {("c", item): str(int(answer)) for item, answer in zip(items, truth, strict=True)}
    return Case("panel", labels, gold, classes=("0", "1"))


def _measure(case: Case) -> tuple[float, ...]:
    flagged = sum("duplicate" in card.flags for card in fit(case).cards.annotators())
    with_gold = case.with_gold_of(list(case.gold)[:_GOLD])
    fits = (scores_of(case), scores_of(case, groups={"weak": ["weak*"]}), scores_of(with_gold))
    return (vote_accuracy(case), *(scores.accuracy for scores in fits), flagged)


def copies(report: Report, seeds: int) -> None:
    """Score the panel as it is, with its copies declared a group, and with gold."""
    rows = []
    for number in (0, 1, 3, 5):
        *accuracies, flagged = map(fmean, zip(*(_measure(_panel(number, seed)) for seed in range(seeds)), strict=True))
        rows.append([number, *accuracies, f"{flagged:g}"])
    report.table("copies", ["Copies", "vote", "robust", "With `groups`", f"With {_GOLD} gold", "Flagged"], rows)
