"""A seeded crowd with known truth, for the demo, tests and benchmarks.

An annotator's answer is a function of the seed, the item and the annotator alone, so an experiment may ask for
any labels in any order.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from streamctx import labeltypes
from streamctx.core.columns.arrays import Array
from streamctx.core.events import Column, Events, Kind
from streamctx.core.label_types import LABEL_TYPES
from streamctx.core.messages import Label
from streamctx.core.times import NO_TIME
from streamctx.core.values import Value
from streamctx.engine.event_messages import label_message
from streamctx.labeltypes.base.design import STANDARD_LOAD, Design, Role
from streamctx.labeltypes.base.simulation import Asked, Indices, Noise, Task

__all__ = ["STANDARD_LOAD", "Assignments", "Crowd", "Design", "Role"]

_REDRAWS = 8


@dataclass(frozen=True)
class Assignments:
    """Who labels what: row `r` is annotator `annotator[r]` on item `item[r]`."""

    item: Indices
    annotator: Indices

    def __len__(self) -> int:
        return len(self.item)

    def __getitem__(self, rows: slice | Array) -> "Assignments":
        return Assignments(self.item[rows], self.annotator[rows])

    def batches(self, size: int) -> Iterator["Assignments"]:
        """Cut the rows into consecutive runs."""
        return (self[start : start + size] for start in range(0, len(self), size))


class Crowd:
    """Items with a known truth, and annotators whose skill varies from one context to the next.

    Item `i` is named `i<i>` and lies in context `i % contexts`; annotator `j` is named `a<j>`.

    >>> crowd = Crowd(Design(labels=100))
    >>> len(crowd.messages(crowd.assignments)), len(crowd.gold())
    (100, 20)
    """

    def __init__(self, design: Design) -> None:
        self.design = design
        rng = np.random.default_rng([design.seed, 0])
        self._noise = Noise(rng)
        named = design.context_names[: design.contexts]
        self.context_names = [*named, *(f"c{c}" for c in range(len(named), design.contexts))]
        self.context: Indices = np.arange(design.items) % design.contexts  # (items,)
        self.role = self._draw_roles(rng)  # (annotators,) a Role
        self.skill = rng.normal(0.7, 0.9, design.annotators)  # (annotators,) log-odds of knowing the answer
        self._challenge = rng.normal(0, 0.4, design.contexts)  # (contexts,) taken from the skill
        self._hardness = rng.normal(0, 0.5, design.items)  # (items,) likewise
        task = labeltypes.load(LABEL_TYPES[design.type].folder, "simulation")[design.type]
        self.task: Task = task(design, self.context, rng, self._noise)
        self.class_names = self.task.class_names
        self.truth = self.task.truth

    @cached_property
    def assignments(self) -> Assignments:
        """The design's labels, in order of arrival. No annotator labels an item twice."""
        design, rng = self.design, np.random.default_rng([self.design.seed, 1])
        activity = rng.permutation(np.arange(1.0, design.annotators + 1) ** -design.skew)
        activity /= activity.sum()
        chosen = np.zeros((design.items, design.labels_per_item), np.int64)
        for place in range(design.labels_per_item):
            rows, attempts = np.arange(design.items), 0
            while len(rows):
                if attempts < _REDRAWS:
                    chosen[rows, place] = rng.choice(design.annotators, len(rows), p=activity)
                else:
                    chosen[rows, place] = (chosen[rows, place] + 1) % design.annotators
                rows = rows[(chosen[rows, :place] == chosen[rows, place, None]).any(axis=1)]
                attempts += 1
        item = np.arange(design.labels) // design.labels_per_item
        order = np.argsort(item + design.window * rng.random(design.labels), kind="stable")
        return Assignments(item[order], chosen.ravel()[order])

    def answers(self, item: ArrayLike, annotator: ArrayLike) -> Array:
        """Return what each annotator would say of each item, in the form of `truth`."""
        return self.task.answers(self._asked(item, annotator))

    def _asked(self, item: ArrayLike, annotator: ArrayLike) -> Asked:
        items, annotators = np.broadcast_arrays(np.atleast_1d(item), np.atleast_1d(annotator))
        context = self.context[items]
        aptitude = 0.4 * self._noise.normal(context, annotators, 0)
        skill = self.skill[annotators] + aptitude - self._challenge[context] - self._hardness[items]
        return Asked(items, annotators, skill, self.role[annotators])

    def columns(self, rows: Assignments) -> tuple[Column[str], Column[str], Column[str], Column[Value]]:
        """Return the context, item, annotator and label of each row, as the journal keeps them."""
        return (
            Column.of_numbers(self.context[rows.item]).map(self.context_names.__getitem__),
            Column.of_numbers(rows.item).map(self.task.item_name),
            Column.of_numbers(rows.annotator).map("a{}".format),
            self.task.labels(self._asked(rows.item, rows.annotator)),
        )

    def messages(self, rows: Assignments) -> list[Label]:
        """Return rows as label messages."""
        return list(map(label_message, *(column.tolist() for column in self.columns(rows))))

    def predictions(self) -> list[Label]:
        """Return every model's prediction of every item. Model `m` is named `m<m>`."""
        return [
            label_message(self.context_names[self.context[item]], f"i{item}", f"m{model}", prediction)
            for model in range(self.design.models)
            for item, prediction in enumerate(self.task.predictions(model))
        ]

    def events(self, rows: Assignments, received: int = 0) -> Events:
        """Return rows as the engine takes them, received at one instant (microseconds since 1970)."""
        context, item, annotator, label = self.columns(rows)
        return Events.stamp(
            kind=Kind.LABEL,
            context=context,
            item=item,
            annotator=annotator,
            label=label,
            id=Column.full("", len(rows)),
            time=NO_TIME,
            backfill=False,
            received=received,
            position=np.arange(len(rows)),
            now=received,
        )

    def gold(self) -> dict[tuple[str, str], Value]:
        """Return the true label of every (context, item)."""
        return {(self.context_names[context], item): label for context, item, label in self.task.gold()}

    def _draw_roles(self, rng: np.random.Generator) -> Indices:
        design = self.design
        rank = (rng.permutation(design.annotators) + 0.5) / design.annotators
        kinds = [rank < design.spammers, rank < design.spammers + design.inverters]
        return np.select(kinds, [Role.SPAMMER, Role.INVERTER], Role.HONEST)
