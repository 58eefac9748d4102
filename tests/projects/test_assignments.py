from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from benchmarks.projects import assignments
from streamctx import Aggregator, Client, DaemonError, Label
from tests.projects.support import votes
from tests.support import wait_until
from tests.support.command import request
from tests.support.engines import gold, label


def item(name, context="c", **more):
    return {"op": "item", "context": context, "item": name, **more}


def items(count, context="c"):
    return [item(f"i{number}", context) for number in range(count)]


def names(offers):
    return [offer.item for offer in offers]


class Clock:
    now = 1e9

    def __call__(self):
        return self.now


def crowd_of(messages, **settings):
    crowd = Aggregator(**settings)
    assert not crowd.update_many(messages)
    return crowd


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.slow
def test_thirty_annotators_at_once_beat_random_assignment_and_never_pass_the_limit(classes):
    runs = assignments.compare(classes, seeds=3, policies=("assigned", "random", "fewest labels first"))
    for ours, *others in zip(*runs.values(), strict=True):
        assert all(ours.accuracy > other.accuracy and ours.spent <= other.spent for other in others)
        assert ours.most_labels <= assignments.MAX_ANNOTATORS


def test_an_item_is_known_and_shown_before_it_has_a_posterior_and_until_it_is_retracted():
    crowd = Aggregator()
    crowd.add_item("new", text="<b>Hello</b>\nyou", url=" https://example.org/1 ")
    [offer] = crowd.suggest("ann")
    assert (offer.item, offer.text, offer.url) == ("new", "<b>Hello</b>\nyou", "https://example.org/1")
    assert (crowd.posteriors(), crowd.contexts()[0].n_unlabelled, crowd.annotators()) == ([], 1, [])
    crowd.update("new", "ann", None)
    assert (crowd.suggest("ann"), names(crowd.suggest("bob"))) == ([], ["new"])
    crowd.retract("new")
    assert (crowd.suggest("bob"), crowd.contexts()[0].n_unlabelled) == ([], None)


def test_work_is_spread_before_anything_is_given_twice_and_promises_count_toward_the_limit():
    crowd = crowd_of([*items(30), label("i0", "early", "yes")], max_annotators=2)
    given = [names(crowd.assign(f"a{number}")) for number in range(7)]
    assert max(Counter(name for some in given[:2] for name in some).values()) == 1
    assert Counter(name for some in given for name in some) == dict.fromkeys(names(crowd.labels()), 1) | {
        f"i{number}": 2 for number in range(1, 30)
    }


def test_a_lease_ends_with_its_time_or_its_answer_and_asking_again_renews_it():
    clock = Clock()
    crowd = crowd_of(items(2), max_annotators=1, clock=clock)
    assert names(crowd.assign("ann", lease=60)) == ["i0", "i1"]
    clock.now += 50
    assert names(crowd.assign("ann", lease=60, limit=1)) == ["i0"]
    assert not crowd.assign("bob")
    clock.now += 50
    assert names(crowd.assign("bob")) == ["i1"]
    crowd.update("i0", "ann", None, context="c")
    assert (names(crowd.assign("cleo")), crowd.assign("ann")) == (["i0"], [])


def test_nothing_goes_to_someone_who_is_excluded_or_has_answered_and_nothing_that_is_decided():
    messages = [*items(3), label("i0", "ann", "yes"), gold("i1", "no"), {"op": "exclude", "annotator": "spam"}]
    crowd = crowd_of(messages)
    assert (names(crowd.assign("ann")), crowd.assign("spam")) == (["i2"], [])


def test_a_share_of_the_items_are_tests_that_cannot_be_told_apart_and_come_only_once():
    tests = [gold(f"i{number}", "yes") for number in range(12)]
    crowd = crowd_of([*items(400), *tests], gold_share=0.25)
    is_test = {message["item"] for message in tests}.__contains__
    batches = [crowd.assign(f"a{number}", limit=8) for number in range(40)]
    assert {sum(map(is_test, names(batch))) for batch in batches} == {2}
    assert all(len({offer.gain for offer in batch}) == 1 for batch in batches[:5])
    assert len({tuple(map(is_test, names(batch))) for batch in batches}) > 10
    seen = []
    for _ in range(10):
        seen += names(crowd.assign("ann", limit=8))
        crowd.update_many(label(name, "ann", "yes") for name in seen)
    assert (len(set(seen)), sum(map(is_test, seen))) == (80, 12)
    assert not any(map(is_test, names(crowd_of([*items(400), *tests]).assign("ann", limit=100))))


