"""Name the annotators who nearly copy each other, on this instance and on others.

They all stay in memory. So their names are at hand, and no stored card holds the name of someone who may be erased.
"""

from collections import defaultdict

import numpy as np

from streamctx.core.columns.arrays import Bools, Ints
from streamctx.core.columns.table import Values
from streamctx.core.id_keys import id_key
from streamctx.store.graph import Graph

_MOST_NAMED = 20  # on one card


class Partners:
    """Each annotator's near-copies."""

    def __init__(self, graph: Graph) -> None:
        self._names = graph.annotators.names
        self._group = graph.annotators.attach(Values(np.int64))  # as in `Copies`, or 0
        self._elsewhere: dict[int, dict[str, list[str]]] = {}  # by partition, and by name

    def replace(self, found: Ints, group: Ints) -> Ints:
        """Take all that has been found here. Return the annotators whose partners have changed."""
        new = np.zeros(self._group.size, np.int64)
        new[found] = group
        changed = np.flatnonzero(new != self._group.value[: len(new)])
        self._group.value[changed] = new[changed]
        return changed

    def replace_elsewhere(self, partition: int, partners: dict[str, list[str]]) -> None:
        """Take what `here` returned on the instance that holds a partition."""
        self._elsewhere[partition] = partners

    def forget_elsewhere(self) -> None:
        """Drop all names that other instances have sent."""
        self._elsewhere = {}

    def have_any_here(self, annotators: Ints) -> Bools:
        has_any: Bools = self._group.value.take(annotators) != 0
        return has_any

    def here(self, annotators: Ints) -> dict[str, list[str]]:
        """Return the partners that this instance has found, by name, of those of some annotators who have any."""
        found, members = np.flatnonzero(self._group.value[: self._group.size]), defaultdict(list)
        for name, group in sorted(zip(self._names.at(found), self._group.value[found].tolist(), strict=True)):
            members[group].append(name)
        annotators = annotators[self.have_any_here(annotators)]
        own = zip(self._names.at(annotators), self._group.value[annotators].tolist(), strict=True)
        return {
            name: [other for other in members[group][: _MOST_NAMED + 1] if other != name][:_MOST_NAMED]
            for name, group in own
        }

    def names(self, annotators: Ints) -> list[list[str]]:
        """Return each annotator's partners on all instances, in order."""
        known = [self.here(annotators), *self._elsewhere.values()]
        partners = ({other for each in known for other in each.get(name, ())} for name in self._names.at(annotators))
        return [sorted(names)[:_MOST_NAMED] for names in partners]

    def digests(self, annotators: Ints, have_any: Bools) -> Ints:
        """Return a number for each annotator that changes with their partners."""
        digests = np.zeros(len(annotators), np.int64)
        if have_any.any():
            digests[have_any] = [id_key(repr(names)) for names in self.names(annotators[have_any])]
        return digests
