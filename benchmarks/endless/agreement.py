"""How far the results with a tenth of the items in memory are from those with all of them there."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.endless.crowd import CLASSES, SPAMMERS, EndlessCrowd, as_events, context_of, truth
from benchmarks.report import Report
from streamctx.backends.cold_store import SqliteColdStore
from streamctx.config.model import ModelSettings
from streamctx.core.columns.arrays import Floats
from streamctx.core.events import Column, Events, Kind
from streamctx.engine import Engine

_GOLD = 400  # items that the spammer has labelled, spread over the whole stream
_BUDGET = 200_000  # of the one sweep after each step, as in a daemon that has a backlog


def _fed(engine: Engine, crowd: EndlessCrowd, labels: int) -> list[float]:
    """Feed an engine, and return the share of the items that it had in memory after each step."""
    hot = []
    for step in crowd.steps(labels):
        engine.apply(as_events(step))
        engine.sweep(_BUDGET)
        hot.append(engine.fit.graph.items.size)
    engine.converge()
    return [items / engine.stats.counts().items for items in hot]


def _chances(engine: Engine) -> Floats:
    """Return each item's probability of the second class."""
    chances = np.full(engine.stats.counts().items, np.nan)
    cursor: int | None = 0
    while cursor is not None:
        page, cursor = engine.posteriors.page(cursor=cursor, limit=100_000)
        chances[[int(each.item.removeprefix("item-")) for each in page]] = [
            (each.probabilities or {})[CLASSES[1]] for each in page
        ]
    return chances


def _row(title: str, hot: float, in_memory: Floats, bounded: Floats) -> list[object]:
    classes = truth(np.arange(len(in_memory)))
    accuracies = [f"{np.mean((chances > 0.5) == classes):.4f}" for chances in (in_memory, bounded)]
    gaps = np.abs(in_memory - bounded)
    same = np.mean((in_memory > 0.5) == (bounded > 0.5))
    return [title, f"{hot:.1%}", f"{same:.2%}", *accuracies, f"{gaps.mean():.4f}", float(np.quantile(gaps, 0.99))]


def _rows(crowd: EndlessCrowd, labels: int, directory: Path) -> list[list[object]]:
    unbounded = Engine(ModelSettings())
    _fed(unbounded, crowd, labels)
    unbounded.cards.annotators(annotator="worker-0")  # which attaches the sums behind cards, as an eviction does
    store = SqliteColdStore(directory / f"{crowd.spammer}-{labels}")
    bounded = Engine(ModelSettings(), cold_store=store, hot_bytes=unbounded.fit.nbytes // 10)
    hot = max(_fed(bounded, crowd, labels))
    rows = [_row("A spammer, unseen" if crowd.spammer else "No spammer", hot, _chances(unbounded), _chances(bounded))]
    if crowd.spammer:
        steps = crowd.steps(labels)
        spammed = [
            item
            for step in steps
            for item, name in zip(step.item.tolist(), step.annotator, strict=True)
            if name == SPAMMERS[0]
        ]
        tests = np.random.default_rng(0).choice(spammed, _GOLD, replace=False)
        gold = Events.of(
            Kind.GOLD,
            np.full(_GOLD, labels),
            context=Column.of_numbers(tests).map(context_of),
            item=Column.of_numbers(tests).map("item-{}".format),
            label=Column.of_numbers(truth(tests)).map(CLASSES.__getitem__),
        )
        for engine in (unbounded, bounded):
            engine.apply(gold)
            engine.converge()
        rows.append(_row("After gold unmasks them", hot, _chances(unbounded), _chances(bounded)))
    store.close()
    return rows


def measure(report: Report, labels: int) -> None:
    """Print the table."""
    cases = [(EndlessCrowd(spammer=spammer), size) for size in (labels, labels // 2) for spammer in (False, True)]
    with tempfile.TemporaryDirectory(prefix="streamctx-benchmark-") as directory:
        rows = [[f"{size:,}", *row] for crowd, size in cases for row in _rows(crowd, size, Path(directory))]
    header = ["Labels", "Crowd", "Items hot, at most", "Same label", "Accuracy, all in memory", "Accuracy, a tenth hot"]
    report.table("endless-agreement", [*header, "Mean gap in probability", "99th percentile"], rows)
