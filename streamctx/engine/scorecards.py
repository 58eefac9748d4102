"""Annotators' scorecards."""

from collections.abc import Collection
from typing import Literal

import numpy as np
from scipy.special import betaincinv

from streamctx.arrays import Floats, Ints, distinct, get, totals
from streamctx.engine.queue import Flags
from streamctx.engine.scheduler import Scheduler
from streamctx.events import partition_of
from streamctx.messages import AnnotatorCard, Estimate
from streamctx.model.dense import DenseModel
from streamctx.model.real import Real
from streamctx.model.sparse import Sparse
from streamctx.state.bank import Bank, pieces
from streamctx.state.graph import GOLD, NO_CONTEXT
from streamctx.state.tables import column

# A tally is a column of sums that add up over an annotator's pairs, and so over instances.
LABELS, SKIPS, GRADED, RIGHT, COMPARED, LEAD, USUAL_LEAD, LEAD_VARIANCE = range(8)
TALLY = 8

_INTERVAL = np.array([0.05, 0.95])
_PRIOR_LABELS = 6  # what the prior adds to an annotator's labels, for the width of the overall interval
_FEWEST_TO_FLAG = 20
_NOTICEABLE = 0.02


def class_balance(bank: Bank, contexts: Ints) -> Floats:
    """Return the share of each class in dense contexts."""
    counts = 1 + get(bank.contexts.item_sums[: bank.model.sizes.cells], bank.places.contexts.slot[contexts])
    balance: Floats = counts / counts.sum(axis=0)
    return balance


def _accuracy(bank: Bank, pairs: Ints) -> tuple[Floats, Floats]:
    """Return Beta parameters of categorical pairs' accuracy: overall (2, n), and by true class (2, classes, n)."""
    model, inputs = bank.model, bank.pair_inputs(pairs)
    if isinstance(model, Sparse):
        return model.accuracy(*inputs), np.zeros((2, 0, len(pairs)))
    assert isinstance(model, DenseModel)
    confusion, balance = model.confusion(*inputs), class_balance(bank, bank.graph.pairs.context[pairs])
    right, weight = np.einsum("mmn->mn", confusion), confusion.sum(axis=1)
    share = right / weight
    mean, variance = (balance * share).sum(axis=0), (balance**2 * share * (1 - share) / (weight + 1)).sum(axis=0)
    return np.array([mean, 1 - mean]) * (mean * (1 - mean) / variance - 1), np.array([right, weight - right])


def _leads(bank: Bank, pairs: Ints) -> Floats:
    """Return the last four rows of categorical pairs' tallies: by how much they beat chance in agreeing with others."""
    contexts = bank.graph.pairs.context[pairs]
    count, agreed, squares = get(bank.cells.agreement, bank.cell_rows(bank.places.pairs.slot[pairs]))
    all_count, all_agreed = get(bank.contexts.agreement, bank.places.contexts.slot[contexts])
    compared = np.maximum(all_count.sum(axis=0), 1)
    chance = all_count / compared if bank.dense else 1 / bank.places.contexts.classes[None, contexts]
    usual = np.maximum((all_agreed - all_count * chance).sum(axis=0) / compared, 0)
    parts = (count, agreed - count * chance, count * usual, squares - 2 * chance * agreed + count * chance**2)
    return np.array([part.sum(axis=0) for part in parts])


def verdicts(tally: Floats) -> Ints:
    """Return 1 for a spammer, 2 for an inverter and 0 for the rest, which includes those too little known.

    An annotator's lead over chance is set against the lead that is usual in their contexts.
    """
    lead, usual, doubt = tally[LEAD], tally[USUAL_LEAD], np.sqrt(np.maximum(tally[LEAD_VARIANCE], 0))
    known = (tally[COMPARED] > _FEWEST_TO_FLAG - 0.5) & (usual > 0.01 * tally[COMPARED])
    inverted = (lead + 3 * doubt < 0) & (lead < -usual / 8)
    spam = (lead + 1.645 * doubt < usual / 2) & (lead < usual / 4)
    return np.where(known & inverted, 2, known & spam)


