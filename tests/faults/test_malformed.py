"""Bad messages among good ones."""

import json
import random

import msgpack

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
            {"label": {"yes": 1}},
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
