import numpy as np
import pytest

from streamctx.simulation import Crowd, Design
from tests.support.engines import fitted, results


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
        sent = {partition: data for partition, engine in instances.items() if (data := engine.export_trust(partition))}
        for own, engine in instances.items():
            for partition in sent.keys() - {own}:
                engine.import_trust(partition, sent[partition])
                engine.import_trust(partition, sent[partition])  # sums are absolute, so a repeat is harmless
            engine.converge()
    assert not sent
    assert distance() < 0.02
    here, everywhere = (sorted((c.annotator, c.n_labels) for c in e.annotator_cards()) for e in (instances[0], whole))
    assert here == everywhere


def test_sums_from_another_model_are_left_alone():
    crowd, paper, robust = Crowd(Design(labels=500)), fitted(model="paper"), fitted()
    for engine in (paper, robust):
        engine.apply(crowd.events(crowd.assignments))
        engine.converge()
    before = robust.stats().trust
    robust.import_trust(1, paper.export_trust(0))
    robust.converge()
    np.testing.assert_array_equal(robust.stats().trust, before)
