"""Keep a block's fit right while some of its items and pairs are cold.

A cold item leaves its shares in the statistics of its pairs. It is revised once a table or balance that it read has
drifted by `FIT.cold_drift`, which is far more than would move an item in memory.

A cold pair leaves its terms in the sums of its context. The reflexive fit multiplies a gain by the present challenge x,
and a constant gain would let x run away. So what stays constant is x · gain, with the x that the pair last read.
"""

from typing import Any

import numpy as np

from streamctx.core.columns.arrays import Floats, Ints, add, get, put
from streamctx.core.columns.grouping import distinct
from streamctx.inference.hierarchy import sweep
from streamctx.inference.hierarchy.block import Block, add_by_context
from streamctx.inference.hierarchy.constants import FIT
from streamctx.inference.hierarchy.report import BlockReport
from streamctx.store.bundle import Columns, Part


def cool_items(report: BlockReport[Any], rows: Ints) -> None:
    """Count items as cold. A pair or context for which they are the first cold ones notes what they have read."""
    block = report.block
    pairs, contexts = distinct(block.batch(rows).pair), distinct(block.items.context.take(rows))
    _note_pairs(report, pairs[block.pairs.cold_labels.take(pairs) == 0])
    _note_contexts(report, contexts[block.contexts.cold_items.take(contexts) == 0])
    report.before_cold(rows)
    _count_items(report, rows, 1)


def wake_items(report: BlockReport[Any], rows: Ints) -> None:
    """Count items that have just been loaded as in memory, and update them."""
    _count_items(report, rows, -1)
    sweep.update_items(report.block, rows)


def _count_items(report: BlockReport[Any], rows: Ints, sign: int) -> None:
    block = report.block
    batch, has_gold = block.batch(rows), block.items.has_gold.take(rows)
    add(block.pairs.cold_labels, batch.pair, np.full(len(batch.pair), sign))
    add(block.contexts.cold_items, batch.context, np.full(len(rows), sign))
    add(block.contexts.cold_gold_items, batch.context, sign * has_gold)
    block.common.gold_touched |= bool(has_gold.any())
    report.count_cold(rows, sign)


def left_by_pairs(report: BlockReport[Any], pairs: Ints) -> Columns:
    """Return what pairs will add to their contexts' `cold_gains` and `cold_totals`, to be stored with them."""
    block, size = report.block, len(report.block.contexts.cold_gains)
    challenge = get(block.contexts.challenge[:size], block.pairs.context.take(pairs))
    gains = challenge * get(block.pairs.challenge_terms[:size], pairs)
    totals = [report.pair_totals(piece) for piece in block.pair_pieces(pairs)] or [report.pair_totals(pairs)]
    return {"cold_gains": gains.astype(np.float32), "cold_totals": np.concatenate(totals, axis=1)}


def count_pairs(block: Block, pairs: Ints, stored: Part, sign: int) -> None:
    """Count pairs as cold or, with a sign of -1, as in memory again. `stored` has a row for each."""
    contexts = block.pairs.context.take(pairs)
    for name in ("cold_gains", "cold_totals"):
        if name in stored.columns:
            add_by_context(getattr(block.contexts, name), contexts, sign * stored[name].astype(float))
    if rows := block.model.challenge_rows:
        cells = block.model.sizes.challenge
        terms = get(block.pairs.challenge_terms, pairs).astype(float)
        terms[2 * cells : 2 * cells + rows] = terms[2 * (cells + rows) :] = 0  # costs and further terms stay
        add_by_context(block.contexts.pair_sums, contexts, -sign * terms)


def able_to_restart(block: Block, contexts: Ints) -> Ints:
    """Return those of some contexts that have no cold items. The others, if they are small, ask for theirs."""
    table = block.contexts
    has_cold = table.cold_items.take(contexts) > 0
    if not has_cold.any():
        return contexts
    labels = get(table.given, contexts).sum(axis=0)
    table.labels_at_start[contexts[has_cold]] = labels[has_cold]
    waiting = contexts[has_cold & (labels <= FIT.last_restart_with_cold)]
    table.restart_waits[waiting] = True
    block.common.updated.cold_in_contexts.mark(table.node[waiting])
    able: Ints = contexts[~has_cold]
    return able


def ready_to_restart(block: Block, contexts: Ints) -> Ints:
    """Return those of some contexts that waited for their cold items, and have them all now."""
    has_all = block.contexts.cold_items.take(contexts) == 0
    return np.compress(block.contexts.restart_waits.take(contexts) & has_all, contexts)


def review(report: BlockReport[Any]) -> None:
    """Mark the pairs and contexts that have drifted so far that their cold items are to be revised."""
    block, updated = report.block, report.block.common.updated
    if not len(contexts := np.flatnonzero(block.contexts.cold_items * block.contexts.alive)):
        return
    moved = contexts[_context_drift(report, contexts) > FIT.cold_drift]
    _note_contexts(report, moved)
    updated.cold_in_contexts.mark(block.contexts.node[moved])
    for pairs in block.pair_pieces(np.flatnonzero(block.pairs.cold_labels * block.pairs.alive)):
        moved = pairs[_pair_drift(report, pairs) > FIT.cold_drift]
        _note_pairs(report, moved)
        updated.cold_of_pairs.mark(block.pairs.node[moved])
    report.review_cold()


def _pair_drift(report: BlockReport[Any], pairs: Ints) -> Floats:
    """Return how far each pair has drifted, for the average one of its labels."""
    table = report.block.pairs
    given = get(table.given, pairs)
    by_cell = report.model.table_drift(get(table.cold_table, pairs), get(table.table, pairs))
    of_table = (by_cell * given).sum(axis=0) / np.maximum(given.sum(axis=0), 1)
    drift: Floats = of_table + np.abs(report.pair_corrections(pairs) - table.cold_correction.take(pairs))
    return drift


def _context_drift(report: BlockReport[Any], contexts: Ints) -> Floats:
    table = report.block.contexts
    of_balance = report.model.balance_drift(get(table.cold_balance, contexts), get(table.balance, contexts))
    of_corrections = np.abs(report.context_corrections(contexts) - get(table.cold_corrections, contexts))
    drift: Floats = of_balance + of_corrections.max(axis=0)
    return drift


def _note_pairs(report: BlockReport[Any], pairs: Ints) -> None:
    table = report.block.pairs
    put(table.cold_table, pairs, get(table.table, pairs))
    table.cold_correction[pairs] = report.pair_corrections(pairs)


def _note_contexts(report: BlockReport[Any], contexts: Ints) -> None:
    table = report.block.contexts
    put(table.cold_balance, contexts, get(table.balance, contexts))
    put(table.cold_corrections, contexts, report.context_corrections(contexts))
