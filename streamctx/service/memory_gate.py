"""Refuse labels for which there is no memory, before they reach the journal."""

import threading
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np

from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.config.service import size_in_words
from streamctx.core.columns.arrays import Floats
from streamctx.core.events import Events
from streamctx.engine.fit.forecast import demand_of, forecast
from streamctx.engine.fit.memory import smallest_that_fit
from streamctx.service.shared_engine import SharedEngine

_LABELS_A_FORECAST = 1000  # forecasts expire, since a model can grow with no new term, as when a rare class gets common


@dataclass(slots=True)
class _Forecast:
    settings: ContextSettings
    terms: set[Hashable]  # that have been admitted
    footprint: Floats
    labels_left: int = _LABELS_A_FORECAST


class MemoryGate:
    """Admits a batch's labels context by context, those that need least first, while every instance has room."""

    def __init__(self, shared: SharedEngine) -> None:
        self._shared = shared
        self._lock = threading.Lock()
        self._forecasts: dict[str, _Forecast] = {}  # by context

    def admit(self, labels: Events, settings: ModelSettings) -> tuple[dict[int, str], int]:
        """Return the reason for each row that is refused, and the memory that has been reserved for the others."""
        if not len(labels):
            return {}, 0
        demand = demand_of(labels, settings)
        with self._lock:
            known = list(map(self._footprint, demand.contexts, demand.settings, demand.terms))
            if all(footprint is not None for footprint in known):
                bound = int(demand.growth(np.array(known).T).sum())
                if bound <= self._shared.room():  # so there is no need to wait for the engine
                    return {}, self._shared.reserve(bound)
            with self._shared.locked() as engine:
                footprints, growth = forecast(engine.fit, demand, known)
                room, limit = self._shared.room(), self._shared.memory.limit
            admitted = smallest_that_fit(growth, room)
            for at in admitted.tolist():
                if known[at] is None:
                    context, own, terms = demand.contexts[at], demand.settings[at], set(demand.terms[at])
                    if (last := self._forecasts.get(context)) and last.settings is own:
                        terms |= last.terms
                    self._forecasts[context] = _Forecast(own, terms, footprints[:, at].copy())
            reserved = self._shared.reserve(int(growth[admitted].sum()))
        refused = np.setdiff1d(np.arange(len(growth)), admitted)
        reasons = {at: _reason(growth[at], room - reserved, limit) for at in refused.tolist()}
        rows = np.flatnonzero(np.isin(demand.place, refused))
        return dict(zip(rows.tolist(), map(reasons.__getitem__, demand.place[rows].tolist()), strict=True)), reserved

    def _footprint(self, context: str, settings: ContextSettings, terms: Mapping[Hashable, int]) -> Floats | None:
        """Count some labels against a context's last forecast, and return its footprint if that still holds."""
        if (last := self._forecasts.get(context)) is None or last.settings is not settings:
            return None
        last.labels_left -= sum(terms.values())
        return last.footprint if last.labels_left >= 0 and last.terms.issuperset(terms) else None


def _reason(growth: float, room: float, limit: int) -> str:
    return (
        f"the labels sent for this context need about {size_in_words(growth)} of memory, and only "
        f"{size_in_words(room)} is left under the limit of {size_in_words(limit)} (`memory_limit`)"
    )
