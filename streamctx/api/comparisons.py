"""Crowd-Kit's interface for comparisons: a data frame of `worker`, `left`, `right` and `label` in, scores out."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from streamctx.api.rows import events_of, numbered, sample_and_time
from streamctx.config.model import ModelSettings
from streamctx.core.events import Column, Events
from streamctx.core.values import TIE
from streamctx.engine import Engine
from streamctx.ingest.parse import builtin

if TYPE_CHECKING:
    import pandas as pd

_NEEDED = ("worker", "left", "right", "label")


def has_sides(data: pd.DataFrame) -> bool:
    """Tell whether a frame has the columns of comparisons."""
    return "left" in data.columns and "right" in data.columns


def scores_of(data: pd.DataFrame, true_labels: pd.Series[Any] | None, settings: ModelSettings) -> pd.Series[Any]:
    """Return each candidate's score, the best of each context first. `true_labels` are gold scores."""
    import pandas as pd

    for name in _NEEDED:
        if name not in data.columns:
            raise ValueError(f"the data frame has no `{name}` column; comparisons need {', '.join(_NEEDED)}")
        if name != "label" and (gaps := data[name].isna()).any():
            raise ValueError(f"row {builtin(gaps.idxmax())!r}: `{name}` is missing")

    # Candidates go by their numbers, so that they may be of any type.
    sides, candidates = pd.factorize(pd.concat([data["left"], data["right"]]))
    own_contexts = data["context"].tolist() if "context" in data.columns else ["default"] * len(data)
    contexts = {str(context): context for context in dict.fromkeys(own_contexts)}
    engine = Engine(settings)
    engine.apply(_comparisons(data, sides.reshape(2, -1), candidates, Column.of(own_contexts).map(str), settings))
    if true_labels is not None:
        engine.apply(_gold(pd.Series(true_labels), candidates, "context" in data.columns, settings))
    engine.converge()

    ranked = [posterior for name in contexts for posterior in engine.posteriors.ranking(name, limit=len(candidates))[0]]
    index = candidates[[int(posterior.item) for posterior in ranked]]
    if "context" in data.columns:
        index = pd.MultiIndex.from_arrays([[contexts[p.context] for p in ranked], index], names=["context", None])
    return pd.Series([posterior.label for posterior in ranked], index=index, name="agg_score", dtype=float)


def _comparisons(
    data: pd.DataFrame, sides: NDArray[Any], candidates: pd.Index[Any], contexts: Column[str], settings: ModelSettings
) -> Events:
    """Crowd-Kit counts every row, so without a `prompt` or a `task`, each has a prompt of its own."""
    import pandas as pd

    labels, winner = data["label"], candidates.get_indexer(pd.Index(data["label"], tupleize_cols=False))
    is_side = (winner == sides).any(axis=0)
    is_tie = ~is_side & (labels.astype(str).str.casefold() == TIE).to_numpy(bool, na_value=False)
    if len(wrong := np.flatnonzero(~(is_side | is_tie | labels.isna().to_numpy()))):
        row, label = builtin(data.index[wrong[0]]), builtin(labels.iloc[wrong[0]])
        raise ValueError(f"row {row!r}: `label` {label!r} is neither `left` nor `right`, nor {TIE!r}")
    prompts = next((pd.factorize(data[name])[0] for name in ("prompt", "task") if name in data.columns), None)
    outcome = np.where(is_side, winner + 2, is_tie).astype(np.int32)
    prompts = np.arange(len(data)) if prompts is None else prompts
    workers = pd.factorize(data["worker"])[0]
    return events_of(
        "label",
        data.index,
        settings,
        context=contexts,
        annotator=numbered(workers),
        left=numbered(sides[0]),
        right=numbered(sides[1]),
        prompt=numbered(prompts),
        label=Column([None, TIE, *range(len(candidates))], outcome),
        **sample_and_time(data, [contexts.codes, prompts, workers, *sides]),
    )


def _gold(scores: pd.Series[Any], candidates: pd.Index[Any], has_contexts: bool, settings: ModelSettings) -> Events:
    if scores.index.nlevels != 1 + has_contexts:
        raise ValueError(f"index `true_labels` by {'context and ' * has_contexts}candidate")
    scores = scores[scores.index.get_level_values(-1).isin(candidates)]
    return events_of(
        "gold",
        scores.index,
        settings,
        context=Column.of([str(key[0]) if has_contexts else "default" for key in scores.index]),
        item=numbered(candidates.get_indexer(scores.index.get_level_values(-1))),
        label=Column.of(scores.tolist()),
    )
