"""A block holds the contexts that share a model, so that any number of them are updated in one step."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from streamctx.config.model import ModelSettings
from streamctx.core.columns.arrays import MANY_ROWS, Array, Bools, Floats, Ints, Rows, add, as_slice, get, pieces, put
from streamctx.core.columns.grouping import unique_pairs
from streamctx.core.columns.lists import Lists
from streamctx.core.columns.queue import fair, within_budget
from streamctx.core.columns.segments import Segments
from streamctx.core.columns.table import Values
from streamctx.inference.hierarchy.model import ContextInputs, Evidence, Model, PairInputs
from streamctx.inference.hierarchy.tables import ContextPlaces, Contexts, Items, LabelPool, Pairs, Places
from streamctx.inference.hierarchy.trust import Trust
from streamctx.inference.protocols import Updated
from streamctx.store.graph import Graph

_PIECE = 2**18  # numbers in an array of one step: large enough to vectorise, small enough for the cache
_SPARSEST = 6  # cells a label, up to which a batch's statistics are added as a whole
SCAN_FROM = 0.1  # from this share of a table's rows, it is quicker to find them by a scan than by their lists


class Common:
    """The state that all blocks of a bank share."""

    def __init__(self, graph: Graph, settings: ModelSettings, updated: Updated) -> None:
        self.graph = graph
        self.settings = settings
        self.updated = updated
        self.context_places = graph.contexts.attach(ContextPlaces())
        self.item_places = graph.items.attach(Places())
        self.pair_places = graph.pairs.attach(Places())
        self.found_groups: Values | None = None  # by annotator, if any count as one without being declared a group
        self.sweeps = 0
        self.visited_labels = 0
        self.gold_touched = False  # whether results may have changed in a context with gold; its reader resets it


@dataclass(frozen=True)
class Batch:
    """`n` items of a block, and their `L` labels."""

    rows: Ints  # (n,)
    items: Rows  # `rows`, as a slice where that is possible
    context: Ints  # (n,)
    labels: Segments
    places: Rows  # (L,) in the pool
    pair: Ints  # (L,)
    given: Ints  # (L,)
    cell: Ints  # (L,) the place of (given, pair) in what `by_cell` returns


def by_cell(column: Array) -> Array:
    """View a column of pairs, of shape (rows, cells, pairs), with its last two axes as one."""
    return column.reshape(len(column), column.shape[1] * column.shape[2])


def replace_terms(column: Floats, rows: Rows, terms: Floats) -> Floats:
    """Store new terms in some rows of a column. Return the change, to be added to the terms' sums."""
    terms = terms.astype(column.dtype, copy=False)
    change: Floats = terms - get(column, rows)
    put(column, rows, terms)
    return change


def add_by_context(sums: Floats, context: Ints, values: Floats) -> None:
    """Add values to the sums of their contexts. This is quickest where those come in runs."""
    if len(context) < MANY_ROWS:
        add(sums, context, values)
    else:
        runs, contexts = Segments.of_runs(context)
        add(sums, contexts, runs.sum(values.astype(float, copy=False)))


