"""A crowd that marks spans in texts, or boxes in images."""

from typing import ClassVar

import numpy as np

from streamctx.core.columns.arrays import Array
from streamctx.core.events import Column
from streamctx.core.values import Value, from_marks
from streamctx.labeltypes.base.design import Role
from streamctx.labeltypes.base.simulation import Asked, Floats, Task
from streamctx.labeltypes.marks.codec import Mark

_PLACES = 12  # in an item, each of which may hold one thing
_PLACE_SIZE = 80
_SMALLEST, _LARGEST = 12, 50  # side of a thing
_FILLED = 0.35  # share of the places
_INVENTING = 0.04  # the chance that an annotator who knows nothing marks an empty place
_STREAMS = 16  # of noise, for each place
_IS_MARKED, _CLASS, _EXTENT = range(3)  # the first numbers of a place


class Marking(Task):
    """The truth has shape (items, places, numbers): whether a thing is there, its class, and its extent.

    An empty place has the thing that an annotator would imagine there.
    """

    axes: ClassVar[int]

    def draw_truth(self, rng: np.random.Generator) -> Floats:
        shape = (self.design.items, _PLACES)
        self._faintness = rng.normal(0, 1, shape)  # in log odds
        is_there, name = rng.random(shape) < _FILLED, rng.integers(self.design.classes, size=shape)
        return np.dstack([is_there, name, self._extents(rng.random((*shape, 2 * self.axes)))])

    def _extents(self, uniform: Floats) -> Floats:
        """Return an extent within each place, given random numbers of the same shape."""
        size = _SMALLEST + uniform[..., self.axes :] * (_LARGEST - _SMALLEST)
        in_a_row = _PLACES if self.axes == 1 else int(np.sqrt(_PLACES)) + 1
        corner = _PLACE_SIZE * np.array(np.divmod(np.arange(_PLACES), in_a_row))[::-1][: self.axes].T
        low = corner + uniform[..., : self.axes] * (_PLACE_SIZE - size)
        return np.concatenate([low, low + size], axis=-1).round()

    def answers(self, asked: Asked) -> Floats:
        """Miss things, invent a few, and get some classes and ends wrong.

        A spammer marks at random, and an inverter gives the wrong class.
        """
        item, annotator = asked.item[:, None, None], asked.annotator[:, None, None]
        streams = _STREAMS * np.arange(1, _PLACES + 1)[:, None] + np.arange(3 + 4 * self.axes)
        noise = self.noise.uniform(item, annotator, streams)
        sees, knows, guess = np.moveaxis(noise[..., :3], -1, 0)
        slip, anywhere = np.split(noise[..., 3:], 2, axis=-1)
        truth, skill, role = self.truth[asked.item], asked.skill[:, None], asked.role[:, None]
        error = 1 / (1 + np.exp(skill))

        finds = 1 / (1 + np.exp(self._faintness[asked.item] - skill - 0.5))
        is_marked = sees < np.where(truth[..., _IS_MARKED], finds, 2 * _INVENTING * error)
        name = np.where(knows < error / 4, np.floor(guess * self.design.classes), truth[..., _CLASS])
        name = np.where(role == Role.INVERTER, (name + 1) % self.design.classes, name)
        honest = np.dstack([is_marked, name, self.slipped(truth[..., _EXTENT:], slip, error[..., None])])
        spam = np.dstack([sees < _FILLED, np.floor(guess * self.design.classes), self._extents(anywhere)])
        return np.where(role[..., None] == Role.SPAMMER, spam, honest)

    def slipped(self, extent: Floats, uniform: Floats, error: Floats) -> Floats:
        """Move every end by a part of its side, and by more for an annotator who errs more."""
        side = np.tile(extent[..., self.axes :] - extent[..., : self.axes], 2)
        return (extent + side * (2 * uniform - 1) * (0.05 + 0.3 * error)).round()

    def as_labels(self, answers: Array) -> Column[Value]:
        labels = []
        for places in answers.tolist():
            marks = (Mark(tuple(place[_EXTENT:]), f"k{place[_CLASS]:.0f}") for place in places if place[_IS_MARKED])
            labels.append(from_marks(map(Mark.as_sent, sorted(marks))))
        return Column.of(labels)


class Highlighting(Marking):
    """Spans."""

    axes = 1

    def slipped(self, extent: Floats, uniform: Floats, error: Floats) -> Floats:
        """Move only some of the ends, and none to before the text."""
        is_moved = np.abs(2 * uniform - 1) > 1 - error / 3
        return np.where(is_moved, np.maximum(super().slipped(extent, uniform, error), 0), extent)


class Boxing(Marking):
    """Boxes."""

    axes = 2


SIMULATION = {"spans": Highlighting, "boxes": Boxing}
