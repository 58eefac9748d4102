"""How a label type makes up a truth, and the answers of a simulated crowd."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamctx.core.events import Column
from streamctx.core.values import Value
from streamctx.labeltypes.base.design import Design
from streamctx.labeltypes.base.noise import Floats, Indices, Noise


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
    def draw_truth(self, rng: np.random.Generator) -> NDArray[Any]:
        """Return the truth of every item."""

    @abstractmethod
    def answers(self, asked: Asked) -> NDArray[Any]:
        """Return what each annotator says, in the form of the truth."""

    @abstractmethod
    def as_labels(self, answers: NDArray[Any]) -> Column[Value]:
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
