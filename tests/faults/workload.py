"""A seeded stream of every kind of event, and what it should leave, worked out without the engine."""

import random
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from streamctx.simulation import Crowd, Design

Message = dict[str, Any]
Key = tuple[str, str]

_START = 1_700_000_000_000  # in milliseconds


@dataclass
class Workload:
    """Labels with corrections, retractions of each kind, exclusions and repeats among them. Times only grow."""

    labels: int
    seed: int

    @cached_property
    def messages(self) -> list[Message]:
        rng = random.Random(self.seed)
        crowd = Crowd(Design(labels=self.labels, contexts=16, annotators=60, seed=self.seed))
        labels: list[Message] = []
        events: list[Message] = []
        for number, label in enumerate(crowd.messages(crowd.assignments)):
            labels.append(msgspec.to_builtins(label) | {"id": f"e{number}"})
            events.append(labels[-1])
            if rng.random() < 0.06:
                events.append(_second_thought(rng, rng.choice(labels), number))
        for op, annotator, share in (("exclude", "a1", 0.2), ("exclude", "a2", 0.5), ("include", "a1", 0.8)):
            events.insert(int(share * len(events)), {"op": op, "annotator": annotator})
        timed = [event | {"time": _START + number} for number, event in enumerate(events)]
        for _ in range(self.labels // 100):
            timed.insert(rng.randrange(len(timed)), rng.choice(timed))
        return timed

    def slices(self, count: int) -> list[list[Message]]:
        """Cut the stream into consecutive parts."""
        edges = [len(self.messages) * part // count for part in range(count + 1)]
        return [self.messages[edges[part] : edges[part + 1]] for part in range(count)]

    @cached_property
    def table(self) -> set[tuple[str, str, str, str]]:
        """The labels that should stand, as (context, item, annotator, label)."""
        items: dict[Key, dict[str, Message]] = {}
        retracted, excluded = set(), {}
        for event in sorted(self.messages, key=lambda event: event["time"]):
            op = event.get("op", "label")
            if op in ("exclude", "include"):
                excluded[event["annotator"]] = op == "exclude"
            elif "item" not in event:
                retracted.add(event["id"])
            elif op == "label":
                items.setdefault((event["context"], event["item"]), {})[event["annotator"]] = event
            elif "annotator" in event:
                items[event["context"], event["item"]].pop(event["annotator"], None)
            else:
                items[event["context"], event["item"]].clear()
        return {
            (*key, annotator, event["label"])
            for key, labels in items.items()
            for annotator, event in labels.items()
            if event["id"] not in retracted and not excluded.get(annotator)
        }

    @cached_property
    def votes(self) -> dict[Key, Counter[str]]:
        """The votes of every item that should have a posterior."""
        votes: dict[Key, Counter[str]] = {}
        for context, item, _, label in self.table:
            votes.setdefault((context, item), Counter())[label] += 1
        return votes


def _second_thought(rng: random.Random, label: Message, number: int) -> Message:
    item = {"context": label["context"], "item": label["item"]}
    return rng.choice(
        [
            label | {"label": "no" if label["label"] == "yes" else "yes", "id": f"c{number}"},
            {"op": "retract", "id": label["id"]},
            {"op": "retract", "annotator": label["annotator"]} | item,
            {"op": "retract"} | item,
        ]
    )
