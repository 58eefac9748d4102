"""How a label type makes up a truth, and the answers of a simulated crowd."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamctx.core.columns.arrays import Array
from streamctx.core.events import Column
from streamctx.core.values import Value
from streamctx.labeltypes.base.design import Design

Indices: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]


class Noise:
    """Draws one number for each combination of two whole numbers and a stream."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._salt = rng.integers(2**63, dtype=np.uint64)

    def uniform(self, first: Indices, second: Indices, stream: int | Indices) -> Floats:
        """Return numbers in (0, 1) that depend only on the arguments and the seed, by SplitMix64's mixer."""
        state = np.asarray(self._salt)
        for part in (first, second, stream):
            state = (state + np.asarray(part).astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
            state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            state ^= state >> np.uint64(31)
        return ((state >> np.uint64(12)).astype(np.float64) + 0.5) / 2**52

    def normal(self, first: Indices, second: Indices, stream: int | Indices) -> Floats:
        """Return standard normal numbers likewise, by Box and Muller. Uses `stream` and the next."""
        radius = np.sqrt(-2 * np.log(self.uniform(first, second, stream)))
        return radius * np.cos(2 * np.pi * self.uniform(first, second, stream + 1))  # type: ignore[no-any-return]


class Asked(NamedTuple):
    """Questions put to a crowd: row `r` asks `annotator[r]` about `item[r]`."""

    item: Indices
    annotator: Indices
    skill: Floats  # log-odds of knowing the answer
    role: Indices


class Task(ABC):
    """The simulated items of one label type."""

    def __init__(self, design: Design, context: Indices, rng: np.random.Generator, noise: Noise) -> None:
        """`context` is that of each item."""
        self.design = design
        self.context = context
        self.noise = noise
        self.centre = rng.normal(0, 10, design.contexts)  # (contexts,) a location, for the tasks that need one
        self.unit = rng.lognormal(1, 1, design.contexts)  # (contexts,) a scale, likewise
        self.truth = self.draw_truth(rng)  # (items, ...)

    @property
    def class_names(self) -> Sequence[str]:
        """The classes, if it has any."""
        return ()

    @abstractmethod
    def draw_truth(self, rng: np.random.Generator) -> Array:
        """Return the truth of every item."""

    @abstractmethod
    def answers(self, asked: Asked) -> Array:
        """Return what each annotator says, in the form of the truth."""

    @abstractmethod
    def as_labels(self, answers: Array) -> Column[Value]:
        """Return answers, or the truth, as the journal keeps them."""

    def item_name(self, item: int) -> str:
        """Return the name under which an item's labels are filed."""
        return f"i{item}"

    def gold(self) -> list[tuple[int, str, Value]]:
        """Return the context, the name and the true label of all that gets a posterior."""
        names = map(self.item_name, range(self.design.items))
        return list(zip(self.context.tolist(), names, self.as_labels(self.truth).tolist(), strict=True))

    def labels(self, asked: Asked) -> Column[Value]:
        """Return the label that each annotator sends."""
        return self.as_labels(self.answers(asked))

    def predictions(self, model: int) -> list[Value]:
        """Return a classifier's prediction of every item, or none if this type cannot be predicted."""
        return []