def _estimates(beta: Floats) -> list[Estimate]:
    low, high = betaincinv(beta[0], beta[1], _INTERVAL[:, None]).round(4).tolist()
    return list(map(Estimate, (beta[0] / beta.sum(axis=0)).round(4).tolist(), low, high))


class Shown(Flags):
    """Cards that may have changed, and what their last publication said."""

    def __init__(self) -> None:
        super().__init__()
        self.exact = column(np.int32)  # a digest of the counts and flags; 0 if never published
        self.measures = column(np.float32, 2)
        self._turn = -1

    def next(self, limit: int) -> Ints:
        """Return waiting nodes, going round, so that busy cards cannot keep the others waiting."""
        waiting = self.peek()
        nodes = np.roll(waiting, -int(waiting.searchsorted(self._turn, "right")))[:limit]
        self._turn = int(nodes[-1]) if len(nodes) else self._turn
        return nodes

    def moved(self, nodes: Ints, exact: Ints, measures: Floats) -> Ints:
        """Return the nodes whose cards differ noticeably from the last ones, and record them as published."""
        digest = (exact % (2**31 - 1) + 1).astype(np.int32)
        moved = (digest != self.exact[nodes]) | (np.abs(measures - self.measures[:, nodes]).max(axis=0) > _NOTICEABLE)
        self.exact[nodes[moved]], self.measures[:, nodes[moved]] = digest[moved], measures[:, moved]
        self.waiting[nodes] = False
        turn: Ints = nodes[moved]
        return turn


