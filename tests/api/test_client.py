import socket
import threading
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest

from streamctx.api import client as module
from streamctx.api.client import Client, DaemonError
from streamctx.core.messages import Label, Tombstone
from tests.support.command import daemon_in


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with daemon_in(tmp_path_factory.mktemp("client"), token="s3cret") as daemon:
        yield daemon.url


@pytest.fixture
def client(url):
    return Client(url + "/", token="s3cret")


def test_labels_go_in_as_objects_mappings_and_numpy_values(client):
    client.send(Label(context="forms", item=7, annotator="a", label="yes"))
    client.send(MappingProxyType({"context": "forms", "item": np.int64(7), "annotator": "b", "label": np.str_("yes")}))
    assert client.posterior("forms", "7").votes == {"yes": 2}
    assert client.posterior("forms", "8") is None


def test_the_rows_of_a_data_frame_go_in_with_their_times_and_gaps(client):
    times = pd.to_datetime(["2026-01-06", "2026-01-05", None, None])
    labels = pd.array(["new", "old", "new", None], dtype="string")
    rows = pd.DataFrame({"context": "frame", "item": 1, "annotator": list("aabc"), "label": labels, "time": times})
    assert client.send(row._asdict() for row in rows.itertuples()).rejected == []
    assert client.posterior("frame", "1").votes == {"new": 2}


def test_a_long_send_and_a_long_read_go_in_parts(client, monkeypatch):
    monkeypatch.setattr(module, "_REQUEST_BYTES", 500)
    monkeypatch.setattr(module, "_PAGE", 8)
    receipt = client.send(Label(context="long", item=i, annotator=None if i == 41 else "a", label=1) for i in range(50))
    assert (receipt.accepted, [rejection.index for rejection in receipt.rejected]) == (49, [41])
    assert len(list(client.posteriors(context="long"))) == 49


def test_a_send_that_is_wholly_refused_still_gives_a_receipt(client):
    receipt = client.send({"item": "i"})
    assert (receipt.accepted, len(receipt.rejected)) == (0, 1)


def test_a_subscription_gives_the_present_then_what_follows(client):
    client.send(Label(context="follow", item="old", annotator="a", label="yes"))
    with client.subscribe(context="follow", from_start=True) as updates:
        assert next(updates).item == "old"
        client.send(Label(op="retract", context="follow", item="old"))
        assert next(update for update in updates if isinstance(update, Tombstone)).item == "old"


def test_another_thread_can_end_a_subscription(client):
    updates = client.subscribe(context="silent")
    threading.Timer(0.1, updates.close).start()
    assert list(updates) == []


def test_a_refusal_carries_the_status_and_the_reason(url):
    for call in (Client(url, token="wrong").contexts, Client(url, token="wrong").subscribe):
        with pytest.raises(DaemonError, match="the token is wrong") as error:
            call()
        assert error.value.status == 401


def test_an_unreachable_daemon_is_named():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(DaemonError, match=f"cannot reach {url}"):
            Client(url, timeout=1).contexts()


@pytest.mark.parametrize("url", ["127.0.0.1:8470", "file:///labels", "http://user:hunter2@127.0.0.1"])
def test_a_wrong_url_is_refused_without_quoting_a_password(url):
    with pytest.raises(ValueError, match="a daemon's URL") as error:
        Client(url)
    assert "hunter2" not in str(error.value)
