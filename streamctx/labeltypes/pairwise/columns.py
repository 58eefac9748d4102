"""How tables hold comparisons: the usual names of their columns, and the ways in which a cell names the winner."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from streamctx.core.events import Column, where
from streamctx.core.messages import ContextCard
from streamctx.core.values import is_number, spelling
from streamctx.labeltypes.pairwise.codec import TIE

_TIES = frozenset({"tie", "draw", "equal", "same", "tiebothbad", "bothbad", "bothgood", "a=b", "b=a"})
_VERDICT = re.compile(r"\W*?([ab]) *(>>?|<<?|=) *([ab])\W*", re.IGNORECASE)
_USUAL_NAMES = {
    "left": [
        [("left", "leftid", "leftitem")],
        [("modela", "itema", "item1", "first", "a")],
        [("model1", "system1", "systema", "output1")],
    ],
    "right": [
        [("right", "rightid", "rightitem")],
        [("modelb", "itemb", "item2", "second", "b")],
        [("model2", "system2", "systemb", "output2")],
    ],
    "prompt": [[("prompt", "promptid")]],
    "label": [[("winner",), ("preferred",), ("choice",), ("preference",)]],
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
        keys = label.map(lambda cell: _key(cell, key))
        words = _words_for_sides({side: key(heading) for side, heading in headings.items()}, set(keys.values))
        candidates = {key(spelling(name)) for column in sides.values() for name in column.values if name is not None}
        if set(keys.values).isdisjoint(_TIES.union(*words.values())):
            return label
        cells = zip(*(column.map(_stripped).tolist() for column in (label, *sides.values())), strict=True)
        names_neither = np.array([cell not in names for cell, *names in cells])
        for_a_side = [side.mask(lambda name: name not in (None, "")) for side in sides.values()]
        is_keyword = names_neither & np.any(for_a_side, axis=0)
        is_short = is_keyword & keys.mask(lambda word: len(word) == 1 and word in candidates)
        if is_short.any() and set(keys.values) <= _TIES.union(*words.values(), [""]):
            word = label.take(is_short).values[0]
            raise ValueError(f"the label {word!r} could be a side or a candidate; write `left` or `right` for a side")
        is_keyword &= ~is_short
        label = where(is_keyword & keys.mask(_TIES.__contains__), Column.full(TIE, len(is_keyword)), label)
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


def _key(cell: Any, key: Callable[[str], str]) -> str:
    """Return a label without case or punctuation. A verdict such as `A>>B` becomes `a>`, or `a=b` for a tie."""
    text = spelling(cell) if isinstance(cell, str | int | float) else ""
    if verdict := _VERDICT.fullmatch(text):
        first, sign, second = (part.lower() for part in verdict.groups())
        return f"{first}={second}" if sign == "=" else f"{first if '>' in sign else second}>"
    return text if is_number(text) else key(text)


def _words_for_sides(headings: Mapping[str, str], in_use: set[str]) -> dict[str, set[str]]:
    """Return the labels that stand for each side. Headings that end in a letter or a number say which side has it."""
    is_series = len({heading[:-1] for heading in headings.values()}) == 1
    in_order = sorted(headings, key=headings.__getitem__) if is_series else list(headings)
    numbers = "01" if headings[in_order[0]].endswith("0") else "12"
    has_others = any(is_number(word) for word in in_use - set(numbers))  # 0 and 1 do not mean what 1 and 2 do
    return {
        side: {side, headings[side], letter, f"{letter}>", *([] if has_others else [number])}
        for side, letter, number in zip(in_order, "ab", numbers, strict=True)
    }


def _stripped(cell: Any) -> Any:
    return spelling(cell) if isinstance(cell, str | int | float) else cell


COLUMNS = PairwiseColumns()
