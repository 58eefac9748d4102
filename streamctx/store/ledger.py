"""Which of the facts about ids a compacted journal has to keep."""

import numpy as np

from streamctx.core.columns.arrays import Ints
from streamctx.core.events import Events
from streamctx.store.ids import Ids


class IdLedger(Ids):
    """Keeps every retraction of an id, and its newest version if a label still holds an older one."""

    def __init__(self) -> None:
        super().__init__()
        self._winners: list[tuple[Ints, Ints]] = []  # their ids' rows, and their times

    def note_winners(self, events: Events) -> None:
        """Record the ids and times of events that hold rows of the label table."""
        has_id = events.id_key != 0
        self._winners.append((self.rows(events.id_key[has_id], events.id_scope[has_id]), events.time[has_id]))

    def deciding_events(self) -> Events:
        """Return the events about ids that are to be kept."""
        outdates_a_label = np.zeros(self.size, bool)
        for rows, time in self._winners:
            rivals, place = self.with_overlapping(rows)
            outdates_a_label[rivals[time[place] < self.time[rivals]]] = True
        return self.events(versions_of=outdates_a_label)
