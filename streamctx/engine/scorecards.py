"""Annotators' scorecards."""

from collections.abc import Collection

import numpy as np

from streamctx.arrays import NO_ROWS, Array, Bools, Floats, Ints, distinct, get, totals
from streamctx.engine import verdicts
from streamctx.engine.duplicates import Duplicates
from streamctx.engine.scheduler import Scheduler
from streamctx.engine.shown import Shown
from streamctx.engine.tallies import (
    DUPLICATE,
    GOLD_GRADED,
    GOLD_RIGHT,
    GRADED,
    LABELS,
    ON_GOLD,
    SKIPS,
    TALLY,
    accuracy,
    checked_tallies,
    pair_tallies,
)
from streamctx.events import partition_of
from streamctx.messages import AnnotatorCard, AnnotatorFlag
from streamctx.model.real import Real
from streamctx.state.bank import Bank
from streamctx.state.graph import GOLD, NO_CONTEXT

_COUNTS = [LABELS, SKIPS, ON_GOLD, GOLD_RIGHT]  # a card is published again when any of them changes
_DIGEST_BASE = 1_000_003


class Scorecards:
    """Describes annotators, in each of their contexts and over all of them."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.duplicates = Duplicates(scheduler.fit)
        self._remote: dict[int, tuple[Ints, Floats]] = {}  # by partition held elsewhere: annotators and their tallies
        self._scheduler, self._fit, self._graph = scheduler, scheduler.fit, scheduler.fit.graph
        self._pairs, self._annotators = Shown(), Shown()

    def pair_tallies(self, pairs: Ints) -> Floats:
        """Return the pairs' tallies. Being a near-copy goes with the annotator, to all of their pairs here."""
        tally = pair_tallies(self._fit, pairs)
        tally[DUPLICATE] = self.duplicates.flagged()[self._graph.pairs.name[pairs]]
        return tally

    def look_for_duplicates(self, *, quickly: bool) -> None:
        """Bring the `duplicate` flags up to date or, `quickly`, nearer to that."""
        if len(annotators := self.duplicates.update(quickly=quickly)):
            pairs = self._graph.pairs_of_annotator.members(annotators)
            self.touch(pairs, annotators)
            self._scheduler.touched_partitions.update(self._graph.partition[self._graph.pairs.context[pairs]].tolist())

    def tallies(self, annotators: Ints) -> Floats:
        """Return the annotators' tallies over all contexts, here and elsewhere."""
        pairs, owner = self._graph.pairs_of_annotator.grouped(annotators)
        return totals(self.pair_tallies(pairs), owner, len(annotators)) + self._elsewhere()[:, annotators]

    def _elsewhere(self) -> Floats:
        elsewhere = np.zeros((TALLY, len(self._graph.annotators)))
        for known, tally in self._remote.values():
            elsewhere[:, known] += tally
        return elsewhere

    def of_partition(self, contexts: Ints) -> tuple[Ints, Floats]:
        """Return the annotators of some contexts, and their tallies there."""
        pairs = self._graph.pairs.of_context.members(contexts)
        pairs = pairs[self._graph.pairs.name[pairs] != GOLD]
        annotators = distinct(self._graph.pairs.name[pairs])
        owner = annotators.searchsorted(self._graph.pairs.name[pairs])
        return annotators, totals(self.pair_tallies(pairs), owner, len(annotators))

    def replace_remote(self, partition: int, annotators: Ints, tally: Floats) -> None:
        """Count the tallies of a partition that is held elsewhere, in place of its earlier ones."""
        self._remote[partition] = annotators, tally
        self.touch(NO_ROWS, annotators)

    def trust(self) -> Floats:
        """Return every annotator's trust as one number from 0 to 1; 0.5 where nothing is known."""
        evidence = np.full((2, len(self._graph.annotators)), 1e-9)
        for trust in self._fit.trust.values():
            weights = np.array(trust.rule.evidence(trust.prior[:, : trust.size], trust.value[:, : trust.size]))
            evidence += totals(weights, trust.annotator[: trust.size], evidence.shape[1])
        share: Floats = evidence[0] / evidence.sum(axis=0)
        if self._fit.settings.model != "robust" or not self._scheduler.gold_layer.has_gold:
            return share
        pairs = self._graph.pairs
        tally = totals(checked_tallies(self._fit, np.arange(pairs.size)), pairs.name[: pairs.size], len(share))
        return verdicts.tested_trust(share, tally + self._elsewhere())

    def overall(self, annotators: Ints, time: str) -> list[AnnotatorCard]:
        """Return the annotators' cards over all contexts."""
        tally = self.tallies(annotators)
        cards = self._cards(annotators, np.full(len(annotators), NO_CONTEXT), tally, time)
        graded = np.flatnonzero(tally[GRADED])
        for place, estimate in zip(graded, verdicts.estimates(verdicts.overall_beta(tally[:, graded])), strict=True):
            cards[place].accuracy = estimate
        return cards

    def by_context(self, pairs: Ints, time: str) -> list[AnnotatorCard]:
        """Return the pairs' cards."""
        contexts = self._graph.pairs.context[pairs]
        cards = self._cards(self._graph.pairs.name[pairs], contexts, self.pair_tallies(pairs), time)
        fitted = np.flatnonzero(self._fit.places.pairs.slot[pairs])
        for bank, at in self._fit.by_bank(fitted, contexts[fitted]):
            describe = _describe_real if bank.model.form == "real" else _describe_classes
            describe(bank, pairs[at], [cards[place] for place in at.tolist()])
        return cards

    def _cards(self, annotators: Ints, contexts: Ints, tally: Floats, time: str) -> list[AnnotatorCard]:
        counts = tally[[LABELS, SKIPS, ON_GOLD]].astype(int)
        columns = (annotators, contexts, self.trust()[annotators].round(4), *counts)
        cards = [
            AnnotatorCard(
                annotator=self._graph.annotators.names[annotator],
                context=self._graph.contexts.names[context] or None,
                trust=trust,
                n_labels=labels,
                n_skips=skips,
                n_gold=on_gold,
                flags=(),
                time=time,
            )
            for annotator, context, trust, labels, skips, on_gold in zip(*(c.tolist() for c in columns), strict=True)
        ]
        for flag, flagged in self._flags(annotators, contexts, tally).items():
            for place in np.flatnonzero(flagged):
                cards[place].flags += (flag,)
        tested = np.flatnonzero(tally[GOLD_GRADED])
        for place, estimate in zip(tested, verdicts.gold_estimates(tally[:, tested]), strict=True):
            cards[place].gold_accuracy = estimate
        return cards

    def _flags(self, annotators: Ints, contexts: Ints, tally: Floats) -> dict[AnnotatorFlag, Bools]:
        flags = verdicts.flags(tally)
        flags["excluded"] = np.zeros(len(annotators), bool)
        if self._fit.labels.exclusions:
            flags["excluded"][:] = list(map(self._fit.labels.is_excluded, contexts.tolist(), annotators.tolist()))
        return flags

    def touch(self, pairs: Ints, annotators: Ints) -> None:
        """Note cards that may have changed."""
        self._pairs.reach(self._graph.pairs.size)
        self._annotators.reach(len(self._graph.annotators))
        pairs = pairs[self._graph.pairs.name[pairs] != GOLD]
        self._pairs.mark(pairs)
        self._annotators.mark(np.concatenate([annotators[annotators != GOLD], self._graph.pairs.name[pairs]]))

    def changed(self, limit: int, owned: Collection[int], time: str) -> list[AnnotatorCard]:
        """Return at most `limit` cards that have moved since they were last returned, overall ones first."""
        graph = self._graph
        self.look_for_duplicates(quickly=True)
        self.touch(self._scheduler.updated_pairs.drain(), NO_ROWS)
        if not (self._annotators or self._pairs):
            return []
        waiting, trust = self._annotators.drain(), self.trust()
        waiting = waiting[[partition_of(name, graph.partitions) in owned for name in graph.annotators.at(waiting)]]
        self._annotators.mark(waiting)
        cards: list[AnnotatorCard] = []
        for shown, overall in ((self._annotators, True), (self._pairs, False)):
            for _ in range(8):  # most waiting cards have not moved, so look at more than can be returned
                nodes = shown.next(limit - len(cards))
                nodes = nodes[~self.duplicates.unknown(nodes if overall else graph.pairs.name[nodes])]
                if not len(nodes):
                    break
                annotators = nodes if overall else graph.pairs.name[nodes]
                contexts = np.full(len(nodes), NO_CONTEXT) if overall else graph.pairs.context[nodes]
                tally = self.tallies(nodes) if overall else self.pair_tallies(nodes)
                exact = _digest([*tally[_COUNTS], *self._flags(annotators, contexts, tally).values()])
                beta = verdicts.overall_beta(tally)
                moved = shown.moved(nodes, exact, np.array([trust[annotators], beta[0] / beta.sum(axis=0)]))
                if len(moved):
                    cards += self.overall(moved, time) if overall else self.by_context(moved, time)
        return cards

    @property
    def waiting(self) -> bool:
        """Whether `changed` has left cards to look at."""
        return bool(self._annotators or self._pairs or self.duplicates.due.any())