class Scorecards:
    """Describes annotators, in each of their contexts and over all of them."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.remote: dict[int, tuple[Ints, Floats]] = {}  # by partition held elsewhere: annotators and their tallies
        self._scheduler, self._fit, self._graph = scheduler, scheduler.fit, scheduler.fit.graph
        self._pairs, self._annotators = Shown(), Shown()

    def pair_tallies(self, pairs: Ints) -> Floats:
        """Return the pairs' tallies."""
        tally = np.zeros((TALLY, len(pairs)))
        tally[SKIPS], _, tally[LABELS] = self._fit.labels.pairs.counts[:, pairs]
        fitted = np.flatnonzero(self._fit.places.pairs.slot[pairs])
        for bank, places in self._fit.by_bank(fitted, self._graph.pairs.context[pairs[fitted]]):
            for at in pieces(places, bank.model.sizes.cells**2) if bank.model.form != "real" else ():
                beta, _ = _accuracy(bank, pairs[at])
                tally[GRADED, at] = tally[LABELS, at]
                tally[RIGHT, at] = tally[LABELS, at] * beta[0] / beta.sum(axis=0)
                tally[COMPARED:, at] = _leads(bank, pairs[at])
        return tally

    def tallies(self, annotators: Ints) -> Floats:
        """Return the annotators' tallies over all contexts, here and elsewhere."""
        pairs, owner = self._graph.pairs_of_annotator.grouped(annotators)
        elsewhere = np.zeros((TALLY, len(self._graph.annotators)))
        for known, tally in self.remote.values():
            elsewhere[:, known] += tally
        return totals(self.pair_tallies(pairs), owner, len(annotators)) + elsewhere[:, annotators]

    def trust(self) -> Floats:
        """Return every annotator's trust as one number from 0 to 1; 0.5 where nothing is known."""
        evidence = np.full((2, len(self._graph.annotators)), 1e-9)
        for trust in self._fit.trust.values():
            weights = np.array(trust.rule.evidence(trust.prior[:, : trust.size], trust.value[:, : trust.size]))
            evidence += totals(weights, trust.annotator[: trust.size], evidence.shape[1])
        share: Floats = evidence[0] / evidence.sum(axis=0)
        return share

    def overall(self, annotators: Ints, time: str) -> list[AnnotatorCard]:
        """Return the annotators' cards over all contexts."""
        tally = self.tallies(annotators)
        cards = self._cards(annotators, np.full(len(annotators), NO_CONTEXT), tally, time)
        graded = np.flatnonzero(tally[GRADED])
        mean = tally[RIGHT, graded] / tally[GRADED, graded]
        beta = np.array([mean, 1 - mean]) * (tally[GRADED, graded] + _PRIOR_LABELS)
        for place, estimate in zip(graded.tolist(), _estimates(beta), strict=True):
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
        columns = (annotators, contexts, self.trust()[annotators].round(4), *tally[:2].astype(int), verdicts(tally))
        cards = []
        for annotator, context, trust, labels, skips, verdict in zip(*(c.tolist() for c in columns), strict=True):
            flags: list[Literal["spam", "inverted", "excluded"]] = []
            if verdict:
                flags.append("spam" if verdict == 1 else "inverted")
            if self._fit.labels.exclusions and self._fit.labels.is_excluded(context, annotator):
                flags.append("excluded")
            name, where = self._graph.annotators.names[annotator], self._graph.contexts.names[context] or None
            cards.append(
                AnnotatorCard(
                    annotator=name,
                    context=where,
                    trust=trust,
                    n_labels=labels,
                    n_skips=skips,
                    flags=tuple(flags),
                    time=time,
                )
            )
        return cards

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
        updated = self._scheduler.updated_pairs.drain()
        self.touch(updated, updated[:0])
        if not (self._annotators or self._pairs):
            return []
        waiting, trust = self._annotators.drain(), self.trust()
        waiting = waiting[[partition_of(name, graph.partitions) in owned for name in graph.annotators.at(waiting)]]
        self._annotators.mark(waiting)
        cards: list[AnnotatorCard] = []
        for shown, overall in ((self._annotators, True), (self._pairs, False)):
            for _ in range(8):  # most waiting cards have not moved, so look at more than can be returned
                if not len(nodes := shown.next(limit - len(cards))):
                    break
                annotators = nodes if overall else graph.pairs.name[nodes]
                tally = self.tallies(nodes) if overall else self.pair_tallies(nodes)
                excluded = self._excluded(nodes) if overall else self._fit.labels.pairs.excluded[nodes]
                exact = (tally[LABELS] * 1009 + tally[SKIPS]).astype(np.int64) * 8 + 2 * verdicts(tally) + excluded
                measures = np.array([trust[annotators], tally[RIGHT] / np.maximum(tally[GRADED], 1)])
                moved = shown.moved(nodes, exact, measures)
                cards += self.overall(moved, time) if overall else self.by_context(moved, time)
        return cards

    def _excluded(self, annotators: Ints) -> Ints:
        return np.array([self._fit.labels.is_excluded(NO_CONTEXT, annotator) for annotator in annotators.tolist()], int)

    def of_partition(self, contexts: Ints) -> tuple[Ints, Floats]:
        """Return the annotators of some contexts, and their tallies there."""
        pairs = self._graph.pairs.of_context.members(contexts)
        pairs = pairs[self._graph.pairs.name[pairs] != GOLD]
        annotators = distinct(self._graph.pairs.name[pairs])
        owner = annotators.searchsorted(self._graph.pairs.name[pairs])
        return annotators, totals(self.pair_tallies(pairs), owner, len(annotators))


def _describe_classes(bank: Bank, pairs: Ints, cards: list[AnnotatorCard]) -> None:
    overall, by_class = _accuracy(bank, pairs)
    classes, contexts = list(map(_estimates, by_class.swapaxes(0, 1))), bank.graph.pairs.context[pairs].tolist()
    for card, context, estimate, *expertise in zip(cards, contexts, _estimates(overall), *classes, strict=True):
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
