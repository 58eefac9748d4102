"""Numbers for items, and for the parts of those that are composites."""

from operator import ne

import numpy as np

from streamctx.core.columns.arrays import Ints, as_slice
from streamctx.core.columns.grouping import starts_of_runs, unique_pairs
from streamctx.core.columns.index import Index
from streamctx.core.columns.lists import Lists
from streamctx.core.columns.table import Table, column
from streamctx.core.composites import MARK, composite_name, split_composite
from streamctx.core.events import Column
from streamctx.store.contexts import Contexts
from streamctx.store.parts import Parts

_CONTEXT_STRIDE = 0x1E3779B97F4A7C15  # odd, so that one name has a different key in each context


class Items(Table):
    """Items, each identified by a context and a name.

    Names are kept in an array and found by their hash, which takes a fifth of the memory of a dictionary. An item
    whose key is taken by another has the next free key.

    An item's number lasts until any item leaves memory. Its *serial* lasts for ever, and orders items as they appeared.
    """

    unstored = ("context", "name")

    def __init__(self, contexts: Contexts, partitions: int) -> None:
        self.context = column(np.int32)
        self.serial = column(np.int64)  # a count times the partitions, plus its own, so that no two instances share one
        self.touched = column(np.int64)  # the value of `now` when it was last named
        self.now = 0
        self.name = column(np.dtypes.StringDType())
        self.of_context = contexts.attach(Lists())
        self.parts: Parts | None = None  # until there is a composite
        self._index = Index()
        self._text_bytes = 0
        self._contexts, self._partitions = contexts, partitions
        self._serials = 0  # the count behind the next serial
        self.on_keep(self._follow_keep)
        contexts.on_keep(self._follow_contexts)

    def _follow_contexts(self, renumbered: Ints) -> None:
        self.renumber("context", renumbered)
        self._index_again()

    def _index_again(self) -> None:
        names = self.name[: self.size].tolist()
        self._index = Index(_made_distinct(_keys(self.context[: self.size], names)))
        self._text_bytes = len("".join(names).encode())

    def _follow_keep(self, renumbered: Ints) -> None:
        self._index_again()
        self.of_context.renumber_members(renumbered)
        if self.parts is not None:
            self.parts.follow_keep(renumbered)

    @property
    def next_serial(self) -> int:
        """A number above every serial that has been given."""
        return self._serials * self._partitions

    def skip_serials(self, before: int) -> None:
        """Give no further serial below a number."""
        self._serials = max(self._serials, -(-before // self._partitions))

    def by_serial(self, items: Ints) -> Ints:
        """Sort some items into the order in which they appeared."""
        return items.take(self.serial.take(items).argsort(kind="stable"))

    def numbers(self, context: Ints, names: Column[str]) -> Ints:
        """Return each row's item, adding the new ones and their parts."""
        context, code, place = unique_pairs(context, names.codes)
        spelled = list(map(names.values.__getitem__, code.tolist()))
        first_new = self.size
        items = self._numbers(_keys(context, spelled), context, spelled)
        if self.size > first_new:
            self._add_parts(first_new + np.flatnonzero(np.strings.startswith(self.name[first_new : self.size], MARK)))
        if self.now:
            self.touched[items] = self.now
        return items.take(place)

    def named(self, contexts: Ints, name: str) -> Ints:
        """Return the items of one name that exist in some contexts."""
        items = self.find(contexts, [name] * len(contexts))
        return items[items >= 0]

    def _add_parts(self, composites: Ints) -> None:
        if len(composites):
            first, second, _ = zip(*map(split_composite, self.names_at(composites)), strict=True)
            parts = self.numbers(np.tile(self.context.take(composites), 2), Column.of(first + second))
            self.ensure_parts().add(composites, parts.reshape(2, -1))

    def ensure_parts(self) -> Parts:
        """Return `parts`, which takes no memory until it is needed."""
        if self.parts is None:
            self.parts = self.attach(Parts())
        return self.parts

    def with_parts(self, items: Ints) -> Ints:
        """Return some items, and then the parts of those that are composites."""
        if self.parts is None:
            return items
        return np.concatenate([items, self.parts.of(items[self.parts.is_composite(items)]).ravel()])

    def questions(self, items: Ints, partners: Ints) -> Ints:
        """Return each item or, where it has a partner, their composite with no prompt; -1 if that is new."""
        questions, at = items.copy(), np.flatnonzero(partners >= 0)
        questions[at] = self.find(self.context.take(items[at]), self.question_names(items[at], partners[at]))
        return questions

    def question_names(self, items: Ints, partners: Ints) -> list[str]:
        """Return the name of each item or, where it has a partner, of their composite with no prompt."""
        names, at = self.names_at(items), np.flatnonzero(partners >= 0)
        for place, partner in zip(at.tolist(), self.names_at(partners[at]), strict=True):
            first, second = sorted((names[place], partner))
            names[place] = composite_name(first, second, "")
        return names

    def sides(self, questions: Ints) -> tuple[Ints, Ints]:
        """Return the two parts of each composite; or, for a plain item, itself and -1."""
        items, partners = questions.copy(), np.full(len(questions), -1)
        if self.parts is not None:
            at = self.parts.is_composite(questions)
            items[at], partners[at] = self.parts.of(questions[at])
        return items, partners

    def _numbers(self, keys: Ints, context: Ints, names: list[str]) -> Ints:
        items, new = self._index.numbers(keys)
        added = self.append(len(new))
        self.context[added] = context[new]
        counts = np.arange(self._serials, self._serials + len(new))
        self.serial[added] = counts * self._partitions + self._contexts.partition.take(context[new])
        self._serials += len(new)
        self.name[self.size - len(new) : self.size] = spelled = list(map(names.__getitem__, new.tolist()))
        self._text_bytes += len("".join(spelled).encode())
        self.of_context.extend(context[new], added)
        known = np.ones(len(keys), bool)
        known[new] = False
        if len(at := self._collisions(known.nonzero()[0], items, context, names)):
            items[at] = self._numbers(keys[at] + 1, context[at], [names[place] for place in at])
        return items

    def find(self, context: Ints, names: list[str], attempt: int = 0) -> Ints:
        """Return each item's number, or -1."""
        items = self._index.find(_keys(context, names) + attempt)
        if len(at := self._collisions(np.flatnonzero(items >= 0), items, context, names)):
            items[at] = self.find(context[at], [names[place] for place in at], attempt + 1)
        return items

    def _collisions(self, places: Ints, items: Ints, context: Ints, names: list[str]) -> Ints:
        """Return the places at which a hash collision led to an item other than the one named."""
        wanted = map(names.__getitem__, places.tolist())
        differs = np.fromiter(map(ne, self.names_at(items[places]), wanted), bool, len(places))
        collisions: Ints = places[differs | (self.context[items[places]] != context[places])]
        return collisions

    def names_at(self, items: Ints) -> list[str]:
        """Return the items' names."""
        names: list[str] = self.name[as_slice(items)].tolist()
        return names

    @property
    def nbytes(self) -> int:
        """The memory in use. Names count twice, since their store grows by doubling."""
        return super().nbytes + self._index.nbytes + 2 * self._text_bytes


def _keys(context: Ints, names: list[str]) -> Ints:
    return np.fromiter(map(hash, names), np.int64, len(names)) + context.astype(np.int64) * _CONTEXT_STRIDE


def _made_distinct(keys: Ints) -> Ints:
    """Give each repeat of a key the next free one."""
    while not starts_of_runs(np.sort(keys)).all():
        order = keys.argsort(kind="stable")
        keys[order[~starts_of_runs(keys[order])]] += 1
    return keys
