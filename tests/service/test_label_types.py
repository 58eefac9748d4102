"""Each label type through the daemon: by Kafka, HTTP and `send`, and across a restart."""

import json
from dataclasses import replace

import msgspec
import pytest

from streamctx import Aggregator, Client
from streamctx.config.model import ContextSettings
from streamctx.core.limits import MAX_MARK_CLASS_BYTES, MAX_MARKS
from streamctx.simulation import Crowd, Design
from tests.labeltypes.cases import numbers
from tests.support import wait_until
from tests.support.command import daemon_in, request, streamctx
from tests.support.engines import label

CONTEXTS = {
    "stars": {"type": "ordinal"},
    "arena": {"type": "pairwise"},
    "speech": {"type": "text"},
    "names": {"type": "spans"},
    "cars": {"type": "boxes"},
    "tags": {"options": ["sport", "news"]},
}
TOLERANCE = 1e-4  # one word is so near a tie that two sound fits can differ on it at the default
SMALL = Design(labels=200, contexts=1, annotators=8)
DESIGNS = {
    "stars": replace(SMALL, type="ordinal", classes=5),
    "pets": replace(SMALL, soft=0.5, models=1),
    "arena": replace(SMALL, type="pairwise", candidates=6),
    "speech": replace(SMALL, type="text"),
    "names": replace(SMALL, type="spans"),
    "cars": replace(SMALL, type="boxes"),
}
MALFORMED = {
    "not a number": label(1, "ann", "great", "stars"),
    "negative": label(1, "ann", {"yes": 1.5, "no": -0.5}, "pets"),
    "sum to 0.5": label(1, "net", {"yes": 0.5}, "pets", op="predict"),
    "neither": {"context": "arena", "left": "m0", "right": "m1", "annotator": "ann", "label": "m2"},
    "10,000": label(1, "ann", "x" * 10_001, "speech"),
    "reversed": label(1, "ann", [{"start": 2, "end": 1}], "names"),
    "no area": label(1, "ann", [{"box": [0, 0, 0, 1]}], "cars"),
    "declared options": label(1, "ann", ["weather"], "tags"),
}


@pytest.fixture(scope="module")
def messages():
    crowds = [Crowd(replace(design, context_names=(name,))) for name, design in DESIGNS.items()]
    simulated = [message for crowd in crowds for message in (*crowd.predictions(), *crowd.messages(crowd.assignments))]
    return [*msgspec.to_builtins(simulated), label(1, "ann", ["news"], "tags")]


def assert_as_in_one_batch(posteriors, messages):
    crowd = Aggregator(contexts=CONTEXTS, tolerance=TOLERANCE)
    assert crowd.update_many(messages) == []
    expected = {(p.context, p.item): p for p in crowd.posteriors()}
    assert {key: p.n_labels for key, p in posteriors.items()} == {key: p.n_labels for key, p in expected.items()}
    for key, posterior in posteriors.items():
        if posterior.dropped is None:
            assert posterior.label == pytest.approx(expected[key].label, abs=0.03)
        else:
            assert numbers(posterior) == pytest.approx(numbers(expected[key]), abs=0.03)
        assert posterior.confidence == pytest.approx(expected[key].confidence, abs=0.03)


def test_every_type_goes_through_kafka_and_outlives_a_restart(running, topics, messages):
    settings = topics.settings | {"contexts": {name: ContextSettings(**own) for name, own in CONTEXTS.items()}}
    settings["tolerance"] = TOLERANCE
    daemon = running(**settings).await_ready()
    topics.send("labels", [[*MALFORMED.values(), *messages]])
    wait_until(lambda: ("tags/news", "1") in topics.latest() and daemon.status().rejected == len(MALFORMED))
    assert_as_in_one_batch(daemon.await_settled().posteriors(), messages)
    reasons = [json.loads(record.value)["reason"] for record in topics.records("rejected")]
    assert [cause in reason for cause, reason in zip(MALFORMED, reasons, strict=True)] == [True] * len(MALFORMED)
    daemon.stop()

    daemon = running(**settings).await_ready().await_settled()
    assert_as_in_one_batch(daemon.posteriors(), messages)
    topics.send("labels", [{"op": "retract", "context": "arena", "item": "m0"}])
    wait_until(lambda: topics.latest().keys() == daemon.posteriors().keys() - {("arena", "m0")})


