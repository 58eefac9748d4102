"""Who and what exists: contexts, annotators, items, and the (context, annotator) pairs between them."""

import numpy as np

from streamctx.arrays import Ints, pack, unpack
from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.events import Column, partition_of
from streamctx.state.tables import Index, Lists, Names, Table, column

NO_CONTEXT = 0
GOLD = 0
"""The annotator with no name. Gold answers are its labels, so the same rules decide which one stands."""


class Children(Table):
    """Nodes that are identified by a context and a name's number: items, or pairs."""

    def __init__(self) -> None:
        self.context = column(np.int32)
        self.name = column(np.int32)
        self.of_context = Lists()
        self._index = Index()

    def rows(self, context: Ints, name: Ints) -> Ints:
        """Return each node's row, adding the new ones."""
        rows, new = self._index.numbers(pack(context, name))
        if len(new):
            added = self.add(len(new))
            self.context[added], self.name[added] = unpack(new)
            self.of_context.append(self.context[added], added)
        return rows

    def find(self, context: Ints, name: Ints) -> Ints:
        """Return each node's row, or -1."""
        return self._index.find(pack(context, name))

    @property
    def nbytes(self) -> int:
        """The memory in use."""
        return super().nbytes + self.of_context.nbytes + self._index.nbytes


class Graph:
    """Numbers every node and links it to its neighbours. Nodes are never removed."""

    def __init__(self, settings: ModelSettings, partitions: int) -> None:
        """Start with nothing but `NO_CONTEXT` and `GOLD`."""
        self.contexts = Names("")
        self.annotators = Names("")
        self.item_names = Names[str]()
        self.items = Children()
        self.pairs = Children()  # a pair's name is its annotator
        self.pairs_of_annotator = Lists()
        self.pairs_of_annotator.reach(len(self.annotators))
        self.settings: list[ContextSettings] = [settings]  # by context
        self.partition: Ints = np.array([-1])  # by context
        self.partitions = partitions
        self.grouped = bool(settings.groups)
        self.source: Ints = np.array([GOLD])  # by annotator, if `grouped`: the first of their group to appear
        self._first_of_group: dict[str, int] = {}
        self._model_settings = settings

    def context_rows(self, names: Column[str]) -> Ints:
        """Return the number of each row's context, adding the new ones."""
        numbers = self.contexts.numbers(names.values)
        if new := self.contexts.names[len(self.settings) :]:
            self.settings.extend(map(self._model_settings.for_context, new))
            self.partition = np.append(self.partition, [partition_of(name, self.partitions) for name in new])
        self.items.of_context.reach(len(self.contexts))
        self.pairs.of_context.reach(len(self.contexts))
        return numbers[names.codes]

    def annotator_rows(self, names: Column[str]) -> Ints:
        """Return the number of each row's annotator, adding the new ones."""
        numbers = self.annotators.numbers(names.values)
        self.pairs_of_annotator.reach(len(self.annotators))
        if self.grouped and (new := range(len(self.source), len(self.annotators))):
            self.source = np.append(self.source, list(map(self._source_of, new)))
        return numbers[names.codes]

    def _source_of(self, annotator: int) -> int:
        group = self._model_settings.group_of(self.annotators.names[annotator])
        return annotator if group is None else self._first_of_group.setdefault(group, annotator)

    def item_rows(self, context: Ints, names: Column[str]) -> Ints:
        """Return each row's item, adding the new ones."""
        return self.items.rows(context, self.item_names.numbers(names.values)[names.codes])

    def pair_rows(self, context: Ints, annotator: Ints) -> Ints:
        """Return each row's pair, adding the new ones."""
        first = self.pairs.size
        rows = self.pairs.rows(context, annotator)
        self.pairs_of_annotator.append(self.pairs.name[first : self.pairs.size], np.arange(first, self.pairs.size))
        return rows

    def find_item(self, context: str, item: str) -> int:
        """Return an item's row, or -1."""
        context_row, name = self.contexts.number.get(context), self.item_names.number.get(item)
        if context_row is None or name is None:
            return -1
        return int(self.items.find(np.array([context_row]), np.array([name]))[0])

    def item_keys(self, items: Ints) -> tuple[list[str], list[str]]:
        """Return the items' context names and their own."""
        return self.contexts.at(self.items.context[items]), self.item_names.at(self.items.name[items])

    @property
    def nbytes(self) -> int:
        """The memory in use."""
        parts = (self.contexts, self.annotators, self.item_names, self.items, self.pairs, self.pairs_of_annotator)
        return sum(part.nbytes for part in parts)
