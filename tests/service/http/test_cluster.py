import json
from collections import Counter
from contextlib import suppress

import pytest

from streamctx.api.client import Client, DaemonError
from streamctx.backends.errors import UnavailableError
from streamctx.core.events import partition_of
from streamctx.service.http.cluster import Ownership, check_coverage
from streamctx.simulation import Crowd, Design
from tests.support import wait_until
from tests.support.command import daemon_in, request, streamctx

TOKEN = "s3cret"
AUTHORIZED = {"Authorization": f"Bearer {TOKEN}"}
CROWD = Crowd(Design(labels=800, contexts=8, annotators=10))
MESSAGES = CROWD.messages(CROWD.assignments)


def get(daemon, path):
    return request(daemon.url, path, headers=AUTHORIZED)


def instances(daemon):
    return get(daemon, "/v1/status").json.get("instances")


def labels_read(client):
    with suppress(DaemonError):
        return sum(posterior.n_labels for posterior in client.posteriors())


def test_a_read_is_complete_only_if_every_partition_is_held_once():
    def owning(*owned):
        return Ownership("engine", frozenset(owned), 2)

    check_coverage([owning(0), owning(1), owning()], None)
    check_coverage([owning(partition_of("c", 2))], "c")
    for ownerships, context in (
        ([owning(0)], None),
        ([owning(0, 1), owning(1)], None),
        ([owning(1 - partition_of("c", 2))], "c"),
    ):
        with pytest.raises(UnavailableError):
            check_coverage(ownerships, context)


def test_two_instances_answer_as_one_or_fail_clearly(bootstrap, prefix, topics, tmp_path):
    assert {partition_of(context, 2) for context in CROWD.context_names} == {0, 1}
    settings = {"bootstrap_servers": bootstrap, "prefix": prefix, "partitions": 2, "session_timeout": 6, "token": TOKEN}
    with daemon_in(tmp_path / "first", **settings) as first:
        client = Client(first.url, token=TOKEN)
        alone = client.subscribe()
        with alone, daemon_in(tmp_path / "second", **settings) as second:
            with pytest.raises(DaemonError, match="ended the event stream"):
                list(alone)
            wait_until(lambda: instances(first) == instances(second) == 2, "the work to be shared", timeout=90)
            events_cover_both(client, Client(second.url, token=TOKEN))
            for daemon in (first, second):
                reads_cover_both(daemon)
            pages_may_alternate(first, second)
            exported = streamctx("export", "--url", second.url, STREAMCTX_TOKEN=TOKEN).stdout.splitlines()
            assert sorted((p["context"], p["item"]) for p in map(json.loads, exported)) == sorted(CROWD.gold())
            losing_one_is_an_error_until_the_other_takes_over(first, second)
        assert TOKEN not in first.log + second.log


def events_cover_both(client, other):
    with client.subscribe() as updates:
        assert other.send(MESSAGES).accepted == len(MESSAGES)
        seen = Counter()
        while seen.total() < len(MESSAGES):
            update = next(updates)
            seen[update.context, update.item] = update.n_labels
    assert set(seen) == set(CROWD.gold())


def reads_cover_both(daemon):
    client = Client(daemon.url, token=TOKEN)
    assert labels_read(client) == len(MESSAGES)
    assert [card.context for card in client.contexts()] == CROWD.context_names
    assert sorted(card.annotator for card in client.annotators()) == sorted({m.annotator for m in MESSAGES})
    worked_in = {message.context for message in MESSAGES if message.annotator == "a0"}
    assert [card.context for card in client.annotators(annotator="a0")] == [None, *sorted(worked_in)]
    for context in CROWD.context_names:
        assert len(list(client.posteriors(context=context))) == 20
        assert {card.context for card in client.annotators(context=context)} == {context}
    suggested = client.suggest("newcomer", limit=1000)
    assert {partition_of(suggestion.context, 2) for suggestion in suggested} == {0, 1}
    assert [s.gain for s in suggested] == sorted((s.gain for s in suggested), reverse=True)
    assert get(daemon, "/v1/status").json["n_labels"] == len(MESSAGES)
    by_doubt = get(daemon, "/v1/posteriors?order=doubt").json["posteriors"]
    assert sorted((p["context"], p["item"]) for p in by_doubt) == sorted(CROWD.gold())
    p_wrong = [issue.p_wrong for issue in client.label_issues(limit=len(MESSAGES) + 1)]
    assert (len(p_wrong), p_wrong) == (len(MESSAGES), sorted(p_wrong, reverse=True))


def pages_may_alternate(first, second):
    pages = [get(first, "/v1/posteriors?limit=7").json]
    while cursor := pages[-1]["next"]:
        first, second = second, first
        pages.append(get(first, f"/v1/posteriors?limit=7&cursor={cursor}").json)
    items = [posterior["item"] for page in pages for posterior in page["posteriors"]]
    assert sorted(items) == sorted(item for _, item in CROWD.gold())


def losing_one_is_an_error_until_the_other_takes_over(first, second):
    client = Client(first.url, token=TOKEN, retry_for=0)
    cursor = get(first, "/v1/posteriors?limit=1").json["next"]
    with client.subscribe() as updates:
        second.kill()
        with pytest.raises(DaemonError, match="another instance"):
            list(updates)
    (first_answer,) = wait_until(lambda: {labels_read(client)} - {None}, "the takeover", timeout=90)
    assert first_answer == len(MESSAGES)
    assert get(first, f"/v1/posteriors?cursor={cursor}").status == 409
