from dataclasses import replace

import numpy as np
import pytest

from streamctx.simulation import STANDARD_LOAD, Crowd, Design, Role


@pytest.mark.parametrize("kind", ["categorical", "scalar", "vector"])
def test_the_seed_decides_everything(kind):
    first, again, other = (Crowd(Design(labels=203, type=kind, seed=seed)) for seed in (1, 1, 2))
    messages = first.messages(first.assignments)
    assert len(messages) == 203
    assert messages == again.messages(again.assignments)
    assert messages != other.messages(other.assignments)
    assert {(m.context, m.item) for m in messages} == set(first.gold())


@pytest.mark.parametrize("kind", ["categorical", "vector"])
def test_an_answer_does_not_depend_on_what_else_is_asked(kind):
    crowd = Crowd(Design(labels=100, type=kind, classes=7))
    rows = crowd.assignments
    alone = [crowd.answers(item, annotator)[0] for item, annotator in zip(rows.item, rows.annotator, strict=True)]
    np.testing.assert_array_equal(alone, crowd.answers(rows.item, rows.annotator))


def test_nobody_labels_an_item_twice_even_when_everybody_must_label_it():
    rows = Crowd(Design(labels=3000, annotators=30, labels_per_item=30, skew=3)).assignments
    assert len(set(zip(rows.item, rows.annotator, strict=True))) == 3000


def test_the_standard_load_has_heavy_tails_and_keeps_an_items_labels_together():
    rows = Crowd(replace(STANDARD_LOAD, labels=100_000)).assignments
    activity = np.sort(np.bincount(rows.annotator))
    assert activity[-20:].sum() > 0.2 * len(rows)
    assert len(activity) == 2000
    places = np.argsort(rows.item, kind="stable").reshape(-1, 5)
    assert 5 < np.ptp(places, axis=1).mean() < 100


def test_spammers_are_at_chance_and_inverters_below_it():
    crowd = Crowd(Design(labels=50_000, annotators=100, skew=0))
    rows = crowd.assignments
    right = crowd.answers(rows.item, rows.annotator) == crowd.truth[rows.item]
    accuracy = {role: right[crowd.role[rows.annotator] == role].mean() for role in Role}
    assert accuracy[Role.HONEST] > 0.75
    assert accuracy[Role.SPAMMER] == pytest.approx(0.5, abs=0.03)
    assert accuracy[Role.INVERTER] < 0.35
    assert np.bincount(crowd.role).tolist() == [80, 15, 5]


def test_real_answers_follow_the_truth_as_each_role_does():
    crowd = Crowd(Design(labels=20_000, contexts=1, type="scalar", skew=0))
    rows = crowd.assignments
    answers, truth = crowd.answers(rows.item, rows.annotator)[:, 0], crowd.truth[rows.item, 0]
    masks = (crowd.role[rows.annotator] == role for role in Role)
    honest, spammer, inverter = (np.corrcoef(answers[mask], truth[mask])[0, 1] for mask in masks)
    assert honest > 0.8
    assert abs(spammer) < 0.1
    assert inverter < -0.7


def test_events_and_messages_hold_the_same_labels():
    crowd = Crowd(Design(labels=50, classes=3, context_names=("first",)))
    events, messages = crowd.events(crowd.assignments), crowd.messages(crowd.assignments)
    assert events.label.tolist() == [message.label for message in messages]
    assert set(events.context.tolist()) == {"first", "c1", "c2", "c3"}


@pytest.mark.parametrize("design", [{"classes": 1}, {"annotators": 3}, {"spammers": 0.99}, {"skew": float("nan")}])
def test_an_impossible_crowd_is_refused(design):
    with pytest.raises(ValueError, match=r"at least|cannot give|add up"):
        Design(**design)
