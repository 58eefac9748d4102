import shutil
from contextlib import closing

import pytest

from streamctx.backends import sqlite
from tests.backends.stored import HERE


@pytest.mark.parametrize("has_snapshot", [True, False])
def test_declarations_leases_frozen_results_and_erasures_open_as_they_were_stored(running, tmp_path, has_snapshot):
    (data := tmp_path / "data").mkdir()
    shutil.copy(HERE / "format-2" / "project.db", data / sqlite.FILE_NAME)
    if not has_snapshot:
        with closing(sqlite.SqliteBackend(data)) as backend:
            backend.snapshots.discard(0)
    daemon = running(model="vote").await_ready()
    assert daemon.table() == {
        *(("c", "twice", "ann", "yes"), ("c", "early", "tired", "no")),
        *(("closed", "i", "ann", "yes"), ("closed", "i", "back", "yes")),
    }
    project, closed = daemon.read(lambda engine: engine.cards.contexts())
    assert (project.settings["repeats"], project.n_sampled, closed.closed) == ("first", 1, True)
    assert daemon.posteriors()["closed", "i"].confidence < 1  # as the model had it, and not the vote
    [offer] = daemon.update(lambda engine: engine.assigner.assign("cleo", seconds=1))
    assert offer.text == "About free"
    assert daemon.erasures.of("annotator", "gone").time
    assert daemon.metrics()["errors_total:snapshot"] == 0
