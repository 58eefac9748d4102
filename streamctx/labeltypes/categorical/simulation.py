"""Simulated crowds that name classes, give probabilities, or rate on a scale."""

import numpy as np

from streamctx.core.columns.arrays import Array
from streamctx.core.events import Column
from streamctx.core.values import Tag, Value, from_probabilities
from streamctx.labeltypes.base.design import Role
from streamctx.labeltypes.base.simulation import Asked, Floats, Indices, Task

_MODEL_LEAD = 1.5  # of the true class, in standard deviations of what the best model sees


class Classes(Task):
    """The truth is a class's number. An annotator knows it, or guesses."""

    @property
    def class_names(self) -> list[str]:
        return ["no", "yes"] if self.design.classes == 2 else [f"k{k}" for k in range(self.design.classes)]

    def draw_truth(self, rng: np.random.Generator) -> Indices:
        """Give each context its own balance."""
        design = self.design
        # One search serves all contexts, as context c's cumulative balance is shifted to lie in [c, c + 1].
        balance = rng.dirichlet(np.full(design.classes, 8.0), design.contexts)
        edges = (balance.cumsum(axis=1) + np.arange(design.contexts)[:, None]).ravel()
        return np.searchsorted(edges, self.context + rng.random(design.items)) % design.classes

    def answers(self, asked: Asked) -> Indices:
        item, annotator, skill, role = asked
        knows = (self.noise.uniform(item, annotator, 2) < 1 / (1 + np.exp(-skill))) & (role != Role.SPAMMER)
        return np.where(knows, (self.truth[item] + (role == Role.INVERTER)) % self.design.classes, self.guesses(asked))

    def guesses(self, asked: Asked) -> Indices:
        """Return a class at random."""
        return (self.noise.uniform(asked.item, asked.annotator, 3) * self.design.classes).astype(np.int64)

    def as_labels(self, answers: Array) -> Column[Value]:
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
        return [str(level + 1) for level in range(self.design.classes)]

    def leniency(self, annotator: Indices) -> Floats:
        """Return the levels by which annotators rate too high."""
        return 0.08 * self.design.classes * self.noise.normal(annotator, annotator, 6)

    def answers(self, asked: Asked) -> Indices:
        item, annotator, skill, role = asked
        top = self.design.classes - 1
        seen = np.where(role == Role.INVERTER, top - self.truth[item], self.truth[item])
        error = 0.15 * self.design.classes * np.exp(-skill / 2) * self.noise.normal(item, annotator, 4)
        rating = np.clip(np.round(seen + self.leniency(annotator) + error), 0, top).astype(np.int64)
        return np.where(role == Role.SPAMMER, self.guesses(asked), rating)


SIMULATION = {"categorical": Classes, "ordinal": Ratings}