class Block:
    """The tables of one model, and the gathering of each update's inputs. Methods take rows, unless they say nodes."""

    def __init__(self, model: Model, trust: Trust, common: Common, number: int) -> None:
        self.number = number  # in its bank
        self.model = model
        self.trust = trust
        self.common = common
        self.graph = common.graph
        self.contexts = Contexts(model, common.context_places)
        self.pairs = Pairs(model, common.pair_places)
        self.items = Items(model, common.item_places)
        self.pool = LabelPool(model)
        self.links = Lists()  # by pair: item × cells + cell, for each label, including some that were removed
        self.lost_links = 0  # how many of those are of removed labels
        self.last_residual = 0.0

    def holds(self, contexts: Ints) -> Bools:
        """Tell which context nodes are in this block."""
        held: Bools = self.common.context_places.block.take(contexts) == self.number
        return held

    def items_in(self, contexts: Ints) -> Ints:
        """Return the items of some contexts, context by context."""
        return self.items.places.existing_rows(self.graph.items.of_context.members(self.contexts.node.take(contexts)))

    def pairs_in(self, contexts: Ints) -> Ints:
        """Return the pairs of some contexts, context by context."""
        return self.pairs.places.existing_rows(self.graph.pairs.of_context.members(self.contexts.node.take(contexts)))

    def labels_an_item(self, contexts: Ints) -> Floats:
        """Return the mean number of labels of each context's labelled items."""
        labels = get(self.contexts.given, contexts).sum(axis=0)
        mean: Floats = labels / np.maximum(self.contexts.items.take(contexts), 1)
        return mean

    def labels_of(self, pairs: Ints) -> tuple[Ints, Ints, Ints]:
        """Return the item, cell and place in `pairs` of each label of some pairs. Some may have been removed."""
        links, owner = self.links.grouped(pairs)
        items = links // self.model.sizes.cells
        return items, links - items * self.model.sizes.cells, owner

    def link(self, items: Ints, cells: Ints) -> Ints:
        """Return the entries in `links` for labels with these items and cells."""
        return items * self.model.sizes.cells + cells

    def annotators(self, pairs: Ints) -> Ints:
        return self.graph.pairs.annotator.take(self.pairs.node.take(pairs))

    def batch(self, rows: Ints) -> Batch:
        """Return some items with their labels."""
        items = as_slice(rows)
        labels = Segments(get(self.items.count, items))
        places = labels.moved_to(get(self.items.start, items))
        pair = get(self.pool.pair, places).astype(np.intp)
        given = get(self.pool.given, places).astype(np.intp)
        cell = given * self.pairs.capacity
        cell += pair
        return Batch(rows, items, get(self.items.context, items).astype(np.intp), labels, places, pair, given, cell)

    def batches(self, rows: Ints) -> Iterator[Batch]:
        """Yield some items with their labels, in batches that fit the processor's cache."""
        return map(self.batch, self.item_pieces(rows))

    def item_pieces(self, rows: Ints) -> Iterator[Ints]:
        """Yield some items in pieces whose labels fit the processor's cache."""
        labels_a_piece = max(2 * _PIECE // (self.model.sizes.table + 1), 1)
        return pieces(rows, self.items.count.take(rows), labels_a_piece)

    def pair_pieces(self, rows: Ints) -> Iterator[Ints]:
        """Yield some pairs in pieces that fit the processor's cache. Smaller ones would keep two threads waiting."""
        return pieces(rows, self.model.sizes.cells * (self.model.sizes.share + 1), 2 * _PIECE)

    def evidence(self, batch: Batch) -> Evidence:
        """Return what the model needs to update a batch."""
        float_type = self.model.float_type
        weight, sources = self._weights_and_sources(batch)
        return Evidence(
            labels=batch.labels,
            cells=self.model.sizes.cells,
            given=batch.given,
            value=get(self.pool.value, batch.places),
            reals=get(self.pool.reals, batch.places),
            table=get(by_cell(self.pairs.table), batch.cell),
            weight=weight,
            find_samples=lambda: self.samples(batch),
            sources=sources.astype(float_type, copy=False),
            balance=get(self.contexts.balance, batch.context).astype(float_type, copy=False),
            neighbours=get(self.items.neighbours, batch.items),
            has_gold=get(self.items.has_gold, batch.items),
            gold=get(self.items.gold, batch.items),
        )

    def _weights_and_sources(self, batch: Batch) -> tuple[Floats | None, Floats]:
        """Share a weight of 1 between the labels that each of the `found_groups` gave to each item."""
        if (groups := self.common.found_groups) is not None:
            group = groups.value.take(self.annotators(batch.pair))
            if len(at := np.flatnonzero(group)):
                *_, place = unique_pairs(batch.labels.owner[at], np.unique(group[at], return_inverse=True)[1])
                weight = self.all_weights(batch)
                weight[at] /= np.maximum(np.bincount(place, weight[at]), 1).take(place)
                return weight.astype(self.model.float_type), batch.labels.sum(weight).round()
        return self.weights(batch), get(self.items.sources, batch.items)

    def weights(self, batch: Batch) -> Floats | None:
        """Return the labels' weights, as in `ItemLabels`."""
        return get(self.pool.weight, batch.places) if self.pool.has_weights else None

    def all_weights(self, batch: Batch) -> Floats:
        """Return the labels' weights, even where all are 1."""
        weights = self.weights(batch)
        return np.ones(len(batch.pair)) if weights is None else weights.astype(float)

    def samples(self, batch: Batch) -> Ints | None:
        """Number labels, item by item, so that an annotator's samples of one share a number. `None` if none do."""
        if not self.pool.has_portions or get(self.pool.portion, batch.places).min(initial=1) == 1:
            return None
        return unique_pairs(batch.labels.owner, batch.pair)[2]

    def portioned(self, batch: Batch, by_label: Array) -> Array:
        """Scale what labels add to sums, so that an annotator's samples of one item add as much as one label."""
        return by_label * get(self.pool.portion, batch.places) if self.pool.has_portions else by_label

    def pair_inputs(self, pairs: Rows) -> PairInputs:
        """Return what the model needs to update pairs."""
        float_type = self.model.float_type
        runs, contexts = Segments.of_runs(get(self.pairs.context, pairs))
        return PairInputs(
            statistics=get(self.pairs.statistics, pairs).astype(float_type),
            moments=get(self.pairs.moments, pairs),
            given=get(self.pairs.given, pairs),
            challenge=runs.spread(get(self.contexts.challenge, contexts).astype(float_type)),
            trust=get(self.trust.value, get(self.pairs.trust, pairs)).astype(float_type, copy=False),
            trust_terms=get(self.pairs.trust_terms, pairs),
            runs=runs,
            context_stats=get(self.contexts.context_stats, contexts),
        )

    def blank_pair_inputs(self, contexts: Ints, annotator: int) -> PairInputs:
        """Return the inputs that an annotator would have in each context, before their first label there."""
        sizes, count = self.model.sizes, len(contexts)
        return PairInputs(
            statistics=np.zeros((sizes.share, sizes.cells, count)),
            moments=np.zeros((sizes.moments, count)),
            given=np.zeros((sizes.cells, count)),
            challenge=get(self.contexts.challenge, contexts),
            trust=self.trust.of_newcomer(annotator, get(self.contexts.trust_key, contexts)),
            trust_terms=np.zeros((self.trust.rule.terms, sizes.trust_keys, count)),
            runs=Segments(np.ones(count, np.intp)),
            context_stats=get(self.contexts.context_stats, contexts),
        )

    def context_inputs(self, contexts: Ints) -> ContextInputs:
        """Return what the model needs to update contexts."""
        table = self.contexts
        columns = (table.frame, table.challenge, table.pair_sums, table.item_sums, table.given, table.items)
        inputs = ContextInputs(*(get(values, contexts) for values in columns))
        if (cold_gains := get(table.cold_gains, contexts)).any():  # x · gain is constant, so gain = that / x
            inputs.pair_sums[: len(cold_gains)] += cold_gains / inputs.challenge
            inputs.pair_sums[len(cold_gains) : 2 * len(cold_gains)] += cold_gains / inputs.challenge**2
        return inputs

    def shares(self, batch: Batch) -> Floats:
        """Return the shares that a batch has now, by item or by label as the model has them."""
        if self.model.shares_by_item:
            return get(self.items.share, batch.items)
        return get(self.pool.share, batch.places)

    def by_label(self, batch: Batch, shares: Floats) -> Floats:
        """Return what each label adds to its pair's statistics, given the batch's shares."""
        return self.portioned(batch, batch.labels.spread(shares) if self.model.shares_by_item else shares)

    def set_shares(self, batch: Batch, shares: Floats, moments: Floats | None = None) -> None:
        """Replace what items add to the sums of their pairs and contexts, and queue those."""
        if self.model.sizes.moments:
            moments = np.zeros((self.model.sizes.moments, len(batch.pair))) if moments is None else moments
            change = replace_terms(self.pool.moments, batch.places, moments)
            add(self.pairs.moments, batch.pair, self.portioned(batch, change))
        if self.model.shares_by_item:
            change = replace_terms(self.items.share, batch.items, shares).astype(float, copy=False)
            add_by_context(self.contexts.item_sums, batch.context, change)
        else:
            change = replace_terms(self.pool.share, batch.places, shares)
        self.contexts.waiting.mark(batch.context)
        near = self._neighbouring_pairs(batch)
        if near is None:
            add(by_cell(self.pairs.statistics), batch.cell, self.by_label(batch, change))
            self.pairs.waiting.mark(batch.pair)
            return
        cell = batch.given * (near.stop - near.start) + (batch.pair - near.start)
        statistics = self.pairs.statistics[..., near]
        for row, part in enumerate(change):
            sums = np.bincount(cell, self.by_label(batch, part), statistics[row].size)
            statistics[row] += sums.reshape(statistics[row].shape)
        self.pairs.waiting.mark(near)

    def _neighbouring_pairs(self, batch: Batch) -> slice | None:
        """Return the range of a large batch's pairs if its labels are dense in it, so that `bincount` is quicker."""
        if not isinstance(batch.items, slice) or not len(batch.pair):
            return None
        near = slice(int(batch.pair.min()), int(batch.pair.max()) + 1)
        return near if (near.stop - near.start) * self.model.sizes.cells <= _SPARSEST * len(batch.pair) else None

    def set_terms(self, pairs: Rows, challenge_terms: Floats, trust_terms: Floats) -> None:
        """Replace what pairs add to the sums of their contexts and annotators, and queue those."""
        runs, contexts = Segments.of_runs(get(self.pairs.context, pairs))
        change = replace_terms(self.pairs.challenge_terms, pairs, challenge_terms)
        add(self.contexts.pair_sums, contexts, runs.sum(change))
        self.contexts.waiting.mark(contexts)
        change = replace_terms(self.pairs.trust_terms, pairs, trust_terms)
        self.trust.add_terms(get(self.pairs.trust, pairs).astype(np.intp), change)
        self.pairs.behind_challenge.clear(pairs)
        self.pairs.behind_trust.clear(pairs)

    def clear_terms(self, pairs: Ints) -> None:
        """Take pairs out of the sums of their contexts and annotators."""
        self.set_terms(pairs, 0 * get(self.pairs.challenge_terms, pairs), 0 * get(self.pairs.trust_terms, pairs))

    def fair_share(self, items: Ints, budget: int | None) -> Ints:
        """Return as many of some items as the budget allows, first from the contexts that have fewest of them."""
        contexts = self.items.context
        return within_budget(
            items, budget, self.items.count.take, lambda some: fair(np.ones(len(some)), contexts[some])
        )

    def busy_contexts(self) -> Bools:
        """Tell, for every context row, whether it or any of its items or pairs waits for a sweep."""
        of_items, of_pairs = (nodes.context[nodes.waiting.peek()] for nodes in (self.items, self.pairs))
        return self.contexts.among(self.contexts.waiting.peek(), of_items, of_pairs)

    @property
    def is_busy(self) -> bool:
        """Whether any node waits for a sweep."""
        return bool(self.contexts.waiting or self.pairs.waiting or self.items.waiting)

    @property
    def nbytes(self) -> int:
        return sum(table.nbytes for table in (self.contexts, self.pairs, self.items, self.pool, self.links))
