"""Which candidates are connected, when some matchups and candidates are cold.

The candidates that cold matchups connect share the number of a *group*, which goes with them to the cold store. Gold
scores put candidates on one scale, so those have a group too. A context counts its groups that are wholly cold.

That is exact but in two cases, in which too few components may be counted until the candidates concerned are woken:

- A retraction does not split a group while there are cold matchups on both sides of it.
- Where groups merge, the cold members of the younger keep its number, and only a context's latest merges are kept. A
  member that wakes after its merge is forgotten is taken for a wholly cold group if there is any, or joins the oldest.
"""

from typing import Any

import numpy as np

from streamctx.core.columns.arrays import Bools, Ints, add
from streamctx.core.columns.grouping import components, distinct, first_places, is_among, numbered, unique_pairs
from streamctx.core.columns.segments import Segments
from streamctx.core.columns.table import Table, Values, column
from streamctx.inference.hierarchy.report import BlockReport
from streamctx.inference.keyed_sums import Terms

_NONE, _PINNED = 0, 1  # other groups are numbered in order of age
_MOST_MERGES = 1024  # that a context keeps, at 28 bytes each; by judgement. Higher: exact in larger, sparser contexts.


class _Contexts(Table):
    def __init__(self) -> None:
        self.groups = column(np.int64)  # ever numbered
        self.cold_groups = column(np.int64)  # with no member in memory, but for `_PINNED`
        self.cold_pinned = column(np.int64)  # the cold members of that


