"""Two simulated systems that answer the same prompts, and judges who flatter the second."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from benchmarks.cases import Case, label_events
from streamctx.core.columns.arrays import Array, Floats, Ints
from streamctx.core.descriptions import Description, Tags
from streamctx.core.events import Column, Events, Kind
from streamctx.ingest.extras import as_json

CONTEXT, SYSTEMS = "answers", ("first", "second")

_LEVEL_EDGES = np.array([-1.5, -0.7, 0.0, 0.8])  # of quality, between five ratings
_GRADERS = 200  # of numbers, each with a bias and a noise of their own


@dataclass(frozen=True)
class Systems:
    """An answer's quality is normal. It is judged as a pass or a fail, as one of five ratings, or as a number."""

    lead: float = 0.0  # of the second: in its rate of passes, or else in quality
    type: str = "categorical"
    prompts: int = 2000
    rate: float = 0.7  # of the first's passes
    likeness: float = 0.25  # the correlation of the two answers' qualities
    accuracy: float = 0.9  # of each of three judges
    flattery: tuple[float, float] = (0.05, 0.35)  # the failures of each system that all judges take for passes

    @property
    def label(self) -> str | None:
        return "pass" if self.type == "categorical" else None

    @property
    def difference(self) -> float:
        """The true difference, over all prompts that could be asked."""
        if self.type == "ordinal":
            return float((ndtr(self.lead - _LEVEL_EDGES) - ndtr(-_LEVEL_EDGES)).sum())
        return self.lead

    def draw(self, seed: int) -> tuple[Case, Floats]:
        """Return the labels, tags and gold of a run, and the true values: (systems, prompts)."""
        rng = np.random.default_rng(seed)
        shared, own = rng.normal(size=self.prompts), rng.normal(size=(2, self.prompts))
        quality = np.sqrt(self.likeness) * shared + np.sqrt(1 - self.likeness) * own
        truth, said, judges = (self._passes if self.label else self._scores)(quality, rng)
        names = [f"{system}/{prompt}" for system in SYSTEMS for prompt in range(self.prompts)]
        tags = [{"system": system, "prompt": str(prompt)} for system in SYSTEMS for prompt in range(self.prompts)]
        spell = ("fail", "pass").__getitem__ if self.label else lambda value: value
        annotators, labels = Column.of_numbers(judges.ravel()).map(str), Column.of(said.ravel().tolist()).map(spell)
        events = label_events(Column.full(CONTEXT, said.size), Column.of(names * 3), annotators, labels)
        gold = {(CONTEXT, name): spell(value) for name, value in zip(names, truth.ravel().tolist(), strict=True)}
        return Case("simulated", Events.concat([tag_events(names, tags), events]), gold, self.type), truth.astype(float)

    def _passes(self, quality: Floats, rng: np.random.Generator) -> tuple[Array, Array, Ints]:
        truth = quality < ndtri([[self.rate], [self.rate + self.lead]])
        seems_so = truth | (rng.random(truth.shape) < np.array(self.flattery)[:, None])
        said = seems_so ^ (rng.random((3, *truth.shape)) > self.accuracy)
        return truth, said, np.indices(said.shape)[0]

    def _scores(self, quality: Floats, rng: np.random.Generator) -> tuple[Array, Array, Ints]:
        truth = quality + np.array([[0], [self.lead]])
        seems = truth + np.array(self.flattery)[:, None] + rng.normal(0, 0.3, truth.shape)
        noise = rng.normal(0, 0.5, (3, *truth.shape))
        if self.type == "ordinal":
            return (
                1 + _LEVEL_EDGES.searchsorted(truth),
                1 + _LEVEL_EDGES.searchsorted(seems + noise),
                np.indices(noise.shape)[0],
            )
        judges = (rng.integers(_GRADERS, size=truth.shape) + np.indices(noise.shape)[0]) % _GRADERS
        bias, scale = rng.normal(0, 0.5, _GRADERS), rng.lognormal(0, 0.4, _GRADERS)
        return truth, seems + bias[judges] + scale[judges] * noise, judges


def tag_events(items: list[str], tags: list[Tags]) -> Events:
    """Return the events that give items their tags."""
    values = Column.of([Description(encoded_tags=as_json(own)).value for own in tags])
    blank = Column.full("", len(items))
    return label_events(Column.full(CONTEXT, len(items)), Column.of(items), blank, values, kind=Kind.ITEM)
