"""How often the interval of an annotator's accuracy holds their accuracy on gold that the engine never saw."""

from collections import defaultdict
from statistics import fmean
from typing import NamedTuple

from benchmarks.cases import Case
from benchmarks.fitting import fit

LEAST_GOLD = 50  # labels on gold, for an annotator to be checked

_MISS = 20  # times a miss, in the interval score at 90% (Gneiting and Raftery 2007)


class Checked(NamedTuple):
    """Means over one case's annotators."""

    coverage: float
    width: float
    interval_score: float


def check(case: Case) -> Checked | None:
    """Return `None` if nobody has enough labels on gold."""
    hits, labels = defaultdict(list), case.labels
    for key, annotator, label in zip(case.keys.tolist(), labels.annotator.tolist(), labels.label.tolist(), strict=True):
        if key in case.gold:
            hits[annotator].append(label == case.gold[key])
    rows = []
    for card in fit(case).cards.annotators():
        if card.accuracy and len(hits[card.annotator]) >= LEAST_GOLD:
            true, low, high = fmean(hits[card.annotator]), card.accuracy.low, card.accuracy.high
            miss = max(low - true, true - high, 0)
            rows.append((not miss, high - low, high - low + _MISS * miss))
    return Checked(*map(fmean, zip(*rows, strict=True))) if rows else None
