"""File comparisons under composite items, one for both orders in which two candidates can be shown."""

from typing import Any

import numpy as np
from msgspec import UNSET

from streamctx.core.columns.arrays import Array, Bools, Ints
from streamctx.core.columns.grouping import unique_pairs
from streamctx.core.composites import MARK, composite_name
from streamctx.core.events import Column, Kind, named, only, where
from streamctx.core.fields import read_long_name, read_name, shown
from streamctx.core.messages import Label
from streamctx.core.problems import Problems
from streamctx.core.values import Value, as_reals, as_sent, is_blank, tag_of
from streamctx.labeltypes.base.keys import Keyed, Sides
from streamctx.labeltypes.pairwise.codec import COMPARISON, GOLD_SCORE, TIE

_SECOND_WON, _TIED, _FIRST_WON = range(3)
_OUTCOMES: list[Value] = [(COMPARISON, 0.0), (COMPARISON, 0.5), (COMPARISON, 1.0)]


class ComparisonKeys:
    """A comparison's stored label is the share of the win that went to its composite's first part."""

    def key(self, rows: Bools, kind: Ints, sides: Sides, given: Keyed, problems: Problems) -> Keyed:
        """Only gold and a retraction can be about one candidate, and so have an item in place of sides."""
        compares = rows & (sides.given() | (kind == Kind.LABEL))
        if (is_score := rows & ~compares & (kind == Kind.GOLD)).any():
            given = given._replace(label=where(is_score, given.label.map(_as_score), given.label))
        return _key_comparisons(compares, sides, given, problems) if compares.any() else given

    def is_plainly_valid(self, message: Label) -> bool:
        sides = {read_name(message.left), read_name(message.right)} - {"", TIE}
        read_long_name(message.prompt)
        return len(sides) == 2 and MARK not in "".join(sides) and _as_name(message.label) in (*sides, TIE)

    def restore_label(self, message: Label, label: Value) -> None:
        if tag_of(label) == COMPARISON:
            message.label = {1: message.left, 0: message.right}.get(as_sent(label), TIE)


def _key_comparisons(rows: Bools, sides: Sides, given: Keyed, problems: Problems) -> Keyed:
    """Read some rows as comparisons. There, an item stands for the prompt."""
    item, label, is_swapped = given
    left, right = (only(rows, problems.names(field, getattr(sides, field), rows), "") for field in ("left", "right"))
    prompt = only(rows, problems.read("prompt", sides.prompt, read_long_name, "", rows), "")
    for field, side in (("left", left), ("right", right)):
        problems.add(rows & ~named(side), f"`{field}` is missing or blank")
        problems.add(side.mask(lambda name: name == TIE), f"`{field}` cannot be named {TIE!r}")
        problems.add(side.mask(lambda name: MARK in name), f"`{field}` holds the control character U+001F")

    names = sorted({*left.values, *right.values})
    rank = {name: place for place, name in enumerate(names)}
    left_rank, right_rank = left.numbers(rank.__getitem__), right.numbers(rank.__getitem__)
    first, second = np.sort([left_rank, right_rank], axis=0)
    problems.add(rows & (first == second), "`left` and `right` are the same")
    composites = _composites(names, first, second, where(named(prompt), prompt, item))
    outcomes = _outcomes(rows, label, rank, first, second, problems)
    return Keyed(where(rows, composites, item), outcomes, is_swapped | (left_rank > right_rank))


def _composites(names: list[str], first: Array, second: Array, prompt: Column[str]) -> Column[str]:
    firsts, seconds, matchup = unique_pairs(first, second)
    matchup, prompts, place = unique_pairs(matchup, prompt.codes)
    spelled = (map(names.__getitem__, side[matchup].tolist()) for side in (firsts, seconds))
    composites = map(composite_name, *spelled, map(prompt.values.__getitem__, prompts.tolist()))
    return Column(list(composites), place.astype(np.int32))


def _outcomes(
    rows: Bools, label: Column[Any], rank: dict[str, int], first: Array, second: Array, problems: Problems
) -> Column[Any]:
    """Turn winners into outcomes. A label that is blank or missing stays as it is."""
    spelled = label.map(_as_name)
    winner = spelled.numbers(lambda name: rank.get(name, -1))
    is_tie = spelled.mask(lambda name: name.casefold() == TIE)
    outcome = np.select([winner == first, winner == second, is_tie], [_FIRST_WON, _SECOND_WON, _TIED], -1)
    is_empty = label.mask(lambda value: value is UNSET or is_blank(value))
    if (is_wrong := rows & (outcome < 0) & ~is_empty).any():
        cause = f"is neither `left` nor `right`; it is the name of the winner, or {TIE!r}"
        reasons = {code: f"`label` {shown(label.values[code])} {cause}" for code in set(label.codes[is_wrong].tolist())}
        problems.add_by_code(np.where(is_wrong, label.codes, -1), reasons)
    return where(rows & (outcome >= 0), Column(_OUTCOMES, np.maximum(outcome, 0).astype(np.int32)), label)


def _as_name(label: Any) -> str:
    """Return the candidate that a label names, or else the mark, which none is named."""
    try:
        return (read_name(label) or MARK) if isinstance(label, str | int | float) else MARK
    except ValueError:
        return MARK


def _as_score(label: Any) -> Any:
    """Tag the gold of one candidate, if it is a number."""
    try:
        [score] = as_reals(label) if isinstance(label, str | int | float) else ()
    except ValueError:
        return label
    return GOLD_SCORE, score


KEYS = ComparisonKeys()
