"""A mapping that never changes, and of which a changed copy is cheap."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

V = TypeVar("V")


class FrozenMap(Mapping[str, V]):
    """Values by name, none of them `None`. Any thread may read it.

    Copies share one dictionary, and each has its own of the latest changes. Those are merged into a new shared one
    once they outnumber the square root of its size, so a change copies about that many entries on average.
    """

    def __init__(self, entries: Mapping[str, V]) -> None:
        self._shared = dict(entries)
        self._changes: dict[str, V | None] = {}  # `None` for a name that is removed
        self._length = len(entries)

    def with_entry(self, name: str, value: V | None) -> "FrozenMap[V]":
        """Return a copy in which a name has this value or, given `None`, is absent."""
        if value == (former := self.get(name)):
            return self
        copy = FrozenMap[V]({})
        copy._shared, copy._changes = self._shared, self._changes | {name: value}
        copy._length = self._length + (value is not None) - (former is not None)
        if len(copy._changes) ** 2 > len(copy._shared):
            copy._shared, copy._changes = copy._entries(), {}
        return copy

    def _entries(self) -> dict[str, V]:
        entries = self._shared.copy()
        for name, value in self._changes.items():
            if value is None:
                entries.pop(name, None)
            else:
                entries[name] = value
        return entries

    def get(self, name: str) -> V | None:  # type: ignore[override]
        """Return a name's value, or `None`."""
        return self._changes[name] if name in self._changes else self._shared.get(name)

    def __getitem__(self, name: str) -> V:
        if (value := self.get(name)) is None:
            raise KeyError(name)
        return value

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self.get(name) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries())

    def __len__(self) -> int:
        return self._length
