"""Read the labels of comparisons that say where the winner stood, such as `left` or `model_a`, and not its name."""

from dataclasses import replace
from typing import Any

import numpy as np

from streamctx.core.masks import where
from streamctx.core.values import TIE
from streamctx.files.columns import name_key
from streamctx.files.parts import Part

_TIES = frozenset({"tie", "draw", "equal", "same", "tiebothbad", "bothbad", "bothgood"})


def name_winners(part: Part, header: list[str], places: dict[str, int]) -> Part:
    """Put the winner's name in place of its side, or its column's name. A candidate's own name comes first."""
    rows = part.rows
    keys = rows.label.map(lambda cell: name_key(cell) if isinstance(cell, str) else "")
    sides = {side: {side, name_key(header[places[side]])} for side in ("left", "right")}
    if set(keys.values).isdisjoint(_TIES.union(*sides.values())):
        return part
    cells = zip(*(column.map(_stripped).tolist() for column in (rows.label, rows.left, rows.right)), strict=True)
    is_unnamed = np.array([label not in (left, right) for label, left, right in cells]) & rows.sides.given()
    label = where(is_unnamed, rows.label.map(lambda cell: TIE if name_key(str(cell)) in _TIES else cell), rows.label)
    for side, words in sides.items():
        label = where(is_unnamed & keys.numbers(words.__contains__).astype(bool), getattr(rows, side), label)
    return Part(replace(rows, label=label), part.lines)


def _stripped(cell: Any) -> Any:
    return cell.strip() if isinstance(cell, str) else cell
