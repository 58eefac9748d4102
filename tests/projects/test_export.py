"""Reading labels back, and moving a project elsewhere."""

import csv
import json

import msgspec
import pandas as pd
import pytest

from streamctx import Aggregator, Client
from tests.projects.support import results, table, votes
from tests.support import wait_until
from tests.support.command import request, streamctx
from tests.support.engines import compare, gold, label

CROWD = {"ann": 0.9, "bob": 0.8, "cleo": 0.7}
AWKWARD = ["=1+1", "#N/A", "1,5", "[a]", "007", "1.0E+11", "a;b\tc", "<b>é</b>", "'quoted"]
DECLARED = {
    "c": {"classes": ["no", "yes"], "confidence": 0.9, "class_confidence": {"yes": 0.95}},
    "first": {"repeats": "first"},
    "ranks": {"type": "pairwise"},
    "stars": {"type": "ordinal", "classes": ["bad", "fair", "good"]},
    "price": {"type": "scalar", "stddev": 0.5},
    "box": {"type": "vector"},
    "speech": {"type": "text"},
    "tags": {"options": ["cat", "dog"]},
}
PROJECT = [
    *({"op": "context", "context": name, "settings": settings} for name, settings in DECLARED.items()),
    *votes("c", CROWD),
    *votes("closed", CROWD, 20),
    *(message | {"time": 1000 + at} for at, message in enumerate(votes("c", {"spam": 0.5, "tired": 0.9}))),
    label("i0", "dan", None),
    label("i1", "dan", {"no": 0.25, "yes": 0.75}, id="soft", time="2020-01-01", backfill=True),
    label("i1", "model", {"no": 0.5, "yes": 0.5}, op="predict"),
    *(gold("i2", "no", sampled=True), gold("i3", "yes"), gold("i4", "no"), gold("i4", None)),
    {"op": "retract", "context": "c", "item": "i5"},
    {
        "op": "item",
        "context": "c",
        "item": "new",
        "text": '=A "text",\nin two lines',
        "url": "https://example.org/?a=1",
    },
    {"op": "exclude", "annotator": "spam"},
    {"op": "exclude", "annotator": "tired", "context": "c", "since": 1060},
    *(label("i", "ann", answer, "first") for answer in "ab"),
    *(label(name, name, name, "awkward") for name in AWKWARD),
    *(compare("a", "b", "ann", "a", "ranks"), compare("left", "b", "bob", "tie", "ranks", prompt="Why?")),
    *(gold("a", 1.5, "ranks"), {"op": "gold", "context": "ranks", "left": "b", "right": "a", "label": "a"}),
    *(label("i", who, answer, "stars") for who, answer in zip(CROWD, ["bad", "good", "good"], strict=True)),
    *(label("i", "ann", 1234.5, "price"), label("i", "bob", -1e-7, "price"), label("i", "ann", [1, 2.5], "box")),
    *(
        label("i", "ann", " Two\nlines ", "speech"),
        label("j", "ann", "null", "speech"),
        label("i", "ann", ["cat"], "tags"),
    ),
    {"op": "context", "context": "closed", "closed": True},
]


def everything(source):
    """Return a full export, in no particular order."""
    return sorted(map(msgspec.json.encode, source.export()))


def project():
    crowd = Aggregator()
    assert not crowd.update_many(PROJECT)
    return crowd


def have_same_answers(ours, theirs):
    def answers(source):
        return {key: each.probabilities or each.label for key, each in results(source.posteriors()).items()}

    ours, theirs = answers(ours), answers(theirs)
    return ours.keys() == theirs.keys() and all(ours[key] == pytest.approx(theirs[key], abs=0.03) for key in ours)


def test_an_export_from_sqlite_gives_a_new_kafka_prefix_the_same_labels_settings_and_answers(serve, topics, tmp_path):
    embedded = Client(url := serve(max_annotators=9))
    assert not embedded.send(PROJECT).rejected
    assert streamctx("export", "--labels", "-o", tmp_path / "all.jsonl", "--url", url).returncode == 0
    sent = streamctx("send", tmp_path / "all.jsonl", *topics.flags)
    assert sent.returncode == 0, sent.stderr
    moved = Client(serve(**topics.settings))
    wait_until(lambda: everything(moved) == everything(embedded), "the same labels and settings")
    wait_until(lambda: have_same_answers(moved, embedded), "the same answers")
    assert not topics.records("rejected")

    moved.send({"op": "retract", "id": "soft"})
    assert [each.item for each in moved.labels(annotator="dan")] == ["i0"]
    lines = streamctx("export", "--labels", *topics.flags).stdout.splitlines()
    assert sorted(line.encode() for line in lines) == everything(moved)


@pytest.mark.parametrize("name", ["all.jsonl.gz", "all.json", "all.csv", "all.tsv", "all.parquet"])
def test_every_format_is_read_back_whole(serve, tmp_path, name):
    source = Client(url := serve())
    source.send(PROJECT)
    assert streamctx("export", "--labels", tmp_path / name, "--url", url).returncode == 0
    sent = streamctx("send", tmp_path / name, "--strict", "--url", url := serve())
    assert sent.returncode == 0, sent.stderr
    if name.startswith("all.json"):
        assert everything(Client(url)) == everything(source)
    wait_until(lambda: have_same_answers(Client(url), source))
    crowd = Aggregator()
    crowd.update_from(tmp_path / name)
    assert have_same_answers(crowd, source)
    assert [card.settings for card in crowd.contexts()] == [card.settings for card in source.contexts()]
    assert list(crowd.export(context="c"))[1:4] == list(source.export(context="c"))[1:4]


