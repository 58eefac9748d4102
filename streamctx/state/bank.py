"""A bank holds the parameters of all contexts that share a model, and keeps their sums true as labels change."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from streamctx.arrays import Array, Floats, Ints, add, distinct, get, groups, put
from streamctx.model.base import Context, Evidence, Model, Truth
from streamctx.state.agreement import count_agreement
from streamctx.state.grades import ungrade
from streamctx.state.graph import GOLD
from streamctx.state.labels import Labels
from streamctx.state.rows import CellRows, ContextRows, GoldRows, ItemRows, LabelRows, PairRows, Placement
from streamctx.state.trust import Trust

_PIECE = 2**17  # numbers in an array of one step: large enough to vectorise, small enough for the cache


@dataclass(frozen=True)
class Batch:
    """Some items of one bank, with the labels that count."""

    items: Ints
    slots: Ints
    contexts: Ints  # their slots
    labels: Ints
    owner: Ints  # each label's place in `items`
    cells: Ints


def pieces(nodes: Ints, cost: Ints | int) -> Iterator[Ints]:
    """Cut nodes into runs of bounded total cost."""
    total = cost * len(nodes) if isinstance(cost, int) else int(cost.sum())
    if total <= _PIECE:
        if len(nodes):
            yield nodes
        return
    spent = np.cumsum(np.broadcast_to(cost, nodes.shape))
    yield from filter(len, np.split(nodes, spent.searchsorted(np.arange(_PIECE, total, _PIECE))))


class Bank:
    """Parameters in arrays of one shape, so that any number of contexts are updated in one step.

    Methods take the graph's node numbers. A *slot* is a node's row here.
    """

    def __init__(
        self, number: int, model: Model, labels: Labels, places: Placement, trust: Trust, *, by_vote: bool
    ) -> None:
        sizes, self.dense = model.sizes, model.form == "dense"
        self.number, self.model, self.trust, self.places = number, model, trust, places
        self.by_vote = by_vote
        self.learns_lessons = model.has_gold_layer and not by_vote
        self.has_lessons = False  # whether any pair has had one
        self.labels, self.graph = labels, labels.graph
        self.contexts = ContextRows(sizes)
        self.pairs = PairRows(sizes, trust.rule.terms, len(model.trust_keys([""] * sizes.cells)))
        self.cells = CellRows(sizes)
        self.items = ItemRows(sizes, dense=self.dense)
        self.label_rows = LabelRows(sizes)
        self.gold = GoldRows(sizes)
        self._trust_keys: dict[tuple[str, ...], Ints] = {}

    def batch(self, items: Ints) -> Batch:
        """Gather items that have slots."""
        labels, owner = self.labels.of_item.grouped(items)
        cells = self.places.labels.cell.take(labels).astype(np.intp)
        if not cells.all():
            counted = np.flatnonzero(cells)
            labels, owner, cells = labels[counted], owner[counted], cells[counted]
        slots = self.places.items.slot.take(items).astype(np.intp)
        contexts = self.places.contexts.slot.take(self.graph.items.context.take(items)).astype(np.intp)
        return Batch(items, slots, contexts, labels, owner, cells)

    def batches(self, items: Ints) -> Iterator[Batch]:
        """Gather items a piece at a time."""
        return map(self.batch, pieces(items, self.labels.of_item.count.take(items) * (self.model.sizes.table // 2 + 1)))

    def evidence(self, batch: Batch) -> Evidence:
        """Return what the model needs to update a batch."""
        return Evidence(
            batch.owner,
            self.said(batch),
            get(self.cells.table, batch.cells),
            get(self.items.votes, batch.slots),
            self.places.items.labels.take(batch.items),
            get(self.contexts.balance, batch.contexts),
            get(self.contexts.calibration, batch.contexts),
            self.weights(batch),
        )

    def infer(self, evidence: Evidence, batch: Batch) -> Truth:
        """Return the model's update of items, leaving aside any gold."""
        if self.by_vote:
            return self.model.vote(evidence)
        return self.model.truth(evidence, self.contexts.temperature.take(batch.contexts))

    def sources(self, labels: Ints) -> Ints:
        """Return the source of each label: its annotator, or one who stands for their group."""
        annotators = self.graph.pairs.name[self.labels.pair[labels]]
        return self.graph.source[annotators] if self.graph.grouped else annotators

    def weights(self, batch: Batch) -> Floats | None:
        """Share a weight of 1 between a source's labels on each item. Return `None` if there are no groups."""
        if not self.graph.grouped:
            return None
        source_of_item = groups(self.sources(batch.labels), batch.owner)[0]
        weight: Floats = 1 / np.bincount(source_of_item)[source_of_item]
        return weight

    def _count_sources(self, batch: Batch) -> Array:
        return np.bincount(batch.owner, self.weights(batch), len(batch.items)).round()

    def said(self, batch: Batch) -> Array:
        """Return what each label says, as in `Evidence.value`."""
        if self.dense:
            cells = self.model.sizes.cells
            return (batch.cells - batch.cells // cells * cells)[None]  # several times faster than `%`
        return get(self.label_rows.value, self.places.labels.slot[batch.labels])

    def context_inputs(self, slots: Ints) -> Context:
        """Return what the model needs of the contexts in these slots."""
        rows = self.contexts
        columns = (rows.frame, rows.challenge, rows.pair_sums, rows.item_sums, rows.counts)
        return Context(*(get(values, slots) for values in columns))

    def challenge_inputs(self, contexts: Ints) -> Floats:
        """Return what pairs read of their contexts: the challenge, then the census."""
        slots = self.places.contexts.slot.take(contexts)
        challenge = get(self.contexts.challenge, slots)
        if not self.model.sizes.census:
            return challenge
        return np.concatenate([challenge, get(self.contexts.census, slots)])

    def cell_rows(self, slots: Ints) -> Ints:
        """Return the rows of the pairs' cells, of shape (cells, n)."""
        cells = self.model.sizes.cells
        return slots.astype(np.intp) * cells + np.arange(cells)[:, None]

    def pair_inputs(self, pairs: Ints) -> tuple[Floats, Floats, Floats]:
        """Return the statistics, challenge and trust of pairs that have slots."""
        slots, contexts = self.places.pairs.slot.take(pairs), self.graph.pairs.context.take(pairs)
        return (
            get(self.cells.statistics, self.cell_rows(slots)),
            self.challenge_inputs(contexts),
            get(self.trust.value, get(self.pairs.trust, slots)),
        )

    def graded_inputs(self, pairs: Ints) -> tuple[Floats, Floats, Floats]:
        """Return what `pair_inputs` does, with statistics from what is published. Call `Fit.grade` first."""
        statistics, challenge, trust = self.pair_inputs(pairs)
        grades = get(self.cells.grades, self.cell_rows(self.places.pairs.slot.take(pairs)))
        statistics[: len(grades)] = np.maximum(grades, 0)
        return statistics, challenge, trust

    def shares(self, batch: Batch) -> Floats:
        """Return what each label now adds to its pair's statistics."""
        if self.dense:
            return get(get(self.items.share, batch.slots), batch.owner)
        return get(self.label_rows.share, self.places.labels.slot[batch.labels])

    def account(self, batch: Batch, truth: Truth | None) -> None:
        """Replace what items add to the sums of their pairs and contexts, with a new truth's part or with nothing."""
        table, rows = (
            (self.items, batch.slots) if self.dense else (self.label_rows, self.places.labels.slot[batch.labels])
        )
        old_share, old_summary = get(table.share, rows), get(self.items.summary, batch.slots)
        share, summary = (
            (truth.share, truth.summary) if truth else (np.zeros_like(old_share), np.zeros_like(old_summary))
        )
        change = share - old_share
        add(self.cells.statistics, batch.cells, get(change, batch.owner) if self.dense else change)
        add(self.contexts.item_sums, batch.contexts, summary - old_summary)
        put(table.share, rows, share)
        put(self.items.summary, batch.slots, summary)

    def detach(self, items: Ints) -> Ints:
        """Undo all that items have added. Return the pairs that this touched."""
        places, touched = self.places, [items[:0]]
        for batch in self.batches(items[places.items.slot[items] > 0]):
            self.account(batch, None)
            count_agreement(self, batch, -1)
            self._count_votes(batch, -1)
            ungrade(self, batch)
            touched.append(self.labels.pair[batch.labels])
            if not self.dense:
                self.label_rows.release(places.labels.slot[batch.labels])
            places.labels.cell[batch.labels] = 0
            if (gold := places.items.gold[batch.items]).any():
                add(self.contexts.gold_loss, batch.contexts, -get(self.gold.losses, gold))
                self.gold.release(gold[gold > 0])
                places.items.gold[batch.items] = 0
            contexts = self.graph.items.context[batch.items]
            add(places.contexts.labels, contexts, -places.items.labels[batch.items])
            add(places.contexts.items, contexts, np.full(len(contexts), -1))
            places.items.labels[batch.items] = places.items.sources[batch.items] = 0
        return np.concatenate(touched)

    def attach(self, items: Ints) -> Ints:
        """Count the standing labels and gold of detached items. Return the pairs that are new."""
        return np.concatenate([items[:0], *map(self._attach, pieces(items, self.labels.of_item.count[items]))])

    def _attach(self, items: Ints) -> Ints:
        places, answers = self.places, self.labels.answers
        labels, owner = self.labels.of_item.grouped(items)
        counts = answers.terms.counts[answers.term[self.labels.standing[labels]]]
        labels, owner = labels[counts], owner[counts]
        present = np.bincount(owner, minlength=len(items)) > 0
        self._drop_items(items[~present])
        new = items[present & (places.items.slot[items] == 0)]
        places.items.slot[new], places.items.top[new] = self.items.add(len(new)), -1

        pairs = self.labels.pair[labels]
        if (gold := self.graph.pairs.name[pairs] == GOLD).any():
            rows = places.items.gold[items[owner[gold]]] = self.gold.add(int(gold.sum()))
            self.gold.value[:, rows] = self._values(labels[gold])
            labels, owner, pairs = labels[~gold], owner[~gold], pairs[~gold]
        new_pairs = self._add_pairs(distinct(pairs[places.pairs.slot[pairs] == 0]))
        cells = self.model.sizes.cells
        if self.dense:
            given = answers.terms.place[answers.term[self.labels.standing[labels]]]
            places.labels.cell[labels] = places.pairs.slot[pairs] * cells + given
            votes = np.bincount(given * np.intp(len(items)) + owner, minlength=cells * len(items))
            put(self.items.votes, places.items.slot[items], votes.reshape(cells, -1))
        elif len(labels):
            places.labels.cell[labels] = places.pairs.slot[pairs]
            rows = places.labels.slot[labels] = self.label_rows.add(len(labels))
            put(self.label_rows.value, rows, self._values(labels))
        count = places.items.labels[items] = np.bincount(owner, minlength=len(items))
        add(places.contexts.labels, self.graph.items.context[items], count)
        add(places.contexts.items, self.graph.items.context[items], present)
        batch = self.batch(items[present])
        places.items.sources[batch.items] = self._count_sources(batch)
        places.items.regrade[batch.items] = True
        count_agreement(self, batch, 1)
        self._count_votes(batch, 1)
        return new_pairs

    def _count_votes(self, batch: Batch, sign: int) -> None:
        if self.model.sizes.census:
            votes = get(self.items.votes, batch.slots)
            add(self.contexts.counts, batch.contexts, sign * np.vstack([votes, votes.any(axis=0)]))

    def _values(self, labels: Ints) -> Floats:
        """Return what labels say, as the model reads it."""
        answers, rows = self.labels.answers, self.labels.standing[labels]
        if self.model.form == "real":
            return np.array(list(map(answers.reading.__getitem__, rows.tolist()))).T
        return (answers.terms.place if self.dense else answers.terms.tag)[answers.term[rows]][None].astype(float)

    def _drop_items(self, items: Ints) -> None:
        slots = self.places.items.slot[items]
        if slots.any():
            self.items.release(slots[slots > 0])
            self.places.items.slot[items] = self.places.items.sensitivity[items] = 0

    def _add_pairs(self, pairs: Ints) -> Ints:
        if not len(pairs):
            return pairs
        slots = self.places.pairs.slot[pairs] = self.pairs.add(len(pairs))
        self.cells.reach(self.pairs.size * self.model.sizes.cells)
        contexts, which = np.unique(self.graph.pairs.context[pairs], return_inverse=True)
        keys = np.array([self._keys_of(context) for context in contexts.tolist()]).T[:, which]
        annotators, holders = (np.tile(nodes, len(keys)) for nodes in (self.graph.pairs.name[pairs], pairs))
        rows = self.trust.rows(annotators, keys.ravel(), holders)
        self.pairs.trust[:, slots] = rows.reshape(keys.shape)
        return pairs

    def trust_of(self, annotator: int, context: int) -> Floats:
        """Return the trust that an annotator would bring to a context."""
        return self.trust.known(annotator, self._key_names(context))

    def _key_names(self, context: int) -> list[str]:
        """Name the parts of trust that a context uses. A class not yet seen has the empty name."""
        return list(self.model.trust_keys((*self.labels.answers.layout(context).keys, "")[: self.model.sizes.cells]))

    def _keys_of(self, context: int) -> Ints:
        classes = self.labels.answers.layout(context).keys if self.dense else ()
        if classes not in self._trust_keys:
            self._trust_keys[classes] = self.trust.keys.numbers(self._key_names(context))
        return self._trust_keys[classes]

    def withdraw(self, contexts: Ints) -> Ints:
        """Take the contexts' pairs out of the sums for challenge and trust, and return them."""
        pairs = self.graph.pairs.of_context.members(contexts)
        pairs = pairs[self.places.pairs.slot[pairs] > 0]
        slots = self.places.pairs.slot[pairs]
        self.trust.credit(get(self.pairs.trust, slots).ravel(), -get(self.pairs.trust_terms, slots))
        self.pairs.trust_terms[..., slots] = self.pairs.challenge_terms[..., slots] = 0
        slots = self.places.contexts.slot[contexts]
        self.contexts.pair_sums[:, slots] = self.contexts.velocity[:, slots] = 0
        return pairs

    def close(self, contexts: Ints) -> None:
        """Forget contexts."""
        items = self.graph.items.of_context.members(contexts)
        self.detach(items)
        self._drop_items(items)
        pairs = self.withdraw(contexts)
        slots = self.places.pairs.slot[pairs]
        for values in self.cells.columns().values():
            values[..., self.cell_rows(slots)] = 0
        self.pairs.release(slots)
        self.contexts.release(self.places.contexts.slot[contexts])
        self.places.pairs.slot[pairs] = self.places.contexts.slot[contexts] = self.places.contexts.bank[contexts] = 0

    @property
    def nbytes(self) -> int:
        """The memory in use."""
        return sum(t.nbytes for t in (self.contexts, self.pairs, self.cells, self.items, self.label_rows, self.gold))