def test_candidates_are_paired_up_from_the_start_and_within_their_limit():
    crowd, rng = crowd_of(items(8), type="pairwise", max_annotators=6), np.random.default_rng(0)
    for _ in range(4):
        given = {name: crowd.assign(name, limit=3) for name in "abcdef"}
        for name, offers in given.items():
            assert len({frozenset((each.left, each.right)) for each in offers}) == len(offers)
            for each in offers:
                crowd.compare(each.left, each.right, name, rng.choice([each.left, each.right]), context="c")
    counts = [each.n_labels for each in crowd.posteriors()]
    assert (len(counts), max(counts)) == (8, 6)


def test_an_item_of_a_question_with_options_is_known_in_each_option():
    crowd = Aggregator()
    crowd.declare("tags", options=["cat", "dog"])
    crowd.add_item("photo", context="tags", text="A cat")
    for context in ("tags", "tags/cat", "tags/dog"):
        assert [(each.context, each.text) for each in crowd.suggest("ann", context=context)] == [(context, "A cat")]


def test_requests_at_once_to_any_instance_never_overbook(clients):
    for context in "cd":
        clients[0].declare(context, max_annotators=3)
    clients[0].send([*items(20), *items(20, "d")])
    wait_until(lambda: sum(card.n_unlabelled or 0 for card in clients[1].contexts()) == 40)
    with ThreadPoolExecutor(8) as pool:
        given = list(pool.map(lambda number: clients[number % 2].assign(f"a{number}"), range(30)))
    assert max(map(len, given)) == 10
    assert set(Counter((each.context, each.item) for some in given for each in some).values()) == {3}


def test_leases_outlast_a_kill_a_snapshot_and_a_compaction(daemon_process):
    daemon = daemon_process(max_annotators=1).start()
    client = Client(daemon.url)
    client.send(items(3))
    assert names(client.assign("ann", limit=2)) == ["i0", "i1"]
    client.compact()
    daemon.kill()
    assert names(Client(daemon.start().url).assign("bob")) == ["i2"]
    daemon.stop()
    assert Client(daemon.start().url).assign("cleo") == []


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({}, "`annotator` is missing"),
        ({"annotator": " "}, "`annotator` is missing or blank"),
        ({"annotator": "a" * 5000}, "limit of 4,096"),
        ({"annotator": "a", "limit": 0}, "limit"),
        ({"annotator": "a", "lease": -1}, "lease"),
        ({"annotator": "a", "lease": 1e300}, "lease"),
        ({"annotator": "a", "leese": 5}, "unknown field `leese`"),
        (b"annotator=a", "wrong body"),
    ],
)
def test_a_wrong_request_is_explained(serve, body, cause):
    reply = request(serve(), "/v1/assignments", body)
    assert (reply.status, cause in reply.json["error"]) == (400, True), reply.text


def test_each_token_has_only_its_own_rights(serve):
    url = serve(token="all", read_token="read", label_token="label")
    admin, reader, page = (Client(url, token=token) for token in ("all", "read", "label"))
    admin.send([*items(3), *votes("d", {"ann": 0.9})])
    assert page.assign("bob", context="c")
    assert page.suggest("bob")
    assert page.send([label("i0", "bob", "yes"), label("i1", "bob", None)]).accepted == 2
    assert reader.posterior("c", "i0")
    assert len(list(reader.labels(annotator="bob"))) == 2
    before = list(admin.export())

    beyond_labels = [
        gold("i0", "no"),
        item("mine"),
        label("i0", "model", {"yes": 1.0}, op="predict"),
        *({"op": op, "context": "c", "item": "i0", "annotator": "ann"} for op in ("retract", "exclude", "include")),
        Label(op="context", context="c", closed=True),
    ]
    writes = [
        *(
            lambda client, message=message: client.send([label("i2", "bob", "no"), message])
            for message in beyond_labels
        ),
        lambda client: client.declare("c", confidence=0.5),
        lambda client: client.delete_context("c"),
        lambda client: client.erase_annotator("ann"),
        Client.compact,
    ]
    reads = [
        Client.contexts,
        Client.annotators,
        Client.subscribe,
        lambda c: list(c.labels(op="gold")),
        lambda c: c.audit("c"),
    ]
    of_a_reader = [*writes, lambda c: c.assign("bob"), lambda c: c.send(label("i2", "bob", "no"))]
    for client, calls in ((page, [*writes, *reads]), (reader, of_a_reader)):
        for call in calls:
            with pytest.raises(DaemonError, match="403"):
                call(client)
    assert request(url, "/v1/webhooks/label-studio", {}, {"Authorization": "Bearer label"}).status == 403
    assert list(admin.export()) == before


@pytest.mark.parametrize(
    ("tokens", "cause"), [({"read_token": "r"}, "needs `token`"), ({"token": "t", "label_token": "t"}, "must differ")]
)
def test_tokens_that_would_protect_nothing_are_refused(serve, tokens, cause):
    with pytest.raises(ValueError, match=cause):
        serve(**tokens)
