"""A crowd that reads a compass."""

import numpy as np

from streamctx.core.events import Column
from streamctx.labeltypes.base.design import Role
from streamctx.labeltypes.base.simulation import Task


class Bearings(Task):
    def draw_truth(self, rng):
        return rng.integers(360, size=self.design.items)

    def answers(self, asked):
        spread = np.where(asked.role == Role.SPAMMER, 1000, 10)
        error = spread * self.noise.normal(asked.item, asked.annotator, 2) + 180 * (asked.role == Role.INVERTER)
        return (self.truth[asked.item] + error.round().astype(int)) % 360

    def as_labels(self, answers):
        return Column.of(answers.tolist())


SIMULATION = {"bearing": Bearings}
