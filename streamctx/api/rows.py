"""Turn a data frame into events: find Crowd-Kit's columns, give each label a row, and check the rows."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from streamctx.api.arguments import as_keywords
from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.core.columns.arrays import Array
from streamctx.core.events import Column, Events
from streamctx.core.fields import shown
from streamctx.core.options import NO, YES, option_context
from streamctx.core.values import Tag
from streamctx.files.cells.values import cell_text, structure
from streamctx.files.checks import input_limits, repeats
from streamctx.files.formats.table import HEAD
from streamctx.files.layouts.columns import Naming, item_rank
from streamctx.files.layouts.raters import Rater, numbered_places
from streamctx.files.layouts.wide_columns import WideColumns
from streamctx.files.options import ReadOptions
from streamctx.ingest import predictions
from streamctx.ingest.options import read_list
from streamctx.ingest.parse import builtin
from streamctx.ingest.validate import Unchecked, check

Wide: TypeAlias = bool | Sequence[Hashable]
"""Whether a frame has a column for each rater, or which columns those are."""

_CROWD_KIT = {"item": "task", "annotator": "worker", "label": "label"}
_LISTS = (list, tuple, set, frozenset, np.ndarray)
_PLACES = {"label": "row", "predict": "predictions at", "gold": "true_labels at"}


def as_long(data: pd.DataFrame, wide: Wide, settings: ModelSettings) -> pd.DataFrame:
    """Return a frame with `task`, `worker` and `label`, from other names or from a column for each rater."""
    if isinstance(wide, str):
        raise ValueError("`wide` is true, false or a list of columns, not one string")
    header = list(map(str, data.columns))
    if wide is False and set(_CROWD_KIT.values()) <= set(header) and not numbered_places(header):
        return data
    options = ReadOptions(
        wide=wide is True, rater_columns=() if isinstance(wide, bool) else list(map(str, wide)), settings=settings
    )
    head = [[cell_text(builtin(cell)).strip() for cell in row] for row in data.head(HEAD).itertuples(index=False)]
    try:
        columns = WideColumns.find(header, head, options)
    except ValueError as error:
        raise ValueError(re.sub(r"--\w+-columns?", "wide=[...]", str(error))) from None
    return _renamed(data, header) if columns is None or columns.raters[0].item else _stacked(data, columns)


def _renamed(data: pd.DataFrame, header: list[str]) -> pd.DataFrame:
    """Give Crowd-Kit's names to columns that have the usual names of a file's."""
    naming = Naming({field: name for field, name in _CROWD_KIT.items() if name in header})
    places = naming.locate(header, _CROWD_KIT)
    for field, name in _CROWD_KIT.items():
        if field not in places:
            needs = "it needs `task`, `worker` and `label`, or wide=True for a column for each rater"
            raise ValueError(f"the data frame has no `{name}` column; {needs}")
    return data.rename(columns={data.columns[place]: _CROWD_KIT[field] for field, place in places.items()})


def _stacked(data: pd.DataFrame, columns: WideColumns) -> pd.DataFrame:
    """Put the raters' columns one below another. The tasks are the index, unless a column is named like an item."""
    item, context = columns.places.get("item"), columns.places.get("context")
    by_index = item is None or (item_rank(str(data.columns[item])) is None and not _only_counts_rows(data))
    tasks = data.index.to_flat_index() if by_index or item is None else data.iloc[:, item].array
    shared = pd.DataFrame({"task": tasks})
    if context is not None:
        shared["context"] = data.iloc[:, context].array
    if (repeats := shared.duplicated()).any():
        task = shared["task"][repeats].tolist()[0]
        raise ValueError(f"the task {task!r} has several rows; a wide frame has one each")
    stacked = pd.concat([_labels_of(rater, data, shared) for rater in columns.raters]).sort_index(kind="stable")
    stacked.index = data.index[stacked.index]
    return stacked


def _only_counts_rows(data: pd.DataFrame) -> bool:
    return data.index.name is None and np.array_equal(data.index, np.arange(len(data)))


def _labels_of(rater: Rater, data: pd.DataFrame, shared: pd.DataFrame) -> pd.DataFrame:
    worker = data.iloc[:, rater.annotator].array if isinstance(rater.annotator, int) else rater.annotator
    labels = shared.assign(worker=worker, label=data.iloc[:, rater.place].array)
    if rater.context is not None:
        labels["context"] = labels["context"].map(str) + f"/{rater.context}" if "context" in labels else rater.context
    return labels[labels["label"].notna()]


