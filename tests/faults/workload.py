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
    """Labels with corrections, samples, retractions of each kind, exclusions and repeats among them. Times only grow.

    Each context numbers its labels from 0, but for some that are answers on forms.
    """

    labels: int
    seed: int

    @cached_property
    def messages(self) -> list[Message]:
        rng = random.Random(self.seed)
        crowd = Crowd(Design(labels=self.labels, contexts=16, annotators=60, seed=self.seed))
        labels: list[Message] = []
        events: list[Message] = []
        in_context: Counter[str] = Counter()
        for number, label in enumerate(crowd.messages(crowd.assignments)):
            in_context[label.context] += 1
            on_form = {"id": f"f{number}", "id_scope": "form"} if number % 10 == 0 else {}
            labels.append(msgspec.to_builtins(label) | {"id": f"e{in_context[label.context]}"} | on_form)
            events.append(labels[-1])
            if rng.random() < 0.04:
                labels.append(rng.choice([labels[-1], _opposite(labels[-1])]) | {"id": f"s{number}", "sample": 2})
                events.append(labels[-1])
            if rng.random() < 0.06:
                events.append(_second_thought(rng, rng.choice(labels), labels[-1], number))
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
    def standing(self) -> list[tuple[str, str, str, str]]:
        """The labels that should stand, as (context, item, annotator, label). Two samples may be alike."""
        items: dict[Key, dict[tuple[str, int | None], Message]] = {}
        retracted, newest, excluded = set(), {}, {}
        for event in sorted(self.messages, key=lambda event: event["time"]):
            op = event.get("op", "label")
            if op in ("exclude", "include"):
                excluded[event["annotator"]] = op == "exclude"
            elif "item" not in event:
                retracted.add(_scoped_id(event))
            elif op == "label":
                labels = items.setdefault((event["context"], event["item"]), {})
                labels[event["annotator"], event.get("sample")] = event
                newest[_scoped_id(event)] = event["time"]
            else:
                labels = items[event["context"], event["item"]]
                for annotator, sample in list(labels):
                    if event.get("annotator", annotator) == annotator:
                        del labels[annotator, sample]
        return [
            (*key, annotator, event["label"])
            for key, labels in items.items()
            for (annotator, _), event in labels.items()
            if retracted.isdisjoint([_scoped_id(event), (None, event["id"])])
            and event["time"] == newest[_scoped_id(event)]
            and not excluded.get(annotator)
        ]

    @cached_property
    def table(self) -> set[tuple[str, str, str, str]]:
        """The same, as a daemon's `table` gives them."""
        return set(self.standing)

    @cached_property
    def votes(self) -> dict[Key, Counter[str]]:
        """The votes of every item that should have a posterior."""
        votes: dict[Key, Counter[str]] = {}
        for context, item, _, label in self.standing:
            votes.setdefault((context, item), Counter())[label] += 1
        return votes


def _scoped_id(event: Message) -> tuple[str | None, str]:
    return event.get("id_scope") or event.get("context"), event["id"]


def _opposite(label: Message) -> Message:
    return label | {"label": "no" if label["label"] == "yes" else "yes"}


def _second_thought(rng: random.Random, label: Message, latest: Message, number: int) -> Message:
    item = {"context": label["context"], "item": label["item"]}
    own_id = {field: label[field] for field in ("id", "id_scope") if field in label}
    return rng.choice(
        [
            _opposite(label) | {"id": f"c{number}"},
            latest | {"sample": 3} | own_id,  # a newer version of that id, if its scope reaches this context
            {"op": "retract", "context": label["context"]} | own_id,
            {"op": "retract", "id": label["id"]},
            {"op": "retract", "annotator": label["annotator"]} | item,
            {"op": "retract"} | item,
        ]
    )
