"""A fit's results as data frames, indexed as Crowd-Kit's are and holding the caller's own values."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from streamctx.api.frame_fit import FrameEngine
from streamctx.api.rows import worker_names
from streamctx.config.model import ModelSettings
from streamctx.core.columns.arrays import Array
from streamctx.core.events import Column
from streamctx.core.progress import Progress
from streamctx.core.values import class_key, spelling
from streamctx.engine import Engine
from streamctx.engine.label_issues import Issues, likeliest_mistakes
from streamctx.engine.state.listing import Listing

NO_PROBABILITIES = "these labels have no class probabilities; use fit_predict"

_LEAST_COUNT = 1e-10  # so that a class which a worker never met has a column that sums to 1


class FrameResults:
    """The converged results of an engine, until more is added to it. Each is worked out when first read."""

    def __init__(self, fitted: FrameEngine) -> None:
        self._fitted, engine = fitted, fitted.engine
        with Progress(logs=False) as progress:
            engine.converge(progress.converging(fitted.settings.tolerance))
        posteriors = engine.posteriors.page(limit=len(fitted.tasks) + 1)[0]
        self._posteriors = sorted(posteriors, key=lambda posterior: int(posterior.item))
        self._numbers = np.array([int(posterior.item) for posterior in self._posteriors], int)
        self._index = fitted.tasks[self._numbers]
        with_classes = {posterior.context for posterior in posteriors if posterior.probabilities}
        names = {context: engine.contexts.class_names(context) for context in with_classes}
        # The classes of all contexts, as the caller wrote them; and their places, by context and published name.
        self._classes, self._places = _classes(names, fitted.originals, fitted.settings)
        self._columns = pd.Index(self._classes, name="label", dtype=_dtype(self._classes, fitted.dtype))

    @cached_property
    def labels(self) -> pd.Series[Any]:
        posteriors, classes, places = self._posteriors, self._classes, self._places
        labels = [classes[places[p.context][str(p.label)]] if p.probabilities else p.label for p in posteriors]
        dtype = self._columns.dtype if all(p.probabilities for p in posteriors) else None
        name = "agg_text" if self._fitted.settings.is_free_text else "agg_label"
        return pd.Series(labels, index=self._index, name=name, dtype=dtype)

    @property
    def has_classes(self) -> bool:
        return all(posterior.probabilities is not None for posterior in self._posteriors)

    @cached_property
    def probabilities(self) -> pd.DataFrame:
        table = np.zeros((len(self._posteriors), len(self._classes)))
        for row, posterior in zip(table, self._posteriors, strict=True):
            if posterior.probabilities is None:
                raise ValueError(NO_PROBABILITIES)
            places = self._places[posterior.context]
            if posterior.other and (unlisted := len(places) - len(posterior.probabilities)):
                row[list(places.values())] = posterior.other / unlisted
            for name, probability in posterior.probabilities.items():
                row[places[name]] = probability
        return pd.DataFrame(table, index=self._index, columns=self._columns)

    @cached_property
    def skills(self) -> pd.Series[Any]:
        return skills_of(self._fitted.engine, self._fitted.workers)

    @cached_property
    def issues(self) -> pd.DataFrame:
        ranked, fitted = self._ranked, self._fitted
        number_of = {name: number for number, name in enumerate(worker_names(fitted.workers, fitted.settings))}
        issues = fitted.tasks[ranked.events.item.numbers(int)].to_frame(index=False)
        issues["worker"] = fitted.workers[ranked.events.annotator.numbers(number_of.__getitem__)]
        issues["label"] = self._columns[self._class_places(ranked.given)]
        issues["suggested"] = self._columns[self._class_places(ranked.suggested)]
        issues["p_wrong"] = ranked.p_wrong
        return issues

    @cached_property
    def errors(self) -> pd.DataFrame:
        """Count each worker's labels by their tasks' probabilities, and make each true class's column sum to 1."""
        issues, rows = self.issues, self._numbers.searchsorted(self._ranked.events.item.numbers(int))
        who = ["context", "worker"] if "context" in issues.columns else ["worker"]
        shares = self.probabilities.iloc[rows].set_axis(pd.MultiIndex.from_frame(issues[[*who, "label"]]))
        counts = shares.groupby(level=[*who, "label"], observed=True).sum().clip(lower=_LEAST_COUNT)
        return counts / counts.groupby(level=who, observed=True).transform("sum")

    @cached_property
    def _ranked(self) -> Issues:
        return likeliest_mistakes(self._fitted.engine, Listing())()

    def _class_places(self, names: Column[str]) -> Array:
        in_context = Column.of(list(zip(self._ranked.events.context.tolist(), names.tolist(), strict=True)))
        return in_context.numbers(lambda key: self._place_of(*key))

    def _place_of(self, context: str, name: str) -> int:
        places = self._places[context]
        if name in places:
            return places[name]
        return next(place for known, place in places.items() if class_key(known) == class_key(name))


def skills_of(engine: Engine, workers: pd.Index[Any]) -> pd.Series[Any]:
    """Return each worker's accuracy or, where labels have none, their trust."""
    cards = engine.cards.annotators()
    skills = {card.annotator: card.accuracy.mean if card.accuracy else card.trust for card in cards}
    in_order = [skills.get(name) for name in worker_names(workers, engine.settings)]
    return pd.Series(in_order, workers.rename("worker"), name="skill", dtype=float).dropna()


def _classes(
    names: dict[str, list[str]], originals: list[tuple[Any, Any]], settings: ModelSettings
) -> tuple[list[Any], dict[str, dict[str, int]]]:
    """Find the caller's own value for each published class name; a class that nobody used keeps its declaration."""
    spelt: dict[str, Any] = {}
    declared = [(name, name) for context in names for name in settings.for_context(context).classes or ()]
    for candidates in (originals, declared):
        usable = [(value, spelling(plain)) for value, plain in candidates if isinstance(plain, str | int | float)]
        for value, name in usable:
            spelt.setdefault(name, value)
        for value, name in usable:
            spelt.setdefault(class_key(name), value)
    values = {name: spelt.get(name, spelt.get(class_key(name), name)) for found in names.values() for name in found}
    order = sorted(values, key=lambda name: (isinstance(values[name], str), values[name]))
    if settings.traits.is_ordered:
        rank = {name: number for number, name in enumerate(settings.class_names)}
        order.sort(key=lambda name: rank.get(name, len(rank)))
    place = {name: number for number, name in enumerate(order)}
    return [values[name] for name in order], {c: {name: place[name] for name in found} for c, found in names.items()}


def _dtype(classes: list[Any], dtype: Any) -> Any:
    """Return the labels' own type, unless gold or the settings brought a class that it cannot hold."""
    if isinstance(dtype, pd.CategoricalDtype):
        return dtype if set(classes) <= set(dtype.categories) else object
    try:
        return dtype if pd.Series(classes, dtype=dtype).tolist() == classes else object
    except (ValueError, TypeError, OverflowError):
        return object
