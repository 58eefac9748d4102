"""How often the interval of a rate holds the truth, with gold on a random sample of the items."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from benchmarks.cases import Case, label_events
from benchmarks.fitting import fit
from streamctx.core.events import Column, Events, Kind, Variant
from streamctx.core.messages import Rate
from streamctx.engine import Engine

SAMPLE = 100

_NORMAL_QUANTILE = 1.645


class Coverage(NamedTuple):
    """For the first class of a context, over many samples."""

    truth: float
    uncorrected: Rate
    covered: float
    width: float
    width_of_gold_alone: float  # of its Wilson interval


def biased_panel(items: int = 2000, rate: float = 0.3, seed: int = 0) -> Case:
    """Three judges who are right nine times in ten, but who all say yes to a fifth of the items that deserve no."""
    rng = np.random.default_rng(seed)
    truth = rng.random(items) < rate
    seems_so = truth | (rng.random(items) < 0.2)
    said = np.where(seems_so ^ (rng.random((3, items)) < 0.1), "yes", "no").ravel().tolist()
    names = [f"i{item}" for item in range(items)]
    judges = Column.of([f"judge{judge}" for judge in range(3) for _ in names])
    labels = label_events(Column.full("c", len(said)), Column.of(names * 3), judges, Column.of(said))
    gold = {("c", name): "yes" if is_so else "no" for name, is_so in zip(names, truth.tolist(), strict=True)}
    return Case("judges with a shared bias", labels, gold, classes=("no", "yes"))


def coverage(case: Case, draws: int, sample: int = SAMPLE, **settings: Any) -> Coverage:
    """Draw samples of the case's largest context with `audit`, answer them, read the card, and take them back."""
    contexts = [context for context, _ in case.gold]
    context, name = max(sorted(set(contexts)), key=contexts.count), case.classes[0]
    case = case.take(np.array([key in case.gold for key in case.keys.tolist()]))
    truth = float(np.mean([answer == name for key, answer in case.gold.items() if key[0] == context]))
    engine = Engine(case.settings(**settings), rng=np.random.default_rng(0))
    engine.snapshots.restore(fit(case, **settings).snapshots.take([0]).values())
    uncorrected, rates, shares = _rate(engine, context, name), [], []
    for draw in range(draws):
        items = [drawn.item for drawn in engine.assigner.audit(context, sample)]
        answers = [case.gold[context, item] for item in items]
        gold = Events.of(
            Kind.GOLD,
            np.full(len(items), 2 * draw),
            context=Column.full(context, len(items)),
            item=Column.of(items),
            label=Column.of(answers),
            variant=Variant.SAMPLED,
        )
        engine.apply(gold)
        engine.converge()
        rates.append(_rate(engine, context, name))
        shares.append(answers.count(name) / len(answers))
        engine.apply(replace(gold, label=Column.full(None, len(items)), time=gold.time + 1))
    share, pad = np.array(shares), _NORMAL_QUANTILE**2 / sample
    wilson = 2 * np.sqrt(pad * share * (1 - share) + pad**2 / 4) / (1 + pad)
    low, high = np.array([(rate.low, rate.high) for rate in rates], float).T  # NaN, which covers nothing, for none
    covered, width = np.mean((low <= truth) & (truth <= high)), np.nanmean(high - low)
    return Coverage(truth, uncorrected, float(covered), float(width), float(wilson.mean()))


def _rate(engine: Engine, context: str, name: str) -> Rate:
    [card] = engine.cards.contexts(context)
    assert card.rates is not None
    return card.rates[name]
