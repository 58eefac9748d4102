"""What a crowd is asked, for classes, ratings and real values: the truth, and how answers stray from it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamctx.core.events import Column
from streamctx.core.values import Tag, Value, from_probabilities
from streamctx.simulation.design import Design, Role
from streamctx.simulation.noise import Floats, Indices, Noise

_MODEL_LEAD = 1.5  # of the true class, in standard deviations of what the best model sees


class Asked(NamedTuple):
    """Some annotators, each with an item."""

    item: Indices
    annotator: Indices
    skill: Floats  # log-odds of knowing the answer
    role: Indices


class Task(ABC):
    """The items of one type of label."""

    def __init__(self, design: Design, context: Indices, rng: np.random.Generator, noise: Noise) -> None:
        """`context` is that of each item."""
        self.design = design
        self.context = context
        self.noise = noise
        self.centre = rng.normal(0, 10, design.contexts)  # (contexts,) of real values
        self.unit = rng.lognormal(1, 1, design.contexts)  # (contexts,) their spread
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


class Classes(Task):
    """The truth is a class's number. An annotator knows it, or guesses."""

    @property
    def class_names(self) -> list[str]:
        """Yes and no, or else numbered names."""
        return ["no", "yes"] if self.design.classes == 2 else [f"k{k}" for k in range(self.design.classes)]

    def draw_truth(self, rng: np.random.Generator) -> Indices:
        """Give each context its own balance."""
        design = self.design
        # One search serves all contexts, as context c's cumulative balance is shifted to lie in [c, c + 1].
        balance = rng.dirichlet(np.full(design.classes, 8.0), design.contexts)
        edges = (balance.cumsum(axis=1) + np.arange(design.contexts)[:, None]).ravel()
        return np.searchsorted(edges, self.context + rng.random(design.items)) % design.classes

    def answers(self, asked: Asked) -> Indices:
        """See `Task`."""
        item, annotator, skill, role = asked
        knows = (self.noise.uniform(item, annotator, 2) < 1 / (1 + np.exp(-skill))) & (role != Role.SPAMMER)
        return np.where(knows, (self.truth[item] + (role == Role.INVERTER)) % self.design.classes, self.guesses(asked))

    def guesses(self, asked: Asked) -> Indices:
        """Return a class at random."""
        return (self.noise.uniform(asked.item, asked.annotator, 3) * self.design.classes).astype(np.int64)

    def as_labels(self, answers: NDArray[Any]) -> Column[Value]:
        """See `Task`."""
        return Column(list(self.class_names), answers.astype(np.int32))

    def labels(self, asked: Asked) -> Column[Value]:
        """Let some annotators give probabilities. They lean to their answer, and further where it is right."""
        answers = self.answers(asked)
        plain = self.as_labels(answers)
        if not self.design.soft:
            return plain
        is_soft = self.noise.uniform(asked.annotator, asked.annotator, 8) < self.design.soft
        is_sure = (answers == self.truth[asked.item]) & (asked.role == Role.HONEST)
        lead = 0.2 + (1 + 3 * is_sure) * self.noise.uniform(asked.item, asked.annotator, 9)
        soft = self._with_probabilities(lead[:, None] * np.eye(self.design.classes)[answers], Tag.PROBABILITIES)
        return Column.of(
            [new if wanted else old for old, new, wanted in zip(plain.tolist(), soft, is_soft, strict=True)]
        )

    def predictions(self, model: int) -> list[Value]:
        """Return a model's prediction of every item. The first is calibrated; each later one is worse, and as sure."""
        items, classes = np.arange(self.design.items)[:, None], np.arange(self.design.classes)
        error = self.noise.normal(items, np.array([-1 - model]), 10 + 2 * classes)
        seen = _MODEL_LEAD / (1 + model) * (self.truth[:, None] == classes) + error
        return self._with_probabilities(_MODEL_LEAD * seen, Tag.PREDICTION)

    def _with_probabilities(self, logits: Floats, tag: str) -> list[Value]:
        odds, names = np.exp(logits), self.class_names
        rows = (odds / odds.sum(axis=1, keepdims=True)).round(4).tolist()
        return [from_probabilities(dict(zip(names, row, strict=True)), tag) for row in rows]


class Ratings(Classes):
    """The classes are levels, from 1. An annotator sees the truth through their own leniency and noise."""

    @property
    def class_names(self) -> list[str]:
        """The numbers from 1."""
        return [str(level + 1) for level in range(self.design.classes)]

    def leniency(self, annotator: Indices) -> Floats:
        """Return the levels by which annotators rate too high."""
        return 0.08 * self.design.classes * self.noise.normal(annotator, annotator, 6)

    def answers(self, asked: Asked) -> Indices:
        """See `Task`."""
        item, annotator, skill, role = asked
        top = self.design.classes - 1
        seen = np.where(role == Role.INVERTER, top - self.truth[item], self.truth[item])
        error = 0.15 * self.design.classes * np.exp(-skill / 2) * self.noise.normal(item, annotator, 4)
        rating = np.clip(np.round(seen + self.leniency(annotator) + error), 0, top).astype(np.int64)
        return np.where(role == Role.SPAMMER, self.guesses(asked), rating)


class Reals(Task):
    """The truth has shape (items, dimensions). An annotator has a bias in each context, and noise."""

    def draw_truth(self, rng: np.random.Generator) -> Floats:
        """Give each context its own centre and unit."""
        design = self.design
        standard = rng.normal(size=(design.items, design.dimensions if design.type == "vector" else 1))
        return self.centre[self.context, None] + self.unit[self.context, None] * standard

    def answers(self, asked: Asked) -> Floats:
        """See `Task`."""
        item, annotator = asked.item[:, None], asked.annotator[:, None]
        skill, role = asked.skill[:, None], asked.role[:, None]
        context, streams = self.context[item], 4 + 4 * np.arange(self.truth.shape[1])
        centre, unit = self.centre[context], self.unit[context]
        noise = self.noise.normal(item, annotator, streams)
        bias = 0.2 * self.noise.normal(context, annotator, streams + 2)
        seen = (self.truth[asked.item] - centre) / unit * np.where(role == Role.INVERTER, -1, 1)
        standard = np.where(role == Role.SPAMMER, 1.5 * noise, seen + bias + 0.6 * np.exp(-skill / 2) * noise)
        answers: Floats = np.round(centre + unit * standard, 4)
        return answers

    def as_labels(self, answers: NDArray[Any]) -> Column[Value]:
        """See `Task`."""
        rows = answers[:, 0].tolist() if self.design.type == "scalar" else list(map(tuple, answers.tolist()))
        return Column(rows, np.arange(len(rows), dtype=np.int32))
