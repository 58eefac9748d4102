"""Measure an engine's state, for metrics and summaries."""

from dataclasses import asdict, dataclass

import numpy as np

from streamctx.core.columns.arrays import Bools, Floats, Ints, largest
from streamctx.core.columns.grouping import distinct
from streamctx.engine.cards.scorecards import Scorecards, Subjects
from streamctx.engine.fit.fit import Fit
from streamctx.engine.fit.readings import Outcome
from streamctx.engine.status.decisions import STATUSES
from streamctx.engine.status.publication_table import PublicationTable
from streamctx.inference.protocols import CommonestResults
from streamctx.store.cold import Mark
from streamctx.store.graph import GOLD

_COLLAPSE_ITEMS = 50  # a context has collapsed if it has at least this many items,
_COLLAPSE_SHARE = 0.98  # at least this share of them have one result,
_COLLAPSE_VOTES = 0.75  # and less than this share of its labels give that result


@dataclass(frozen=True)
class Counts:
    """The size of an engine's state."""

    labels: int
    skips: int
    ignored: int
    predictions: int
    items: int
    contexts: int  # that have labels
    annotators: int


@dataclass(frozen=True)
class EngineStats(Counts):
    """The size and convergence of an engine's state."""

    dirty: dict[str, int]  # by kind of node
    largest_residual: float
    state_bytes: int
    statuses: dict[str, int]
    flagged: dict[str, int]
    with_a_flag: int
    trust: Floats  # by annotator in memory


@dataclass(frozen=True)
class Collapse:
    """A context that gives nearly all of its items to one class, although its labels do not."""

    context: str
    label: str
    item_share: float
    vote_share: float


class Stats:
    def __init__(self, fit: Fit, table: PublicationTable, scorecards: Scorecards) -> None:
        self._fit, self._table, self._scorecards = fit, table, scorecards

    def counts(self) -> Counts:
        standing = self._fit.pairs.standing.sum(axis=1, where=self._fit.graph.pairs.annotator != GOLD)
        standing = (standing + self._fit.cold.standing.sum(axis=1)).tolist()
        labels = int(self._fit.contexts.labels.sum())
        return Counts(
            labels=labels,
            skips=standing[Outcome.SKIP],
            ignored=standing[Outcome.UNREADABLE] + standing[Outcome.READABLE] - labels,
            predictions=standing[Outcome.PREDICTION],
            items=int(self._fit.contexts.items.sum()),
            contexts=int(np.count_nonzero(self._fit.contexts.standing)),
            annotators=self._fit.graph.annotators.size - 1 + int(self._fit.cold.overall_cards.sum()),
        )

    def engine(self) -> EngineStats:
        """Measure the whole state. This takes time in proportion to what is in memory."""
        self._table.review()
        self._scorecards.look_for_copies()
        annotators, backlog = np.arange(1, self._fit.graph.annotators.size), self._fit.backlog()
        flags = self._scorecards.flags(Subjects(annotators))
        statuses = self._table.status[: self._table.size][self._table.has_posterior(np.arange(self._table.size))]
        return EngineStats(
            **asdict(self.counts()),
            dirty={
                "item": len(backlog.items),
                "pair": len(backlog.pairs),
                "context": len(distinct(backlog.contexts)),
                "annotator": len(distinct(backlog.annotators)),
            },
            largest_residual=self._fit.largest_residual(),
            state_bytes=self._fit.nbytes,
            statuses={name: self._with_cold(statuses == code, name) for code, name in enumerate(STATUSES)},
            flagged={flag: self._with_cold(flagged, flag) for flag, flagged in flags.items()},
            with_a_flag=self._with_cold(np.any(list(flags.values()), axis=0), "flagged"),
            trust=self._scorecards.tallies.trust(annotators),
        )

    def _with_cold(self, in_memory: Bools, mark: str) -> int:
        """Count some nodes in memory, and the cold ones that have a mark."""
        return int(np.count_nonzero(in_memory) + self._fit.cold.with_mark(Mark[mark.upper()]).sum())

    def contexts(self, limit: int) -> dict[str, dict[str, float]]:
        """Return measures of size and convergence, each by context, for the contexts that have most labels."""
        graph, backlog = self._fit.graph, self._fit.backlog()
        contexts = 1 + np.argsort(-self._fit.contexts.labels[1 : graph.contexts.size], kind="stable")[:limit]
        of_waiting = graph.items.context[backlog.items]
        results = self._commonest_results(contexts)
        measures = {
            "labels": self._fit.contexts.labels[contexts],
            "items": self._fit.contexts.items[contexts],
            "dirty_items": np.bincount(of_waiting, minlength=graph.contexts.size)[contexts],
            "largest_residual": largest(backlog.residuals.astype(float), of_waiting, graph.contexts.size)[contexts],
            "top_class_ratio": results.item_share,
            "top_vote_ratio": results.vote_share,
        }
        names = graph.contexts.names.at(contexts)
        return {measure: dict(zip(names, values.tolist(), strict=True)) for measure, values in measures.items()}

    def collapses(self) -> list[Collapse]:
        """Return the contexts whose results are nearly all one class, although their labels are not."""
        contexts = np.flatnonzero(self._fit.contexts.items >= _COLLAPSE_ITEMS)
        label, item_share, vote_share = self._commonest_results(contexts)
        names = self._fit.graph.contexts.names.at(contexts)
        collapsed = np.flatnonzero((item_share >= _COLLAPSE_SHARE) & (vote_share < _COLLAPSE_VOTES)).tolist()
        return [Collapse(names[at], label[at], float(item_share[at]), float(vote_share[at])) for at in collapsed]

    def _commonest_results(self, contexts: Ints) -> CommonestResults:
        self._fit.refresh()
        label, item_share, vote_share = np.full(len(contexts), "", object), *np.zeros((2, len(contexts)))
        for report, at in self._fit.reports(contexts):
            label[at], item_share[at], vote_share[at] = report.commonest_results(contexts[at])
        return CommonestResults(label.tolist(), item_share, vote_share)
