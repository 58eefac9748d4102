"""Crowd-Kit's interface for labels with sides: a data frame of `worker`, `left`, `right` and `label` in, scores out."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from streamctx.api.frame_results import skills_of
from streamctx.api.rows import events_of, sample_and_time, worker_names
from streamctx.config.model import ModelSettings
from streamctx.core.columns.arrays import Array, Ints
from streamctx.core.columns.grouping import unique_pairs
from streamctx.core.columns.index import Names
from streamctx.core.columns.segments import Segments
from streamctx.core.events import Column, Events, where
from streamctx.core.progress import Progress
from streamctx.engine import Engine
from streamctx.ingest.parse import builtin
from streamctx.ingest.validate import label_column

_NEEDED = ("worker", "left", "right", "label")
_NUMBER_MARK = "\ue000"  # from Unicode's private use area, so that no label spells an item's number by chance


def has_sides(data: pd.DataFrame) -> bool:
    """Tell whether a frame has `left` and `right` columns."""
    return "left" in data.columns and "right" in data.columns


def scores_and_skills(
    data: pd.DataFrame, true_labels: pd.Series[Any] | None, settings: ModelSettings
) -> tuple[pd.Series[Any], pd.Series[Any]]:
    """Return each item's score, the best of each context first, and each worker's skill. Gold is scores too."""
    for name in _NEEDED:
        if name not in data.columns:
            raise ValueError(f"the data frame has no `{name}` column; it needs {', '.join(_NEEDED)}")
        if name != "label" and (gaps := data[name].isna()).any():
            raise ValueError(f"row {builtin(gaps.idxmax())!r}: `{name}` is missing")

    # Items go by their numbers, so that they may be of any type.
    sides, items = pd.factorize(pd.concat([data["left"], data["right"]]))
    has_contexts = "context" in data.columns
    own_contexts = Column.of(data["context"].tolist()) if has_contexts else Column.full("default", len(data))
    contexts = {str(context): context for context in own_contexts.values}
    engine = Engine(settings)
    engine.apply(_labels(data, sides.reshape(2, -1), items, own_contexts.map(str), settings))
    if true_labels is not None:
        engine.apply(_gold(true_labels, items, has_contexts, settings))
    with Progress(logs=False) as progress:
        engine.converge(progress.converging(settings.tolerance))

    ranked = [posterior for name in contexts for posterior in engine.posteriors.ranking(name, limit=len(items))[0]]
    index = items[[int(posterior.item.removeprefix(_NUMBER_MARK)) for posterior in ranked]]
    if has_contexts:
        index = pd.MultiIndex.from_arrays([[contexts[p.context] for p in ranked], index], names=["context", None])
    scores = pd.Series([posterior.label for posterior in ranked], index=index, name="agg_score", dtype=float)
    return scores, skills_of(engine, pd.factorize(data["worker"])[1])


def _named(numbers: Array) -> Column[str]:
    return Column.of_numbers(numbers).map(lambda number: f"{_NUMBER_MARK}{number}")


def _labels(
    data: pd.DataFrame, sides: Array, items: pd.Index[Any], contexts: Column[str], settings: ModelSettings
) -> Events:
    """Return a label for each row. Crowd-Kit counts every row, so without a `prompt` or a `task`, each has its own."""
    codes, labels = pd.factorize(data["label"], use_na_sentinel=False)
    named_item = items.get_indexer(labels).take(codes)
    names_a_side = (named_item == sides).any(axis=0)
    as_given = label_column(list(map(builtin, labels.astype(object).where(labels.notna(), None)))).take(codes)
    prompt = next((data[name] for name in ("prompt", "task") if name in data.columns), None)
    prompts = np.arange(len(data)) if prompt is None else pd.factorize(prompt, use_na_sentinel=False)[0]
    workers, distinct = pd.factorize(data["worker"])
    annotators = Column(worker_names(distinct, settings), workers.astype(np.int32))
    if not settings.groups:  # whose members share one vote on a prompt
        context_numbers = Names[str]().numbers(contexts.values).take(contexts.codes)  # 1 and "1" are one context
        prompts = _fewest_prompts(prompts, context_numbers, workers, sides)
    return events_of(
        "label",
        data.index,
        settings,
        context=contexts,
        annotator=annotators,
        left=_named(sides[0]),
        right=_named(sides[1]),
        prompt=Column.of_numbers(prompts).map(str),
        label=where(names_a_side, _named(named_item), as_given),
        **sample_and_time(data, [contexts.codes, prompts, workers, *sides]),
    )


def _fewest_prompts(prompts: Ints, contexts: Ints, workers: Ints, sides: Ints) -> Ints:
    """Number from 0 the prompts on which each worker compared the same two items, in either order.

    A prompt only tells a worker's repeats from their new votes. So this keeps the fit, with fewer matchups to store.

    >>> workers, sides = np.array([0, 0, 0, 1]), np.array([[0, 1, 0, 0], [1, 0, 1, 1]])
    >>> _fewest_prompts(np.array([5, 5, 7, 9]), np.zeros(4, int), workers, sides).tolist()
    [0, 0, 1, 0]
    """
    *_, two_items = unique_pairs(sides.min(axis=0), sides.max(axis=0))
    *_, pair = unique_pairs(contexts, workers)
    *_, question = unique_pairs(two_items, pair)
    questions, _, place = unique_pairs(question, prompts)
    by_question, _ = Segments.of_runs(questions)
    numbers: Ints = np.arange(len(questions)) - by_question.spread(by_question.start)
    return numbers.take(place)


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
