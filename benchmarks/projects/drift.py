"""How soon an annotator who turns to guessing, or lenient, is flagged, and how often one who stays the same is."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from benchmarks.cases import Case, label_events
from benchmarks.fitting import fit
from streamctx.config.model import ModelSettings
from streamctx.core.events import Column
from streamctx.engine import Engine

BEFORE = AFTER = 1000  # labels by each annotator

_STEP = 10  # labels by each, between two looks at the cards


class Watch(NamedTuple):
    """Of one crowd, in which the first annotator changes."""

    delay: int  # labels from the change to the flag; `AFTER` if it never came
    stays: bool  # whether they are flagged at the end
    since_is_out_by: int  # labels, at the end
    steady: int
    falsely_flagged: int  # of those, at any time


def watch(
    seed: int,
    *,
    classes: int = 2,
    accuracy: float = 0.85,
    labels_an_item: int = 3,
    annotators: int = 24,
    turns_lenient: bool = False,
    share_of_last: float = 0.5,
    after: int = AFTER,
) -> Watch:
    """In each turn every annotator labels one item. The steady ones are right 65% to 95% of the time.

    One who `turns_lenient` gives the last class in place of half of their other answers. Of two classes, that one has
    `share_of_last` of the items.
    """
    rng, engine = np.random.default_rng(seed), Engine(ModelSettings())
    skill = np.append(accuracy, rng.uniform(0.65, 0.95, annotators - 1))
    items_a_turn, delay = annotators // labels_an_item, AFTER
    flagged: set[str] = set()
    for start in range(0, BEFORE + after, _STEP):
        skill[0] = accuracy if start < BEFORE or turns_lenient else 1 / classes
        turn = np.arange(start, start + _STEP).repeat(annotators)
        annotator = np.concatenate([rng.permutation(annotators) for _ in range(_STEP)])
        item = start * items_a_turn + np.arange(len(turn)) // labels_an_item
        truth = rng.integers(classes, size=_STEP * items_a_turn).repeat(labels_an_item)
        if share_of_last != 0.5:
            truth = (rng.random(_STEP * items_a_turn) < share_of_last).astype(int).repeat(labels_an_item)
        is_wrong = rng.random(len(turn)) > skill[annotator]
        said = (truth + is_wrong * rng.integers(1, classes, len(turn))) % classes
        if turns_lenient and start >= BEFORE:
            said[(annotator == 0) & (rng.random(len(said)) < 0.5)] = classes - 1
        names = (Column.of(list(map(str, numbers.tolist()))) for numbers in (item, annotator, said))
        engine.apply(replace(label_events(Column.full("c", len(turn)), *names), time=turn * 10**6))
        engine.sweep()
        cards = {card.annotator: card for card in engine.cards.annotators() if "drifted" in card.flags}
        flagged |= cards.keys()
        if "0" in cards and start >= BEFORE:
            delay = min(delay, start + _STEP - BEFORE)
    since = np.datetime64(str(cards["0"].drifted_since)[:19]).astype(int) if "0" in cards else 0
    return Watch(delay, "0" in cards, abs(int(since) - BEFORE), annotators - 1, len(flagged - {"0"}))


def flagged_when_shuffled(case: Case) -> tuple[int, int]:
    """Count the annotators of real data who have enough labels, and those flagged although no order has a trend."""
    shuffled = replace(case.labels, order=np.random.default_rng(0).permutation(len(case.labels)))
    cards = [card for card in fit(replace(case, labels=shuffled)).cards.annotators() if card.n_labels > 100]
    return len(cards), sum("drifted" in card.flags for card in cards)