def test_a_file_of_every_type_is_sent_ranked_and_offered_over_http(tmp_path, messages):
    contexts = json.dumps(CONTEXTS)
    (tmp_path / "labels.jsonl").write_text("\n".join(map(json.dumps, messages)))
    with daemon_in(tmp_path, contexts=contexts) as daemon:
        sent = streamctx("send", tmp_path / "labels.jsonl", "--url", daemon.url, STREAMCTX_CONTEXTS=contexts)
        assert sent.returncode == 0, sent.stderr
        client = Client(daemon.url)
        wait_until(lambda: all(card.converged for card in client.contexts()))
        assert_as_in_one_batch({(p.context, p.item): p for p in client.posteriors()}, messages)

        scores = [posterior.label for posterior in client.ranking("arena")]
        assert scores == sorted((p.label for p in client.posteriors(context="arena")), reverse=True)
        first = request(daemon.url, "/v1/posteriors?context=arena&order=score&limit=4").json
        rest = request(daemon.url, f"/v1/posteriors?context=arena&order=score&cursor={first['next']}").json
        assert [p["label"] for p in first["posteriors"] + rest["posteriors"]] == scores
        assert request(daemon.url, "/v1/posteriors?order=score").status == 400

        [offer] = request(daemon.url, "/v1/next?annotator=new&context=arena&limit=1").json["items"]
        assert client.send(offer | {"annotator": "new", "label": offer["left"]}).accepted == 1
        client.send(label("unseen", "m0", {"yes": 0.5, "no": 0.5}, "pets", op="predict"))
        assert client.suggest("new", context="pets", limit=1)[0].item == "unseen"


def test_the_largest_list_of_marks_goes_through_kafka(running, topics):
    name, step = "x" * MAX_MARK_CLASS_BYTES, 1e8 / 7
    marks = [{"box": [at * step, step, (at + 0.5) * step, 2 * step], "class": name} for at in range(MAX_MARKS)]
    running(**topics.settings, type="boxes").await_ready()
    topics.send("labels", [label("i", who, marks) for who in ("ann", "bob", "cy")])
    wait_until(lambda: (posterior := topics.latest().get(("c", "i"))) and posterior["n_labels"] == 3)
    assert len(topics.latest()["c", "i"]["label"]) == MAX_MARKS


def test_an_export_of_marks_declares_its_context_and_keeps_the_users_description(tmp_path):
    images = [{"id": 1, "file_name": "a.jpg", "width": 9, "height": 9, "coco_url": "http://a.example/a.jpg"}]
    for who in ("ann", "bob"):
        boxes = [{"image_id": 1, "bbox": [1, 2, 3, 4]}]
        (tmp_path / f"{who}.json").write_text(json.dumps({"images": images, "annotations": boxes}))
    with daemon_in(tmp_path) as daemon:
        client, own = Client(daemon.url), "http://b.example/a.jpg"
        client.send({"op": "item", "context": "boxes", "item": "a.jpg", "url": own})
        for _ in range(2):
            sent = streamctx("send", tmp_path / "ann.json", tmp_path / "bob.json", "--url", daemon.url)
            assert sent.returncode == 0, sent.stderr
        assert [posterior.n_labels for posterior in client.posteriors()] == [2]
        written = json.loads(streamctx("export", "--format", "coco", "--url", daemon.url).stdout)
    assert written["images"] == [images[0] | {"coco_url": own}]
    assert [annotation["bbox"] for annotation in written["annotations"]] == [[1, 2, 3, 4]]
