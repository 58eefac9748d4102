"""Choose which label counts where `repeats = "first"`: the earliest of those with `Variant.FIRST`.

Each such label keeps a row of its own, since a retraction that is yet to arrive may leave any of them the earliest.
Those that compete are the plain row of the same item, annotator and sample, and its later `FIRST` rows.
"""

from collections.abc import Callable

import numpy as np

from streamctx.core.columns.arrays import Bools, Ints
from streamctx.core.columns.grouping import distinct, is_among, numbered, starts_of_runs, unique_pairs
from streamctx.core.events import Events, Variant, event_times
from streamctx.store.rows import LabelColumns


def version_numbers(labels: LabelColumns, rows: Ints, events: Events) -> Ints:
    """Number the versions of some rows and then of some events, from 1. All but `FIRST` ones get 0."""
    time = np.concatenate([labels.time[rows], events.time])
    order = np.concatenate([labels.order[rows], events.order])
    is_first = np.concatenate([labels.variant[rows], events.variant]) == Variant.FIRST
    *_, version = unique_pairs(numbered(time)[1], numbered(order)[1])
    numbers: Ints = (version + 1) * is_first
    return numbers


def are_earliest(labels: LabelColumns, wanted: Ints, is_unretracted: Callable[[Ints], Bools]) -> Bools:
    """Tell which rows are the one that counts, of the rows of their sample. A skip yields to any answer."""
    rows = labels.of_item.members(distinct(labels.item[wanted]))
    *_, item_and_pair = unique_pairs(labels.item[rows], labels.pair[rows])
    groups, _, group = unique_pairs(item_and_pair, labels.sample[rows])
    is_first = labels.variant[rows] == Variant.FIRST
    plain_row = np.full(len(groups), -1)
    plain_row[group[~is_first]] = rows[~is_first]

    competes = is_unretracted(rows)
    at = np.flatnonzero(is_first & (plain_row[group] >= 0))
    competes[at] &= labels.are_older_than(plain_row[group[at]], labels.time[rows[at]], labels.order[rows[at]])
    rows, group = rows[competes], group[competes]

    is_skip = labels.with_values(rows).values.numbers(lambda value: value is None)
    ranked = np.lexsort((labels.time[rows], labels.order[rows], event_times(labels.time[rows]), is_skip, group))
    return is_among(wanted, rows[ranked[starts_of_runs(group[ranked])]])
