"""Numbers for contexts, and the settings of each."""

from collections.abc import Iterable

import numpy as np

from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.core.columns.arrays import Ints
from streamctx.core.columns.grouping import numbered
from streamctx.core.columns.index import Names
from streamctx.core.columns.table import Table, column
from streamctx.core.events import SHARED, Column, partition_of
from streamctx.core.id_keys import scope_key, scope_of_context

NO_CONTEXT = 0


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
