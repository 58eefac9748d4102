"""The steps of a sweep over one block: residual propagation, which updates only the nodes that a change can have moved.

A node's readers see the value that it last *passed on*, and it passes on a new one when the drift exceeds a threshold.
That drift is added to the *residual* of each item that reads it. An item is updated when its residual could move a
probability by most of the tolerance. A `budget` is a number of labels to visit, or `None` for no limit.
"""

from collections.abc import Iterator

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Floats, Ints, as_slice, get, put, totals
from streamctx.core.columns.grouping import numbered
from streamctx.core.columns.queue import fair, within_budget
from streamctx.core.columns.segments import Segments
from streamctx.core.map_ahead import map_ahead
from streamctx.inference.hierarchy.block import SCAN_FROM, Batch, Block
from streamctx.inference.hierarchy.constants import FIT
from streamctx.inference.hierarchy.model import ItemUpdate
from streamctx.inference.hierarchy.tables import Nodes
from streamctx.inference.hierarchy.trust import relative_drift

_PAIR_COST = 2  # of updating a pair, in labels visited
_LINKS_A_LABEL = 4  # items to which a pair can pass its drift for the cost of visiting one label
_MANY = 4096  # from this many nodes,
_MOST = 0.4  # and this share of a block's, it is quicker to update them all than to pick them out
_LARGEST_RESIDUAL = 20.0


def _threshold_unit(block: Block, contexts: Ints) -> Floats:
    """Return each context's unit for thresholds: the tolerance, or less where an item sums many labels' drift."""
    labels_an_item = block.labels_an_item(contexts)
    unit: Floats = block.common.settings.tolerance / np.sqrt(np.maximum(labels_an_item / FIT.usual_labels, 1))
    return unit


def restart(block: Block, contexts: Ints) -> None:
    """Reset contexts to their prior and their items to the model's seed, and queue the items."""
    table, model, items = block.contexts, block.model, block.items_in(contexts)
    if model.sizes.frame:
        _set_frames(block, contexts, items)
    table.challenge[:, contexts] = model.first_challenge(get(table.frame, contexts))
    table.velocity[:, contexts] = 0
    table.labels_at_start[contexts] = get(table.given, contexts).sum(axis=0)
    for batch in block.batches(items):
        block.set_shares(batch, model.seed(block.evidence(batch)))
    table.context_stats[:, contexts] = model.context_stats(block.context_inputs(contexts))
    start_pairs(block, block.pairs_in(contexts))
    table.balance[:, contexts] = model.balance(block.context_inputs(contexts))
    block.items.residual[items] = block.items.sensitivity[items] = 1
    block.items.waiting.mark(items)


def _set_frames(block: Block, contexts: Ints, items: Ints) -> None:
    batch = block.batch(items)
    by_context, _ = Segments.of_runs(batch.context)
    frame = block.model.frame(get(block.pool.value, batch.places), batch.labels, by_context, block.samples(batch))
    if frame is not None:
        block.contexts.frame[:, contexts] = frame


def start_pairs(block: Block, pairs: Ints) -> None:
    """Update pairs without passing drift to their items, which the caller is about to update."""
    for piece, tables in _new_tables(block, pairs):
        put(block.pairs.table, as_slice(piece), tables)


def _new_tables(block: Block, pairs: Ints) -> Iterator[tuple[Ints, Floats]]:
    """Update pairs' terms a piece at a time. Yield each piece, with the tables that its pairs would now have."""
    pieces = list(block.pair_pieces(pairs))
    updates = map_ahead(lambda piece: block.model.update_pairs(block.pair_inputs(as_slice(piece))), pieces)
    for piece, update in zip(pieces, updates, strict=True):
        rows = as_slice(piece)
        block.set_terms(rows, update.challenge_terms, update.trust_terms)
        if update.detail is not None:
            put(block.pairs.detail, rows, update.detail)
        block.pairs.waiting.clear(rows)
        block.common.updated.pairs.mark(get(block.pairs.node, rows))
        yield piece, update.table


