"""One project from its first item to its last, on two instances, one of which is killed on the way."""

import json
import threading
from collections import Counter
from contextlib import suppress

import numpy as np
import pytest

from streamctx import Aggregator, Client, DaemonError
from streamctx.core.events import partition_of
from tests.projects.support import are_close, await_instances, compacted_bytes, results, table
from tests.support import wait_until
from tests.support.command import request, streamctx
from tests.support.daemons import is_settled, samples
from tests.support.engines import gold, label

ITEMS, MOST = 500, 4
TOKENS = {"token": "lead", "read_token": "reader", "label_token": "page"}
AS_LEAD = {"Authorization": "Bearer lead"}
ACCURACY = {"ann": 0.95, "bob": 0.9, "cleo": 0.9, "dan": 0.85, "Tired Theodora": 0.95}
TIRED, GOOD_LABELS = "Tired Theodora", 130


def truth(item):
    return "bad" if int(item[1:]) % 4 == 0 else "good"


class Team:
    """Annotators at a page that holds only the label token. Each takes ten items before any answers."""

    def __init__(self):
        self.rng, self.sent, self.done = np.random.default_rng(0), [], Counter()

    def take(self, page):
        return {name: page.assign(name, context="reviews") for name in ACCURACY}

    def answer(self, page, taken):
        for name, offers in taken.items():
            assert all(offer.text == f"Review {offer.item}" for offer in offers)
            answers = [label(offer.item, name, self._say(name, offer.item), "reviews") for offer in offers]
            assert page.send(answers).accepted == len(answers)
            self.sent += answers
        wait_until(lambda: not any(offer in page.suggest(name, context="reviews", limit=ITEMS) for offer in offers))
        return any(taken.values())

    def _say(self, name, item):
        self.done[name] += 1
        accuracy = 0.3 if name == TIRED and self.done[name] > GOOD_LABELS else ACCURACY[name]
        return truth(item) if self.rng.random() < accuracy else {"good": "bad", "bad": "good"}[truth(item)]


