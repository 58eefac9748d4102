"""Tell the graph's `Arrivals` which items have sampled gold that counts."""

import numpy as np

from streamctx.core.columns.arrays import Bools, Ints
from streamctx.core.events import Variant
from streamctx.store.table import Labels


def note_arrivals(labels: Labels, items: Ints, rows: Ints, owner: Ints, is_gold: Bools) -> None:
    """Take all the label rows that count toward some items, the place of each one's item, and which are gold.

    Items that were loaded without their numbers get them here, in order of time.
    """
    arrivals, contexts = labels.graph.arrivals, labels.graph.items.context.take(items)
    if len(at := np.flatnonzero(~is_gold & (arrivals.items.number.take(items) == 0).take(owner))):
        at = owner[at[np.lexsort((labels.order.take(rows[at]), labels.time.take(rows[at])))]]
        arrivals.add(items[at], contexts[at], np.ones(len(at), bool))
    is_sampled = np.zeros(len(items), bool)
    is_sampled[owner[is_gold]] = labels.variant.take(rows[is_gold]) == Variant.SAMPLED
    arrivals.set_sampled(items, contexts, is_sampled)
