import shutil
from contextlib import closing

import pytest

from streamctx import Aggregator
from streamctx.backends import sqlite
from streamctx.engine.history import newest_changes
from streamctx.engine.state.listing import Listing, export
from tests.backends.stored import HERE
from tests.backends.stored.team import BOX, SECRETS, SPAN

STORED = HERE / "format-3"


def assert_whole(messages):
    messages = list(messages)
    labels = [(each.item, each.sample, each.label) for each in messages if each.op == "label"]
    assert sorted(labels) == [("doc", None, [SPAN]), ("i", "a", "yes"), ("i", "b", "no"), ("street", None, [BOX])]
    assert [(each.text, each.tags) for each in messages if each.op == "item"] == [("A text", {"system": "v2"})]
    assert [(each.label, each.sampled) for each in messages if each.op == "gold"] == [("yes", True)]
    assert {"type": "boxes", "qualifying_gold": 3} in [each.settings for each in messages]


def test_a_saved_aggregator_with_tags_samples_and_marks_opens():
    assert_whole(Aggregator.load(STORED / "team.saved").export())


@pytest.mark.parametrize("has_snapshot", [True, False])
def test_tags_samples_marks_history_and_tokens_open_as_they_were_stored(running, tmp_path, has_snapshot):
    (data := tmp_path / "data").mkdir()
    shutil.copy(STORED / "team.db", data / sqlite.FILE_NAME)
    if not has_snapshot:
        with closing(sqlite.SqliteBackend(data)) as backend:
            backend.snapshots.discard(0)
    daemon = running().await_ready()
    assert_whole(daemon.read(lambda engine: list(export(engine.labels, None))))
    changes = daemon.read(lambda engine: newest_changes(engine, Listing(op="gold"), 10, None)())
    expected = [("rae", "exclude"), ("rae", "gold"), ("rae", "gold"), ("token", "context"), ("token", "context")]
    assert [(change.by, change.op) for _, change in changes] == expected
    assert {secret: daemon.tokens.grant_of(secret, 0) for secret in SECRETS} == SECRETS
    assert daemon.metrics()["errors_total:snapshot"] == 0
