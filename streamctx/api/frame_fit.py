"""Fit a data frame of `task`, `worker` and `label`, and map the results back to the caller's own values."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pandas as pd

from streamctx.api.arguments import model_settings
from streamctx.api.rows import events_of, fields_of_repeats, read_cells, sample_and_time, worker_names
from streamctx.config.model import ModelSettings
from streamctx.core.columns.arrays import Array
from streamctx.core.events import Column, Events
from streamctx.core.progress import Progress
from streamctx.engine import Engine
from streamctx.ingest.parse import builtin, to_label
from streamctx.ingest.validate import label_column

_BATCH = 250_000


class Batch(NamedTuple):
    """The rows, gold and predictions of one call. Predictions are by model."""

    data: pd.DataFrame
    true_labels: pd.Series[Any] | None
    predictions: Mapping[Any, pd.DataFrame]

    def shares_labels_with(self, later: Batch) -> bool:
        """Tell whether some worker has labelled one task in both."""
        return bool(self._are_in(later).any())

    def followed_by(self, later: Batch, *, replaces: bool) -> Batch:
        """Join two batches. With `replaces`, later labels replace earlier ones that no sample or time sets apart."""
        if ("context" in self.data.columns) != ("context" in later.data.columns):
            raise ValueError("either every frame has a `context` column, or none has")
        is_decided = not replaces or fields_of_repeats(later.data)
        data = pd.concat([self.data if is_decided else self.data[~self._are_in(later)], later.data])
        models = dict.fromkeys([*self.predictions, *later.predictions])
        predictions = {name: _updated(self.predictions.get(name), later.predictions.get(name)) for name in models}
        return Batch(data, _updated(self.true_labels, later.true_labels), predictions)

    def _are_in(self, later: Batch) -> Array:
        keys = [name for name in ("context", "task", "worker") if name in later.data.columns]
        are_in = self.data["task"].isin(later.data["task"]).to_numpy(copy=True)  # which rules most rows out cheaply
        own, theirs = map(pd.MultiIndex.from_frame, (self.data.loc[are_in, keys], later.data[keys]))
        are_in[are_in] = own.isin(theirs)
        return are_in


def _updated(earlier: Any, later: Any) -> Any:
    """Return the rows of two series or frames, either of which may be `None`. Of those with one index, the later."""
    if earlier is None or later is None:
        return later if earlier is None else earlier
    return pd.concat([earlier[~earlier.index.isin(later.index)], later])


class FrameEngine:
    """An engine in which tasks and workers go by their numbers, so that they may be of any type."""

    def __init__(self, settings: ModelSettings, first: Batch) -> None:
        self.settings = _with_levels(settings, first.data["label"].dtype)
        self.dtype: Any = None  # of the labels, once their cells are read
        self.engine = Engine(self.settings)
        self.tasks: pd.Index[Any] = pd.Index([])
        self.workers: pd.Index[Any] = pd.Index([])
        self.originals: list[tuple[Any, Any]] = []  # each distinct label as it was given, and its plain form
        self._models: dict[Any, str] = {}
        self.add(first)

    def add(self, batch: Batch) -> None:
        """Apply a batch. Raises `ValueError` for a bad row, and may then hold a part of the batch."""
        data, true_labels, predictions = batch
        for name in ("context", "task", "worker"):
            if name in data.columns and (gaps := data[name].isna()).any():
                raise ValueError(f"row {gaps.idxmax()!r}: `{name}` is missing")
        data, true_labels = read_cells(data, true_labels, self.settings)
        self.dtype = data["label"].dtype
        keys = ["context", "task"] if "context" in data.columns else ["task"]
        groups = data.groupby(keys if len(keys) > 1 else "task", observed=True, sort=False)
        tasks = self._numbers(groups.size().index, keys)[groups.ngroup().to_numpy()]
        codes, workers = pd.factorize(data["worker"])
        self.workers = _extended(self.workers, workers)
        numbers = self.workers.get_indexer(workers)[codes].astype(np.int32)
        names = Column(worker_names(self.workers, self.settings), numbers)
        self._apply("label", data["label"], tasks, names, **sample_and_time(data, [tasks, codes]))
        for model, table in predictions.items():
            if table.index.nlevels != len(keys):
                raise ValueError(f"index `predictions` by {' and '.join(keys)}")
            name = self._models.setdefault(model, f"-{len(self._models) + 1}")
            rows = pd.Series(table.to_dict("records"), table.index)
            self._apply("predict", rows, self._numbers(table.index, keys), Column.full(name, len(table)))
        if true_labels is not None:
            known = self.tasks.get_indexer(true_labels.index)
            if len(known) and known.max() < 0:
                raise ValueError(f"`true_labels` names none of the tasks; index it by {' and '.join(keys)}")
            self._apply("gold", true_labels[known >= 0], known[known >= 0], None)

    def _numbers(self, tasks: pd.Index[Any], keys: list[str]) -> Array:
        """Return the numbers of some tasks, giving the next ones to those that are new."""
        if len(self.tasks) and self.tasks.nlevels != len(keys):
            raise ValueError("either every frame's labels are lists of options, or none's are")
        self.tasks = _extended(self.tasks, tasks.unique()).set_names(keys)
        return self.tasks.get_indexer(tasks)

    def _apply(self, op: str, labels: pd.Series[Any], tasks: Array, workers: Column[str] | None, **more: Any) -> None:
        contexts = Column.full("default", len(tasks))
        if self.tasks.nlevels > 1:
            contexts = Column.of(self.tasks[tasks].get_level_values("context").tolist()).map(str)
        events = _events(op, labels, tasks, workers, contexts, self.engine, self.originals, **more)
        parts = (events.take(slice(start, start + _BATCH)) for start in range(0, len(events), _BATCH))
        with Progress(logs=False) as progress:
            self.engine.apply_all(progress.counting("adding labels", parts, len(events)))

    def __getstate__(self) -> dict[str, Any]:
        settings = msgspec.msgpack.encode(self.settings)
        return vars(self) | {"settings": settings, "engine": self.engine.snapshots.take([0])[0]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, settings=msgspec.msgpack.decode(state["settings"], type=ModelSettings))
        self.engine = Engine(self.settings)
        self.engine.snapshots.restore([state["engine"]])


def _extended(known: pd.Index[Any], distinct: pd.Index[Any]) -> pd.Index[Any]:
    """Return an index with the new ones of some distinct values at its end."""
    if not len(known):
        return distinct
    new = distinct[known.get_indexer(distinct) < 0]
    return known.append(new) if len(new) else known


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
        context=contexts,
        item=Column.of_numbers(tasks).map(str),
        annotator=Column.full(None, len(labels)) if workers is None else workers,
        label=column,
    )
