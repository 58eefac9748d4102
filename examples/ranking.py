"""Rank language models from the comparisons of simulated judges, asking about the pairs that would tell most.

No model is called: `Judge.compare` draws its verdicts from made-up strengths. Put a real call in its place.

    python examples/ranking.py
"""

import math
import random
from dataclasses import dataclass
from itertools import combinations

from streamctx import Aggregator

STRENGTH = {f"model-{letter}": 2.0 - 0.45 * place for place, letter in enumerate("abcdefghij")}  # in log odds
ROUNDS = 25
PAIRS_A_ROUND = 5  # for each judge
TIED_WITHIN = 0.2


@dataclass(frozen=True)
class Judge:
    """A simulated judge."""

    name: str
    insight: float  # how much of a difference in strength it sees

    def compare(self, left: str, right: str, prompt: str) -> str:
        """Return the model whose response to a prompt is better, or `tie`."""
        chance = random.Random(f"{self.name} {left} {right} {prompt}").random()
        lead = self.insight * (STRENGTH[left] - STRENGTH[right]) + math.log(chance / (1 - chance))
        if abs(lead) < TIED_WITHIN:
            return "tie"
        return left if lead > 0 else right


PANEL = (
    Judge("judge-large", insight=2.0),
    Judge("judge-medium", insight=1.2),
    Judge("judge-small", insight=0.6),
    Judge("judge-broken", insight=0.0),
)


def main() -> None:
    arena, draw = Aggregator(type="pairwise"), random.Random(0)

    def consult(judge: Judge, left: str, right: str, prompt: str) -> None:
        arena.compare(left, right, judge.name, judge.compare(left, right, prompt), prompt=prompt)

    for judge in PANEL:  # a model is known, and can be offered, once it has been compared
        for pair in combinations(STRENGTH, 2):
            left, right = draw.sample(pair, 2)  # in any order, so that a bias toward one side can be told apart
            consult(judge, left, right, "prompt-0")
    for number in range(1, ROUNDS + 1):
        for judge in PANEL:
            for offer in arena.suggest(judge.name, limit=PAIRS_A_ROUND):
                consult(judge, offer.left, offer.right, f"prompt-{number}")

    for place, model in enumerate(arena.ranking(), 1):
        score = f"{model.label:+.2f} ± {model.stddev:.2f} from {model.n_labels} comparisons"
        ranks = f"ranks {model.rank.low} to {model.rank.high}"
        print(f"{place:2}. {model.item} ({ranks}): {score}; its simulated strength is {STRENGTH[model.item]:+.2f}")
    for card in arena.annotators():
        print(f"{card.annotator}: trust {card.trust:.2f}")


if __name__ == "__main__":
    main()
