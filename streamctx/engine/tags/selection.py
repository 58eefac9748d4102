"""Gather into arrays the items that a query by tag is about."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Bools, Floats, Ints
from streamctx.core.descriptions import Tags
from streamctx.core.events import Column
from streamctx.core.fields import listed, shown
from streamctx.core.limits import MAX_TAG_VALUES, MAX_TAGGED_ITEMS
from streamctx.engine.errors import QueryError
from streamctx.engine.tags.outcomes import Piece, TaggedItems
from streamctx.inference.audits.clusters import clusters_of

_EXAMPLES = 50  # of names and of values, that are kept for an error to list


class Selection(NamedTuple):
    """`n` items, and their values under `K` weightings."""

    group: Ints  # (n,) the place of each one's value of the tag
    pair_key: Ints  # (n,) a hash of its value of the tag that pairs items, or 0
    without_gold: Floats  # (K, n)
    published: Floats  # (K, n)
    number: Ints
    has_gold: Bools
    is_sampled: Bools
    cluster: Ints  # which audited items share if they were drawn together

    def take(self, at: Ints | Bools) -> "Selection":
        return Selection._make(column[..., at] for column in self)


class Selector:
    """Selects the items that have the tag `by`, with one of some `values` or with any."""

    def __init__(self, by: str, values: Collection[str] = (), pair_by: str | None = None) -> None:
        self.groups = {value: place for place, value in enumerate(values)}  # which grows, if it takes any value
        self._by, self._pair_by, self._takes_any = by, pair_by, not values
        self._names_seen: set[str] = set()
        self._values_seen: set[str] = set()
        self._of_audited: list[Tags] = []

    def select(self, items: TaggedItems, weights: Sequence[Callable[[str], float]]) -> Selection:
        """Return the items. Raises `QueryError` if a tag or a value has none, or if they pass a limit."""
        selected, count, most = [], 0, 2 * MAX_TAGGED_ITEMS // max(len(weights), 2)
        for piece in items.pieces():
            if (some := self._of_piece(piece, weights)) is not None:
                selected.append(some)
                count += len(some.group)
            if count > most:
                raise QueryError(f"more items have the tag {shown(self._by)} than the limit of {most:,}")
            if len(self.groups) > MAX_TAG_VALUES:
                raise QueryError(f"the tag {shown(self._by)} has more values than the limit of {MAX_TAG_VALUES:,}")
        self._check_found({group for some in selected for group in np.unique(some.group).tolist()})
        selection = Selection._make(np.concatenate(columns, axis=-1) for columns in zip(*selected, strict=True))
        if self._pair_by and not selection.pair_key.any():
            raise self._no_tag(self._pair_by)
        selection.cluster[selection.is_sampled] = clusters_of(self._of_audited)
        return selection

    def _of_piece(self, piece: Piece, weights: Sequence[Callable[[str], float]]) -> Selection | None:
        tags = piece.described.only_tags()
        for own in tags[:_EXAMPLES] if len(self._names_seen) < _EXAMPLES else ():
            self._names_seen.update(own)
        values = Column.of([own.get(self._by) for own in tags])
        if not len(at := np.flatnonzero((group := values.numbers(self._group_of)) >= 0)):
            return None
        keys = np.array([hash(own.get(self._pair_by or "", "")) for own in tags], np.int64)[at]  # that of "" is 0
        piece = piece.take(at)
        self._of_audited += map(tags.__getitem__, at[piece.is_sampled].tolist())
        without_gold, published = piece.values(weights)
        return Selection(
            group[at], keys, without_gold, published, piece.number, piece.has_gold, piece.is_sampled, 0 * at
        )

    def _group_of(self, value: str | None) -> int:
        if value is None:
            return -1
        if len(self._values_seen) < _EXAMPLES:
            self._values_seen.add(value)
        return self.groups.setdefault(value, len(self.groups)) if self._takes_any else self.groups.get(value, -1)

    def _check_found(self, found: set[int]) -> None:
        if not self._values_seen:
            raise self._no_tag(self._by)
        for value, group in self.groups.items():
            if group not in found:
                cause = f"no labelled item has {shown(value)} as its {shown(self._by)}"
                raise QueryError(f"{cause}; they have {listed(sorted(self._values_seen))}")

    def _no_tag(self, name: str) -> QueryError:
        others = sorted(self._names_seen - {name})
        advice = f"they have {listed(others)}" if others else "give items `tags`, or pass --tag-columns"
        return QueryError(f"none of the labelled items has the tag {shown(name)}; {advice}")
