"""Fit a data frame of `task`, `worker` and `label`, and map the results back to the caller's own values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import msgspec
import numpy as np
import pandas as pd

from streamctx.api.aggregator import model_settings
from streamctx.api.rows import annotator_names, events_of, read_cells, sample_and_time
from streamctx.config.model import ModelSettings
from streamctx.core.columns.arrays import Array
from streamctx.core.events import Column, Events
from streamctx.core.messages import Posterior
from streamctx.core.values import class_key, spelling
from streamctx.engine import Engine
from streamctx.ingest.parse import builtin, to_label
from streamctx.ingest.validate import label_column


@dataclass(frozen=True)
class FrameFit:
    """The posteriors of a frame's tasks, in the order of `index`."""

    index: pd.Index[Any]
    posteriors: list[Posterior]
    classes: list[Any]  # of all contexts, as the caller wrote them
    dtype: Any
    places: dict[str, dict[str, int]]  # in `classes`, by context and published name

    @classmethod
    def of(
        cls,
        data: pd.DataFrame,
        true_labels: pd.Series[Any] | None,
        predictions: pd.DataFrame | None,
        settings: ModelSettings,
    ) -> Self:
        for name in ("context", "task", "worker"):
            if name in data.columns and (gaps := data[name].isna()).any():
                raise ValueError(f"row {gaps.idxmax()!r}: `{name}` is missing")
        settings = _with_levels(settings, data["label"].dtype)
        data, true_labels = read_cells(data, true_labels, settings)
        keys = ["context", "task"] if "context" in data.columns else ["task"]

        # Tasks go by their numbers, so that they may be of any type.
        groups = data.groupby(keys if len(keys) > 1 else "task", observed=True, sort=False)
        index, tasks = groups.size().index, groups.ngroup().to_numpy()
        if predictions is not None:
            if predictions.index.nlevels != len(keys):
                raise ValueError(f"index `predictions` by {' and '.join(keys)}")
            index = index.append(predictions.index.difference(index, sort=False)).set_names(keys)
        names = index.get_level_values("context").map(str).tolist() if len(keys) > 1 else ["default"] * len(index)
        contexts = Column.of(names)
        engine = Engine(settings)
        originals: list[tuple[Any, Any]] = []
        workers = annotator_names(data["worker"], settings)
        of_repeats = sample_and_time(data, [tasks, workers.codes])
        engine.apply(_events("label", data["label"], tasks, workers, contexts, engine, originals, **of_repeats))
        if predictions is not None:
            rows, model = (
                pd.Series(predictions.to_dict("records"), predictions.index),
                Column.full("-1", len(predictions)),
            )
            engine.apply(_events("predict", rows, index.get_indexer(rows.index), model, contexts, engine, originals))
        if true_labels is not None:
            true_labels = pd.Series(true_labels)  # a dictionary will do too
            known = index.get_indexer(true_labels.index)
            if len(known) and known.max() < 0:
                raise ValueError(f"`true_labels` names none of the tasks; index it by {' and '.join(keys)}")
            engine.apply(_events("gold", true_labels[known >= 0], known[known >= 0], None, contexts, engine, originals))
        engine.converge()

        posteriors = sorted(engine.posteriors.page(limit=len(index) + 1)[0], key=lambda posterior: int(posterior.item))
        with_classes = {p.context for p in posteriors if p.probabilities}
        classes, places = _classes({c: engine.contexts.class_names(c) for c in with_classes}, originals, settings)
        return cls(
            index[[int(p.item) for p in posteriors]], posteriors, classes, _dtype(classes, data["label"]), places
        )


def _with_levels(settings: ModelSettings, dtype: Any) -> ModelSettings:
    """Let an ordered `CategoricalDtype` declare the levels of a scale."""
    has_levels = isinstance(dtype, pd.CategoricalDtype) and dtype.ordered
    if not has_levels or not settings.traits.is_ordered or settings.classes:
        return settings
    return model_settings(**msgspec.to_builtins(settings) | {"classes": dtype.categories.tolist()})


def _events(
    op: str,
    labels: pd.Series[Any],
    tasks: Array,
    workers: Column[str] | None,
    contexts: Column[str],
    engine: Engine,
    originals: list[tuple[Any, Any]],
    **columns: Column[Any],
) -> Events:
    """Return labels, predictions or gold; and add each distinct label or class, and its plain form, to `originals`."""
    given = [None if gap else label for label, gap in zip(labels.tolist(), labels.isna().tolist(), strict=True)]
    plain = given
    if not {str, int, float, bool, type(None)}.issuperset(map(type, given)):
        plain = [to_label({"label": builtin(label)}).label for label in given]
    column = label_column(plain)
    _, firsts = np.unique(column.codes, return_index=True)
    originals += zip(map(given.__getitem__, firsts.tolist()), column.values, strict=True)
    named = dict.fromkeys(name for label in given if isinstance(label, Mapping) for name in label)
    originals += ((name, str(name).lower() if isinstance(name, bool) else builtin(name)) for name in named)

    return events_of(
        op,
        labels.index,
        engine.settings,
        engine.contexts.classes_in_use,
        **columns,
        context=Column(contexts.values, contexts.codes[tasks]),
        item=Column.of_numbers(tasks).map(str),
        annotator=Column.full(None, len(labels)) if workers is None else workers,
        label=column,
    )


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


def _dtype(classes: list[Any], labels: pd.Series[Any]) -> Any:
    """Return the labels' own type, unless gold or the settings brought a class that it cannot hold."""
    if isinstance(labels.dtype, pd.CategoricalDtype):
        return labels.dtype if set(classes) <= set(labels.dtype.categories) else object
    try:
        return labels.dtype if pd.Series(classes, dtype=labels.dtype).tolist() == classes else object
    except (ValueError, TypeError, OverflowError):
        return object