class Groups:
    """The groups of a block's candidates. Methods take rows, and all of a context's candidates come in order of row."""

    def __init__(self, report: BlockReport[Any]) -> None:
        self._block = block = report.block
        self._items = block.items
        self._merges = report.new_cold_sums("merges", rows=0, key_parts=2)  # by the younger group and the older
        self._group = block.items.attach(Values(np.int64), "group")
        self._contexts = block.contexts.attach(_Contexts(), "groups")

    def components(self, candidates: Ints, matchups: Ints) -> Ints:
        """Number the components of all of some contexts' candidates in memory, given their matchups: (2, n)."""
        return self._connected(candidates, matchups, self._are_pinned(candidates))

    def _are_pinned(self, candidates: Ints) -> Bools:
        are_pinned: Bools = self._items.has_gold[candidates] | (self._group.value[candidates] == _PINNED)
        return are_pinned

    def _connected(self, candidates: Ints, matchups: Ints, is_pinned: Bools) -> Ints:
        """Number the sets of candidates that are connected by their groups, by some matchups or by being pinned."""
        grouped, pinned = np.flatnonzero(self._group.value[candidates]), np.flatnonzero(is_pinned)
        by_group = _to_the_first(grouped, self._numbers(candidates[grouped]))
        by_gold = _to_the_first(pinned, self._items.context[candidates[pinned]])
        return components(len(candidates), *np.hstack([candidates.searchsorted(matchups), by_group, by_gold]))

    def _numbers(self, candidates: Ints) -> Ints:
        """Number the different (context, group) of some candidates, in that order."""
        return unique_pairs(self._items.context[candidates], numbered(self._group.value[candidates])[1])[2]

    def out_of_memory(self, contexts: Ints, candidates: Ints) -> Ints:
        """Count the components of some contexts that have none of their `candidates` in memory."""
        has_pinned = is_among(contexts, self._items.context[candidates[self._are_pinned(candidates)]])
        counts: Ints = self._contexts.cold_groups[contexts] + ((self._contexts.cold_pinned[contexts] > 0) & ~has_pinned)
        return counts

    def cool(self, leaving: Ints, matchups: Ints, candidates: Ints) -> None:
        """Note that some candidates and matchups, (2, n), leave memory, given all `candidates` of their contexts."""
        group, context = self._group.value, self._items.context
        new = np.union1d(leaving, matchups)
        new = new[group[new] == _NONE]
        group[new] = _PINNED + 1 + self._contexts.groups[context[new]] + np.arange(len(new))
        self._contexts.groups[np.unique(context[new])] += len(new)

        is_pinned = is_among(candidates, leaving) & self._items.has_gold[candidates]
        component = self._connected(candidates, matchups, is_pinned | (group[candidates] == _PINNED))
        oldest = np.full(len(candidates), np.iinfo(np.int64).max)
        np.minimum.at(oldest, component, np.where(is_pinned, _PINNED, group[candidates]))
        merging = np.flatnonzero((group[candidates] != oldest[component]) & ~is_among(candidates, new))
        self._note_merges(candidates[merging], oldest[component[merging]])
        group[candidates] = oldest[component]
        self._count(leaving, self._whole_groups(leaving, candidates), 1)

    def _note_merges(self, candidates: Ints, older: Ints) -> None:
        """Note that some candidates' groups merge into older ones, and forget their contexts' earliest merges."""
        at = np.unique(self._numbers(candidates), return_index=True)[1]
        contexts, place = numbered(self._items.context[candidates[at]])
        self._merges.add(contexts, Terms.each(place, np.array([self._group.value[candidates[at]], older[at]])), 1)
        self._forget_merges(contexts, kept=_MOST_MERGES)

    def _forget_merges(self, contexts: Ints, *, kept: int) -> None:
        merges = self._merges.of(contexts)
        from_last = merges.context.searchsorted(merges.context, side="right") - np.arange(len(merges.context))
        self._merges.add(contexts, Terms._make(values[..., from_last > kept] for values in merges), -1)

    def _follow_merges(self, woken: Ints) -> None:
        """Put candidates in the groups into which theirs have merged while they were cold."""
        contexts, place = numbered(self._items.context[woken])
        merges = self._merges.of(contexts)
        merged_into = {
            (at, younger): older for at, younger, older in np.vstack([merges.context, merges.keys]).T.tolist()
        }
        for candidate, at in zip(woken.tolist(), place.tolist(), strict=True):
            while older := merged_into.get((at, self._group.value[candidate])):
                self._group.value[candidate] = older

    def wake(self, woken: Ints, candidates: Ints) -> None:
        """Note that some candidates are back, given all `candidates` in memory of their contexts."""
        group, context = self._group.value, self._items.context
        self._follow_merges(woken)
        contexts = distinct(context[candidates])
        self._forget_merges(contexts[self._block.contexts.cold_items[contexts] == 0], kept=0)
        firsts = self._whole_groups(woken, candidates)
        runs, _ = Segments.of_runs(context[firsts])
        was_counted = np.arange(len(firsts)) - runs.spread(runs.start) < self._contexts.cold_groups[context[firsts]]
        oldest = np.where(self._contexts.cold_pinned > 0, _PINNED, np.iinfo(np.int64).max)
        self._count(woken, firsts[was_counted], -1)

        grouped, number = candidates[group[candidates] != _NONE], self._numbers(candidates)
        np.minimum.at(oldest, context[grouped], group[grouped])
        merged = candidates[is_among(number, number[candidates.searchsorted(firsts[~was_counted])])]
        group[merged] = oldest[context[merged]]

    def release(self, candidates: Ints) -> None:
        """Take out of their groups some candidates that have no cold matchups."""
        self._group.value[candidates[self._group.value[candidates] != _NONE]] = _NONE

    def _whole_groups(self, some: Ints, candidates: Ints) -> Ints:
        """Return a member of each group, but `_PINNED`, whose members in memory are all among `some`, oldest first."""
        number = self._numbers(candidates)
        members = np.bincount(number)
        is_whole = np.bincount(number[candidates.searchsorted(some)], minlength=len(members)) == members
        firsts = candidates[first_places(number, len(members))[is_whole]]
        return np.compress(self._group.value[firsts] > _PINNED, firsts)

    def _count(self, candidates: Ints, one_of_each_group: Ints, sign: int) -> None:
        context = self._items.context
        add(self._contexts.cold_pinned, context[candidates], sign * (self._group.value[candidates] == _PINNED))
        add(self._contexts.cold_groups, context[one_of_each_group], np.full(len(one_of_each_group), sign))


def _to_the_first(places: Ints, key: Ints) -> Ints:
    """Link each of some places to the first that has its key: (2, n)."""
    keys, number = numbered(key)
    return np.array([places, places[first_places(number, len(keys))][number]])
