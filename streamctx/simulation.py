"""A seeded crowd with known truth, for the demo, tests and benchmarks.

An annotator's answer is a function of the seed, the item and the annotator alone, so an experiment may ask for
any labels in any order.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamctx.events import NO_TIME, Column, Events, Kind
from streamctx.families.registry import LabelType
from streamctx.messages import Label
from streamctx.values import Value

Indices: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]

_REDRAWS = 8


class Role(IntEnum):
    """How an annotator behaves."""

    HONEST = 0
    SPAMMER = 1  # answers without looking at the item
    INVERTER = 2  # gives the next class, or the mirror image of a real value


@dataclass(frozen=True, kw_only=True)
class Design:
    """The size and make-up of a crowd and its work."""

    labels: int = 10_000
    labels_per_item: int = 5
    contexts: int = 4
    annotators: int = 50
    type: LabelType = "categorical"
    classes: int = 2
    dimensions: int = 4  # of a vector
    spammers: float = 0.15  # share of the annotators
    inverters: float = 0.05
    skew: float = 0.8  # the annotator of rank r is active in proportion to r ** -skew
    window: int = 20  # an item's labels arrive while about this many other items are started
    seed: int = 0
    context_names: tuple[str, ...] = ()  # c0, c1, ... where these run out

    def __post_init__(self) -> None:
        """Refuse a crowd that cannot exist."""
        least = {"classes": 2, "seed": 0, "skew": 0, "window": 0, "spammers": 0, "inverters": 0}
        least |= dict.fromkeys(("labels", "labels_per_item", "contexts", "annotators", "dimensions"), 1)
        for name, bound in least.items():
            if not getattr(self, name) >= bound:
                raise ValueError(f"`{name}` must be at least {bound}, not {getattr(self, name)}")
        if self.labels_per_item > self.annotators:
            raise ValueError(f"{self.annotators} annotators cannot give an item {self.labels_per_item} labels")
        if self.spammers + self.inverters > 1:
            raise ValueError("the shares of spammers and inverters add up to more than 1")

    @property
    def items(self) -> int:
        """How many items the labels cover."""
        return -(-self.labels // self.labels_per_item)


STANDARD_LOAD = Design(labels=1_000_000, contexts=50, annotators=2_000)
"""The load on which speed and memory are measured."""


@dataclass(frozen=True)
class Assignments:
    """Who labels what: row `r` is annotator `annotator[r]` on item `item[r]`."""

    item: Indices
    annotator: Indices

    def __len__(self) -> int:
        """Count the labels."""
        return len(self.item)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Assignments":
        """Select rows."""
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
        """Draw the contexts, the items and the annotators."""
        self.design = design
        rng = np.random.default_rng([design.seed, 0])
        self._salt = rng.integers(2**63, dtype=np.uint64)
        named = design.context_names[: design.contexts]
        self.context_names = [*named, *(f"c{c}" for c in range(len(named), design.contexts))]
        self.class_names = ["no", "yes"] if design.classes == 2 else [f"k{k}" for k in range(design.classes)]
        self.context: Indices = np.arange(design.items) % design.contexts  # (items,)
        self.role = self._draw_roles(rng)  # (annotators,) a Role
        self.skill = rng.normal(0.7, 0.9, design.annotators)  # (annotators,) log-odds of knowing the answer
        self._challenge = rng.normal(0, 0.4, design.contexts)  # (contexts,) taken from the skill
        self._hardness = rng.normal(0, 0.5, design.items)  # (items,) likewise
        self._centre = rng.normal(0, 10, design.contexts)  # (contexts,) of real values
        self._unit = rng.lognormal(1, 1, design.contexts)  # (contexts,) their spread
        self.truth = self._draw_truth(rng)  # (items,) class numbers, or (items, dimensions) real values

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

    def answers(self, item: ArrayLike, annotator: ArrayLike) -> NDArray[Any]:
        """Return what each annotator would say of each item, in the form of `truth`."""
        items, annotators = np.broadcast_arrays(np.atleast_1d(item), np.atleast_1d(annotator))
        context = self.context[items]
        aptitude = 0.4 * self._normal(context, annotators, 0)
        skill = self.skill[annotators] + aptitude - self._challenge[context] - self._hardness[items]
        answer = self._class_answers if self.design.type == "categorical" else self._real_answers
        return answer(items, annotators, skill)

    def columns(self, rows: Assignments) -> tuple[Column[str], Column[str], Column[str], Column[Value]]:
        """Return the context, item, annotator and label of each row, as they are sent."""
        return (
            _encode(self.context[rows.item]).map(self.context_names.__getitem__),
            _encode(rows.item).map("i{}".format),
            _encode(rows.annotator).map("a{}".format),
            self._as_labels(self.answers(rows.item, rows.annotator)),
        )

    def messages(self, rows: Assignments) -> list[Label]:
        """Return rows as label messages."""
        contexts, items, annotators, labels = self.columns(rows)
        sent = labels.tolist()
        return [
            Label(context=c, item=i, annotator=a, label=list(label) if isinstance(label, tuple) else label)
            for c, i, a, label in zip(contexts.tolist(), items.tolist(), annotators.tolist(), sent, strict=True)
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
        keys = ((self.context_names[context], f"i{item}") for item, context in enumerate(self.context.tolist()))
        return dict(zip(keys, self._as_labels(self.truth).tolist(), strict=True))

    def _draw_roles(self, rng: np.random.Generator) -> Indices:
        design = self.design
        rank = (rng.permutation(design.annotators) + 0.5) / design.annotators
        kinds = [rank < design.spammers, rank < design.spammers + design.inverters]
        return np.select(kinds, [Role.SPAMMER, Role.INVERTER], Role.HONEST)

    def _draw_truth(self, rng: np.random.Generator) -> NDArray[Any]:
        design = self.design
        if design.type == "categorical":
            # One search serves all contexts, as context c's cumulative balance is shifted to lie in [c, c + 1].
            balance = rng.dirichlet(np.full(design.classes, 8.0), design.contexts)
            edges = (balance.cumsum(axis=1) + np.arange(design.contexts)[:, None]).ravel()
            return np.searchsorted(edges, self.context + rng.random(design.items)) % design.classes
        standard = rng.normal(size=(design.items, design.dimensions if design.type == "vector" else 1))
        return self._centre[self.context, None] + self._unit[self.context, None] * standard

    def _class_answers(self, item: Indices, annotator: Indices, skill: Floats) -> Indices:
        classes, role = self.design.classes, self.role[annotator]
        knows = (self._uniform(item, annotator, 2) < 1 / (1 + np.exp(-skill))) & (role != Role.SPAMMER)
        guess = (self._uniform(item, annotator, 3) * classes).astype(np.int64)
        return np.where(knows, (self.truth[item] + (role == Role.INVERTER)) % classes, guess)

    def _real_answers(self, item: Indices, annotator: Indices, skill: Floats) -> Floats:
        context, role = self.context[item, None], self.role[annotator, None]
        centre, unit, streams = self._centre[context], self._unit[context], 4 + 4 * np.arange(self.truth.shape[1])
        noise = self._normal(item[:, None], annotator[:, None], streams)
        bias = 0.2 * self._normal(context, annotator[:, None], streams + 2)
        seen = (self.truth[item] - centre) / unit * np.where(role == Role.INVERTER, -1, 1)
        standard = np.where(role == Role.SPAMMER, 1.5 * noise, seen + bias + 0.6 * np.exp(-skill / 2)[:, None] * noise)
        return np.round(centre + unit * standard, 4)

    def _as_labels(self, answers: NDArray[Any]) -> Column[Value]:
        if self.design.type == "categorical":
            return Column(list(self.class_names), answers.astype(np.int32))
        rows = answers[:, 0].tolist() if self.design.type == "scalar" else list(map(tuple, answers.tolist()))
        return Column(rows, np.arange(len(rows), dtype=np.int32))

    def _uniform(self, first: Indices, second: Indices, stream: int | Indices) -> Floats:
        """Return numbers in (0, 1) that depend only on the arguments and the seed, by SplitMix64's mixer."""
        state = np.asarray(self._salt)
        for part in (first, second, stream):
            state = (state + np.asarray(part).astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
            state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            state ^= state >> np.uint64(31)
        return ((state >> np.uint64(12)).astype(np.float64) + 0.5) / 2**52

    def _normal(self, first: Indices, second: Indices, stream: int | Indices) -> Floats:
        """Return standard normal numbers likewise, by Box and Muller. Uses `stream` and the next."""
        radius = np.sqrt(-2 * np.log(self._uniform(first, second, stream)))
        return radius * np.cos(2 * np.pi * self._uniform(first, second, stream + 1))  # type: ignore[no-any-return]


def _encode(numbers: Indices) -> Column[int]:
    distinct, codes = np.unique(numbers, return_inverse=True)
    return Column(distinct.tolist(), codes.astype(np.int32))
