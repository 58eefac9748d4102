"""Simulated crowds that estimate numbers or vectors."""

import numpy as np

from streamctx.core.columns.arrays import Array
from streamctx.core.events import Column
from streamctx.core.values import Value
from streamctx.labeltypes.base.design import Role
from streamctx.labeltypes.base.simulation import Asked, Floats, Task


class Reals(Task):
    """The truth has shape (items, dimensions). An annotator has a bias in each context, and noise."""

    def draw_truth(self, rng: np.random.Generator) -> Floats:
        """Give each context its own centre and unit."""
        design = self.design
        standard = rng.normal(size=(design.items, design.dimensions if design.type == "vector" else 1))
        return self.centre[self.context, None] + self.unit[self.context, None] * standard

    def answers(self, asked: Asked) -> Floats:
        item, annotator = asked.item[:, None], asked.annotator[:, None]
        skill, role = asked.skill[:, None], asked.role[:, None]
        context, streams = self.context[item], 4 + 4 * np.arange(self.truth.shape[1])
        centre, unit = self.centre[context], self.unit[context]
        noise = self.noise.normal(item, annotator, streams)
        bias = 0.2 * self.noise.normal(context, annotator, streams + 2)
        seen = (self.truth[asked.item] - centre) / unit * np.where(role == Role.INVERTER, -1, 1)
        standard = np.where(role == Role.SPAMMER, 1.5 * noise, seen + bias + 0.6 * np.exp(-skill / 2) * noise)
        return np.round(centre + unit * standard, 4)

    def as_labels(self, answers: Array) -> Column[Value]:
        rows = answers[:, 0].tolist() if self.design.type == "scalar" else list(map(tuple, answers.tolist()))
        return Column(rows, np.arange(len(rows), dtype=np.int32))


SIMULATION = {"scalar": Reals, "vector": Reals}
