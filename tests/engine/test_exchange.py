from pathlib import Path

import numpy as np
import pytest

from streamctx.core.label_types import LABEL_TYPES
from streamctx.simulation import Crowd, Design
from streamctx.store import erasures
from tests.support.engines import feed, fitted, gold, label, results
from tests.support.panels import flagged, judges_with_copies


@pytest.mark.parametrize("settings", [{}, {"model": "paper"}, {"type": "scalar"}])
def test_instances_that_exchange_trust_go_quiet_at_the_result_of_one(settings):
    crowd = Crowd(Design(labels=4000, contexts=12, type=settings.get("type", "categorical")))
    events, whole = crowd.events(crowd.assignments), fitted(partitions=3, **settings)
    whole.apply(events)
    whole.converge()
    instances = {partition: fitted(partitions=3, **settings) for partition in range(3)}
    for partition, share in events.split(3).items():
        instances[partition].apply(share)
        instances[partition].converge()

    def distance():
        found = {key: p for engine in instances.values() for key, p in results(engine).items()}
        if "type" in settings:
            return max(abs(found[key].label - p.label) / p.stddev / 10 for key, p in results(whole).items())
        return max(abs(found[key].probabilities["no"] - p.probabilities["no"]) for key, p in results(whole).items())

    assert distance() > 0.04
    for _ in range(150):
        sent = {
            partition: data for partition, engine in instances.items() if (data := engine.exchange.export(partition))
        }
        for own, engine in instances.items():
            for partition in sent.keys() - {own}:
                engine.exchange.receive(partition, sent[partition])
                engine.exchange.receive(partition, sent[partition])  # sums are absolute, so a repeat is harmless
            engine.converge()
    assert not sent
    assert distance() < 0.02
    here, everywhere = (sorted((c.annotator, c.n_labels) for c in e.cards.annotators()) for e in (instances[0], whole))
    assert here == everywhere


def test_sums_from_another_model_are_left_alone():
    crowd, paper, robust = Crowd(Design(labels=500)), fitted(model="paper"), fitted()
    for engine in (paper, robust):
        engine.apply(crowd.events(crowd.assignments))
        engine.converge()
    before = robust.stats.engine().trust
    robust.exchange.receive(1, paper.exchange.export(0))
    robust.converge()
    np.testing.assert_array_equal(robust.stats.engine().trust, before)


def tell(sender, receiver):
    receiver.exchange.receive(1, sender.exchange.export(0))
    receiver.converge()
    return receiver


@pytest.mark.usefixtures("ungrouped_copies")
def test_gold_on_one_instance_teaches_another_until_it_is_withdrawn():
    there, here = judges_with_copies(2, context="there"), judges_with_copies(2, seed=1, context="here")
    sender, receiver = fitted([*there.labels(), *there.gold(range(100))]), fitted(here.labels())
    assert here.accuracy(receiver) < 0.7
    assert here.accuracy(tell(sender, receiver)) > 0.85
    assert sender.exchange.export(0) is None

    whole = fitted([*there.labels(), *there.gold(range(100)), *here.labels()])
    assert np.mean(here.answers(receiver) == here.answers(whole)) > 0.99
    for ours, theirs in zip(
        *(sorted(e.cards.annotators(), key=lambda c: c.annotator) for e in (receiver, whole)), strict=True
    ):
        assert (ours.n_gold, ours.gold_accuracy, ours.flags) == (100, theirs.gold_accuracy, theirs.flags)
        assert ours.trust == pytest.approx(theirs.trust, abs=0.02)

    feed(sender, [gold(str(item), None, "there") for item in range(100)])
    assert here.accuracy(tell(sender, receiver)) < 0.7


def test_a_copy_that_one_instance_has_found_is_flagged_on_another():
    sender = fitted(judges_with_copies(1).labels())
    sender.cards.annotators()
    receiver = tell(sender, fitted())
    assert flagged(receiver, "duplicate") == {"weak", "weak-copy-0"}
    assert receiver.cards.annotators(annotator="weak")[0].duplicate_of == ["weak-copy-0"]


def test_sums_that_an_earlier_release_left_are_ignored_until_they_are_sent_again():
    """They are those of three annotators who agreed on 30 items."""
    sender, receiver = fitted([label("i", "p", "yes")]), fitted()
    for engine in (sender, receiver):
        engine.apply(erasures.request("annotator", "gone", 5))
    for engine in (fitted(), receiver):
        engine.exchange.receive(1, Path(__file__).with_name("trust-format-1.bin").read_bytes())
        assert engine.cards.annotators() == []
    assert not receiver.exchange.is_erased_elsewhere([1])

    assert [(card.annotator, card.n_labels) for card in tell(sender, receiver).cards.annotators()] == [("p", 1)]
    assert receiver.exchange.is_erased_elsewhere([1])


@pytest.mark.parametrize("label_type", LABEL_TYPES)
def test_trust_from_a_label_type_counts_on_an_instance_that_has_none_of_its_contexts(label_type):
    crowd = Crowd(Design(labels=600, type=label_type))
    sender = fitted(type=label_type)
    sender.apply(crowd.events(crowd.assignments))
    sender.converge()
    there, here = ({c.annotator: c.trust for c in e.cards.annotators()} for e in (sender, tell(sender, fitted())))
    assert max(there.values()) - min(there.values()) > 0.1
    assert here == pytest.approx(there, abs=0.02)
