"""Tell the graph's `Arrivals` which items have got their first labels, and which their sampled gold."""

import numpy as np

from streamctx.core.columns.arrays import Bools, Ints
from streamctx.core.columns.segments import Segments
from streamctx.core.events import Variant
from streamctx.store.arrivals import Stamps
from streamctx.store.table import Labels


def note_arrivals(labels: Labels, items: Ints, rows: Ints, is_gold: Bools) -> None:
    """Take all the label rows that count toward some items, item by item, and which of them are gold."""
    arrivals, of_rows = labels.graph.arrivals, labels.item.take(rows)
    on_gold = np.flatnonzero(is_gold)
    sampled = on_gold[labels.variant.take(rows[on_gold]) == Variant.SAMPLED]
    were_sampled = items[arrivals.items.is_sampled.take(items)]
    arrivals.items.is_sampled[np.setdiff1d(were_sampled, of_rows[sampled])] = False
    sampled = sampled[~arrivals.items.is_sampled.take(of_rows[sampled])]
    is_first = ~is_gold & (arrivals.items.number.take(of_rows) == 0)
    if len(sampled) or is_first.any():
        arrivals.add(_earliest(labels, rows[is_first]), _earliest(labels, rows[sampled]))


def _earliest(labels: Labels, rows: Ints) -> Stamps:
    """Return the items of some rows, each with the lowest time and the lowest order among its own."""
    runs, items = Segments.of_runs(labels.item.take(rows))
    time, order = (np.minimum.reduceat(values.take(rows), runs.start) for values in (labels.time, labels.order))
    return Stamps(items, labels.graph.items.context.take(items), time, order)
