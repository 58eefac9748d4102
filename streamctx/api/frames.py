"""Crowd-Kit's interface: a data frame of `task`, `worker` and `label` in, labels or probabilities out.

Only these functions need pandas, and they import it when called.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from streamctx.api import sides
from streamctx.api.aggregator import model_settings
from streamctx.api.cells import read_cells
from streamctx.api.reshaping import Wide, as_long
from streamctx.api.rows import events_of, numbered, sample_and_time
from streamctx.config.model import ModelSettings
from streamctx.core.columns.arrays import Array
from streamctx.core.events import Column, Events
from streamctx.core.messages import Posterior
from streamctx.core.values import class_key, spelling
from streamctx.engine import Engine
from streamctx.ingest.parse import builtin, to_label
from streamctx.ingest.validate import label_column

if TYPE_CHECKING:
    import pandas as pd

_NO_PROBABILITIES = "these labels have no class probabilities; use fit_predict"


def fit_predict(
    data: pd.DataFrame,
    true_labels: pd.Series[Any] | None = None,
    *,
    predictions: pd.DataFrame | None = None,
    wide: Wide = False,
    **settings: Any,
) -> pd.Series[Any]:
    """Return each task's likeliest label, as a series named `agg_label` and indexed by `task`.

    `true_labels` is gold, indexed like the result; `settings` are those of `Aggregator`. With a `context` column,
    the index is `context` and `task`. A frame may have a column for each rater instead; if their names do not show
    it, `wide` is true or lists them. `predictions` has a model's probabilities, laid out as `fit_predict_proba`
    returns them; its tasks need no labels. Raises `ValueError` for a bad row.

    A label may be a dictionary of probabilities. With `options` it may be a list, and each option becomes a context.

    A frame of `worker`, `left`, `right` and `label` gives a series named `agg_score`, indexed by item. One of
    `task`, `worker` and `text` gives `agg_text`.

    >>> import pandas as pd
    >>> data = pd.DataFrame({"task": [7, 7, 8, 8], "worker": ["a", "b", "a", "b"], "label": [1, 1, 0, 0]})
    >>> fit_predict(data).to_dict()
    {7: 1, 8: 0}
    """
    import pandas as pd

    if sides.has_sides(data) and not {"task", "type"} & {*data.columns, *settings}:
        settings["type"] = "pairwise"
    if {"task", "worker", "text"} <= {*data.columns} and "label" not in data.columns:
        data, settings = data.rename(columns={"text": "label"}), {"type": "text"} | settings
    rules = model_settings(**settings)
    if rules.has_sides or (rules.may_have_sides and sides.has_sides(data)):
        return sides.scores_of(data, true_labels, rules)
    fit = _Fit.of(as_long(data, wide), true_labels, predictions, rules)
    labels = [fit.classes[fit.places[p.context][str(p.label)]] if p.probabilities else p.label for p in fit.posteriors]
    dtype = fit.dtype if all(p.probabilities for p in fit.posteriors) else None
    return pd.Series(labels, index=fit.index, name="agg_text" if rules.is_free_text else "agg_label", dtype=dtype)


def fit_predict_proba(
    data: pd.DataFrame,
    true_labels: pd.Series[Any] | None = None,
    *,
    predictions: pd.DataFrame | None = None,
    wide: Wide = False,
    **settings: Any,
) -> pd.DataFrame:
    """Return class probabilities, with a row for each `task` and a column for each `label`. See `fit_predict`."""
    import pandas as pd

    rules = model_settings(**settings)
    if rules.has_sides:
        raise ValueError(_NO_PROBABILITIES)
    fit = _Fit.of(as_long(data, wide), true_labels, predictions, rules)
    table = np.zeros((len(fit.posteriors), len(fit.classes)))
    for row, posterior in zip(table, fit.posteriors, strict=True):
        if posterior.probabilities is None:
            raise ValueError(_NO_PROBABILITIES)
        places = fit.places[posterior.context]
        if posterior.other and (unlisted := len(places) - len(posterior.probabilities)):
            row[list(places.values())] = posterior.other / unlisted
        for name, probability in posterior.probabilities.items():
            row[places[name]] = probability
    columns = pd.Index(fit.classes, name="label", dtype=fit.dtype)
    return pd.DataFrame(table, index=fit.index, columns=columns)


@dataclass(frozen=True)
class _Fit:
    index: pd.Index[Any]
    posteriors: list[Posterior]
    classes: list[Any]
    """The classes of all contexts, as the caller wrote them."""
    dtype: Any
    places: dict[str, dict[str, int]]
    """By context and published name, the place in `classes`."""

    @classmethod
    def of(
        cls,
        data: pd.DataFrame,
        true_labels: pd.Series[Any] | None,
        predictions: pd.DataFrame | None,
        settings: ModelSettings,
    ) -> _Fit:
        import pandas as pd

        for name in ("context", "task", "worker"):
            if name in data.columns and (gaps := data[name].isna()).any():
                raise ValueError(f"row {gaps.idxmax()!r}: `{name}` is missing")
        settings = _with_levels(settings, data["label"].dtype)
        data, true_labels = read_cells(data, true_labels, settings)
        keys = ["context", "task"] if "context" in data.columns else ["task"]

        # Tasks and workers go by their numbers, so that they may be of any type.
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
        workers = pd.factorize(data["worker"])[0]
        of_repeats = sample_and_time(data, [tasks, workers])
        engine.apply(_events("label", data["label"], tasks, workers, contexts, engine, originals, **of_repeats))
        if predictions is not None:
            rows, model = pd.Series(predictions.to_dict("records"), predictions.index), np.full(len(predictions), -1)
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
    import pandas as pd

    has_levels = isinstance(dtype, pd.CategoricalDtype) and dtype.ordered
    if not has_levels or not settings.traits.is_ordered or settings.classes:
        return settings
    return model_settings(**msgspec.to_builtins(settings) | {"classes": dtype.categories.tolist()})


def _events(
    op: str,
    labels: pd.Series[Any],
    tasks: Array,
    workers: Array | None,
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
        item=numbered(tasks),
        annotator=Column.full(None, len(labels)) if workers is None else numbered(workers),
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
    import pandas as pd

    if isinstance(labels.dtype, pd.CategoricalDtype):
        return labels.dtype if set(classes) <= set(labels.dtype.categories) else object
    try:
        return labels.dtype if pd.Series(classes, dtype=labels.dtype).tolist() == classes else object
    except (ValueError, TypeError, OverflowError):
        return object
