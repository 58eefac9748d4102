"""Give the events that stand for a change of a table's row the version of that change."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamctx.core.events import Events, Kind, order_in_log


class Change(NamedTuple):
    """When a row changed. Of two changes of one time, that at the later position wins."""

    time: int  # in microseconds since 1970
    position: int  # from 0 to 2**60
    is_deletion: bool = False


def dated_by_changes(events: Events, changes: Sequence[Change | None]) -> Events:
    """Return events with the versions of their changes, for those that have one.

    A deletion does not retract its row's id, which would be for ever. It is a newer version of it, with no label.
    """
    at = np.flatnonzero([change is not None for change in changes])
    time, position, is_deletion = np.array(list(filter(None, changes)), np.int64).reshape(-1, 3).T
    kinds, times, orders = events.kind.copy(), events.time.copy(), events.order.copy()
    is_removal = (is_deletion == 1) | (kinds[at] == Kind.RETRACT_LABEL)
    times[at], orders[at] = time, order_in_log(position, is_removal)
    kinds[at[is_removal & (kinds[at] == Kind.RETRACT_ID)]] = Kind.ID_VERSION
    return replace(events, kind=kinds, time=times, order=orders)
