"""The sweep scheduler: updates only the nodes that a change can have moved.

Every node's dependants read the value that it last propagated. It propagates again when it has drifted past a
threshold since then, and an item is updated when the drift that has reached it could move a probability by a
good part of the tolerance.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from streamctx.arrays import NO_ROWS, Array, Bools, Floats, Ints, distinct, get
from streamctx.engine import updates
from streamctx.engine.gold_layer import GoldLayer
from streamctx.engine.queue import Flags, Queue, fair
from streamctx.state.bank import Bank, pieces
from streamctx.state.fit import Absorbed, Fit
from streamctx.state.graph import GOLD

# The tolerance is spent on two things: drift that has reached an item, and drift held back in the nodes it reads.
_ITEM_PART = 0.55
_HELD_PART = 0.65
_PRIOR_PART = 0.7  # of what a table may hold back, since two priors feed it

CALIBRATION_BAND = 3
"""A context's correlation and temperature stay put within this many tolerances of their estimates.

That is far inside their own uncertainty, and any change of them moves every item of the context.
"""

_REFLEXIVE_STEPS = 2  # a sweep: they cost less than the items, and converge more slowly
_PAIR_COST = 4  # of refreshing a pair, in labels visited


@dataclass
class SweepReport:
    """Item updates and label flips since the sweep before, those made for new labels included."""

    items: int = 0
    flips: int = 0


class Scheduler:
    """Keeps a `Fit` moving toward its fixed point."""

    def __init__(self, fit: Fit) -> None:
        self.fit = fit
        self.tolerance = fit.settings.tolerance
        self.gold_layer = GoldLayer(fit)
        self.dirty_pairs = Flags()  # whose statistics or prior changed
        self.dirty_contexts = Flags()  # whose sums changed
        self.items = Queue()
        self.tables = Queue()  # pairs whose drift has yet to reach their items
        self.balances = Queue()  # contexts, likewise
        self.challenges = Queue()  # contexts whose drift has yet to reach their pairs
        self.trusts = Queue()  # annotators, likewise
        self.updated_items = Flags()  # these four are for others to drain
        self.updated_pairs = Flags()
        self.updated_contexts = Flags()
        self.touched_partitions: set[int] = set()
        self.flips = 0
        self._report = SweepReport()
        self._last_risk = 0.0
        self.reach()

    def reach(self) -> None:
        """Make room for every node of the graph."""
        graph = self.fit.graph
        for size, sets in (
            (graph.items.size, (self.items, self.updated_items)),
            (graph.pairs.size, (self.dirty_pairs, self.tables, self.updated_pairs)),
            (len(graph.contexts), (self.dirty_contexts, self.balances, self.challenges, self.updated_contexts)),
            (len(graph.annotators), (self.trusts,)),
        ):
            for nodes in sets:
                nodes.reach(size)

    def admit(self, change: Absorbed) -> None:
        """Give changed items their posteriors at once, and queue what follows from that."""
        fit, sizes, contexts = self.fit, self.fit.places.contexts, change.contexts
        items, pairs = [change.items], [change.new_pairs]
        for bank, some in fit.by_bank(contexts, contexts):
            if len(due := some[bank.model.restarts(sizes.labels[some], sizes.labels_at_start[some])]):
                restarted = updates.start(bank, due)
                items.append(restarted[0])
                pairs.append(restarted[1])
        for bank, piece in self._pieces(self.tables.union(pairs)):
            updates.set_tables(bank, piece)
        for bank, some in fit.pairs_by_bank(change.new_pairs):
            self.gold_layer.teach_new(bank, some)
        self.gold_layer.note_labels(contexts)
        self._update_items(self.items.union(items))
        self.dirty_pairs.mark(change.old_pairs)
        self.dirty_contexts.mark(contexts)

    def resume(self, restored: Absorbed) -> None:
        """Carry on from a warm start. Its pairs are checked against trust, which may have moved meanwhile."""
        self.updated_items.mark(restored.items)
        self.dirty_pairs.mark(restored.new_pairs)
        self.dirty_contexts.mark(restored.contexts)
        for bank, _ in self.fit.by_bank(restored.contexts, restored.contexts):
            self.gold_layer.note_restored(bank)

    def recall_trust(self) -> None:
        """Set trust from restored sums."""
        for trust in self.fit.trust.values():
            trust.recall()

    def columns(self) -> dict[str, dict[str, Array]]:
        """Return the work that a snapshot must remember, by kind of node."""
        queues = {"items": self.items, "pairs": self.tables, "contexts": self.balances}
        return {kind: queue.columns() for kind, queue in queues.items()}

    def backlog(self) -> dict[str, int]:
        """Count the nodes that wait, by kind."""
        stepping = sum(int(np.count_nonzero(trust.dirty)) for trust in self.fit.trust.values())
        return {
            "item": len(self.items),
            "pair": _either(self.dirty_pairs, self.tables),
            "context": _either(self.dirty_contexts, self.balances, self.challenges),
            "annotator": max(len(self.trusts), min(stepping, len(self.fit.graph.annotators))),
        }

    def busy_contexts(self) -> Bools:
        """Tell which contexts have work waiting."""
        graph = self.fit.graph
        busy = self.dirty_contexts.waiting | self.balances.waiting | self.challenges.waiting
        busy[graph.items.context[self.items.peek()]] = True
        busy[graph.pairs.context[np.concatenate([self.dirty_pairs.peek(), self.tables.peek()])]] = True
        if self.gold_layer.stale:
            busy[graph.pairs.context[graph.pairs_of_annotator.members(np.array([GOLD]))]] = True
        return busy

    def largest_residual(self) -> float:
        """Bound the move of the most out-of-date item: of those that wait, or were served in the last sweep."""
        waiting = float(self.items.residual[: self.items.size].max(initial=0))
        return 0.0 if self.converged else max(waiting, self._last_risk)

    @property
    def converged(self) -> bool:
        """Whether no work is left."""
        return self._fit_converged and not self.gold_layer.stale

    @property
    def _fit_converged(self) -> bool:
        queues = (self.dirty_pairs, self.dirty_contexts, self.items, self.tables, self.balances, self.challenges)
        return not (any(queues) or self.trusts or any(trust.dirty.any() for trust in self.fit.trust.values()))

    def sweep(self, budget: int | None) -> SweepReport:
        """Pass drift one step along each edge, visiting about `budget` labels at most."""
        part = None if budget is None else budget // 4
        pairs, contexts = [self.dirty_pairs.peek()], [NO_ROWS]
        for _ in range(_REFLEXIVE_STEPS):
            self._update_terms(self.dirty_pairs.drain())
            contexts.append(self._update_priors())
            pairs.append(self._spread_priors(None if part is None else part // _REFLEXIVE_STEPS))
            if not len(pairs[-1]):
                break
        self._spread_tables(self.tables.union(pairs), part)
        self._spread_balances(self.balances.union(contexts), part)
        count, context, residual = self.fit.labels.of_item.count, self.fit.graph.items.context, self.items.residual
        items = self.items.choose(part, count.take, lambda items: fair(residual[items], context[items]))
        self._last_risk = float(residual[items].max(initial=0))
        self._update_items(items)
        self._spread_lessons()
        report, self._report = self._report, SweepReport()
        return report

    def _threshold(self, contexts: Ints) -> Floats:
        """Return the drift that nodes may hold back. An item sums that of its labels, with random signs."""
        sizes = self.fit.places.contexts
        labels_an_item = np.maximum(sizes.labels.take(contexts) / np.maximum(sizes.items.take(contexts), 1), 4)
        return _HELD_PART * self.tolerance / np.sqrt(labels_an_item)

    def _update_items(self, items: Ints) -> None:
        self.items.clear(items)
        self.updated_items.mark(items)
        self._report.items += len(items)
        for bank, some in self.fit.items_by_bank(items):
            for batch in updates.batches_to_update(bank, some):
                flips = updates.update_items(bank, batch)
                self._report.flips += flips
                self.flips += flips
                self.dirty_pairs.mark(self.fit.labels.pair.take(batch.labels))
            contexts = self.fit.graph.items.context.take(some)
            self.dirty_contexts.mark(contexts)
            self.gold_layer.note_update(bank, contexts, int(self.fit.places.items.labels.take(some).sum()))

    def _pieces(self, pairs: Ints) -> Iterator[tuple[Bank, Ints]]:
        for bank, some in self.fit.pairs_by_bank(pairs):
            for piece in pieces(some, 2 * bank.model.sizes.cells * bank.model.sizes.share):
                yield bank, piece

    def _update_terms(self, pairs: Ints) -> None:
        self.updated_pairs.mark(pairs)
        self.dirty_contexts.mark(self.fit.graph.pairs.context.take(pairs))
        for bank, piece in self._pieces(pairs):
            updates.update_terms(bank, piece)

    def _update_priors(self) -> Ints:
        """Step challenge and trust. Return the contexts that were looked at."""
        contexts = self.dirty_contexts.drain()
        self.updated_contexts.mark(contexts)
        self.touched_partitions.update(distinct(self.fit.graph.partition[contexts]).tolist())
        for bank, some in self.fit.by_bank(contexts, contexts):
            drift = updates.update_challenges(bank, some, _PRIOR_PART * self._threshold(some))
            self.challenges.push(some[drift > 0], drift[drift > 0])
        for trust in self.fit.trust.values():
            self.trusts.push(*trust.update(_PRIOR_PART * _HELD_PART * self.tolerance / 2))
        return contexts

    def _spread_priors(self, budget: int | None) -> Ints:
        """Dirty the pairs of contexts and annotators that have moved, and return them."""
        graph, part, reached = self.fit.graph, None if budget is None else budget // (2 * _PAIR_COST), []
        for queue, pairs in ((self.challenges, graph.pairs.of_context), (self.trusts, graph.pairs_of_annotator)):
            nodes = queue.choose_by_yield(part, pairs.count)
            queue.clear(nodes)
            reached.append(pairs.members(nodes))
            self.dirty_pairs.mark(reached[-1])
        return np.concatenate(reached)

    def _spread_tables(self, pairs: Ints, budget: int | None) -> None:
        """Check these pairs' tables, and propagate those that have drifted, with any that were left waiting."""
        queue, context, count = self.tables, self.fit.graph.pairs.context, self.fit.labels.of_pair.count
        if budget is not None and (queue or count.take(pairs).sum() > budget):
            for bank, piece in self._pieces(pairs):
                queue.measure(piece, updates.Tables(bank, piece).drift, self._threshold(context.take(piece)))
            pairs = queue.choose(
                budget, count.take, lambda pairs: fair(queue.residual[pairs], context[pairs], count[pairs])
            )
        elif queue:
            pairs = queue.union([pairs, queue.peek()])
        queue.clear(pairs)
        reached = [NO_ROWS]
        for bank, piece in self._pieces(pairs):
            tables = updates.Tables(bank, piece)
            moved = np.flatnonzero(tables.drift > self._threshold(context.take(piece)))
            reached += map(tables.propagate, pieces(moved, count.take(piece[moved])))
        self._wake(self.items.union(reached))

    def _spread_balances(self, contexts: Ints, budget: int | None) -> None:
        """Do for contexts what `_spread_tables` does for pairs."""
        queue, count, band = self.balances, self.fit.graph.items.of_context.count, CALIBRATION_BAND * self.tolerance
        for bank, some in self.fit.by_bank(contexts, contexts):
            queue.measure(some, updates.Balances(bank, some, band).drift, self._threshold(some))
        contexts = queue.choose_by_yield(budget, count)
        queue.clear(contexts)
        for bank, some in self.fit.by_bank(contexts, contexts):
            reached, recalibrated = updates.Balances(bank, some, band).propagate(np.arange(len(some)))
            self.items.push(recalibrated, np.maximum(self.items.residual[recalibrated], band))
            self._wake(reached)

    def _spread_lessons(self) -> None:
        """Learn from the gold if that is due, and queue the items whose pairs got new lessons."""
        if self.gold_layer.stale and self.gold_layer.due(idle=self._fit_converged):
            items = self.items.union([self.gold_layer.learn()])
            self.items.push(items, np.maximum(self.items.residual[items], CALIBRATION_BAND * self.tolerance))

    def _wake(self, items: Ints) -> None:
        """Queue the items that their residuals could have moved by a good part of the tolerance."""
        places = self.fit.places.items
        for bank, some in self.fit.items_by_bank(items):
            magnitude = bank.model.magnitude(get(bank.items.residual, places.slot.take(some)))
            risk = places.sensitivity.take(some) * np.expm1(np.minimum(magnitude, 40))
            woken = np.flatnonzero(risk > _ITEM_PART * self.tolerance)
            self.items.push(some[woken], np.minimum(risk[woken], 1))

    @property
    def nbytes(self) -> int:
        """The memory in use."""
        return sum(part.nbytes for part in vars(self).values() if isinstance(part, Flags))


def _either(*sets: Flags) -> int:
    return int(np.count_nonzero(np.logical_or.reduce([nodes.waiting for nodes in sets])))
