"""The steps of a sweep over one block. They update only the nodes that a change can have moved.

Every node's dependants read the value that it last passed on. It passes on a new one when that has drifted past a
threshold, and an item is updated when the drift that has reached it could move a probability by a good part of the
tolerance. A `budget` is a number of labels to visit, or `None` for no limit.
"""

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Bools, Floats, Ints, as_slice, get, put, totals
from streamctx.core.columns.grouping import numbered
from streamctx.core.columns.queue import fair, within_budget
from streamctx.core.columns.segments import Segments
from streamctx.inference.hierarchy.block import Block
from streamctx.inference.hierarchy.model import relative_drift
from streamctx.inference.hierarchy.tables import Nodes

# Thresholds, in tolerances.
_ITEM_PART = 0.8  # on the move of a probability by the drift that has reached its item
_HELD_PART = 1.0  # on the drift, in log odds, that an item's tables or balance hold back; a quarter of it can show
_PRIOR_PART = 1.2  # times that, on the relative drift of challenge and trust, of which a table shows only a part
_SAME_WAY = 0.6  # how far one drift is taken to add to an earlier one, since many cancel
_FEWEST_LABELS_AN_ITEM = 4  # assumed in sharing out the held part

_PAIR_COST = 2  # of updating a pair, in labels visited
_LINKS_A_LABEL = 4  # items that a pair can tell of its drift for the cost of visiting one label
_MANY = 4096  # from this many nodes,
_MOST = 0.4  # and this share of a block's, it is quicker to update them all than to pick them out
SCAN_FROM = 0.1  # from this share of a table's rows, it is quicker to find them by a scan than by their lists
_LARGEST_RESIDUAL = 20.0


def trust_threshold(tolerance: float) -> float:
    """Return the drift that trust may hold back."""
    return float(_PRIOR_PART * _HELD_PART * tolerance / np.sqrt(_FEWEST_LABELS_AN_ITEM))


def _threshold(block: Block, contexts: Ints) -> Floats:
    """Return the drift that tables and balances may hold back. An item sums that of its labels, with random signs."""
    labels = get(block.contexts.given, contexts).sum(axis=0)
    labels_an_item = labels / np.maximum(block.contexts.items.take(contexts), 1)
    in_tolerances: Floats = _HELD_PART / np.sqrt(np.maximum(labels_an_item, _FEWEST_LABELS_AN_ITEM))
    return block.common.settings.tolerance * in_tolerances


def restart(block: Block, contexts: Ints) -> None:
    """Take contexts back to their prior, and their items to the seed. The items then wait."""
    table, model, items = block.contexts, block.model, block.items_in(contexts)
    if model.sizes.frame:
        _set_frames(block, contexts, items)
    table.challenge[:, contexts] = model.first_challenge(get(table.frame, contexts))
    table.velocity[:, contexts] = 0
    table.labels_at_start[contexts] = get(table.given, contexts).sum(axis=0)
    for batch in block.batches(items):
        block.set_shares(batch, model.seed(block.evidence(batch)))
    table.census[:, contexts] = model.census(block.context_inputs(contexts))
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
    """Update pairs without telling their items, which the caller is about to update."""
    for piece in block.pair_pieces(pairs):
        rows = as_slice(piece)
        put(block.pairs.table, rows, _new_tables(block, piece))


def _new_tables(block: Block, pairs: Ints) -> Floats:
    """Update pairs' terms, and return the tables that they would now have."""
    rows = as_slice(pairs)
    update = block.model.update_pairs(block.pair_inputs(rows))
    block.set_terms(rows, update.challenge_terms, update.trust_terms)
    if update.detail is not None:
        put(block.pairs.detail, rows, update.detail)
    block.pairs.waiting.clear(rows)
    block.common.updated.pairs.mark(get(block.pairs.node, rows))
    return update.table


def update_items(block: Block, rows: Ints) -> None:
    """Update items' shares now. Their beliefs are worked out when they are read."""
    items, common = block.items, block.common
    for batch in block.batches(rows):
        update = block.model.update_items(block.evidence(batch))
        block.set_shares(batch, update.share, update.moments)
        items.sensitivity[batch.items] = update.sensitivity
        items.residual[batch.items] = 0
        items.waiting.clear(batch.items)
        items.stale.mark(batch.items)
        items.unsurveyed.mark(batch.items)
        common.visited_labels += len(batch.pair)
        common.gold_touched |= bool(block.contexts.gold_items.take(batch.context).any())
    common.updated.item_updates += len(rows)


def risks(block: Block, items: Ints) -> Floats:
    """Bound how far the items' probabilities may be out."""
    odds = np.expm1(np.minimum(block.items.residual.take(items), _LARGEST_RESIDUAL))
    risk: Floats = np.minimum(block.items.sensitivity.take(items) * odds, 1)
    return risk


def serve_items(block: Block, budget: int | None) -> None:
    """Update the waiting items, the furthest out first."""
    items = block.items
    rows = within_budget(
        items.waiting.peek(), budget, items.count.take, lambda rows: fair(risks(block, rows), items.context[rows])
    )
    block.last_residual = float(risks(block, rows).max(initial=0))
    update_items(block, rows if budget else _rounded_up(items, rows))


def _rounded_up(nodes: Nodes, rows: Ints) -> Ints:
    """Return all rows in place of most of them."""
    return np.arange(nodes.size) if len(rows) > max(_MANY, _MOST * nodes.size) else rows


