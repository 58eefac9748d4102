import numpy as np
import pytest

from streamctx.simulation import Crowd, Design
from tests.families.categorical.oracles import many_classes
from tests.families.real.oracles import real_values
from tests.support.engines import fitted, results


def test_many_classes_agree_with_the_plain_equations():
    crowd = Crowd(Design(labels=300, contexts=2, annotators=8, classes=60))
    labels = crowd.messages(crowd.assignments)
    found = results(fitted(labels, tolerance=1e-8))
    for key, expected in many_classes(labels, sweeps=300).items():
        assert {name: found[key].probabilities[name] for name in expected} == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("kind", ["scalar", "vector"])
def test_real_values_agree_with_the_plain_equations(kind):
    crowd = Crowd(Design(labels=200, contexts=2, annotators=8, type=kind))
    labels = crowd.messages(crowd.assignments)
    found = results(fitted(labels, type=kind, tolerance=1e-8))
    for key, (estimate, stddev) in real_values(labels, sweeps=100).items():
        np.testing.assert_allclose(found[key].label, estimate, atol=1e-4)
        np.testing.assert_allclose(found[key].stddev, stddev, rtol=1e-4)