def _digest(rows: list[Array]) -> Ints:
    """Mix rows of whole numbers into one number for each column."""
    digest = np.zeros(len(rows[0]), np.int64)
    for row in rows:
        digest = digest * _DIGEST_BASE + row.astype(np.int64)
    return digest


def _describe_classes(bank: Bank, pairs: Ints, cards: list[AnnotatorCard]) -> None:
    overall, by_class = accuracy(bank, pairs)
    classes, contexts = map(verdicts.estimates, by_class.swapaxes(0, 1)), bank.graph.pairs.context[pairs].tolist()
    for card, context, estimate, *expertise in zip(cards, contexts, verdicts.estimates(overall), *classes, strict=True):
        card.accuracy = estimate
        card.expertise = dict(zip(bank.labels.answers.layout(context).names, expertise, strict=False)) or None


def _describe_real(bank: Bank, pairs: Ints, cards: list[AnnotatorCard]) -> None:
    assert isinstance(bank.model, Real)
    contexts = bank.graph.pairs.context[pairs]
    table = get(bank.cells.table, bank.places.pairs.slot[pairs])
    bias, noise = bank.model.bias_and_noise(table, bank.context_inputs(bank.places.contexts.slot[contexts]))
    for card, context, offset, spread in zip(cards, contexts.tolist(), bias.T.tolist(), noise.T.tolist(), strict=True):
        card.bias, card.noise = (
            (offset[0], spread[0]) if bank.graph.settings[context].type == "scalar" else (offset, spread)
        )
