"""Finding items by their state, and turning them into posterior messages."""

from typing import Literal

import numpy as np

from streamctx.columns.arrays import Bools, Ints, highest_first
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
        is_held = self._publisher.frozen.held.marked.take(items)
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
        posteriors = self._publisher.frozen.posteriors(items)
        contexts, names = self._fit.graph.item_keys(items)
        revisions = self._publisher.revision.take(items).tolist()
        set_fields(posteriors, {"context": contexts, "item": names, "revision": revisions, "time": [time] * len(items)})
        return posteriors

    def by_score(self, items: Ints, limit: int) -> Ints:
        """Return the items that have the highest scores, the highest first."""
        frozen, scores = self._publisher.frozen, np.full(len(items), np.nan)
        is_held = frozen.held.marked.take(items)
        scores[is_held] = list(map(_score, frozen.posteriors(items[is_held])))
        live = np.flatnonzero(~is_held)
        for report, at in self._fit.reports(self._fit.graph.items.context.take(items[live])):
            scores[live[at]] = report.scores(items[live[at]])
        has_score = ~np.isnan(scores)
        highest: Ints = items[has_score].take(highest_first(scores[has_score], limit))
        return highest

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
        items = items[self._publisher.has_posterior(items)]
        if status is not None:
            items = items[np.array([status == name for name in STATUSES])[self._publisher.status[items]]]
        return items if flag is None else items[self._has_flag(items, flag)]

    def _has_flag(self, items: Ints, flag: str) -> Bools:
        flagged: Bools = self._fit.items.has_gold[items] & (flag == "gold")
        is_held = self._publisher.frozen.held.marked.take(items)
        flagged[is_held] = [flag in posterior.flags for posterior in self._publisher.frozen.posteriors(items[is_held])]
        if flag == "against_vote":
            live = np.flatnonzero(~is_held)
            for report, at in self._fit.reports(self._fit.graph.items.context[items[live]]):
                flagged[live[at]] = report.against_vote(items[live[at]])
        return flagged


def _score(posterior: Posterior) -> float:
    """Return what `Report.scores` gave when a posterior was frozen."""
    if isinstance(posterior.label, float):
        return posterior.label
    return np.nan if posterior.mean is None else posterior.mean
