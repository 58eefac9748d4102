"""Recent accuracy, the flag for drift, and exclusion from a time on."""

import numpy as np
import pytest

from benchmarks.projects import drift
from streamctx import Aggregator
from tests.projects.support import are_close, results, votes
from tests.support import wait_until
from tests.support.engines import gold, label

STEADY = {"bob": 0.85, "cleo": 0.85, "dan": 0.8}
START = 1_700_000_000


def timed(messages):
    """Give each label the time of its item: one a second."""
    return [message | {"time": START + int(message["item"][1:])} for message in messages]


def history(*accuracies, each=300, context="c"):
    """Return labels in which `ann` has each accuracy in turn."""
    runs = (votes(context, STEADY | {"ann": own}, each, seed=at, first=at * each) for at, own in enumerate(accuracies))
    return timed(message for run in runs for message in run)


def cards(messages, context=None):
    crowd = Aggregator()
    assert not crowd.update_many(messages)
    return {card.annotator: card for card in crowd.annotators(context=context)}


@pytest.mark.slow
def test_one_who_turns_to_guessing_is_flagged_within_150_labels_and_steady_ones_are_not():
    watches = [drift.watch(seed, after=1000 if seed == 0 else 200) for seed in range(5)]
    assert all(watch.delay <= 150 and watch.stays and watch.since_is_out_by <= 50 for watch in watches)
    assert sum(watch.falsely_flagged for watch in watches) < 0.02 * sum(watch.steady for watch in watches)


@pytest.mark.parametrize(
    ("accuracies", "is_flagged"),
    [((0.9, 0.5), True), ((0.9, 0.1), True), ((0.9, 0.8), False), ((0.5, 0.9), False), ((0.9, 0.5, 0.9), False)],
)
def test_recent_accuracy_follows_the_last_labels_and_only_a_fall_that_lasts_is_flagged(accuracies, is_flagged):
    card = cards(history(*accuracies))["ann"]
    assert ("drifted" in card.flags, card.drifted_since is not None) == (is_flagged, is_flagged)
    assert card.recent_accuracy.low - 0.05 < accuracies[-1] < card.recent_accuracy.high + 0.05
    recent, overall = (each.high - each.low for each in (card.recent_accuracy, card.accuracy))
    assert recent**2 - overall**2 < 0.25**2  # the doubt that both share aside


def test_with_few_labels_all_are_recent_and_numbers_have_no_accuracy():
    card = cards(history(0.9, each=60))["ann"]
    assert card.recent_accuracy == card.accuracy
    scalar = {"op": "context", "context": "c", "settings": {"type": "scalar"}}
    assert cards([scalar, *(label(i, who, i / 7) for i in range(150) for who in STEADY)])["bob"].recent_accuracy is None


def test_moving_to_a_harder_context_or_to_contested_items_is_no_drift():
    easy = votes("easy", dict.fromkeys([*STEADY, "ann"], 0.97), 400)
    hard = votes("hard", dict.fromkeys([*STEADY, "ann"], 0.62), 400, first=400)
    rng = np.random.default_rng(0)
    contested = [
        label(f"i{item}", who, answer, "easy")
        for item in range(800, 1100)
        for who, answer in (("bob", "yes"), ("cleo", "no"), ("ann", rng.choice(["yes", "no"])))
    ]
    assert "drifted" not in cards(timed([*easy, *hard]))["ann"].flags
    assert "drifted" not in cards(timed([*easy, *contested]))["ann"].flags


def test_a_fall_is_seen_across_many_small_contexts_in_one_context_alone_and_by_gold_alone():
    scattered = [message | {"context": f"c{int(message['item'][1:]) // 60}"} for message in history(0.9, 0.5)]
    assert "drifted" in cards(scattered)["ann"].flags
    both = [*history(0.9, 0.5), *history(0.9, 0.9, context="d")]
    assert ["drifted" in cards(both, context)["ann"].flags for context in (None, "c", "d")] == [True, True, False]
    own = [message for message in history(0.9, 0.5) if message["annotator"] == "ann"]
    assert "drifted" in cards([*own, *(gold(f"i{item}", ("no", "yes")[item % 2]) for item in range(600))])["ann"].flags


