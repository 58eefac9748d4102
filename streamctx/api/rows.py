"""Turn the rows of a data frame into events."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from streamctx.api.aggregator import as_keywords
from streamctx.config.model import ModelSettings
from streamctx.events import Column, Events
from streamctx.files import census
from streamctx.ingest.parse import builtin
from streamctx.ingest.validate import Unchecked, check

if TYPE_CHECKING:
    import pandas as pd

_PLACES = {"label": "row", "predict": "predictions at", "gold": "true_labels at"}


def numbered(codes: NDArray[Any]) -> Column[str]:
    """Name things by their numbers."""
    used, places = np.unique(codes, return_inverse=True)
    return Column(list(map(str, used.tolist())), places.astype(np.int32))


def events_of(op: str, index: pd.Index[Any], settings: ModelSettings, **columns: Column[Any]) -> Events:
    """Return an event for each row of an index. Raises `ValueError`, with its place there, for a bad one."""
    length = len(index)
    rows = Unchecked.of_columns(np.ones(length, bool), op=Column.full(op, length), **columns)
    checked = check(rows, settings, Column.full("default", length))
    for row, reason in checked.problems.items():
        raise ValueError(f"{_PLACES[op]} {builtin(index[row])!r}: {as_keywords(reason)}")
    if cause := census.excess([checked], settings):
        raise ValueError(as_keywords(cause))
    now = time.time_ns() // 1000
    return checked.stamp(received=now, position=np.arange(length), now=now)
