"""A simulated panel of language-model judges as annotators, asked cheapest first until each item is decided.

No model is called: `Judge.ask` draws its verdicts from made-up error rates. Put a real call in its place.

    streamctx run --classes fail,pass &
    python examples/judges.py [URL]
"""

import argparse
import os
import random
import time
from dataclasses import dataclass

from streamctx import Client, Label

RUBRICS = ("correct", "complete", "safe")  # each is a context, since a judge may be good at one and poor at another
RESPONSES = 200
CALIBRATION = 40  # the first responses go to every judge, so that the daemon can compare them


@dataclass(frozen=True)
class Judge:
    """A simulated judge."""

    name: str
    cost: int
    passes_bad: float  # the chance of passing a response that should fail
    fails_good: float

    def ask(self, rubric: str, response: str) -> str:
        """Return a verdict on one response."""
        chance = random.Random(f"{self.name} {rubric} {response}").random()
        if truth(rubric, response) == "pass":
            return "fail" if chance < self.fails_good else "pass"
        return "pass" if chance < self.passes_bad else "fail"


PANEL = (
    Judge("small-lenient", cost=1, passes_bad=0.50, fails_good=0.03),
    Judge("small-strict", cost=1, passes_bad=0.05, fails_good=0.35),
    Judge("small-noisy", cost=1, passes_bad=0.40, fails_good=0.40),
    Judge("medium", cost=4, passes_bad=0.15, fails_good=0.12),
    Judge("large", cost=20, passes_bad=0.05, fails_good=0.04),
)


def truth(rubric: str, response: str) -> str:
    """Return the right verdict, which only the simulation knows."""
    return "pass" if random.Random(f"{rubric} {response}").random() < 0.6 else "fail"


def main() -> None:
    parser = argparse.ArgumentParser(description="Run a simulated panel of judges against a daemon.")
    parser.add_argument("url", nargs="?", default="http://127.0.0.1:8470")
    client = Client(parser.parse_args().url, token=os.environ.get("STREAMCTX_TOKEN"))

    def consult(judge: Judge, items: list[tuple[str, str]]) -> int:
        client.send(Label(context=c, item=i, annotator=judge.name, label=judge.ask(c, i)) for c, i in items)
        while not all(card.converged for card in client.contexts()):
            time.sleep(0.05)
        return judge.cost * len(items)

    items = [(rubric, f"response-{number}") for number in range(RESPONSES) for rubric in RUBRICS]
    first, rest = items[: CALIBRATION * len(RUBRICS)], items[CALIBRATION * len(RUBRICS) :]
    spent = sum(consult(judge, first) for judge in PANEL)
    for judge in PANEL:
        settled = {(posterior.context, posterior.item) for posterior in client.posteriors(status="settled")}
        undecided = [item for item in rest if item not in settled]
        spent += consult(judge, undecided)
        print(f"{judge.name} was asked about {len(undecided)} of {len(rest)} items")

    verdicts = {(posterior.context, posterior.item): posterior.label for posterior in client.posteriors()}
    accuracy = sum(verdicts[item] == truth(*item) for item in items) / len(items)
    votes = {item: [judge.ask(*item) for judge in PANEL] for item in items}
    majority = sum(votes[item].count(truth(*item)) > len(PANEL) / 2 for item in items) / len(items)
    print(f"streamctx: {accuracy:.1%} right, at a cost of {spent}")
    full_cost = len(items) * sum(judge.cost for judge in PANEL)
    print(f"majority of all the simulated judges: {majority:.1%} right, at a cost of {full_cost}")
    for card in client.annotators():
        print(f"{card.annotator}: trust {card.trust:.2f}")


if __name__ == "__main__":
    main()
