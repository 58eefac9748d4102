"""A crowd that compares candidates, two at a time."""

import numpy as np

from streamctx.core.columns.arrays import Array
from streamctx.core.composites import composite_name
from streamctx.core.events import Column
from streamctx.core.values import Value
from streamctx.labeltypes.base.design import Role
from streamctx.labeltypes.base.simulation import Asked, Floats, Task
from streamctx.labeltypes.pairwise.codec import COMPARISON

_TIED_WITHIN = 0.2  # of log odds


class Comparisons(Task):
    """An item is a prompt, `p<i>`, with two candidates at random. Its truth is the first one's lead in score.

    Candidate `k` of each context is named `m<k>`, with zeros in front so that names sort as numbers do.
    """

    def draw_truth(self, rng: np.random.Generator) -> Floats:
        """Draw the scores, with a mean of 0 in each context, and the items' candidates."""
        design = self.design
        scores = rng.normal(size=(design.contexts, design.candidates))
        self.scores = scores - scores.mean(axis=1, keepdims=True)  # (contexts, candidates)
        self.names = [f"m{number:0{len(str(design.candidates - 1))}}" for number in range(design.candidates)]
        one = rng.integers(design.candidates, size=design.items)
        other = (one + rng.integers(1, design.candidates, size=design.items)) % design.candidates
        self.sides = np.sort([one, other], axis=0)  # (2, items)
        lead: Floats = self.scores[self.context, self.sides[0]] - self.scores[self.context, self.sides[1]]
        return lead

    def answers(self, asked: Asked) -> Floats:
        """Return the lead that each annotator sees."""
        slope = np.select([asked.role == Role.SPAMMER, asked.role == Role.INVERTER], [0, -1], 1)
        chance = self.noise.uniform(asked.item, asked.annotator, 2)
        seen: Floats = slope * np.exp((asked.skill - 0.7) / 3) * self.truth[asked.item] + np.log(chance / (1 - chance))
        return seen

    def as_labels(self, answers: Array) -> Column[Value]:
        """Call a small lead a tie."""
        outcome = 1 + np.sign(answers) * (np.abs(answers) > _TIED_WITHIN)
        return Column([(COMPARISON, won) for won in (0.0, 0.5, 1.0)], outcome.astype(np.int32))

    def item_name(self, item: int) -> str:
        """Name the composite of the item's two candidates and its prompt."""
        first, second = self.sides[:, item].tolist()
        return composite_name(self.names[first], self.names[second], f"p{item}")

    def gold(self) -> list[tuple[int, str, Value]]:
        """Return the candidates' scores."""
        by_context = enumerate(self.scores.round(4).tolist())
        return [(context, *scored) for context, scores in by_context for scored in zip(self.names, scores, strict=True)]


SIMULATION = {"pairwise": Comparisons}
