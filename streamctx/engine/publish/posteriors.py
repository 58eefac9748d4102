"""Gather the fields of items' posteriors, as columns or as messages."""

from itertools import chain

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Ints
from streamctx.core.messages import Posterior
from streamctx.engine.fit.fit import Fit
from streamctx.engine.publish.decisions import STATUSES
from streamctx.engine.publish.fields import columns_of, posteriors_of
from streamctx.engine.publish.publication_table import PublicationTable
from streamctx.inference.protocols import Fields, Report

_STATUSES = np.array(STATUSES, object)
_FLAGS = np.array([(), ("gold",), ("against_vote",), ("gold", "against_vote")], object)


class Posteriors:
    """Describes items as they were at the publication table's last review."""

    def __init__(self, fit: Fit, table: PublicationTable) -> None:
        self._fit = fit
        self._table = table

    def of(self, items: Ints, time: str) -> list[Posterior]:
        """Return a message for each of the items that has a posterior, in the order given."""
        return posteriors_of(self.columns(items, time))

    def columns(self, items: Ints, time: str) -> Fields:
        """Return a row for each of the items that has a posterior, in the order given. Unused fields may be absent."""
        is_frozen = self._table.frozen.held.marked.take(items)
        groups = [(some, self._fitted(report, some)) for report, some in self._fit.item_reports(items[~is_frozen])]
        if is_frozen.any():
            groups.append((items[is_frozen], self._frozen(items[is_frozen])))
        items, columns = groups[0] if len(groups) == 1 else _merged(groups, items)
        contexts, names = self._fit.graph.item_keys(items)
        revisions = self._table.revision.take(items).tolist()
        return columns | {"context": contexts, "item": names, "revision": revisions, "time": [time] * len(items)}

    def _fitted(self, report: Report, items: Ints) -> Fields:
        flags = self._fit.items.has_gold.take(items) + 2 * report.against_vote(items)
        return report.posteriors(items) | {
            "type": self._types(items),
            "n_labels": self._fit.items.labels(items).tolist(),
            "status": _STATUSES.take(self._table.status.take(items)).tolist(),
            "flags": _FLAGS.take(flags).tolist(),
        }

    def _frozen(self, items: Ints) -> Fields:
        columns = columns_of(self._table.frozen.posteriors(items))
        types = zip(columns["type"], self._types(items), strict=True)
        return columns | {"type": [stored or current for stored, current in types]}  # format 2 stored none

    def _types(self, items: Ints) -> list[str]:
        contexts = self._fit.graph.contexts
        of_profile = np.array([profile.label_type for profile in contexts.profiles], object)
        types: list[str] = of_profile.take(contexts.profile.take(self._fit.graph.items.context.take(items))).tolist()
        return types


def _merged(groups: list[tuple[Ints, Fields]], order: Ints) -> tuple[Ints, Fields]:
    """Join groups of items and their columns into one, with its rows as the items come in `order`."""
    items = np.concatenate([NO_ROWS, *(some for some, _ in groups)])
    row_of = {item: row for row, item in enumerate(items.tolist())}
    rows = [row_of[item] for item in order.tolist() if item in row_of]
    merged: Fields = {}
    for name in {name for _, columns in groups for name in columns}:
        values = list(chain.from_iterable(columns.get(name) or [None] * len(some) for some, columns in groups))
        merged[name] = list(map(values.__getitem__, rows))
    return items[rows], merged
