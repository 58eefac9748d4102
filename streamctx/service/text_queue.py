"""Hand the engine free text in slices, since aligning a whole poll of it would hold the lock for seconds.

Lists of marks count as text here, since they are kept as JSON and take about as long to cluster.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from streamctx.backends.protocols import Offsets
from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.core.columns.arrays import NO_ROWS, Ints
from streamctx.core.events import Column, Events, Kind
from streamctx.core.values import Value

# Work is counted in characters, each of which takes about a microsecond to align.
SLICE_WORK = 150_000
"""The work of a slice, beyond that of its last item. Higher makes reads wait longer."""

_LABEL_WORK = 50  # beside its characters
_MOST_SLICES = 150  # that wait before the journal is left unread, which bounds their memory


class _Slice(NamedTuple):
    events: Events
    contexts: frozenset[str]
    read_before: Offsets  # the offsets at which its poll began


class TextQueue:
    """Holds back labels and gold of free text, which is sound because events may be applied in any order.

    Its offsets count as applied whatever `take` has returned.
    """

    def __init__(self, offsets: Offsets) -> None:
        self.read = dict(offsets)  # how far the journal has been polled
        self._slices: deque[_Slice] = deque()

    def __len__(self) -> int:
        """Return how many slices wait."""
        return len(self._slices)

    @property
    def is_full(self) -> bool:
        return len(self._slices) >= _MOST_SLICES

    @property
    def applied(self) -> Offsets:
        """The offsets before which no event waits."""
        return self._slices[0].read_before if self._slices else self.read

    def behind(self) -> dict[str, Offsets]:
        """Return, for each context with events that wait, the offsets before which none of them does."""
        return {context: each.read_before for each in reversed(self._slices) for context in each.contexts}

    def take(self, polled: Events, offsets: Offsets, settings: ModelSettings) -> Events:
        """Add a poll, which may be empty and ends at `offsets`, and return the events to apply now.

        They are all that is not text, the poll's first slice, and the slice that has waited longest.
        """
        now = [self._slices.popleft().events] if self._slices else []
        if later := _slices_of(polled, settings)[1:]:
            for events in map(polled.take, later):
                self._slices.append(_Slice(events, frozenset(events.context.values), self.read))
            polled = polled.take(np.delete(np.arange(len(polled)), np.concatenate(later)))
        self.read = dict(offsets)
        return Events.concat([*now, polled]) if now else polled


def must_wait(events: Events, settings: ModelSettings, *, is_behind: bool) -> bool:
    """Tell whether some of these events would wait in a queue, given whether others do now."""
    _, work = _texts_among(events, settings)
    return bool(work.sum() > (0 if is_behind else SLICE_WORK))


def _texts_among(events: Events, settings: ModelSettings) -> tuple[Ints, Ints]:
    """Return the rows of free text, and the work of each."""
    if not (len(events) and (settings.may_be_text or settings.may_have_marks)):
        return NO_ROWS, NO_ROWS
    is_text = events.context.mask(lambda context: _is_slow(settings.for_context(context)))
    rows = np.flatnonzero(is_text & ((events.kind == Kind.LABEL) | (events.kind == Kind.GOLD)))
    return rows, _LABEL_WORK + events.label.numbers(_characters)[rows]


def _is_slow(settings: ContextSettings) -> bool:
    return settings.is_free_text or settings.traits.has_marks


def _characters(label: Value) -> int:
    return sum(len(part) for part in (label if isinstance(label, tuple) else [label]) if isinstance(part, str))


def _slices_of(events: Events, settings: ModelSettings) -> list[Ints]:
    """Cut the rows of free text into slices, between items. The contexts with the least work come first."""
    rows, work = _texts_among(events, settings)
    if work.sum() <= SLICE_WORK:
        return [rows]
    texts = events.take(rows)
    context, item = Column.of(texts.context.tolist()).codes, Column.of(texts.item.tolist()).codes
    order = np.lexsort((item, context, np.bincount(context, work)[context]))
    rows, work, context, item = rows[order], work[order], context[order], item[order]
    starts = 1 + np.flatnonzero(np.diff(context) | np.diff(item))  # of each item but the first
    number = work.cumsum()[starts - 1] // SLICE_WORK
    return np.split(rows, starts[np.diff(number, prepend=0) > 0])
