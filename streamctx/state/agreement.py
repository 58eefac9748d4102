"""How far each label agrees with its item's other sources, or with its gold.

No label has a say in these measures of itself, so they are a fair test of whether an annotator beats chance.
"""

from typing import TYPE_CHECKING

import numpy as np

from streamctx.arrays import Array, Floats, Ints, add, groups

if TYPE_CHECKING:
    from streamctx.state.bank import Bank, Batch


def count_agreement(bank: "Bank", batch: "Batch", sign: int) -> None:
    """Add a batch's labels to the sums of their cells and contexts or, with a sign of -1, take them out."""
    gold_rows = bank.places.items.gold[batch.items]
    on_gold = np.flatnonzero(gold_rows[batch.owner]) if gold_rows.any() else batch.owner[:0]
    add(bank.cells.on_gold[:1], batch.cells[on_gold], np.full(len(on_gold), sign))
    if bank.model.form == "real":
        return
    given, others = bank.said(batch)[0], bank.places.items.sources[batch.items] - 1
    agreement = _others_who_agree(bank, batch, given) / np.maximum(others, 1)[batch.owner]
    if len(on_gold):
        gold, cells = bank.gold.value[0, gold_rows[batch.owner[on_gold]]], batch.cells[on_gold]
        agreement[on_gold] = given[on_gold] == gold
        add(bank.cells.on_gold[1:2], cells, sign * agreement[on_gold])
        true_cells = cells - given[on_gold] + gold.astype(np.intp) if bank.dense else cells
        add(bank.cells.on_gold[2:], true_cells, np.full(len(on_gold), sign))

    compared = sign * ((others > 0) | (gold_rows > 0))[batch.owner]
    sums = np.array([compared, compared * agreement, compared * agreement**2])
    add(bank.cells.agreement, batch.cells, sums)
    by_context, cell = bank.contexts.agreement, given if bank.dense else 0
    add(by_context.reshape(2, -1), cell * by_context.shape[-1] + batch.contexts[batch.owner], sums[:2])


def _others_who_agree(bank: "Bank", batch: "Batch", given: Array) -> Floats:
    """Count, for each label, the item's other sources that give its class."""
    answer: Ints = given * len(batch.items) + batch.owner if bank.dense else groups(given, batch.owner)[0]
    weight = bank.weights(batch)
    own = 1.0 if weight is None else _sum_of_equals(weight, groups(bank.sources(batch.labels), answer)[0])
    others: Floats = _sum_of_equals(weight, answer) - own
    return others


def _sum_of_equals(weight: Floats | None, key: Ints) -> Array:
    """Sum, for each label, the weights of the labels with its key."""
    return np.bincount(key, weight).take(key)
