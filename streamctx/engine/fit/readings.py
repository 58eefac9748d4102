"""Reading labels under their contexts' settings. Readings are not kept, so a retracted label leaves nothing behind."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from streamctx import labeltypes
from streamctx.core.columns.arrays import Ints
from streamctx.core.columns.grouping import unique_pairs
from streamctx.core.events import Column
from streamctx.core.values import Tag, Value, tag_of
from streamctx.inference.protocols import Reading
from streamctx.store.table import LabelRows, Labels


class Outcome(IntEnum):
    """What comes of reading a label."""

    SKIP = 0
    UNREADABLE = 1  # it was accepted under other settings
    READABLE = 2  # this one and the next can count
    PREDICTION = 3  # readable, but no vote


class Read(NamedTuple):
    """What some rows of the label table say."""

    context: Ints
    outcome: Ints
    reading: Column[Reading]  # `None` unless readable
    term: Column[Reading]  # likewise

    def take(self, at: Ints) -> "Read":
        """Select rows."""
        return Read(self.context[at], self.outcome[at], self.reading.take(at), self.term.take(at))


class Reader:
    """Reads each different value once for each profile of settings, for as long as the reader lives."""

    def __init__(self, labels: Labels) -> None:
        self._labels = labels
        self._contexts = labels.graph.contexts
        self._known: dict[tuple[int, Value], tuple[Outcome, Reading, Reading]] = {}

    def read(self, said: LabelRows) -> Read:
        """Read the values of some rows."""
        context = self._labels.graph.items.context.take(self._labels.item.take(said.rows))
        profile, code, place = unique_pairs(self._contexts.profile.take(context), said.values.codes)
        values = map(said.values.values.__getitem__, code.tolist())
        results = list(map(self._read, profile.tolist(), values))
        outcomes, readings, terms = ([result[part] for result in results] for part in range(3))
        codes = place.astype(np.int32)
        return Read(context, np.array(outcomes, np.int8).take(place), Column(readings, codes), Column(terms, codes))

    def _read(self, profile: int, value: Value) -> tuple[Outcome, Reading, Reading]:
        if (known := self._known.get((profile, value))) is None:
            known = self._known[profile, value] = self._read_anew(profile, value)
        return known

    def _read_anew(self, profile: int, value: Value) -> tuple[Outcome, Reading, Reading]:
        settings = self._contexts.profiles[profile]
        try:
            reading = labeltypes.read(settings, value)
        except ValueError:
            return Outcome.UNREADABLE, None, None
        if reading is None:
            return Outcome.SKIP, None, None
        outcome = Outcome.PREDICTION if tag_of(value) == Tag.PREDICTION else Outcome.READABLE
        return outcome, reading, labeltypes.codec_of(settings).term(reading)