def update_items(block: Block, rows: Ints) -> None:
    """Update items' shares now. Their summaries are computed when they are next read."""
    items, common = block.items, block.common

    def compute(piece: Ints) -> tuple[Batch, ItemUpdate]:
        batch = block.batch(piece)
        return batch, block.model.update_items(block.evidence(batch))

    for batch, update in map_ahead(compute, list(block.item_pieces(rows))):
        block.set_shares(batch, update.share, update.moments)
        items.sensitivity[batch.items] = update.sensitivity
        items.residual[batch.items] = 0
        items.waiting.clear(batch.items)
        items.stale.mark(batch.items)
        items.recently_updated.mark(batch.items)
        common.visited_labels += len(batch.pair)
        common.gold_touched |= bool(block.contexts.gold_items.take(batch.context).any())
    common.updated.item_updates += len(rows)


def risks(block: Block, items: Ints) -> Floats:
    """Return a bound on how far each item's probabilities are from those of an update."""
    rows = as_slice(items)
    residual = np.minimum(get(block.items.residual, rows), _LARGEST_RESIDUAL)
    odds = np.maximum(np.exp(residual) - 1, residual)  # `expm1` takes three times as long
    risk: Floats = np.minimum(get(block.items.sensitivity, rows) * odds, 1)
    return risk


def serve_items(block: Block, budget: int | None) -> None:
    """Update the waiting items, those with the largest risk first."""
    items = block.items
    rows = within_budget(
        items.waiting.peek(), budget, items.count.take, lambda rows: fair(risks(block, rows), items.context[rows])
    )
    block.last_residual = float(risks(block, rows).max(initial=0))
    update_items(block, rows if budget else _all_if_most(items, rows))


def _all_if_most(nodes: Nodes, rows: Ints) -> Ints:
    """Return all of a table's rows if `rows` are most of them, and otherwise `rows`."""
    return np.arange(nodes.size) if len(rows) > max(_MANY, _MOST * nodes.size) else rows


def serve_pairs(block: Block, budget: int | None) -> None:
    """Update the waiting pairs, and pass on the tables that have drifted."""
    pairs = block.pairs
    rows = _longest_waiting_pairs(block, budget) if budget else _all_if_most(pairs, pairs.waiting.peek())
    moved, drifts = [NO_ROWS], [np.zeros((block.model.sizes.cells, 0), np.float32)]
    for piece, tables in _new_tables(block, rows):
        some, drift = _pass_on_tables(block, piece, tables)
        moved.append(some)
        drifts.append(drift.astype(np.float32, copy=False))
    _spread_drift_to_items(block, np.concatenate(moved), np.concatenate(drifts, axis=1))


def _longest_waiting_pairs(block: Block, budget: int) -> Ints:
    pairs, now = block.pairs, block.common.sweeps

    def cost(rows: Ints) -> Ints:
        links: Ints = block.links.count.take(rows)
        return _PAIR_COST + links // _LINKS_A_LABEL

    def priority(rows: Ints) -> Floats:
        return fair((now - pairs.served[rows]).astype(float), pairs.context[rows], cost(rows))

    rows = within_budget(pairs.waiting.peek(), budget, cost, priority)
    pairs.served[rows] = now
    return rows


def _pass_on_tables(block: Block, pairs: Ints, new: Floats) -> tuple[Ints, Floats]:
    """Store those of the new tables that have drifted. Return their pairs, and the drift by cell."""
    rows = as_slice(pairs)
    drift = block.model.table_drift(get(block.pairs.table, rows), new)
    drift *= get(block.pairs.given, rows) > 0
    runs, contexts = Segments.of_runs(get(block.pairs.context, rows))
    moved = np.flatnonzero(drift.max(axis=0) > runs.spread(FIT.table_threshold * _threshold_unit(block, contexts)))
    if isinstance(rows, slice) and 2 * len(moved) > len(pairs):  # it is quicker to store them all
        put(block.pairs.table, rows, new)
        return pairs, drift
    put(block.pairs.table, pairs[moved], get(new, moved))
    return pairs[moved], get(drift, moved)


def _spread_drift_to_items(block: Block, pairs: Ints, drift: Floats) -> None:
    """Add pairs' drift to the residuals of their items."""
    if block.links.count.take(pairs).sum() > max(_MANY, (block.pool.size - block.pool.holes) / 2):
        block.items.residual[: block.items.size] += drift.max()
        _queue_if_at_risk(block, np.arange(block.items.size))
    elif len(pairs):
        items, cells, owner = block.labels_of(pairs)
        _add_drift(block, items, drift.take(cells * len(pairs) + owner))