def serve_pairs(block: Block, budget: int | None) -> None:
    """Update the waiting pairs, and pass on the tables that have drifted."""
    pairs = block.pairs
    rows = _longest_waiting_pairs(block, budget) if budget else _rounded_up(pairs, pairs.waiting.peek())
    moved, drifts = [NO_ROWS], [np.zeros((block.model.sizes.cells, 0), np.float32)]
    for piece in block.pair_pieces(rows):
        some, drift = _pass_on_tables(block, piece)
        moved.append(some)
        drifts.append(drift.astype(np.float32, copy=False))
    _tell_items(block, np.concatenate(moved), np.concatenate(drifts, axis=1))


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


def _pass_on_tables(block: Block, pairs: Ints) -> tuple[Ints, Floats]:
    """Put in place the tables that have drifted. Return those pairs, and their drift by cell."""
    rows = as_slice(pairs)
    new = _new_tables(block, pairs)
    drift = block.model.table_drift(get(block.pairs.table, rows), new)
    drift *= get(block.pairs.given, rows) > 0
    runs, contexts = Segments.of_runs(get(block.pairs.context, rows))
    moved = np.flatnonzero(drift.max(axis=0) > runs.spread(_threshold(block, contexts)))
    if isinstance(rows, slice) and 2 * len(moved) > len(pairs):
        put(block.pairs.table, rows, new)
        return pairs, drift
    put(block.pairs.table, pairs[moved], get(new, moved))
    return pairs[moved], get(drift, moved)


def _tell_items(block: Block, pairs: Ints, drift: Floats) -> None:
    """Add pairs' drift to the residuals of their items."""
    if block.links.count.take(pairs).sum() > max(_MANY, (block.pool.size - block.pool.holes) / 2):
        block.items.residual[: block.items.size] += drift.max()
        _mark_at_risk(block, np.arange(block.items.size))
    elif len(pairs):
        items, cells, owner = block.labels_of(pairs)
        _add_drift(block, items, drift.take(cells * len(pairs) + owner))


def _add_drift(block: Block, items: Ints, drift: Floats) -> None:
    """Add to the residuals of items, which may repeat, and make those wait that may be too far out."""
    items, place = numbered(items)
    old, new = block.items.residual.take(items), totals(drift, place, len(items))
    block.items.residual[items] = np.maximum(old, new) + _SAME_WAY * np.minimum(old, new)
    _mark_at_risk(block, items)


def _mark_at_risk(block: Block, items: Ints) -> None:
    block.items.waiting.mark(items[risks(block, items) > _ITEM_PART * block.common.settings.tolerance])


def serve_contexts(block: Block, budget: int | None) -> None:
    """Step the waiting contexts, and pass on what has drifted."""
    table = block.contexts
    contexts = table.waiting.drain()
    contexts = contexts[table.alive[contexts]]
    if not len(contexts):
        return
    block.common.updated.contexts.mark(table.node[contexts])
    threshold = _threshold(block, contexts)
    stepped = table.among(_step_challenges(block, contexts, _PRIOR_PART * threshold))
    if block.model.sizes.census:
        _pass_on_census(block, contexts, _PRIOR_PART * threshold, all_wait=stepped[contexts])
    _pass_on_balances(block, contexts, threshold, budget)


def _step_challenges(block: Block, contexts: Ints, threshold: Floats) -> Ints:
    """Step the challenges whose pairs have all seen their last step. Return the contexts whose challenges moved."""
    table, pairs = block.contexts, block.pairs
    ready = ~table.among(pairs.context[pairs.behind_challenge.peek()])[contexts]
    if not ready.any():
        return NO_ROWS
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
    return contexts.compress(moves)


def _pairs_in(block: Block, contexts: Ints) -> Ints:
    """Do `Block.pairs_in`, in any order. Where they are many, a scan is quicker."""
    if block.graph.pairs.of_context.count.take(block.contexts.node.take(contexts)).sum() < SCAN_FROM * block.pairs.size:
        return block.pairs_in(contexts)
    return block.pairs.naming(block.pairs.context, block.contexts.among(contexts))


def _pass_on_census(block: Block, contexts: Ints, threshold: Floats, all_wait: Bools) -> None:
    table, model = block.contexts, block.model
    new = model.census(block.context_inputs(contexts))
    moves = relative_drift(get(table.census, contexts), new) > threshold
    if not moves.any():
        return
    pairs = _pairs_in(block, contexts[moves & ~all_wait])
    pairs = pairs[~block.pairs.waiting.marked[pairs]]
    given = get(block.pairs.given, pairs)
    runs, their_contexts = Segments.of_runs(block.pairs.context[pairs])
    did_read = model.reads_census(given, runs, get(table.census, their_contexts))
    put(table.census, contexts[moves], new[:, moves])
    block.pairs.waiting.mark(pairs[did_read | model.reads_census(given, runs, get(table.census, their_contexts))])


def _pass_on_balances(block: Block, contexts: Ints, threshold: Floats, budget: int | None) -> None:
    """Serve contexts by drift for each item, so that a large one cannot hold up the small ones."""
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
    items = items[~block.items.waiting.marked.take(items)] if budget is None else items
    _add_drift(block, items, drift_by_row.take(block.items.context.take(items)))
