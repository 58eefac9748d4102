"""How tables hold comparisons: the usual names of their columns, and the ways in which a cell names the winner."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from streamctx.core.events import Column, where
from streamctx.core.messages import ContextCard
from streamctx.labeltypes.pairwise.codec import TIE

_TIES = frozenset({"tie", "draw", "equal", "same", "tiebothbad", "bothbad", "bothgood"})
_USUAL_NAMES = {
    "left": [[("left", "leftid", "leftitem")], [("modela", "itema", "item1", "first", "a")]],
    "right": [[("right", "rightid", "rightitem")], [("modelb", "itemb", "item2", "second", "b")]],
    "prompt": [[("prompt", "promptid")]],
    "label": [[("winner",), ("preferred",), ("choice",)]],
}


class PairwiseColumns:
    """Implements `SideColumns`, of `streamctx.files.sides`."""

    usual_names = _USUAL_NAMES
    keywords = frozenset({TIE})
    is_ranked = True

    def read_labels(
        self,
        label: Column[Any],
        sides: Mapping[str, Column[Any]],
        headings: Mapping[str, str],
        key: Callable[[str], str],
    ) -> Column[Any]:
        """Put the winner's name in place of a word for its side, such as `model_a`, unless that names a candidate."""
        keys = label.map(lambda cell: key(cell) if isinstance(cell, str) else "")
        words = {side: {side, key(heading)} for side, heading in headings.items()}
        if set(keys.values).isdisjoint(_TIES.union(*words.values())):
            return label
        cells = zip(*(column.map(_stripped).tolist() for column in (label, *sides.values())), strict=True)
        names_neither = np.array([cell not in names for cell, *names in cells])
        for_a_side = [side.mask(lambda name: name not in (None, "")) for side in sides.values()]
        is_keyword = names_neither & np.any(for_a_side, axis=0)
        label = where(is_keyword, label.map(lambda cell: TIE if key(str(cell)) in _TIES else cell), label)
        for side, names in sides.items():
            label = where(is_keyword & keys.mask(words[side].__contains__), names, label)
        return label

    def warning(self, card: ContextCard) -> str | None:
        """Warn if the comparisons leave some candidates unconnected to the others."""
        if (card.n_components or 0) <= 1:
            return None
        return (
            f"the comparisons do not connect all candidates; they fall into {card.n_components:,} sets, "
            "and scores from different sets cannot be compared"
        )


def _stripped(cell: Any) -> Any:
    return cell.strip() if isinstance(cell, str) else cell


COLUMNS = PairwiseColumns()
