"""Numbers for contexts, annotators, items, and the (context, annotator) pairs between them."""

from functools import partial

import numpy as np

from streamctx.config.model import ModelSettings
from streamctx.core.columns.arrays import Bools, Floats, Ints, pack
from streamctx.core.columns.grouping import numbered, unique_pairs
from streamctx.core.columns.index import Index, Names
from streamctx.core.columns.lists import Lists
from streamctx.core.columns.table import Table, column
from streamctx.core.composites import split_sample
from streamctx.core.events import Column
from streamctx.store.arrivals import Arrivals
from streamctx.store.contexts import Contexts
from streamctx.store.items import Items

GOLD = 0
"""The annotator with no name. Gold answers are its labels, so the same rules decide which one stands."""


class Annotators(Table):
    """Annotators, and the source that each belongs to."""

    unstored = ("source",)

    def __init__(self, settings: ModelSettings) -> None:
        self.source = column(np.int32)  # the first of their group to appear, or themself
        self.names = Names("")
        self.grouped = bool(settings.groups)
        self._settings = settings
        self._first_of_group: dict[str, int] = {}
        self.ensure_size(1)
        self.on_keep(self._follow_keep)

    def numbers(self, names: Column[str]) -> Ints:
        """Return the number of each row's annotator, adding the new ones."""
        numbers = self.names.numbers(names.values)
        if len(self.names) > self.size:
            self._set_sources(self.append(len(self.names) - self.size))
        return numbers.take(names.codes)

    def _follow_keep(self, renumbered: Ints) -> None:
        self.names.keep(np.flatnonzero(renumbered >= 0))
        self._first_of_group = {}
        self._set_sources(np.arange(1, self.size))

    def _set_sources(self, annotators: Ints) -> None:
        self.source[annotators] = list(map(self._source_of, annotators.tolist())) if self.grouped else annotators

    def _source_of(self, annotator: int) -> int:
        group = self._settings.group_of(self.names.names[annotator])
        return annotator if group is None else self._first_of_group.setdefault(group, annotator)


class Pairs(Table):
    """The (context, annotator) pairs."""

    unstored = ("context", "annotator")

    def __init__(self, contexts: Contexts, annotators: Annotators) -> None:
        self.context = column(np.int32)
        self.annotator = column(np.int32)
        self.of_context = contexts.attach(Lists())
        self.of_annotator = annotators.attach(Lists())
        self._index = Index()
        self.on_keep(self._follow_keep)
        annotators.on_keep(partial(self._follow, "annotator"))
        contexts.on_keep(partial(self._follow, "context"))

    def _follow_keep(self, renumbered: Ints) -> None:
        self.of_context.renumber_members(renumbered)
        self.of_annotator.renumber_members(renumbered)
        self._index_again()

    def _follow(self, name: str, renumbered: Ints) -> None:
        self.renumber(name, renumbered)
        self._index_again()

    def _index_again(self) -> None:
        self._index = Index(pack(self.context[: self.size], self.annotator[: self.size]))

    def numbers(self, context: Ints, annotator: Ints) -> Ints:
        """Return each row's pair, adding the new ones."""
        context, annotator, place = unique_pairs(context, annotator)
        pairs, new = self._index.numbers(pack(context, annotator))
        if len(new):
            added = self.append(len(new))
            self.context[added] = context[new]
            self.annotator[added] = annotator[new]
            self.of_context.extend(context[new], added)
            self.of_annotator.extend(annotator[new], added)
        return pairs.take(place)

    def find(self, context: Ints, annotator: int | Ints) -> Ints:
        """Return an annotator's pair in each context, or -1."""
        return self._index.find(pack(context, np.full(len(context), annotator)))

    @property
    def nbytes(self) -> int:
        return super().nbytes + self._index.nbytes


def name_column(names: Names[str], numbers: Ints) -> Column[str]:
    """Return the names with these numbers, as a column."""
    return Column.of_numbers(numbers).map(names.names.__getitem__)


class Graph:
    """Numbers the nodes that are in memory. Others attach their own columns to its tables.

    Nodes leave by their tables' `keep`: items first, and pairs before their annotators or contexts. Whoever holds
    their numbers follows it.
    """

    def __init__(self, settings: ModelSettings, partitions: int) -> None:
        self.partitions = partitions
        self.contexts = Contexts(settings, partitions)
        self.annotators = Annotators(settings)
        self.items = Items(self.contexts, partitions)
        self.pairs = Pairs(self.contexts, self.annotators)
        self.samples = Names("")
        self.arrivals = Arrivals(self.items, self.contexts)

    def item_keys(self, items: Ints) -> tuple[list[str], list[str]]:
        """Return the items' context names and their own."""
        return self.contexts.names.at(self.items.context.take(items)), self.items.names_at(items)

    def item_columns(self, items: Ints) -> tuple[Column[str], Column[str]]:
        """Return the items' context names and their own, as columns."""
        different, place = numbered(items)
        own = Column(self.items.names_at(different), place.astype(np.int32))
        return name_column(self.contexts.names, self.items.context.take(items)), own

    def sample_numbers(self, names: Column[str]) -> Ints:
        """Return the number of each row's sample, adding the new ones. The unnamed sample is 0."""
        return self.samples.numbers(names.values).take(names.codes)

    @property
    def has_samples(self) -> bool:
        """Whether any label has named a sample. Until then, nobody has two labels that count on one item."""
        return len(self.samples) > 1

    def are_swapped(self, samples: Ints) -> Bools | None:
        """Tell which samples had their composites' parts in the other order; `None` if no label can have."""
        if self.items.parts is None or not self.has_samples:
            return None
        return name_column(self.samples, samples).mask(lambda name: split_sample(name)[1])

    def portions(self, pair: Ints, item: Ints, may_be_sample: Bools) -> Floats | None:
        """Share a weight of 1 between each annotator's samples of each item. Return `None` if all weigh 1.

        Only the items that have a label marked in `may_be_sample` are searched.
        """
        at = np.flatnonzero(np.isin(item, item[may_be_sample]))
        different, _, place = unique_pairs(item[at], pair[at])
        if len(different) == len(at):
            return None
        portion = np.ones(len(pair))
        portion[at] = 1 / np.bincount(place).take(place)
        return portion

    def weights(self, pair: Ints, item: Ints, is_vote: Bools, may_be_sample: Bools) -> Floats | None:
        """Share a weight of 1 between the votes that each source gave to each item. Return `None` if all weigh 1."""
        portion = self.portions(pair, item, may_be_sample) if self.has_samples else None
        if portion is None and not self.annotators.grouped:
            return None if is_vote.all() else is_vote.astype(float)
        if not self.annotators.grouped and is_vote.all():
            return portion
        weight: Floats = is_vote * (1.0 if portion is None else portion)
        *_, place = unique_pairs(item, self.annotators.source[self.pairs.annotator[pair]])
        np.divide(weight, np.bincount(place, weight).take(place), out=weight, where=is_vote)
        return weight

    @property
    def nbytes(self) -> int:
        """The memory in use, that of attached tables included."""
        names = (self.contexts.names, self.annotators.names, self.samples)
        parts = (self.contexts, self.annotators, self.items, self.pairs, *names)
        return sum(part.nbytes for part in parts)
