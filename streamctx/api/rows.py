"""Turn the rows of a data frame into events."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pandas as pd

from streamctx.api.aggregator import as_keywords
from streamctx.config.model import ModelSettings
from streamctx.core.columns.arrays import Array
from streamctx.core.events import Column, Events
from streamctx.files import repeats
from streamctx.files.checks import input_limits
from streamctx.files.columns import Naming
from streamctx.files.values import cell_text
from streamctx.ingest import predictions
from streamctx.ingest.parse import builtin
from streamctx.ingest.validate import Unchecked, check

_PLACES = {"label": "row", "predict": "predictions at", "gold": "true_labels at"}


def sample_and_time(data: pd.DataFrame, same_label: list[Array]) -> dict[str, Column[Any]]:
    """Return a frame's columns of samples and times, if it has them and some rows are equal in `same_label`."""
    header, naming = list(map(str, data.columns)), Naming({})
    fields = [field for field in ("sample", "time") if naming.has(field, header)]
    if not fields or not pd.DataFrame(dict(enumerate(same_label))).duplicated().any():
        return {}
    columns: dict[str, Column[Any]] = {}
    for field, place in naming.locate(header, only=fields).items():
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