def read_cells(
    data: pd.DataFrame, true_labels: pd.Series[Any] | None, settings: ModelSettings
) -> tuple[pd.DataFrame, pd.Series[Any] | None]:
    """Return labels and gold with JSON parsed, and with a row in a yes/no context for each option of a list."""
    if not any(map(_may_be_structured, data["label"].tolist() if data["label"].dtype.kind == "O" else ())):
        return data, true_labels
    spread = _spread(data, settings, "row")
    if true_labels is None or "context" not in spread.columns:
        return spread, true_labels
    keys, gold = ["context", "task"] if "context" in data.columns else ["task"], pd.Series(true_labels)
    if gold.index.nlevels != len(keys):
        raise ValueError(f"index `true_labels` by {' and '.join(keys)}")
    rows = gold.rename("label").rename_axis(keys).reset_index().set_axis(gold.index)
    spread_gold = _spread(rows, settings, "true_labels at", with_context=True)
    return spread, spread_gold.set_index(["context", "task"])["label"]


def _may_be_structured(label: Any) -> bool:
    return label.startswith(("{", "[")) if isinstance(label, str) else isinstance(label, _LISTS)


def _spread(data: pd.DataFrame, settings: ModelSettings, place: str, *, with_context: bool = False) -> pd.DataFrame:
    questions = data["context"].tolist() if "context" in data.columns else ["default"] * len(data)
    rows: list[int] = []
    contexts: list[Any] = []
    labels: list[Any] = []
    for row, (question, cell) in enumerate(zip(questions, data["label"].tolist(), strict=True)):
        try:
            answers = _answers(question, cell, settings.for_context(str(question)))
        except ValueError as error:
            raise ValueError(f"{place} {builtin(data.index[row])!r}: `label` {shown(cell)} {error}") from None
        rows += [row] * len(answers)
        contexts += answers.keys()
        labels += answers.values()
    if contexts != questions or with_context:
        data = data.iloc[rows].assign(context=contexts)
    elif all(new is old for new, old in zip(labels, data["label"].tolist(), strict=True)):
        return data
    return data.assign(label=pd.Series(labels, dtype=object).to_numpy())


def _answers(question: Any, cell: Any, rules: ContextSettings) -> dict[Any, Any]:
    """Return a cell's labels by their contexts."""
    if not (rules.has_classes and _may_be_structured(cell)):
        return {question: cell}
    value = structure(cell) if isinstance(cell, str) and cell not in rules.class_names else cell
    if isinstance(value, dict):
        return {question: value if all(isinstance(p, int | float) for p in value.values()) else cell}
    names_options = not isinstance(cell, str) and any(isinstance(part, str) for part in cell)
    if isinstance(value, str) or not (rules.options or names_options):
        return {question: cell}
    ticked = read_list((Tag.OPTIONS, *(str(builtin(part)) for part in value)), rules)[1:]
    return {option_context(question, name): YES if key in ticked else NO for key, name in rules.option_names.items()}


def worker_names(workers: pd.Index[Any], settings: ModelSettings) -> list[str]:
    """Name distinct workers by their places, so that they may be of any type; or as they are, for `groups` to match."""
    return [cell_text(builtin(w)).strip() for w in workers] if settings.groups else list(map(str, range(len(workers))))


def fields_of_repeats(data: pd.DataFrame) -> list[str]:
    """Return which of `sample` and `time` a frame has a column for."""
    return [field for field in ("sample", "time") if Naming({}).has(field, list(map(str, data.columns)))]


def sample_and_time(data: pd.DataFrame, same_label: list[Array]) -> dict[str, Column[Any]]:
    """Return a frame's columns of samples and times, if it has them and some rows are equal in `same_label`."""
    fields = fields_of_repeats(data)
    if not fields or not pd.DataFrame(dict(enumerate(same_label))).duplicated().any():
        return {}
    columns: dict[str, Column[Any]] = {}
    for field, place in Naming({}).locate(list(map(str, data.columns)), only=fields).items():
        cells = data.iloc[:, place]
        columns[field] = Column.of(cells.map(builtin).map(cell_text).where(cells.notna(), "").tolist())
    return columns


def events_of(
    op: str,
    index: pd.Index[Any],
    settings: ModelSettings,
    in_use: Callable[[str], Collection[str]] = lambda context: (),
    /,
    **columns: Column[Any],
) -> Events:
    """Return an event for each row of an index. Raises `ValueError`, with its place there, for a bad one.

    `in_use` gives the classes of a context's labels so far, which predictions must match.
    """
    length = len(index)
    rows = Unchecked.of_columns(np.ones(length, bool), op=Column.full(op, length), **columns)
    checked = check(rows, settings, Column.full("default", length))
    for row, reason in (checked.problems or predictions.mismatches(checked, settings, in_use)).items():
        raise ValueError(f"{_PLACES[op]} {builtin(index[row])!r}: {as_keywords(reason)}")
    if cause := input_limits.excess([checked], settings):
        raise ValueError(as_keywords(cause))
    try:
        [checked] = repeats.with_samples([checked], settings, "").parts
    except ValueError as error:
        raise ValueError(as_keywords(str(error))) from None
    now = time.time_ns() // 1000
    return checked.stamp(received=now, position=np.arange(length), now=now)
