"""A stream of labels with no end, from a crowd whose members come and go.

Twenty contexts of two classes share a thousand seats. Whoever has a seat works in two contexts, gives about 200 labels,
and leaves for good. An item gets five labels, which arrive within 20,000 of each other. One label in 2,000 is late: it
comes from a newcomer, and goes to any item so far.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np

from streamctx.core.columns.arrays import Ints
from streamctx.core.events import Column, Events, Kind

STEP = 20_000
"""The labels that are drawn at a time."""
CONTEXTS = 20
CLASSES = ("no", "yes")
SPAMMERS = ("spammer", "spammer again")

_LABELS_AN_ITEM, _SEATS_A_TEAM, _LABELS_A_STAY = 5, 100, 200
_TEAMS = CONTEXTS // 2
_LATE_SHARE, _SPAMMED_SHARE = 1 / 2000, 0.3
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Step(NamedTuple):
    """Some labels. The first of all has the number 0."""

    first: int
    item: Ints
    annotator: list[str]
    label: Ints
    contexts: int = CONTEXTS  # among which the items are dealt; with more, each team has more


def truth(items: Ints) -> Ints:
    """Return the true class of each item: the second, for two in five."""
    mixed = items.astype(np.uint64) * _MIXER
    uniform = (mixed ^ mixed >> np.uint64(29)) * _MIXER / 2.0**64
    return np.where(uniform < 0.4, 1, 0)


def context_of(item: int, contexts: int = CONTEXTS) -> str:
    return f"c{item % contexts}"


@dataclass(frozen=True)
class EndlessCrowd:
    """With `spammer`, one person has two accounts that give the same random answer, on three items in ten."""

    seed: int = 0
    spammer: bool = False

    def steps(self, labels: int) -> Iterator[Step]:
        """Yield the first labels, a multiple of `STEP`."""
        rng, seats = np.random.default_rng(self.seed), _TEAMS * _SEATS_A_TEAM
        holder, accuracy = np.arange(seats), rng.beta(7, 3, seats)
        for first in range(0, labels, STEP):
            leaving = np.flatnonzero(rng.random(seats) < STEP / seats / _LABELS_A_STAY)
            holder[leaving], accuracy[leaving] = (
                holder.max() + 1 + np.arange(len(leaving)),
                rng.beta(7, 3, len(leaving)),
            )
            items = np.arange(first, first + STEP) // _LABELS_AN_ITEM
            turn = np.arange(STEP) % _LABELS_AN_ITEM
            is_late = (rng.random(STEP) < _LATE_SHARE) & (first > 0)
            items[is_late] = rng.integers(max(items[0], 1), size=is_late.sum())
            of_turn = _SEATS_A_TEAM // _LABELS_AN_ITEM  # each turn has its own seats, so nobody labels an item twice
            seat = items % CONTEXTS // 2 * _SEATS_A_TEAM + turn * of_turn + rng.integers(of_turn, size=STEP)
            label = truth(items) ^ (rng.random(STEP) > accuracy[seat])
            names = [f"worker-{number}" for number in holder[seat].tolist()]
            for row in np.flatnonzero(is_late).tolist():
                names[row] = f"reviewer-{first + row}"
            if self.spammer:
                for row in np.flatnonzero((turn == 0) & ~is_late & (rng.random(STEP) < _SPAMMED_SHARE)).tolist():
                    if not is_late[row + 1]:
                        names[row : row + 2], label[row : row + 2] = SPAMMERS, rng.integers(2)
            order = rng.permutation(STEP)
            yield Step(first, items[order], [names[row] for row in order.tolist()], label[order])


def as_events(step: Step) -> Events:
    """Return a step as the journal would have it."""
    return Events.of(
        Kind.LABEL,
        np.arange(step.first, step.first + len(step.item)),
        context=Column.of_numbers(step.item % step.contexts).map(lambda item: context_of(item, step.contexts)),
        item=Column.of_numbers(step.item).map("item-{}".format),
        annotator=Column.of(step.annotator),
        label=Column.of_numbers(step.label).map(CLASSES.__getitem__),
    )


def as_json(step: Step, each: int, *, ids: bool = False) -> Iterator[bytes]:
    """Yield a step as arrays of messages."""
    rows = zip(step.item.tolist(), step.annotator, step.label.tolist(), strict=True)
    messages = [
        {"context": context_of(item, step.contexts), "item": f"item-{item}", "annotator": name, "label": CLASSES[label]}
        for item, name, label in rows
    ]
    for number, message in enumerate(messages if ids else (), step.first):
        message["id"] = f"label-{number}"
    for start in range(0, len(messages), each):
        yield msgspec.json.encode(messages[start : start + each])
