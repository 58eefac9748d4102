"""The gauges of the differences that contexts declare. A scrape waits only briefly for them."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import NamedTuple

from prometheus_client.core import GaugeMetricFamily, Metric

from streamctx.backends.errors import UnavailableError
from streamctx.config.differences import Contrast
from streamctx.core.messages import Difference
from streamctx.engine import Engine
from streamctx.engine.errors import QueryError
from streamctx.service.background import in_background
from streamctx.service.shared_engine import SharedEngine

log = logging.getLogger(__name__)

MOST_DECLARED = 100
"""How many differences, the first by context, an instance has series for."""

_PATIENCE = 2.0  # seconds for which a scrape waits, before it shows the last values
_RESTRAINT = 10  # the next round waits for this many times what the last one took
_NAMES = ["context", "difference"]


class _Declared(NamedTuple):
    context: str
    name: str
    contrast: Contrast
    found: Difference | None = None  # if the items give one


class DifferenceGauges:
    """Keeps the last value of each declared difference. Any thread may scrape."""

    def __init__(self) -> None:
        self._latest: list[_Declared] = []
        self._round: Future[None] | None = None
        self._due = 0.0
        self._starting = threading.Lock()

    def collect(self, shared: SharedEngine) -> Iterator[Metric]:
        """Yield the gauges of the contexts that are served here."""
        if not shared.engine.settings.may_have_differences:
            self._latest = []
            return
        with self._starting:
            if self._round is None or (self._round.done() and time.monotonic() >= self._due):
                self._round = in_background("differences", partial(self._update, shared))
        wait([self._round], _PATIENCE)
        yield from _gauges(self._latest)

    def _update(self, shared: SharedEngine) -> None:
        began = time.monotonic()
        try:
            with shared.locked() as engine:
                declared = list(islice(_declared(engine, shared), MOST_DECLARED))
            self._latest = [each._replace(found=_difference(shared, each)) for each in declared]
        except UnavailableError as error:
            log.debug("the differences keep their last values: %s", error)
        except Exception:
            self._latest = []
            log.exception("the declared differences could not be worked out")
        self._due = time.monotonic() + _RESTRAINT * (time.monotonic() - began)


def _declared(engine: Engine, shared: SharedEngine) -> Iterator[_Declared]:
    for context, settings in engine.contexts.with_settings(shared.served, lambda own: own.differences):
        for name, contrast in (settings.differences or {}).items():
            yield _Declared(context, name, contrast)


def _difference(shared: SharedEngine, declared: _Declared) -> Difference | None:
    def prepare(engine: Engine) -> Callable[[], Difference]:
        return engine.by_tag.difference(declared.context, declared.contrast)

    with suppress(QueryError):
        with shared.locked() as engine:
            prepared = prepare(engine)
        return shared.finish(prepared, prepare)
    return None


def _gauges(latest: list[_Declared]) -> Iterator[Metric]:
    values = _family("difference", "A declared difference, `b` less `a`.", "estimate")
    verdicts = _family("difference_verdict", "1 for what is known of `b`, beside `a`.", "verdict")
    audited = _family("difference_audited_items", "The audited items of both sides.")
    for context, name, contrast, found in latest:
        state = "unavailable" if found is None else contrast.outcome(found.verdict)
        for verdict in ("better", "worse", "undecided", "unavailable"):
            verdicts.add_metric([context, name, verdict], verdict == state)
        if found is not None:
            audited.add_metric([context, name], found.of_a.n_sampled + found.of_b.n_sampled)
            estimates = {"judged": found.judged.mean, "mean": found.mean, "low": found.low, "high": found.high}
            for estimate, value in estimates.items():
                if value is not None:
                    values.add_metric([context, name, estimate], value)
    yield from (values, verdicts, audited)


def _family(name: str, about: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"streamctx_{name}", about, labels=[*_NAMES, *labels])
