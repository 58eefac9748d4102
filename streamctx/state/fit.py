"""All parameters: decides which bank each context belongs in, and moves it when its classes change."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from streamctx.arrays import NO_ROWS, Floats, Ints, distinct
from streamctx.config.model import ModelSettings
from streamctx.model.base import TrustRule
from streamctx.model.choice import choose
from streamctx.state.answers import Layout
from streamctx.state.bank import Bank
from streamctx.state.grades import grade
from streamctx.state.graph import GOLD, Graph
from streamctx.state.labels import Change, Labels
from streamctx.state.rows import Placement
from streamctx.state.trust import Trust

LISTED_CLASSES = 64
"""Posteriors list every class of a context that has at most this many."""


@dataclass(frozen=True)
class Absorbed:
    """What needs updating after the label table changed."""

    items: Ints  # whose votes, gold or class names changed
    new_pairs: Ints
    old_pairs: Ints  # that lost a share
    contexts: Ints  # whose sums changed


class Fit:
    """The label table, and the banks of parameters that are fitted to it."""

    def __init__(self, settings: ModelSettings, partitions: int) -> None:
        self.settings = settings
        self.graph = Graph(settings, partitions)
        self.labels = Labels(self.graph)
        self.places = Placement()
        self.banks: list[Bank] = []  # bank number b is at b - 1
        self.trust: dict[str, Trust] = {}  # by rule
        self.reach()

    def reach(self) -> None:
        """Give every node of the graph a place."""
        self.places.contexts.reach(len(self.graph.contexts))
        self.places.items.reach(self.graph.items.size)
        self.places.pairs.reach(self.graph.pairs.size)
        self.places.labels.reach(self.labels.size)

    def bank_of(self, context: int) -> Bank | None:
        """Return a context's bank, if it has any label."""
        number = self.places.contexts.bank[context]
        return self.banks[number - 1] if number else None

    def by_bank(self, nodes: Ints, contexts: Ints) -> Iterator[tuple[Bank, Ints]]:
        """Group nodes by the bank of their contexts, leaving out those that have none."""
        numbers = self.places.contexts.bank.take(contexts)
        for number, count in enumerate(np.bincount(numbers).tolist()):
            if number and count:
                yield self.banks[number - 1], nodes if count == len(nodes) else nodes[numbers == number]

    def items_by_bank(self, items: Ints) -> Iterator[tuple[Bank, Ints]]:
        """Group the items that have a posterior."""
        items = items[self.places.items.slot.take(items) > 0]
        return self.by_bank(items, self.graph.items.context.take(items))

    def highest(self, items: Ints, score: Callable[[Bank, Ints], Floats], limit: int) -> tuple[Ints, Floats]:
        """Return the items with a posterior that score highest, the highest first, and their scores."""
        groups = list(self.items_by_bank(items))
        items = np.concatenate([NO_ROWS, *(some for _, some in groups)])
        scores = np.concatenate([np.zeros(0), *(score(bank, some) for bank, some in groups)])
        best = np.argpartition(-scores, limit)[:limit] if limit < len(items) else np.arange(len(items))
        best = best[np.argsort(-scores[best], kind="stable")]
        return items[best], scores[best]

    def pairs_by_bank(self, pairs: Ints) -> Iterator[tuple[Bank, Ints]]:
        """Group the pairs that have parameters."""
        pairs = pairs[self.places.pairs.slot.take(pairs) > 0]
        return self.by_bank(pairs, self.graph.pairs.context.take(pairs))

    def grade(self) -> None:
        """Bring the grades of all pairs up to date."""
        stale = np.flatnonzero(self.places.items.regrade[: self.graph.items.size])
        self.places.items.regrade[stale] = False
        for bank, items in self.items_by_bank(stale):
            for batch in bank.batches(items) if bank.model.sizes.grade else ():
                grade(bank, batch)

    def gold_items(self) -> Ints:
        """Return the items that have both gold and labels, in order."""
        items = self.labels.item[self.labels.of_pair.members(self.graph.pairs_of_annotator.members(np.array([GOLD])))]
        items = items[(self.places.items.gold[items] > 0) & (self.places.items.labels[items] > 0)]
        return np.sort(items).astype(np.intp)

    def absorb(self, change: Change) -> Absorbed:
        """Undo what changed items had added, and count their labels as they now stand."""
        self.reach()
        moves: dict[tuple[int, int], list[int]] = {}
        renamed = []
        for context, former in change.layouts.items():
            layout, old = self.labels.answers.layout(context), int(self.places.contexts.bank[context])
            new = self._bank_number(layout)
            if old != new or (former.keys != layout.keys and self.banks[new - 1].dense):
                moves.setdefault((old, new), []).append(context)
            elif len(layout.keys) <= LISTED_CLASSES or _respelled(former, layout):
                renamed.append(context)
        for (old, new), moved in moves.items():
            self._move(np.array(moved), old, new)
        for context in change.layouts:
            classes = self.places.contexts.classes[context] = len(self.labels.answers.layout(context).keys)
            if (bank := self.bank_of(context)) and bank.model.form == "sparse":
                bank.contexts.frame[0, self.places.contexts.slot[context]] = classes

        whole = np.array([*renamed, *(context for moved in moves.values() for context in moved)], int)
        items = distinct(np.concatenate([change.items, self.graph.items.of_context.members(whole)]))
        contexts, old_pairs, new_pairs = self.graph.items.context[items], [NO_ROWS], [NO_ROWS]
        for bank, some in self.by_bank(items, contexts):
            old_pairs.append(bank.detach(some))
            new_pairs.append(bank.attach(some))
        return Absorbed(items, np.concatenate(new_pairs), np.concatenate(old_pairs), distinct(contexts))

    def _move(self, contexts: Ints, old: int, new: int) -> None:
        if old:
            self.banks[old - 1].close(contexts)
        if new:
            self.places.contexts.slot[contexts] = self.banks[new - 1].contexts.add(len(contexts))
            self.places.contexts.bank[contexts] = new
            self.places.contexts.labels_at_start[contexts] = -1

    def _bank_number(self, layout: Layout) -> int:
        if not layout.keys and not layout.dimensions:
            return 0
        model = choose(self.settings.model, len(layout.keys), layout.dimensions)
        for number, bank in enumerate(self.banks, 1):
            if bank.model is model:
                return number
        trust, by_vote = self.trust_of(model.trust_rule), self.settings.model == "vote"
        self.banks.append(Bank(len(self.banks) + 1, model, self.labels, self.places, trust, by_vote=by_vote))
        return len(self.banks)

    def trust_of(self, rule: TrustRule) -> Trust:
        """Return the table of trust that follows a rule."""
        if rule.name not in self.trust:
            self.trust[rule.name] = Trust(rule, shared=self.settings.share_trust)
        return self.trust[rule.name]

    @property
    def nbytes(self) -> int:
        """The memory in use."""
        parts = (*vars(self.places).values(), *self.banks, *self.trust.values())
        return self.graph.nbytes + self.labels.nbytes + sum(part.nbytes for part in parts)


def _respelled(former: Layout, layout: Layout) -> bool:
    names = dict(zip(layout.keys, layout.names, strict=True))
    return any(names.get(key, name) != name for key, name in zip(former.keys, former.names, strict=True))
