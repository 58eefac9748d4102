"""Turn items into posterior messages."""

from typing import Literal

import numpy as np

from streamctx.core.columns.arrays import Ints
from streamctx.core.messages import Posterior
from streamctx.engine.fit.fit import Fit
from streamctx.engine.publish.decisions import STATUSES
from streamctx.engine.publish.fields import set_fields
from streamctx.engine.publish.publication_table import PublicationTable
from streamctx.inference.protocols import Report

_FLAGS: tuple[tuple[Literal["gold", "against_vote"], ...], ...] = (
    (),
    ("gold",),
    ("against_vote",),
    ("gold", "against_vote"),
)


class Posteriors:
    """Describes items as they were at the table's last review."""

    def __init__(self, fit: Fit, table: PublicationTable) -> None:
        self._fit = fit
        self._table = table

    def of(self, items: Ints, time: str) -> list[Posterior]:
        """Return the posteriors of those items that have one, in the order given."""
        is_held = self._table.frozen.held.marked.take(items)
        groups = [
            (some, self._messages(report, some, time)) for report, some in self._fit.item_reports(items[~is_held])
        ]
        if is_held.any():
            groups.append((items[is_held], self._frozen(items[is_held], time)))
        if len(groups) == 1:
            return groups[0][1]
        by_item = {
            item: posterior for some, made in groups for item, posterior in zip(some.tolist(), made, strict=True)
        }
        return [by_item[item] for item in items.tolist() if item in by_item]

    def _frozen(self, items: Ints, time: str) -> list[Posterior]:
        posteriors = self._table.frozen.posteriors(items)
        contexts, names = self._fit.graph.item_keys(items)
        revisions = self._table.revision.take(items).tolist()
        set_fields(posteriors, {"context": contexts, "item": names, "revision": revisions, "time": [time] * len(items)})
        untyped = [at for at, posterior in enumerate(posteriors) if posterior.type is None]  # frozen in format 2
        set_fields([posteriors[at] for at in untyped], {"type": self._types(items[untyped])})
        return posteriors

    def _types(self, items: Ints) -> list[str]:
        contexts = self._fit.graph.contexts
        of_profile = np.array([profile.label_type for profile in contexts.profiles], object)
        types: list[str] = of_profile.take(contexts.profile.take(self._fit.graph.items.context.take(items))).tolist()
        return types

    def _messages(self, report: Report, items: Ints, time: str) -> list[Posterior]:
        fit, table = self._fit, self._table
        contexts, names = fit.graph.item_keys(items)
        flags = fit.items.has_gold.take(items) + 2 * report.against_vote(items)
        numbers = (fit.items.labels(items), table.status.take(items), flags, table.revision.take(items))
        fields = report.posteriors(items) | {"type": self._types(items)}
        posteriors = [
            Posterior(
                context=context,
                item=item,
                label=label,
                n_labels=labels,
                status=STATUSES[status],
                flags=_FLAGS[flag],
                revision=revision,
                time=time,
            )
            for context, item, label, labels, status, flag, revision in zip(
                contexts, names, fields.pop("label"), *(column.tolist() for column in numbers), strict=True
            )
        ]
        set_fields(posteriors, fields)
        return posteriors
