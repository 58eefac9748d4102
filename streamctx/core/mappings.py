"""A column of small dicts, such as each item's probabilities by class, held as a matrix."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from streamctx.core.columns.arrays import Array
from streamctx.core.events import Column


@dataclass(frozen=True)
class Mappings(Sequence[dict[str, Any]]):
    """A sequence whose dicts are made only when one is asked for, so that a writer of tables can do without them."""

    names: Column[tuple[str, ...]]  # each row's keys; numbers past the last of them are left out
    numbers: Array  # (K, n)
    without_zeros: bool = False

    @cached_property
    def _dicts(self) -> list[dict[str, Any]]:
        names, numbers = self.names.tolist(), self.numbers.tolist()
        if self.without_zeros:
            return list(map(dict.copy, map(_without_zeros, names, *numbers)))
        return list(map(dict, map(zip, names, zip(*numbers, strict=True))))

    def __len__(self) -> int:
        return len(self.names.codes)

    def __getitem__(self, row: Any) -> Any:
        return self._dicts[row]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self._dicts)


@lru_cache(maxsize=4096)
def _without_zeros(names: tuple[str, ...], *numbers: int) -> dict[str, int]:
    return {name: number for name, number in zip(names, numbers, strict=False) if number}
