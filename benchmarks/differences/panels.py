"""Coverage on real judges. A case's contexts become the values of a tag, in one context."""

from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from benchmarks.cases import Case
from benchmarks.differences.systems import CONTEXT, tag_events
from benchmarks.differences.watching import answer, covers
from streamctx.config.differences import Contrast
from streamctx.core.events import Column, Events
from streamctx.engine import Engine

_TAG = "subset"
_DIFFERENCES = 6  # that are read after each draw, at random among all


class Coverage(NamedTuple):
    """Over many audits. An estimate with no interval is counted in `no_interval` alone."""

    values: int
    items: int
    rates: float
    differences: float
    judged: float  # the differences that the judges' own interval holds
    no_interval: float
    width: float  # of a difference


def _in_one_context(case: Case) -> tuple[Case, dict[str, str]]:
    """Return the items that have gold, in one context, and each one's former context."""
    case = case.take(np.array([key in case.gold for key in case.keys.tolist()]))
    names = case.keys.map("/".join)
    subsets = {"/".join(key): key[0] for key in case.gold}
    labels = replace(case.labels, context=Column.full(CONTEXT, len(case.labels)), item=names)
    tags = tag_events(list(subsets), [{_TAG: subset} for subset in subsets.values()])
    gold = {(CONTEXT, "/".join(key)): truth for key, truth in case.gold.items()}
    return replace(case, labels=Events.concat([tags, labels]), gold=gold), subsets


def coverage(case: Case, draws: int, sample: int) -> Coverage:
    """Draw audits, answer them, read the first class's rates and some of their differences, and take the gold back."""
    (case, subsets), label, rng = _in_one_context(case), case.classes[0], np.random.default_rng(0)
    truth = {
        value: float(np.mean([case.gold[CONTEXT, item] == label for item, own in subsets.items() if own == value]))
        for value in sorted(set(subsets.values()))
    }
    contrasts = [Contrast(by=_TAG, a=a, b=b, label=label) for a, b in combinations(truth, 2)]
    engine = Engine(case.settings(), rng=rng)
    engine.apply(case.labels)
    engine.converge()
    rates, differences = [], []
    for draw in range(draws):
        gold = answer(engine, case, [each.item for each in engine.assigner.audit(CONTEXT, sample)], 2 * draw)
        engine.converge()
        rates += [(own[label], truth[value]) for value, own in engine.by_tag.rates(CONTEXT, _TAG)().rates.items()]
        for at in rng.permutation(len(contrasts))[:_DIFFERENCES]:
            contrast = contrasts[at]
            differences.append((engine.by_tag.difference(CONTEXT, contrast)(), truth[contrast.b] - truth[contrast.a]))
        engine.apply(replace(gold, label=Column.full(None, len(gold)), time=gold.time + 1))
    return Coverage(
        values=len(truth),
        items=len(subsets),
        rates=float(np.mean([covers(*each) for each in rates if each[0].low is not None])),
        differences=float(np.mean([covers(*each) for each in differences if each[0].low is not None])),
        judged=float(np.mean([own.judged.low <= true <= own.judged.high for own, true in differences])),
        no_interval=float(np.mean([own.low is None for own, _ in differences])),
        width=float(
            np.mean([own.high - own.low for own, _ in differences if own.high is not None and own.low is not None])
        ),
    )