def test_a_project_runs_from_its_first_item_to_its_last(daemon_process, topics, tmp_path):
    daemons = [daemon_process(**topics.settings, **TOKENS, partitions=2).start() for _ in range(2)]
    urls = [daemon.url for daemon in daemons]
    await_instances(urls, "lead")
    owner, other = sorted(daemons, key=lambda daemon: daemon.url, reverse=bool(partition_of("reviews", 2)))
    lead, reader, page = (Client(other.url, token=token) for token in TOKENS.values())

    def command(*arguments):
        done = streamctx(*arguments, *topics.flags)
        assert done.returncode == 0, done.stderr
        return done.stdout

    # Set up
    rules = ("--min-annotators", 3, "--max-annotators", MOST, "--gold-share", 0.1, "--repeats", "first", "--final")
    command("context", "reviews", "--classes", "good,bad", *rules)
    (items := tmp_path / "items.csv").write_text("item,text\n" + "".join(f"r{n},Review r{n}\n" for n in range(ITEMS)))
    (tests := tmp_path / "gold.csv").write_text("item,label\n" + "".join(f"r{n},{truth(f'r{n}')}\n" for n in range(20)))
    command("send", "--context", "reviews", "--items", items, "--gold", tests)
    (prices := tmp_path / "prices.csv").write_text(f"item,annotator,label\nflat,ann,10\nflat,{TIRED},12\n")
    command("send", prices, "--context", "prices", "--type", "scalar")
    wait_until(lambda: reader.context("reviews").n_gold == 20 and reader.posterior("prices", "flat"))
    with pytest.raises(DaemonError, match="403"):
        page.send(gold("r99", "good", "reviews"))

    # Hand out work, and kill the owner while leases are out
    team = Team()
    for _ in range(15):
        team.answer(page, team.take(page))
    settled = wait_until(lambda: results(each for each in reader.posteriors(status="settled") if each.n_labels))
    # A leased item that then settles is not offered again, so let the fit converge first.
    wait_until(lambda: is_settled(samples(request(owner.url, "/metrics", headers=AS_LEAD).text)))
    taken = team.take(page)
    owner.kill()
    await_instances([other.url], "lead")
    held = {name: {offer.item for offer in offers} for name, offers in team.take(page).items()}
    assert all(len(held[name] & {offer.item for offer in offers}) >= 5 for name, offers in taken.items())
    owner.start()
    await_instances(urls, "lead")
    while team.answer(page, team.take(page)):
        pass
    page.send(team.sent[0] | {"label": {"good": "bad", "bad": "good"}[team.sent[0]["label"]]})  # a second thought
    expected = sorted(tuple(message.values()) for message in team.sent)
    assert table(reader.labels(context="reviews")) == expected
    assert max(each.n_labels for each in reader.posteriors(context="reviews") if "gold" not in each.flags) == MOST

    # Decide
    now = results(reader.posteriors())
    untouched = {key: each for key, each in settled.items() if each.n_labels == now[key].n_labels}
    assert {key: now[key] for key in untouched} == untouched

    def decided():
        return {
            (each.context, each.item): (each.status, each.label)
            for each in reader.posteriors()
            if each.status != "open"
        }

    wait_until(
        lambda: {key: (each["status"], each["label"]) for key, each in topics.latest("decisions").items()} == decided()
    )

    # Watch people
    [tired] = (card for card in reader.annotators(context="reviews") if "drifted" in card.flags)
    assert (tired.annotator, tired.recent_accuracy.high < 0.5, tired.n_gold > 0) == (TIRED, True, True)
    lead.send({"op": "exclude", "annotator": TIRED, "since": tired.drifted_since})
    wait_until(lambda: abs(len(list(reader.labels(annotator=TIRED))) - GOOD_LABELS) < 30)

    # Report
    assert reader.context("reviews").rates_corrected is False
    candidates = sorted(each.item for each in reader.audit("reviews", limit=ITEMS))
    sample = np.random.default_rng(0).choice(candidates, 100, replace=False).tolist()  # the daemon's draw has no seed
    lead.send(gold(item, truth(item), "reviews", sampled=True) for item in sample)
    card = wait_until(lambda: (card := reader.context("reviews")).n_sampled == 100 and card)
    assert card.rates_corrected
    assert abs(card.rates["bad"].mean - 0.25) < 0.05
    assert 0.4 < card.alpha < 0.9

    # Close, and read back
    assert json.loads(command("context", "reviews", "--close"))["closed"]
    assert page.send(label("r1", "ann", "bad", "reviews")).rejected[0].reason == "the context is closed"
    closed = results(reader.posteriors(context="reviews"))
    assert np.mean([each.label == truth(item) for (_, item), each in closed.items()]) > 0.93
    lead.send({"op": "exclude", "annotator": "ann"})
    lead.declare("prices", stddev=1)
    assert results(reader.posteriors(context="reviews")) == closed
    lead.send({"op": "include", "annotator": "ann"})
    command("export", "--labels", tmp_path / "all.jsonl", "--annotators", tmp_path / "cards.parquet")
    copy = Aggregator()
    copy.update_from(tmp_path / "all.jsonl")
    assert table(copy.labels()) == table(reader.labels())

    # Erase, with a kill as soon as that has begun
    lead.declare("reviews", closed=False, final=False)
    before = table(reader.labels())
    erasures = other.log.count("an erasure has")
    erasing = threading.Thread(target=_erase_or_fail, args=[Client(owner.url, token="lead", retry_for=0)])
    erasing.start()
    wait_until(lambda: other.log.count("an erasure has") > erasures)
    owner.kill()
    erasing.join()
    wait_until(lambda: not any(TIRED.encode() in record.value for record in topics.records("journal")), timeout=90)
    assert table(reader.labels()) == [row for row in before if row[2] != TIRED]
    assert not any(TIRED.encode() in compacted_bytes(topics, suffix) for suffix in ("state", "trust", "annotators"))
    without = Aggregator()
    without.update_many(each for each in copy.export(context="reviews") if each.annotator != TIRED and not each.closed)
    without.declare("reviews", final=False)
    wait_until(lambda: are_close(results(reader.posteriors(context="reviews")), results(without.posteriors()), 0.05))

    command("context", "reviews", "--delete")
    assert [card.context for card in reader.contexts()] == ["prices"]
    wait_until(lambda: topics.latest().keys() == {("prices", "flat")} and not topics.latest("decisions"))


def _erase_or_fail(client):
    with suppress(DaemonError):
        client.erase_annotator(TIRED)
