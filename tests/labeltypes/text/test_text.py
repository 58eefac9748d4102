import random

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamctx import Aggregator
from streamctx.core.limits import MAX_TEXT_LENGTH
from streamctx.evaluation import evaluate
from streamctx.labeltypes.text.alignment import NO_VOTE, align
from streamctx.simulation import Crowd, Design, Role
from tests.support.engines import feed, fitted, gold, label, results, with_a_known_spammer


def consensus(*texts, **settings):
    return fitted([label(1, who, text) for who, text in enumerate(texts)], type="text", **settings).posteriors.get(
        "c", "1"
    )


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["the cat sat on a mat", "a cat sat on the mat", "the cat sad on the mat"], "the cat sat on the mat"),
        (["one two four", "one two three four five", "zero one two three four"], "one two three four"),
        (
            ["Dear Ann,\n\nThanks!  Bob", "dear Ann,\n\nThanks! Rob", "Dear Anne, Thanks!  Bob"],
            "Dear Ann,\n\nThanks!  Bob",
        ),
        (["PARIS", "paris.", "Lyon", "Lyon", "paris."], "paris."),
        (["今天天汽很好。", "今天天气很号。", "金天天气很好。"], "今天天气很好。"),
        (["สวัสดีครับ", "สวัสดีคับ", "สวดดีครับ"], "สวัสดีครับ"),
        (["मैं घर जा रहा हूँ", "मैं घर आ रहा हूँ", "मैं घड़ जा रहा हूँ"], "मैं घर जा रहा हूँ"),
        (["ذهبت الى السوق", "ذهبت إلى السوق", "ذهب إلى السوق"], "ذهبت إلى السوق"),
        (["5", "-5", -5], "-5"),
        (["null", "null", "undefined"], "null"),
    ],
)
def test_texts_vote_word_by_word_and_keep_their_case_and_spacing(texts, expected):
    assert consensus(*texts).label == expected


@settings(deadline=None, max_examples=60)
@given(st.text(min_size=1).filter(str.strip), st.lists(st.text(alphabet="ab 好\n.", max_size=8), max_size=2))
def test_a_text_that_most_give_is_the_consensus_exactly(text, others):
    assert consensus(text, text, text, *others, model="vote").label == text.strip()


def test_confidence_is_that_of_the_least_certain_word_and_decides_the_status():
    lone, split, agreed = consensus("a b c"), consensus("a b c", "a x c"), consensus("a b c", "A b c.")
    assert split.confidence < 0.5 < lone.confidence < 0.84 < agreed.confidence
    assert [posterior.status for posterior in (lone, split, agreed)] == ["open", "open", "settled"]
    assert (agreed.probabilities, agreed.votes, agreed.stddev) == (None, None, None)


def test_disputed_items_are_offered_first_and_never_to_their_own_annotator():
    given = {"split": ["a b", "a x"], "most": ["a b", "a b", "a x"], "agreed": ["a b"] * 3}
    engine = fitted([label(item, who, text) for item in given for who, text in enumerate(given[item])], type="text")
    assert [offer.item for offer in engine.assigner.suggest("new")] == ["split", "most"]
    assert [offer.item for offer in engine.assigner.suggest("2")] == ["split"]


def test_the_consensus_beats_the_medoid_and_the_plain_vote_and_spammers_are_flagged():
    crowd = Crowd(Design(type="text", labels=1500, labels_per_item=3, annotators=20, contexts=1, skew=0))
    engine, plain = (fitted(crowd.messages(crowd.assignments), type="text", model=name) for name in ("robust", "vote"))
    standing = engine.standing()
    texts = {key: [row[3] for row in standing if row[:2] == key] for key in crowd.gold()}
    ours, by_vote = (evaluate(results(fit).values(), crowd.gold(), texts).scores["text"] for fit in (engine, plain))
    assert ours["streamctx"].wer < 0.85 * min(ours["medoid"].wer, by_vote["streamctx"].wer)
    flagged = {int(card.annotator[1:]) for card in engine.cards.annotators() if "spam" in card.flags}
    assert set(np.flatnonzero(crowd.role == Role.SPAMMER)) <= flagged <= set(np.flatnonzero(crowd.role != Role.HONEST))


@pytest.mark.parametrize("texts", [("asdf", "hello there"), ("hello there", "asdf")])
def test_a_known_spammer_is_discounted_on_their_first_text(texts):
    engine = feed(with_a_known_spammer(type="text"), [label(1, "spammer", texts[0]), label(1, "newcomer", texts[1])])
    assert engine.posteriors.get("c", "1").label == texts[1]


def test_a_consensus_is_published_again_when_trust_alone_changes_it():
    engine = fitted([label(0, "ann", "aaa"), label(0, "bob", "zzz")], type="text", publish_threshold=0.99)
    assert [posterior.label for posterior in engine.publisher.publish().updates] == ["aaa"]
    given = {"ann": "wrong", "bob": "right", "cleo": "right"}
    feed(engine, [label(item, who, text) for item in range(1, 9) for who, text in given.items()])
    assert {posterior.item: posterior.label for posterior in engine.publisher.publish().updates}["0"] == "zzz"


def test_gold_is_published_as_given_and_grades_labels_by_their_words():
    engine = fitted(
        [label(1, "ann", "a b c x"), label(1, "bob", "A b c x."), gold(1, "a b\nc d"), gold(2, "alone")], type="text"
    )
    posterior = engine.posteriors.get("c", "1")
    assert (posterior.label, posterior.confidence, posterior.flags) == ("a b\nc d", 1, ("gold", "against_vote"))
    assert [card.gold_accuracy.mean for card in engine.cards.annotators()] == [0.75, 0.75]
    assert engine.posteriors.get("c", "2").label == "alone"


@pytest.mark.parametrize(("bad", "cause"), [("x" * (MAX_TEXT_LENGTH + 1), "limit of 10,000"), ([1, 2], "is not text")])
def test_a_label_that_is_too_long_or_no_text_is_rejected_alone(bad, cause):
    crowd = Aggregator(type="text")
    [rejection] = crowd.update_many(
        [label(1, "ann", "x" * MAX_TEXT_LENGTH), label(1, "bob", bad), label(1, "cleo", " ")]
    )
    assert (rejection.index, cause in rejection.reason) == (1, True)
    assert crowd.posterior(1, context="c").n_labels == 1


def test_a_posterior_stays_small_however_many_long_texts_it_has():
    rng = random.Random(0)
    texts = ["".join(chr(rng.randrange(0x4E00, 0x9FFF)) for _ in range(rng.randrange(2000))) + "。" for _ in range(60)]
    posterior = consensus(*texts, "the usual answer", "the usual answer")
    assert posterior.n_labels == 62
    assert len(msgspec.json.encode(posterior)) < 20_000


def test_among_very_many_answers_the_commonest_still_wins():
    assert consensus(*(f"answer{number}" for number in range(200)), *["zebra"] * 5).label == "zebra"


def test_fewer_texts_vote_where_they_are_long():
    texts = [f"{number} {'word ' * 1900}" for number in range(20)]
    assert len(set(align(texts, [1] * 20).text) - {NO_VOTE}) == 10
