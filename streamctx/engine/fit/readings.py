"""Read labels under their contexts' settings. Readings are not kept, so a retracted label leaves nothing behind."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from streamctx import labeltypes
from streamctx.config.model import ContextSettings
from streamctx.core.columns.arrays import Ints
from streamctx.core.columns.grouping import unique_pairs
from streamctx.core.events import Column
from streamctx.core.values import Tag, Value, tag_of
from streamctx.inference.protocols import Reading
from streamctx.store.rows import LabelRows
from streamctx.store.table import Labels


class Outcome(IntEnum):
    """What comes of reading a label."""

    SKIP = 0
    UNREADABLE = 1  # it was accepted under other settings
    READABLE = 2  # this outcome and the next can count toward an item
    PREDICTION = 3  # readable, but no vote


class Readings(NamedTuple):
    """The context, outcome, reading and term of each of some rows of the label table."""

    context: Ints
    outcome: Ints
    reading: Column[Reading]  # `None` unless readable
    term: Column[Reading]  # `None` unless readable

    def take(self, at: Ints) -> "Readings":
        return Readings(self.context[at], self.outcome[at], self.reading.take(at), self.term.take(at))


class LabelReader:
    """Reads each different value once for each profile of settings, for as long as the reader lives."""

    def __init__(self, labels: Labels) -> None:
        self._labels = labels
        self._contexts = labels.graph.contexts
        self._known: dict[tuple[int, Value], tuple[Outcome, Reading, Reading]] = {}

    def read(self, rows: LabelRows) -> Readings:
        context = self._labels.graph.items.context.take(self._labels.item.take(rows.rows))
        profile, code, place = unique_pairs(self._contexts.profile.take(context), rows.values.codes)
        values = map(rows.values.values.__getitem__, code.tolist())
        results = list(map(self._read, profile.tolist(), values))
        outcomes, readings, terms = ([result[part] for result in results] for part in range(3))
        codes = place.astype(np.int32)
        return Readings(context, np.array(outcomes, np.int8).take(place), Column(readings, codes), Column(terms, codes))

    def _read(self, profile: int, value: Value) -> tuple[Outcome, Reading, Reading]:
        if (known := self._known.get((profile, value))) is None:
            known = self._known[profile, value] = read_value(self._contexts.profiles[profile], value)
        return known


def read_value(settings: ContextSettings, value: Value) -> tuple[Outcome, Reading, Reading]:
    """Return the outcome of reading one value, its reading and its term."""
    try:
        reading = labeltypes.read(settings, value)
    except ValueError:
        return Outcome.UNREADABLE, None, None
    if reading is None:
        return Outcome.SKIP, None, None
    outcome = Outcome.PREDICTION if tag_of(value) == Tag.PREDICTION else Outcome.READABLE
    return outcome, reading, labeltypes.codec_of(settings).term(reading)
