"""Bad messages among good ones."""

import json
import random

import msgpack

from streamctx.config.model import ContextSettings
from streamctx.core.composites import MARK, split_composite
from tests.faults.trial import load
from tests.support import wait_until

MALFORMED = 10_000


def malformed(rng: random.Random) -> bytes | None:
    """Return a message that must be rejected, once."""
    label = {"context": "c1", "item": f"i{rng.randrange(100)}", "annotator": "a0", "label": "yes"}
    encoded = rng.choice([json.dumps(label).encode(), msgpack.packb(label)])
    wrong = rng.choice(
        [
            {"item": None},
            {"item": " "},
            {"annotator": {"name": "a0"}},
            {"annotator": "a" * 5000},
            {"label": {"yes": 2}},
            {"label": 0.5},
            {"label": [1, 2]},
            {"op": "relabel"},
            {"time": "last Tuesday"},
        ]
    )
    return rng.choice(
        [
            None,
            b"",
            b"\xc1" + rng.randbytes(rng.randrange(100)),
            encoded[: rng.randrange(1, len(encoded))],
            b"[" * 3000,
            b'"a string"',
            b'{"item": "\xff\xfe", "annotator": "a0", "label": "yes"}',
            json.dumps(label | wrong).encode(),
            msgpack.packb(label | wrong),
            json.dumps([label | wrong]).encode(),
        ]
    )


def test_malformed_messages_are_each_rejected_and_change_nothing(daemon_process, topics, workload, rng, verdict):
    daemon = daemon_process(**topics.settings).start()
    mixed = list(workload.messages)
    for _ in range(MALFORMED):
        mixed.insert(rng.randrange(len(mixed)), malformed(rng))
    with load(topics, mixed, 2):
        pass

    def all_read():
        metrics = daemon.metrics()
        return metrics["labels_accepted_total"] + metrics["labels_rejected_total"] >= len(mixed)

    wait_until(all_read, "the input to be read", timeout=120)
    verdict.on_kafka(topics, daemon)

    rejections = [json.loads(record.value) for record in topics.records("rejected")]
    good = {json.dumps(message).encode() for message in workload.messages}
    bad = {(record.partition, record.offset) for record in topics.records("labels") if record.value not in good}
    assert len(bad) == MALFORMED
    assert {(each["partition"], each["offset"]) for each in rejections} == bad
    assert all(each["reason"] and each["source"] == topics.name("labels") for each in rejections)


AWKWARD = [
    *(None, True, 0, -1, 2**63, -(2**63), 2**64 - 1, 10**30, 0.5, -0.0, 1e100, 1e308, 5e-324),
    *(float("nan"), float("inf"), "", " ", "\x00", "\ud800", "e\u0301", "\U0001f600" * 4096, "1e999", "[1,2]", "yes"),
    *("9999-12-31T23:59:59Z", "0001-01-01", [], [1], [1, 2], [1e100, -1e100], [[1]], [None], {}, b"\xff"),
    *("tie", "\x1f", "a\x1fb", "...", "二 行\n", ["yes"], {"": 1}, {"yes": 1, " YES": 0}, {"1": 5e-324, "1e100": 1}),
]
FIELDS = ("context", "item", "annotator", "label", "label", "label", "time", "id", "backfill", "op", "left", "prompt")
FIELDS += ("text", "url", "since", "sampled", "closed")
DECLARED = {name: ContextSettings(type=name) for name in ("scalar", "vector", "ordinal", "pairwise", "text")}
DECLARED["options"] = ContextSettings(options=["yes", "no"])


def fuzzed(rng: random.Random) -> bytes:
    """Return a message that may or may not be valid: awkward values, and sometimes altered bytes."""
    message = {
        "op": rng.choice(["label"] * 6 + ["retract", "gold", "exclude", "include", "predict", "item", "context"]),
        "context": rng.choice(["classes", *DECLARED]),
        "item": rng.randrange(20),
        "annotator": rng.randrange(10),
        "label": rng.choice(["yes", "no", 3, [1, 2], {"2": 0.25, "3": 0.75}]),
    }
    if message["context"] == "pairwise":
        message["left"], message["right"] = rng.sample(["yes", "no", 3, 4], 2)
    if message["op"] == "context":
        message["settings"] = {
            rng.choice(ContextSettings.__struct_fields__): rng.choice([*AWKWARD, "first", *DECLARED])
        }
        message["closed"] = rng.random() < 0.1
    message |= {field: rng.choice(AWKWARD) for field in rng.sample(FIELDS, rng.randrange(3))}
    try:
        data = bytearray(rng.choice([msgpack.packb, lambda value: json.dumps(value).encode()])(message))
    except (TypeError, ValueError, OverflowError):  # this encoding cannot hold it
        return fuzzed(rng)
    for _ in range(rng.choice([0, 0, 1, 3])):
        at = rng.randrange(len(data))
        data[at : at + rng.randrange(2)] = rng.randbytes(rng.randrange(3))
    return bytes(data)


def published_as(item: str) -> list[str]:
    """Return the names of the posteriors that an item's labels give: its own, or those of its two candidates."""
    return split_composite(item)[:2] if item.startswith(MARK) else [item]


def test_whatever_the_decoder_lets_through_is_stored_fitted_and_published(running, topics, scale, rng):
    daemon = running(**topics.settings, contexts=DECLARED).await_ready()
    topics.send("labels", [fuzzed(rng) for _ in range(scale.labels // 2)], partition=0)
    topics.send("labels", [{"context": "last", "item": "i", "annotator": "last", "label": "yes"}], partition=0)
    wait_until(lambda: daemon.failure or ("last", "i") in topics.latest(), "the last label", timeout=120)
    table, status = daemon.await_settled().table(), daemon.status()
    assert min(status.accepted, status.rejected) > scale.labels // 20
    assert daemon.metrics()["errors_total:engine"] == 0
    daemon.stop()

    assert topics.latest().keys() >= {(context, name) for context, item, *_ in table for name in published_as(item)}
    assert all(each["label"] is not None for each in topics.latest().values())
    successor = running(**topics.settings, contexts=DECLARED).await_ready()
    assert successor.table() == table
    assert successor.metrics()["errors_total:snapshot"] == 0
