"""Labels graded against what is published, for scorecards.

The fit's own statistics will not do: they never see gold, and they count labels that nothing has checked. Grades are
brought up to date only when they are read, so sweeps do not pay for them.
"""

from typing import TYPE_CHECKING

import numpy as np

from streamctx.arrays import Floats, add, get, put
from streamctx.model.sparse import PUBLISHED

if TYPE_CHECKING:
    from streamctx.state.bank import Bank, Batch


def grade(bank: "Bank", batch: "Batch") -> None:
    """Grade the labels of items against their beliefs. An item with one source and no gold grades nobody."""
    places = bank.places.items
    gold_rows = places.gold.take(batch.items)
    checked = (places.sources.take(batch.items) > 1) | (gold_rows > 0)
    if bank.dense:
        _replace(bank, batch, get(bank.items.belief, batch.slots) * checked)
        return
    right = bank.label_rows.share[PUBLISHED, bank.places.labels.slot[batch.labels]]
    if gold_rows.any():
        gold_rows = gold_rows[batch.owner]
        right = np.where(gold_rows, bank.said(batch)[0] == bank.gold.value[0, gold_rows], right)
    _replace(bank, batch, np.array([right, 1 - right]) * checked[batch.owner])


def ungrade(bank: "Bank", batch: "Batch") -> None:
    """Take items' labels out of their pairs' grades."""
    graded = len(batch.items) if bank.dense else len(batch.labels)
    _replace(bank, batch, np.zeros((bank.model.sizes.grade, graded)))


def _replace(bank: "Bank", batch: "Batch", grades: Floats) -> None:
    column = bank.items.grade if bank.dense else bank.label_rows.grade
    rows = batch.slots if bank.dense else bank.places.labels.slot[batch.labels]
    grades = grades.astype(column.dtype)
    change = grades.astype(float) - get(column, rows)
    if change.any():
        add(bank.cells.grades, batch.cells, get(change, batch.owner) if bank.dense else change)
        put(column, rows, grades)
