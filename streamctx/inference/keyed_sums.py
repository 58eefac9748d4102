"""Sums by context and key, such as a class or a bin, which take memory only for the keys that have occurred."""

from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Floats, Ints, add, get, totals
from streamctx.core.columns.grouping import first_places, numbered, unique_pairs
from streamctx.core.columns.lists import Lists
from streamctx.core.columns.table import Table, column


class Terms(NamedTuple):
    """`n` terms of sums, or the sums themselves. Contexts and keys may repeat."""

    context: Ints  # (n,) a place among the contexts in question
    keys: Ints  # (parts of a key, n)
    values: Floats  # (rows, n)
    counts: Ints  # (n,) how many things each one sums

    @classmethod
    def each(cls, context: Ints, keys: Ints, values: Floats | None = None) -> "Terms":
        """Return a term for each of some things. With no values, they are only counted."""
        values = np.zeros((0, len(context))) if values is None else values
        return cls(context, np.atleast_2d(keys), values, np.ones(len(context), np.int64))

    @classmethod
    def join(cls, *parts: "Terms") -> "Terms":
        return cls(*(np.concatenate(columns, axis=-1) for columns in zip(*parts, strict=True)))

    def by_key(self, contexts: int, keys: int) -> Floats:
        """Return the counts and then the values, where a key is a number below `keys`: (1 + rows, keys, contexts)."""
        sums = totals(np.vstack([self.counts, self.values]), self.keys[0] * contexts + self.context, keys * contexts)
        return sums.reshape(len(sums), keys, contexts)


class _Entries(Table):
    def __init__(self, key_parts: int, rows: int) -> None:
        self.keys = column(np.int64, key_parts)
        self.values = column(float, rows)
        self.counts = column(np.int64)


class KeyedSums(Table):
    """Follows the rows of a table of contexts. A sum whose terms have all been taken back is exactly 0."""

    def __init__(self, contexts: Table, *, rows: int, key_parts: int = 1) -> None:
        self._entries = _Entries(key_parts, rows)
        self._of_context: Lists | None = None  # until there is a term
        contexts.attach(self)
        contexts.on_keep(self._follow_contexts)

    def _follow_contexts(self, _renumbered: Ints) -> None:
        if self._of_context is not None:
            entries = self._of_context.members(np.arange(self.size))
            self._entries.keep(entries[self._entries.counts.take(entries) != 0])

    def add(self, contexts: Ints, terms: Terms, sign: int) -> None:
        """Add terms to the sums of some context rows or, with a sign of -1, take them back."""
        if not len(terms.context):
            return
        table = self._entries
        entries = self._entries_for(contexts.take(terms.context), terms.keys)
        add(table.values, entries, sign * terms.values)
        add(table.counts, entries, sign * terms.counts)
        table.values[:, entries[table.counts.take(entries) == 0]] = 0

    def _entries_for(self, context: Ints, keys: Ints) -> Ints:
        """Return the entry of each context row and key, adding those that are new."""
        if self._of_context is None:
            self._of_context = self.attach(Lists())
            self._entries.on_keep(self._of_context.renumber_members)
        contexts, place = numbered(context)
        known, owner = self._of_context.grouped(contexts)
        number = np.append(owner, place)
        for part in np.hstack([get(self._entries.keys, known), keys]):
            *_, number = unique_pairs(number, numbered(part)[1])
        first = first_places(number, int(number.max()) + 1)
        is_new = first >= len(known)
        entries = np.zeros(len(first), np.intp)
        entries[~is_new] = known[first[~is_new]]
        entries[is_new] = new = self._entries.append(int(is_new.sum()))
        self._entries.keys[:, new] = keys[:, first[is_new] - len(known)]
        self._of_context.extend(context[first[is_new] - len(known)], new)
        return entries.take(number[len(known) :])

    def of(self, contexts: Ints) -> Terms:
        """Return the sums of some context rows, context by context, and each one's oldest first."""
        table = self._entries
        entries, owner = (NO_ROWS, NO_ROWS) if self._of_context is None else self._of_context.grouped(contexts)
        has_terms = table.counts.take(entries) != 0
        entries = entries[has_terms]
        return Terms(owner[has_terms], get(table.keys, entries), get(table.values, entries), table.counts.take(entries))

    @property
    def nbytes(self) -> int:
        return super().nbytes + self._entries.nbytes
