"""Bring a data frame to Crowd-Kit's columns, from other names or from a column for each rater."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from streamctx.files.columns import Naming
from streamctx.files.formats.table import HEAD
from streamctx.files.layouts.raters import Rater, numbered_places
from streamctx.files.layouts.wide_columns import WideColumns, item_rank
from streamctx.files.options import ReadOptions
from streamctx.files.values import cell_text
from streamctx.ingest.parse import builtin

if TYPE_CHECKING:
    import pandas as pd

Wide: TypeAlias = bool | Sequence[Hashable]
"""Whether a frame has a column for each rater, or which columns those are."""

_CROWD_KIT = {"item": "task", "annotator": "worker", "label": "label"}


def as_long(data: pd.DataFrame, wide: Wide) -> pd.DataFrame:
    """Return a frame with `task`, `worker` and `label`. Raises `ValueError` if they cannot be found."""
    if isinstance(wide, str):
        raise ValueError("`wide` is true, false or a list of columns, not one string")
    header = list(map(str, data.columns))
    if wide is False and set(_CROWD_KIT.values()) <= set(header) and not numbered_places(header):
        return data
    options = ReadOptions(wide=wide is True, rater_columns=() if isinstance(wide, bool) else list(map(str, wide)))
    head = [[cell_text(builtin(cell)).strip() for cell in row] for row in data.head(HEAD).itertuples(index=False)]
    try:
        columns = WideColumns.find(header, head, options)
    except ValueError as error:
        raise ValueError(re.sub(r"--rater-columns|--\w+-column", "wide=[...]", str(error))) from None
    return _renamed(data, header) if columns is None else _stacked(data, columns)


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
    import pandas as pd

    item, context = columns.places.get("item"), columns.places.get("context")
    by_index = item is None or (item_rank(str(data.columns[item])) is None and not _only_counts_rows(data))
    shared = pd.DataFrame(
        {"task": data.index.to_flat_index() if by_index or item is None else data.iloc[:, item].array}
    )
    if context is not None:
        shared["context"] = data.iloc[:, context].array
    if (repeats := shared.duplicated()).any():
        raise ValueError(
            f"the task {shared['task'][repeats].tolist()[0]!r} has several rows; a wide frame has one each"
        )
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
