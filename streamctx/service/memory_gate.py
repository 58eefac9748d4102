"""Refusing labels for which there is no memory, before they reach the journal."""

import threading
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from streamctx.columns.arrays import Floats
from streamctx.config.service import Settings
from streamctx.config.sizes import size_in_words
from streamctx.engine.forecast import Demand, demand_of, forecast
from streamctx.engine.memory import smallest_that_fit
from streamctx.events import Events
from streamctx.service.shared_engine import SharedEngine


class _Shape(NamedTuple):
    terms: set[Hashable]  # that have been admitted
    footprint: Floats


class MemoryGate:
    """Admits a batch's labels context by context, those that need least first, while every instance has room."""

    def __init__(self, settings: Settings, shared: SharedEngine) -> None:
        self._settings, self._shared = settings, shared
        self._lock = threading.Lock()
        self._shapes: dict[str, _Shape] = {}  # by context

    def admit(self, labels: Events) -> tuple[dict[int, str], int]:
        """Return the reason for each row that is refused, and the memory that has been reserved for the others."""
        if not len(labels):
            return {}, 0
        demand = demand_of(labels, self._settings)
        with self._lock:
            bound = self._bound(demand)
            if bound is not None and bound <= self._shared.room():
                return {}, self._shared.reserve(bound)
            with self._shared.turn() as engine:
                footprints, growth = forecast(engine.fit, demand)
                room, limit = self._shared.room(), self._shared.memory.limit
            admitted = smallest_that_fit(growth, room)
            for at in admitted.tolist():
                known = self._shapes.get(demand.contexts[at])
                terms = {*demand.terms[at], *(known.terms if known else ())}
                self._shapes[demand.contexts[at]] = _Shape(terms, footprints[:, at].copy())
            reserved = self._shared.reserve(int(growth[admitted].sum()))
        refused = np.setdiff1d(np.arange(len(growth)), admitted)
        reasons = {at: _reason(growth[at], room - reserved, limit) for at in refused.tolist()}
        rows = np.flatnonzero(np.isin(demand.place, refused))
        return dict(zip(rows.tolist(), map(reasons.__getitem__, demand.place[rows].tolist()), strict=True)), reserved

    def _bound(self, demand: Demand) -> int | None:
        """Bound a batch's growth without waiting for the engine, unless it may change the shape of a model."""
        footprints = []
        for context, terms in zip(demand.contexts, demand.terms, strict=True):
            if (shape := self._shapes.get(context)) is None or not shape.terms.issuperset(terms):
                return None
            footprints.append(shape.footprint)
        return int(demand.growth(np.array(footprints).T).sum())


def _reason(growth: float, room: float, limit: int) -> str:
    return (
        f"the labels sent for this context need about {size_in_words(growth)} of memory, and only "
        f"{size_in_words(room)} is left under the limit of {size_in_words(limit)} (`memory_limit`)"
    )
