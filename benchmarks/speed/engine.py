"""The engine alone: new labels on a converged state, and time and memory as the state grows.

Each measure has a process of its own, so that resident memory is its alone. That is read from Linux's /proc.
"""

import gc
import multiprocessing
import os
import pickle
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import NamedTuple, TypeVar

import numpy as np

from streamctx.config.model import ModelSettings
from streamctx.core.columns.arrays import Floats
from streamctx.core.events import Events
from streamctx.engine import Engine
from streamctx.simulation import Crowd, Design

T = TypeVar("T")

_BATCH = 100_000
_NEW_LABELS = 100
_TURNS = 21
_FINE = 1e-5  # tolerance


class State(NamedTuple):
    """Times are CPU seconds."""

    seconds: float  # to take the labels in and converge
    resident_bytes: int
    ready_seconds: float  # for 100 more labels, until their posteriors are made
    converged_seconds: float  # the same, until the whole state has converged again


def measure(design: Design, scratch: Path) -> State:
    """Fit a load, then add labels to it 100 at a time."""
    path = scratch / "events.pickle"
    _apart(_write, design, path)
    return _apart(_fit, design, path)


def distance_from_fixed_point(design: Design, scratch: Path) -> float:
    """Return the most that a probability differs between a converged fit and one to a far finer tolerance."""
    return _apart(_distance, design, scratch)


def _distance(design: Design, _scratch: Path) -> float:
    crowd = Crowd(design)
    events = crowd.events(crowd.assignments)

    def probabilities(settings: ModelSettings) -> Floats:
        engine = Engine(settings)
        engine.apply(events)
        engine.converge()
        return np.array(
            [list((p.probabilities or {}).values()) for p in engine.posteriors.page(limit=design.labels)[0]]
        )

    return float(np.abs(probabilities(ModelSettings()) - probabilities(ModelSettings(tolerance=_FINE))).max())


def _apart(function: Callable[[Design, Path], T], design: Design, path: Path) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, design, path).result()


def _write(design: Design, path: Path) -> None:
    crowd = Crowd(replace(design, labels=design.labels + _TURNS * _NEW_LABELS))
    held, new = crowd.assignments[: design.labels], crowd.assignments[design.labels :]
    with path.open("wb") as file:
        for rows in (*held.batches(_BATCH), *new.batches(_NEW_LABELS)):
            pickle.dump(crowd.events(rows), file)


def _read(path: Path) -> Iterator[Events]:
    with path.open("rb") as file:
        while file.peek(1):
            yield pickle.load(file)


def _fit(design: Design, path: Path) -> State:
    batches, engine = _read(path), Engine(ModelSettings())
    began = time.process_time()
    for _ in range(-(-design.labels // _BATCH)):
        engine.apply(next(batches))
    engine.converge()
    seconds = time.process_time() - began
    while engine.publisher.publish(_BATCH // 10).updates:
        pass
    gc.collect()
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    ready, converged = [], []
    for events in batches:
        began = time.process_time()
        engine.apply(events)
        engine.publisher.publish(revisions=False)
        ready.append(time.process_time() - began)
        engine.converge()
        engine.publisher.publish()
        converged.append(time.process_time() - began)
    return State(seconds, resident, median(ready), median(converged))
