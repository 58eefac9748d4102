import shutil

from streamctx.backends import sqlite
from streamctx.service.daemon import Daemon
from tests.backends.stored import HERE
from tests.support import wait_until


def test_posteriors_from_a_store_of_format_2_are_published_again_with_their_type(running, tmp_path, monkeypatch):
    (data := tmp_path / "data").mkdir()
    shutil.copy(HERE / "format-2" / "project.db", data / sqlite.FILE_NAME)
    heard, start = [], Daemon.start

    def subscribe_and_start(daemon, url):
        daemon.subscribe(lambda published: heard.extend(published.updates))
        start(daemon, url)

    monkeypatch.setattr(Daemon, "start", subscribe_and_start)
    daemon = running().await_ready().await_settled()
    wait_until(lambda: len(heard) >= 4)
    latest = {(each.context, each.item): each for each in heard}
    assert [latest[key].type for key in daemon.posteriors()] == ["categorical"] * 4

    daemon.stop()
    voting = running(model="vote").await_ready().await_settled()
    assert voting.posteriors()["closed", "i"].confidence == latest["closed", "i"].confidence < 1  # still frozen
