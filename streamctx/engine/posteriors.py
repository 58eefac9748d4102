"""Finding items by their state, and turning them into posterior messages."""

from typing import Literal

import numpy as np

from streamctx.columns.arrays import Bools, Ints
from streamctx.engine.decisions import STATUSES
from streamctx.engine.fields import set_fields
from streamctx.engine.fit import Fit
from streamctx.engine.publishing import Publisher
from streamctx.families.protocols import Report
from streamctx.messages import Posterior

_FLAGS: tuple[tuple[Literal["gold", "against_vote"], ...], ...] = (
    (),
    ("gold",),
    ("against_vote",),
    ("gold", "against_vote"),
)


class Posteriors:
    """Describes items as they were at the publisher's last review."""

    def __init__(self, fit: Fit, publisher: Publisher) -> None:
        self._fit = fit
        self._publisher = publisher

    def of(self, items: Ints, time: str) -> list[Posterior]:
        """Return the posteriors of those items that have one, in the order given."""
        groups = list(self._fit.item_reports(items))
        made = [posterior for report, some in groups for posterior in self._messages(report, some, time)]
        if len(groups) < 2:
            return made
        by_item = dict(zip(np.concatenate([some for _, some in groups]).tolist(), made, strict=True))
        return [by_item[item] for item in items.tolist() if item in by_item]

    def _messages(self, report: Report, items: Ints, time: str) -> list[Posterior]:
        fit, publisher = self._fit, self._publisher
        contexts, names = fit.graph.item_keys(items)
        flags = fit.items.has_gold.take(items) + 2 * report.against_vote(items)
        numbers = (fit.items.labels(items), publisher.status.take(items), flags, publisher.revision.take(items))
        fields = report.posteriors(items)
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

    def passing(self, items: Ints, status: str | None, flag: str | None) -> Ints:
        """Return the items that have a posterior with this status and flag, where they are given."""
        items = items[self._fit.is_present(items)]
        if status is not None:
            items = items[np.array([status == name for name in STATUSES])[self._publisher.status[items]]]
        return items if flag is None else items[self._has_flag(items, flag)]

    def _has_flag(self, items: Ints, flag: str) -> Bools:
        flagged: Bools = self._fit.items.has_gold[items] & (flag == "gold")
        if flag == "against_vote":
            for report, at in self._fit.reports(self._fit.graph.items.context[items]):
                flagged[at] = report.against_vote(items[at])
        return flagged