def _add_drift(block: Block, items: Ints, drift: Floats) -> None:
    """Add drift to the residuals of items, which may repeat, and queue those at risk."""
    items, place = numbered(items)
    old, new = block.items.residual.take(items), totals(drift, place, len(items))
    block.items.residual[items] = np.maximum(old, new) + FIT.drift_overlap * np.minimum(old, new)
    _queue_if_at_risk(block, items)


def _queue_if_at_risk(block: Block, items: Ints) -> None:
    block.items.waiting.mark(items[risks(block, items) > FIT.item_threshold * block.common.settings.tolerance])


def serve_contexts(block: Block, budget: int | None) -> None:
    """Step the waiting contexts, and pass on what has drifted."""
    table = block.contexts
    contexts = table.waiting.drain()
    contexts = contexts[table.alive[contexts]]
    if not len(contexts):
        return
    block.common.updated.contexts.mark(table.node[contexts])
    unit = _threshold_unit(block, contexts)
    _step_challenges(block, contexts, FIT.prior_threshold * unit)
    if block.model.sizes.context_stats:
        _pass_on_context_stats(block, contexts, FIT.prior_threshold * unit)
    _pass_on_balances(block, contexts, FIT.table_threshold * unit, budget)


def _step_challenges(block: Block, contexts: Ints, threshold: Floats) -> None:
    """Step the challenges whose pairs have all been updated since their last step, and queue those pairs."""
    table, pairs = block.contexts, block.pairs
    ready = ~table.among(pairs.context[pairs.behind_challenge.peek()])[contexts]
    if not ready.any():
        return
    contexts = contexts[ready]
    step = block.model.step_challenge(block.context_inputs(contexts), get(table.velocity, contexts))
    moves = step.drift > threshold[ready]
    put(table.velocity, contexts, step.velocity * moves)
    if moves.any():
        put(table.challenge, contexts[moves], step.value[:, moves])
        table.waiting.mark(contexts[moves])
        reached = _pairs_in(block, contexts[moves])
        pairs.waiting.mark(reached)
        pairs.behind_challenge.mark(reached)


def _pairs_in(block: Block, contexts: Ints) -> Ints:
    """Return the pairs of some contexts, in any order."""
    if block.graph.pairs.of_context.count.take(block.contexts.node.take(contexts)).sum() < SCAN_FROM * block.pairs.size:
        return block.pairs_in(contexts)
    return block.pairs.referring_to(block.pairs.context, block.contexts.among(contexts))


def _pass_on_context_stats(block: Block, contexts: Ints, threshold: Floats) -> None:
    table, model = block.contexts, block.model
    new = model.context_stats(block.context_inputs(contexts))
    moves = relative_drift(get(table.context_stats, contexts), new) > threshold
    if not moves.any():
        return
    pairs = _pairs_in(block, contexts[moves])
    pairs = pairs[~block.pairs.waiting.marked[pairs]]
    given = get(block.pairs.given, pairs)
    runs, their_contexts = Segments.of_runs(block.pairs.context[pairs])
    did_read = model.reads_context_stats(given, runs, get(table.context_stats, their_contexts))
    put(table.context_stats, contexts[moves], new[:, moves])
    now_reads = model.reads_context_stats(given, runs, get(table.context_stats, their_contexts))
    block.pairs.waiting.mark(pairs[did_read | now_reads])


def _pass_on_balances(block: Block, contexts: Ints, threshold: Floats, budget: int | None) -> None:
    """Store the balances that have drifted, ranked by drift for each item so that large contexts hold up no others."""
    table = block.contexts
    new = block.model.balance(block.context_inputs(contexts))
    drift = block.model.balance_drift(get(table.balance, contexts), new)
    drifted = np.flatnonzero(drift > threshold)
    if not len(drifted):
        return
    cost = table.items[contexts] // _LINKS_A_LABEL + 1
    chosen = within_budget(drifted, budget, cost.take, lambda at: drift[at] / cost[at])
    table.waiting.mark(np.setdiff1d(contexts[drifted], contexts[chosen], assume_unique=True))
    put(table.balance, contexts[chosen], new[:, chosen])
    drift_by_row = np.zeros(table.size)
    drift_by_row[contexts] = drift
    items = block.items_in(contexts[chosen])
    if budget is None:  # waiting items will all be updated, whatever their residuals
        items = items[~block.items.waiting.marked.take(items)]
    _add_drift(block, items, drift_by_row.take(block.items.context.take(items)))
