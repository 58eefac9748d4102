"""Finding items by their state, and turning them into posterior messages."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from streamctx.core.columns.arrays import Bools, Floats, Ints, highest_first
from streamctx.core.columns.grouping import is_among
from streamctx.core.columns.searching import scan
from streamctx.core.messages import Posterior
from streamctx.engine.fit.fit import Fit
from streamctx.engine.publish.decisions import STATUSES
from streamctx.engine.publish.fields import set_fields
from streamctx.engine.publish.publishing import Publisher
from streamctx.inference.protocols import Report

_FLAGS: tuple[tuple[Literal["gold", "against_vote"], ...], ...] = (
    (),
    ("gold",),
    ("against_vote",),
    ("gold", "against_vote"),
)


@dataclass(frozen=True, kw_only=True)
class ItemFilter:
    """What an item must have to be listed, where it is given."""

    status: str | None = None
    flag: str | None = None
    search: str | None = None
    closed: bool | None = None  # of its context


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

    def by_doubt(self, items: Ints, start: tuple[float, int] | None, limit: int) -> tuple[Ints, Floats]:
        """Return the least certain items and their doubts, from a doubt and an item's number on."""
        items = np.sort(items)
        doubt, live = np.zeros(len(items)), np.flatnonzero(self._fit.is_present(items))
        for report, at in self._fit.reports(self._fit.graph.items.context.take(items[live])):
            doubt[live[at]] = report.doubt(items[live[at]])
        if start is not None:
            is_later = (doubt < start[0]) | ((doubt == start[0]) & (items >= start[1]))
            items, doubt = items[is_later], doubt[is_later]
        at = highest_first(doubt, limit)
        return items[at], doubt[at]

    def passing(self, items: Ints, wanted: ItemFilter) -> Ints:
        """Return the items that have a posterior and pass a filter."""
        items = items[self._publisher.has_posterior(items)]
        if wanted.status is not None:
            items = items[np.array([wanted.status == name for name in STATUSES])[self._publisher.status[items]]]
        if wanted.closed is not None:
            items = items[self._publisher.frozen.is_closed(items) == wanted.closed]
        if wanted.flag is not None:
            items = items[self._has_flag(items, wanted.flag)]
        return items if wanted.search is None else items[self._fit.labels.are_found(items, wanted.search)]

    def scan(self, contexts: Ints | None, start: int, enough: int, wanted: ItemFilter) -> Ints:
        """Do `passing` on the items from number `start` on, of some contexts or of all, until `enough` are found."""
        items = self._fit.graph.items

        def keep(some: Ints) -> Ints:
            return self.passing(some if contexts is None else some[is_among(items.context[some], contexts)], wanted)

        return scan(items.size, keep, start, enough)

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
