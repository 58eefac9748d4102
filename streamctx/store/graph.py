"""Numbers for contexts, annotators, items, and the (context, annotator) pairs between them."""

from collections.abc import Iterable
from functools import partial
from operator import ne

import numpy as np

from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.core.columns.arrays import Bools, Floats, Ints, as_slice, pack
from streamctx.core.columns.grouping import numbered, starts_of_runs, unique_pairs
from streamctx.core.columns.index import Index, Names
from streamctx.core.columns.lists import Lists
from streamctx.core.columns.table import Table, column
from streamctx.core.composites import MARK, composite_name, split_composite, split_sample
from streamctx.core.events import SHARED, Column, partition_of
from streamctx.core.id_keys import scope_key, scope_of_context
from streamctx.store.arrivals import Arrivals
from streamctx.store.parts import Parts

NO_CONTEXT = 0
GOLD = 0
"""The annotator with no name. Gold answers are its labels, so the same rules decide which one stands."""

_CONTEXT_STRIDE = 0x1E3779B97F4A7C15  # odd, so that one name has a different key in each context


class Contexts(Table):
    """Contexts, and the settings of each."""

    unstored = ("partition", "profile", "id_scope")

    def __init__(self, settings: ModelSettings, partitions: int) -> None:
        self.partition = column(np.int32)
        self.profile = column(np.int32)  # its place in `profiles`
        self.id_scope = column(np.int64)  # the key of the scope that its ids have unless they name another
        self.profiles: list[ContextSettings] = [settings]  # each is shared by the contexts that match the same patterns
        self.names = Names("")
        self.model_settings = settings  # with the declarations so far; the engine updates `profile`
        self.may_be_final = bool(settings.final)  # whether any context is, or has been
        self._partitions = partitions
        self._profile_by_identity: dict[int, int] = {}
        self.ensure_size(1)
        self.partition[NO_CONTEXT] = SHARED
        self.on_keep(self._follow_keep)

    def _follow_keep(self, renumbered: Ints) -> None:
        self.names.keep(np.flatnonzero(renumbered >= 0))

    def numbers(self, names: Column[str]) -> Ints:
        """Return the number of each row's context, adding the new ones."""
        numbers = self.names.numbers(names.values)
        if new := self.names.names[self.size :]:
            added = self.append(len(new))
            self.partition[added] = [partition_of(name, self._partitions) for name in new]
            self.id_scope[added] = [scope_key(scope_of_context(name)) for name in new]
            self.profile[added] = [self.profile_of(name) for name in new]
        return numbers.take(names.codes)

    def find(self, names: Iterable[str]) -> Ints:
        """Return each context's number, or `NO_CONTEXT`."""
        return np.array([self.number_of(name) for name in names], np.intp)

    def number_of(self, name: str) -> int:
        """Return a context's number, or `NO_CONTEXT`."""
        return self.names.number.get(name, NO_CONTEXT)

    def has(self, name: str) -> bool:
        """Tell whether any event has named a context."""
        return self.number_of(name) != NO_CONTEXT

    def named(self, name: str | None) -> Ints:
        """Return the one context of a name, if it exists; or all contexts, given no name."""
        return np.arange(1, self.size) if name is None else self._existing([name])

    def _existing(self, names: Iterable[str]) -> Ints:
        numbers = self.find(names)
        return np.compress(numbers != NO_CONTEXT, numbers)

    def profile_of(self, name: str) -> int:
        """Return the profile that the settings now give to a context."""
        settings = self.model_settings.for_context(name)
        if id(settings) not in self._profile_by_identity:
            self._profile_by_identity[id(settings)] = len(self.profiles)
            self.profiles.append(settings)
            self.may_be_final |= bool(settings.final)
        return self._profile_by_identity[id(settings)]

    def settings(self, context: int) -> ContextSettings:
        """Return a context's settings."""
        return self.profiles[int(self.profile[context])]

    def distinct_settings(self, contexts: Ints) -> tuple[list[ContextSettings], Ints]:
        """Return a list that has the settings of some contexts, and is never empty; and each context's place in it."""
        profiles, place = numbered(np.append(self.profile.take(contexts), 0))
        return [self.profiles[profile] for profile in profiles.tolist()], place[:-1]

    def with_options(self, name: str | None) -> Ints:
        """Return a context and its options, as far as they exist; or all contexts, given no name."""
        return np.arange(1, self.size) if name is None else self._existing(self.model_settings.with_options(name))

    def in_partition(self, partition: int) -> Ints:
        """Return the contexts of a journal partition."""
        return np.flatnonzero(self.partition[: self.size] == partition)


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
