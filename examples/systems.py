"""Is the second of two systems better? Simulated judges say so; an audit that grows until it decides tells the truth.

No model is called: `passes` and `judge` draw their answers. Put real judges and an expert in their place.

    python examples/systems.py            # prints a verdict
    python examples/systems.py DIRECTORY  # also writes judgments.csv and expert.csv, for docs/comparing.md
"""

import csv
import random
import sys
from pathlib import Path

from streamctx import Aggregator

PROMPTS = 2000
PASS_RATE = {"v1": 0.7, "v2": 0.6}
FLATTERED = {"v1": 0.05, "v2": 0.5}  # the share of its failures that look like passes to every judge
JUDGES = ("judge-a", "judge-b", "judge-c")
JUDGE_ACCURACY = 0.9
BATCH = 100  # items that the expert answers at a time


def passes(system: str, prompt: int) -> bool:
    """Tell whether a system's answer is truly right. Only the expert knows."""
    return random.Random(f"truth {system} {prompt}").random() < PASS_RATE[system]


def judge(name: str, system: str, prompt: int) -> bool:
    looks_right = passes(system, prompt) or random.Random(f"looks {system} {prompt}").random() < FLATTERED[system]
    return looks_right == (random.Random(f"{name} {system} {prompt}").random() < JUDGE_ACCURACY)


def spelled(is_pass: bool) -> str:
    return "pass" if is_pass else "fail"


def main() -> None:
    crowd = Aggregator(classes=["pass", "fail"])
    answers = {f"{system}/{prompt}": (system, prompt) for prompt in range(PROMPTS) for system in PASS_RATE}
    for item, (system, prompt) in answers.items():
        crowd.add_item(item, tags={"system": system, "prompt": prompt})
    for item, (system, prompt) in answers.items():
        for name in JUDGES:
            crowd.update(item, name, spelled(judge(name, system, prompt)))

    difference = crowd.difference("pass", by="system", a="v1", b="v2", pair_by="prompt")
    print(difference.conclusion)
    while difference.verdict == "undecided" and (drawn := crowd.audit(limit=BATCH, pair_by="prompt")):
        for each in drawn:
            crowd.gold(each.item, spelled(passes(*answers[each.item])), sampled=True)
        difference = crowd.difference("pass", by="system", a="v1", b="v2", pair_by="prompt")
        print(f"{difference.of_a.n_sampled} pairs audited: {difference.mean:+.3f}, {difference.verdict}")
    print(difference.conclusion, *difference.advice, sep="\n")


def write_files(directory: Path) -> None:
    answers = [(system, prompt) for prompt in range(PROMPTS) for system in PASS_RATE]
    with (directory / "judgments.csv").open("w", newline="") as file:
        rows = ((f"{s}/{p}", s, p, name, spelled(judge(name, s, p))) for s, p in answers for name in JUDGES)
        csv.writer(file).writerows([("item", "system", "prompt", "judge", "label"), *rows])
    with (directory / "expert.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("item", "label"), *((f"{s}/{p}", spelled(passes(s, p))) for s, p in answers)])


if __name__ == "__main__":
    main()
    if len(sys.argv) > 1:
        write_files(Path(sys.argv[1]))
