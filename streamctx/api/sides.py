"""Crowd-Kit's interface for labels with sides: a data frame of `worker`, `left`, `right` and `label` in, scores out."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from streamctx.api.rows import events_of, sample_and_time
from streamctx.config.model import ModelSettings
from streamctx.core.columns.arrays import Array
from streamctx.core.events import Column, Events, where
from streamctx.engine import Engine
from streamctx.ingest.parse import builtin
from streamctx.ingest.validate import label_column

_NEEDED = ("worker", "left", "right", "label")
_NUMBER_MARK = "\ue000"  # from Unicode's private use area, so that no label spells an item's number by chance


def has_sides(data: pd.DataFrame) -> bool:
    """Tell whether a frame has `left` and `right` columns."""
    return "left" in data.columns and "right" in data.columns


def scores_of(data: pd.DataFrame, true_labels: pd.Series[Any] | None, settings: ModelSettings) -> pd.Series[Any]:
    """Return each item's score, the best of each context first. `true_labels` are gold scores."""
    for name in _NEEDED:
        if name not in data.columns:
            raise ValueError(f"the data frame has no `{name}` column; it needs {', '.join(_NEEDED)}")
        if name != "label" and (gaps := data[name].isna()).any():
            raise ValueError(f"row {builtin(gaps.idxmax())!r}: `{name}` is missing")

    # Items go by their numbers, so that they may be of any type.
    sides, items = pd.factorize(pd.concat([data["left"], data["right"]]))
    own_contexts = data["context"].tolist() if "context" in data.columns else ["default"] * len(data)
    contexts = {str(context): context for context in dict.fromkeys(own_contexts)}
    engine = Engine(settings)
    engine.apply(_labels(data, sides.reshape(2, -1), items, Column.of(own_contexts).map(str), settings))
    if true_labels is not None:
        engine.apply(_gold(pd.Series(true_labels), items, "context" in data.columns, settings))
    engine.converge()

    ranked = [posterior for name in contexts for posterior in engine.posteriors.ranking(name, limit=len(items))[0]]
    index = items[[int(posterior.item.removeprefix(_NUMBER_MARK)) for posterior in ranked]]
    if "context" in data.columns:
        index = pd.MultiIndex.from_arrays([[contexts[p.context] for p in ranked], index], names=["context", None])
    return pd.Series([posterior.label for posterior in ranked], index=index, name="agg_score", dtype=float)


def _named(numbers: Array) -> Column[str]:
    return Column.of_numbers(numbers).map(lambda number: f"{_NUMBER_MARK}{number}")


def _labels(
    data: pd.DataFrame, sides: Array, items: pd.Index[Any], contexts: Column[str], settings: ModelSettings
) -> Events:
    """Return a label for each row. Crowd-Kit counts every row, so without a `prompt` or a `task`, each has its own."""
    named_item = items.get_indexer(pd.Index(data["label"], tupleize_cols=False))
    names_a_side = (named_item == sides).any(axis=0)
    as_given = label_column(list(map(builtin, data["label"].astype(object).where(data["label"].notna(), None))))
    prompts = next((pd.factorize(data[name])[0] for name in ("prompt", "task") if name in data.columns), None)
    prompts = np.arange(len(data)) if prompts is None else prompts
    workers = pd.factorize(data["worker"])[0]
    return events_of(
        "label",
        data.index,
        settings,
        context=contexts,
        annotator=Column.of_numbers(workers).map(str),
        left=_named(sides[0]),
        right=_named(sides[1]),
        prompt=Column.of_numbers(prompts).map(str),
        label=where(names_a_side, _named(named_item), as_given),
        **sample_and_time(data, [contexts.codes, prompts, workers, *sides]),
    )


def _gold(scores: pd.Series[Any], items: pd.Index[Any], has_contexts: bool, settings: ModelSettings) -> Events:
    if scores.index.nlevels != 1 + has_contexts:
        raise ValueError(f"index `true_labels` by {'context and ' * has_contexts}item")
    scores = scores[scores.index.get_level_values(-1).isin(items)]
    return events_of(
        "gold",
        scores.index,
        settings,
        context=Column.of([str(key[0]) if has_contexts else "default" for key in scores.index]),
        item=_named(items.get_indexer(scores.index.get_level_values(-1))),
        label=Column.of(scores.tolist()),
    )