def test_excluding_since_the_fall_keeps_the_good_labels_until_they_are_included_again(tmp_path):
    crowd, messages = Aggregator(), history(0.9, 0.5)
    crowd.update_many(messages)
    [card] = (card for card in crowd.annotators() if card.flags)
    crowd.exclude("ann", since=card.drifted_since)
    crowd.save(tmp_path / "saved")
    crowd = Aggregator.load(tmp_path / "saved")
    crowd.update("later", "ann", "yes", context="c")

    kept = len(crowd.labels(annotator="ann"))
    assert abs(kept - 300) < 30
    expected = Aggregator()
    expected.update_many(m for m in messages if m["annotator"] != "ann" or m["time"] < START + kept)
    assert are_close(results(crowd.posteriors()), results(expected.posteriors()))
    [card] = (card for card in crowd.annotators() if card.flags)
    assert (card.flags, card.n_labels, card.recent_accuracy.mean > 0.75) == (("excluded",), 601, True)
    crowd.exclude("ann", since=START + 100)
    assert len(crowd.labels(annotator="ann")) == 100
    crowd.include("ann")
    assert len(crowd.labels(annotator="ann")) == 601
    with pytest.raises(ValueError, match="`since` 'yesterday' is not ISO 8601"):
        crowd.exclude("ann", since="yesterday")


def test_the_flag_reaches_the_topic_from_whichever_instance_holds_the_context(running, topics):
    daemons = [running(**topics.settings, partitions=2) for _ in range(2)]
    wait_until(lambda: all(len(each.owned) == 1 and each.peers() for each in daemons), timeout=60)
    daemons[0].post(
        [*history(0.9, 0.5), *({**m, "annotator": f"{m['annotator']}2"} for m in history(0.9, 0.5, context="d"))]
    )

    def flagged():
        return {key for key, card in topics.latest("annotators").items() if "drifted" in card["flags"]}

    wait_until(lambda: flagged() == {("ann",), ("ann", "c"), ("ann2",), ("ann2", "d")}, timeout=60)


def test_a_fall_that_is_found_after_the_last_sweep_reaches_the_other_instance(running, topics):
    """Annotators are examined a few at a time, so with many the last are examined when the fit is at rest."""
    daemons = [running(**topics.settings, partitions=2, share_trust=False) for _ in range(2)]
    wait_until(lambda: all(len(each.owned) == 1 and each.peers() for each in daemons), timeout=60)
    crews, messages = range(12), history(0.95, 0.3, each=100)
    daemons[0].post(
        m | {"annotator": f"{m['annotator']}{crew}", "item": f"{m['item']}.{crew}"} for crew in crews for m in messages
    )
    [other] = (each for each in daemons if each.owner("c"))

    def flagged():
        return {card.annotator for card in other.read(lambda engine: engine.cards.annotators()) if card.drifted_since}

    wait_until(lambda: flagged() == {f"ann{crew}" for crew in crews}, timeout=40)


@pytest.mark.slow
@pytest.mark.parametrize("crowd", [{"annotators": 3}, {"annotators": 6, "share_of_last": 0.75}], ids=str)
def test_one_who_turns_lenient_is_flagged_within_500_labels_and_the_others_are_not(crowd):
    watches = [drift.watch(seed, turns_lenient=True, after=500, **crowd) for seed in range(10)]
    assert sum(watch.delay <= 500 and watch.stays and watch.since_is_out_by <= 100 for watch in watches) >= 8
    assert sum(watch.falsely_flagged for watch in watches) == 0


def periods(*each, contexts=1):
    """Return 600 items for each (share that are `yes`, share of her noes that `ann` turns to yes)."""
    rng, labels = np.random.default_rng(0), []
    for item, (share, leniency) in enumerate(np.repeat(each, 600, axis=0)):
        is_yes = rng.random() < share
        for who, accuracy in (STEADY | {"ann": 0.9}).items():
            says_yes = is_yes == (rng.random() < accuracy) or (who == "ann" and rng.random() < leniency)
            labels.append(label(f"i{item}", who, "yes" if says_yes else "no", f"c{item % contexts}"))
    return timed(labels)


@pytest.mark.parametrize(
    ("each", "contexts", "flagged"),
    [
        ([(0.7, 0), (0.7, 0.5)], 1, {"ann"}),
        ([(0.7, 0), (0.7, 0.5)], 12, {"ann"}),
        ([(0.5, 0), (0.5, 0.5), (0.5, 0)], 1, set()),
        ([(0.5, 0.5), (0.5, 0)], 1, set()),
        ([(0.5, 0), (0.95, 0)], 1, set()),
    ],
    ids=["lenient", "over many contexts", "recovered", "mended", "better items"],
)
def test_only_a_lasting_lean_of_ones_own_is_drift(each, contexts, flagged):
    found = cards(periods(*each, contexts=contexts))
    assert {name for name, card in found.items() if "drifted" in card.flags} == flagged
