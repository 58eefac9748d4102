"""Which annotators and contexts have been erased, known only by a hash of the name.

Each journal chunk and snapshot notes the time of the latest erasure that its writer knew of. An erasure covers its
subject's events in every chunk or snapshot that was written without knowing of it, whatever the events' own times. So
the name can be used again afterwards, and an old copy of the events cannot come back.
"""

from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from streamctx.core.columns.arrays import Bools
from streamctx.core.events import Column, Events, Kind
from streamctx.core.id_keys import id_key, scope_of_context
from streamctx.core.values import Value

Subject: TypeAlias = Literal["annotator", "context"]


class Stage(IntEnum):
    """How far an erasure has got. The numbers are stored in journals."""

    REQUESTED = 0  # its time is the requester's, and may be behind that of an earlier erasure
    RECORDED = 1
    COMPLETE = 2  # no store has the subject's events any more


class Erasure(NamedTuple):
    """The latest erasure of one subject. Of two, the larger wins."""

    time: int
    stage: int
    input_ends: str = ""  # how far the input topics went when it was requested, as `backends.input_ends` writes that


_NONE = Erasure(0, Stage.COMPLETE)


def key_of(subject: Subject, name: str) -> int:
    """Return a subject's key. A context's is also the key of its ids' scope."""
    return id_key(scope_of_context(name) if subject == "context" else f"annotator {name}")


def request(subject: Subject, names: str | Sequence[str], time: int, input_ends: str = "") -> Events:
    """Return the events that erase one or more annotators, or contexts."""
    keys = [key_of(subject, name) for name in ([names] if isinstance(names, str) else names)]
    label: Column[Value] = Column.full(input_ends or None, len(keys))
    return Events.of(Kind.ERASE, [time] * len(keys), order=Stage.REQUESTED, id_key=keys, label=label)


class Erasures:
    """An immutable set of erasures."""

    def __init__(self, by_key: Mapping[int, Erasure] | None = None) -> None:
        self._by_key = by_key or {}
        self.latest = max((erasure.time for erasure in self._by_key.values()), default=0)
        """The time of the latest erasure, or 0."""

    def __bool__(self) -> bool:
        return bool(self._by_key)

    @property
    def keys(self) -> list[int]:
        """The keys of all subjects."""
        return list(self._by_key)

    def in_order(self) -> list[Erasure]:
        """Return the different erasures, the earliest first."""
        return sorted(set(self._by_key.values()))

    def of(self, subject: Subject, name: str) -> Erasure:
        """Return a subject's erasure; one at time 0 if there has been none."""
        return self._by_key.get(key_of(subject, name), _NONE)

    def is_complete(self, subject: Subject, name: str, requested: int) -> bool:
        """Tell whether the erasure that was requested at a time, or a later one of the same subject, is complete."""
        erasure = self.of(subject, name)
        return erasure.time >= requested and erasure.stage == Stage.COMPLETE

    @property
    def are_complete(self) -> bool:
        """Whether every erasure is complete."""
        return all(erasure.stage == Stage.COMPLETE for erasure in self._by_key.values())

    def after(self, time: int) -> "Erasures":
        """Return the erasures that are later than a time."""
        return Erasures({key: erasure for key, erasure in self._by_key.items() if erasure.time > time})

    def updated_by(self, events: Events) -> "Erasures":
        """Add the erasures among some events, which are in the journal's order."""
        if not len(at := np.flatnonzero(events.kind == Kind.ERASE)):
            return self
        by_key, latest = dict(self._by_key), self.latest
        found = events.take(at)
        columns = (found.id_key, found.time, found.order, found.label.map(lambda label: str(label or "")))
        for key, time, stage, input_ends in zip(*(column.tolist() for column in columns), strict=True):
            known = by_key.get(key, _NONE)
            if stage != Stage.REQUESTED:
                by_key[key] = max(known, Erasure(time, stage, input_ends))
            elif time > known.time:
                by_key[key] = Erasure(max(time, latest + 1), Stage.RECORDED, input_ends)
            latest = max(latest, by_key.get(key, _NONE).time)
        return Erasures(by_key)

    def events(self, at_least: Stage = Stage.RECORDED) -> Events:
        """Return an event for each erasure, at its stage or a given later one."""
        times = [erasure.time for erasure in self._by_key.values()]
        stages = [max(erasure.stage, at_least) for erasure in self._by_key.values()]
        ends: list[Value] = [erasure.input_ends or None for erasure in self._by_key.values()]
        return Events.of(Kind.ERASE, times, order=stages, id_key=list(self._by_key), label=Column.of(ends))

    def includes_any(self, subject: Subject, names: Iterable[str]) -> bool:
        """Tell whether any of some annotators, or contexts, is among those erased."""
        return bool(self) and any(key_of(subject, name) in self._by_key for name in names)

    def cover(self, events: Events, written: ArrayLike) -> Bools:
        """Tell which events are erased. `written` is the latest erasure that their writer knew of, or one an event."""
        of_annotator = events.annotator.numbers(lambda name: self.of("annotator", name).time)
        of_context = events.context.numbers(lambda name: self.of("context", name).time)
        of_scope = Column.of_numbers(events.id_scope).numbers(lambda scope: self._by_key.get(scope, _NONE).time)
        if (is_change := events.kind == Kind.CHANGE).any():
            of_author = events.sample.numbers(lambda name: self.of("annotator", name).time)
            of_annotator = np.maximum(of_annotator, of_author * is_change)
        covered: Bools = np.maximum.reduce([of_annotator, of_context, of_scope]) > written
        return covered
