"""Audit two simulated systems ten pairs at a time, and read their difference after each step."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from benchmarks.cases import Case
from benchmarks.differences.systems import CONTEXT, SYSTEMS, Systems
from streamctx.config.differences import Contrast
from streamctx.core.columns.arrays import Floats
from streamctx.core.events import Column, Events, Kind, Variant
from streamctx.core.messages import Difference, Rate
from streamctx.engine import Engine

STEP = 10  # pairs

_CONVERGING = 100  # pairs. The other readings come before the fit has caught up, as a busy daemon's do.
_NORMAL_QUANTILE = 1.645


class Batch(NamedTuple):
    """What is measured once, beside the difference."""

    rates_covered: float  # of the two systems' rates
    card_covered: float  # the rate of all items
    gold_alone: float  # the width of the paired interval from the same gold
    peer: float  # and of ppi-python's


@dataclass(frozen=True)
class Run:
    """The readings of one seed, by the number of pairs audited."""

    readings: dict[int, Difference]
    batch: Batch
    among_these: float  # the true difference over its own prompts


def answer(engine: Engine, case: Case, items: list[str], time: int = 0) -> Events:
    """Give some items their gold, as an audit. Return those events."""
    gold = Events.of(
        Kind.GOLD,
        np.full(len(items), time),
        context=Column.full(CONTEXT, len(items)),
        item=Column.of(items),
        label=Column.of([case.gold[CONTEXT, item] for item in items]),
        variant=Variant.SAMPLED,
    )
    engine.apply(gold)
    return gold


def covers(interval: Rate | Difference, truth: float) -> bool:
    """Tell whether there is an interval, and it holds the truth but for its rounding."""
    return (
        interval.low is not None and interval.high is not None and interval.low - 1e-4 <= truth <= interval.high + 1e-4
    )


def watch(systems: Systems, seed: int, *, pairs: int, batch: int, together: bool = True, peer: bool = False) -> Run:
    """Audit up to `pairs`, or as many items drawn apart. The `Batch` is measured once `batch` pairs are audited."""
    case, truth = systems.draw(seed)
    engine = Engine(case.settings(), rng=np.random.default_rng([seed, 1]))
    engine.apply(case.labels)
    engine.converge()
    judged = _judged(engine, systems) if peer else None
    contrast = Contrast(by="system", a=SYSTEMS[0], b=SYSTEMS[1], label=systems.label, pair_by="prompt")
    order = [each.item for each in engine.assigner.audit(CONTEXT, 2 * pairs, "prompt" if together else None)]
    readings = {}
    for done in range(STEP, pairs + 1, STEP):
        answer(engine, case, order[2 * (done - STEP) : 2 * done])
        if done % _CONVERGING == 0:
            engine.converge()
        readings[done] = engine.by_tag.difference(CONTEXT, contrast)()
        if done == batch:
            audited = np.unique([int(item.partition("/")[2]) for item in order[: 2 * done]])
            widths = _widths(truth, judged, audited) if together else (np.nan, np.nan)
            measured = Batch(*_rates_covered(engine, truth) if systems.label else (np.nan, np.nan), *widths)
    return Run(readings, measured, float(np.diff(truth.mean(axis=1))[0]))


def _judged(engine: Engine, systems: Systems) -> Floats:
    """Return the published values of the items, which have no gold yet: (systems, prompts)."""
    posteriors = {each.item: each for each in engine.posteriors.page(limit=2 * systems.prompts)[0]}
    rows = ([posteriors[f"{system}/{prompt}"] for prompt in range(systems.prompts)] for system in SYSTEMS)
    if systems.label:
        return np.array([[(each.probabilities or {})[systems.label] for each in row] for row in rows])
    return np.array([[each.label if each.mean is None else each.mean for each in row] for row in rows], float)


def _rates_covered(engine: Engine, truth: Floats) -> tuple[float, float]:
    rates, [card] = engine.by_tag.rates(CONTEXT, "system")().rates, engine.cards.contexts(CONTEXT)
    assert card.rates is not None
    of_systems = [covers(rates[system]["pass"], own.mean()) for system, own in zip(SYSTEMS, truth, strict=True)]
    return float(np.mean(of_systems)), covers(card.rates["pass"], float(truth.mean()))


def _widths(truth: Floats, judged: Floats | None, audited: np.ndarray) -> tuple[float, float]:
    """Return the widths from gold alone and from ppi-python, which gets the differences of our own posteriors."""
    gold = np.diff(truth, axis=0)[0, audited]
    alone = float(2 * _NORMAL_QUANTILE * gold.std(ddof=1) / np.sqrt(len(gold)))
    if judged is None:
        return alone, np.nan
    from ppi_py import ppi_mean_ci

    predicted = np.diff(judged, axis=0)[0]
    low, high = ppi_mean_ci(gold, predicted[audited], np.delete(predicted, audited), alpha=0.1)
    return alone, float((high - low).item())