def test_an_export_that_a_spreadsheet_has_saved_again_is_read_and_a_broken_declaration_is_named(tmp_path):
    rows = ['context; p; ; ; ; ;"{""type"": ""scalar""}"; ', "label; p; i; ann; 1,5; 25.01.2026 09:30; ; "]
    (file := tmp_path / "all.csv").write_text(
        "\n".join(["op;context;item;annotator;label;time;settings;closed", *rows])
    )
    declaration, message = map(json.loads, streamctx("send", file, "--dry-run").stdout.splitlines())
    assert declaration == {"context": "p", "op": "context", "settings": {"type": "scalar"}}
    assert (float(message["label"]), message["time"]) == (1.5, "2026-01-25T09:30:00+00:00")
    file.write_text(file.read_text().replace("type", "typo"))
    assert "line 2: 'typo' is not a setting" in streamctx("send", file, "--dry-run").stderr


def test_an_aggregators_export_gives_another_the_same():
    crowd, other = project(), Aggregator()
    assert not other.update_many(crowd.export())
    assert everything(other) == everything(crowd)


def test_labels_are_filtered_and_paged_across_instances(clients):
    first, second = clients
    first.send(
        [*votes("c", CROWD, 20), *votes("d", CROWD, 20), gold("i0", "no"), {"op": "exclude", "annotator": "cleo"}]
    )
    first.declare("c", confidence=0.9)
    expected = table(second.labels(excluded=True))
    assert len(expected) == 120
    assert table(second.labels()) == [row for row in expected if row[2] != "cleo"]
    assert table(second.labels(item="i3", annotator="bob")) == [row for row in expected if row[1:3] == ("i3", "bob")]
    assert table(second.labels(context="d", annotator="ann")) == [r for r in expected if (r[0], r[2]) == ("d", "ann")]
    assert [each.annotator for each in second.labels(op="exclude")] == ["cleo"]
    assert not list(second.labels(context="unknown"))


def test_pages_of_labels_hold_each_once(serve):
    Client(url := serve()).send(votes("c", CROWD, 20))
    found, cursor = [], ""
    while cursor is not None:
        page = request(url, f"/v1/labels?annotator=bob&limit=7{cursor and '&cursor=' + cursor}").json
        found, cursor = [*found, [each["item"] for each in page["labels"]]], page["next"]
    assert found == [[f"i{number}" for number in range(start, min(start + 7, 20))] for start in (0, 7, 14)]


def test_posteriors_and_scorecards_go_to_parquet_and_csv_with_a_column_for_each_class(serve, tmp_path):
    client = Client(url := serve())
    client.send(PROJECT)
    client.declare("c", closed=True)
    flags = ("--url", url, "--context", "c", "--class-columns")
    for name in ("out.parquet", "out.csv"):
        done = streamctx("export", "-o", tmp_path / name, "--annotators", tmp_path / f"cards-{name}", *flags)
        assert done.returncode == 0, done.stderr
        read = pd.read_parquet if name.endswith("parquet") else pd.read_csv
        frame = read(tmp_path / name).set_index("item")
        assert frame["p_yes"].to_dict() == {
            each.item: each.probabilities["yes"] for each in client.posteriors(context="c")
        }
        cards = read(tmp_path / f"cards-{name}").set_index("annotator")
        assert cards.loc["ann", "recent_accuracy"] == pytest.approx(cards.loc["ann", "accuracy"])
    assert streamctx("export", "-o", tmp_path / "all.parquet", "--url", url).returncode == 0
    assert len(pd.read_parquet(tmp_path / "all.parquet")) == len(list(client.posteriors()))
    assert streamctx("export", "-o", tmp_path / "price.parquet", "--context", "price", "--url", url).returncode == 0
    assert pd.read_parquet(tmp_path / "price.parquet")["label"].dtype == float


def test_a_class_in_a_header_stays_text(tmp_path):
    (file := tmp_path / "labels.csv").write_text('item,annotator,label\ni,ann,"x;=1+1"\nj,ann,b\n')
    assert streamctx("aggregate", file, "-o", tmp_path / "out.csv", "--class-columns").returncode == 0
    with (tmp_path / "out.csv").open() as written:
        assert next(csv.reader(written))[-5:-3] == ["p_x;=1+1", "type"]
    assert '"p_x;=1+1"' in (tmp_path / "out.csv").read_text()


def test_scorecards_come_from_kafka_too(serve, topics):
    Client(serve(**topics.settings)).send(votes("c", CROWD))
    wait_until(lambda: len(topics.latest("annotators")) == 6)
    lines = streamctx("export", "--annotators", *topics.flags).stdout.splitlines()
    assert sorted((card["annotator"], card["context"]) for card in map(json.loads, lines)) == [(n, None) for n in CROWD]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--labels", "--annotators"), "a file of its own"),
        (("--labels", "--status", "open"), "are about posteriors"),
        (("--class-columns",), "needs an --output"),
        (("--labels", "same.csv", "-o", "same.csv"), "named twice"),
    ],
)
def test_flags_that_contradict_each_other_are_refused(arguments, cause):
    done = streamctx("export", *arguments)
    assert (done.returncode, cause in done.stderr) == (2, True)
