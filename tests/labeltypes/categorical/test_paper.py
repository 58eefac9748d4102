import numpy as np
import pytest
from scipy.integrate import simpson
from scipy.special import digamma, gammaln

from streamctx.simulation import Crowd, Design
from tests.labeltypes.categorical import oracles
from tests.support.engines import accuracy, fitted, label, read_case, reports, results


def before_any_label(engine, annotator, context):
    """Return what an annotator's pair in a context would start from."""
    graph = engine.fit.graph
    node = np.array([graph.contexts.names.number[context]])
    ((report, _),) = engine.fit.reports(node)
    number = graph.annotators.names.number.get(annotator, graph.annotators.size)
    return report.block.blank_pair_inputs(report.block.contexts.places.rows(node), number)


def challenge(engine, context):
    return before_any_label(engine, "anyone", context).challenge[:, 0]


def trust(engine, annotator, context):
    return before_any_label(engine, annotator, context).trust[0, :, 0]


@pytest.mark.parametrize("classes", [2, 3])
def test_the_engine_agrees_with_the_plain_equations(classes):
    crowd = Crowd(Design(labels=150, contexts=2, annotators=6, classes=classes, spammers=0, inverters=0, seed=1))
    labels = crowd.messages(crowd.assignments)
    q, xi, phi = oracles.paper(labels, crowd.class_names, sweeps=1200)
    engine = fitted(labels, model="paper", classes=crowd.class_names, tolerance=1e-8)
    for key, posterior in results(engine).items():
        np.testing.assert_allclose(list(posterior.probabilities.values()), q[key], atol=1e-4)
    np.testing.assert_allclose(challenge(engine, "c1"), xi["c1"].ravel(), rtol=1e-3)
    np.testing.assert_allclose(trust(engine, "a3", "c1"), phi["a3"].ravel(), rtol=1e-3)


def test_the_reflexive_fit_is_close_to_the_mean_by_quadrature():
    crowd = Crowd(Design(labels=3000, contexts=1, annotators=40, skew=0))
    engine = fitted(crowd.messages(crowd.assignments), model="paper", tolerance=1e-7)
    block = reports(engine)[0].block
    pairs = block.pair_inputs(np.arange(block.pairs.size))
    statistics, xi, phi = pairs.statistics, pairs.challenge, pairs.trust
    alpha = (xi + phi[0] + 1).reshape(2, 2, -1)
    log_x = digamma(alpha + statistics) - digamma((alpha + statistics).sum(axis=1, keepdims=True))
    for m, n in np.ndindex(2, 2):
        grid, fit = np.linspace(0, 30, 6001), xi[2 * m + n, 0]
        cell = grid[:, None] + alpha[m, n] - fit
        log_target = (gammaln(cell + alpha[m, 1 - n]) - gammaln(cell) + cell * log_x[m, n]).sum(axis=1)
        log_target -= (0.2 if m == n else 0.5) * grid
        target = np.exp(log_target - log_target.max())
        mean = simpson(grid * target, x=grid) / simpson(target, x=grid)
        deviation = np.sqrt(simpson((grid - mean) ** 2 * target, x=grid) / simpson(target, x=grid))
        assert abs(fit - mean) < 0.35 * deviation


def test_trust_is_keyed_by_class_names_and_not_by_places():
    crowd = Crowd(Design(labels=500, contexts=1, annotators=8))
    other = [label("x", "new", answer, "other", time=1) | {"item": answer} for answer in ("maybe", "no", "yes")]
    engine = fitted([*crowd.messages(crowd.assignments), *other], model="paper")
    np.testing.assert_array_equal(trust(engine, "a0", "other").reshape(3, 3)[1:, 1:].ravel(), trust(engine, "a0", "c0"))
    assert trust(engine, "a0", "other")[0] == 5 != trust(engine, "a0", "c0")[0]


@pytest.mark.parametrize(
    ("case", "context", "right", "ones", "xi", "phi"),
    [
        (
            "multi/affect-by-emotion",
            "anger",
            0.8383,
            111.47,
            [27.574, 0.182, 2.406, 0.606],
            [6.785, 1.027, 2.217, 3.354],
        ),
        ("single/rte", None, 0.9250, 382.78, [6.374, 0.029, 0.091, 12.061], [4.236, 3.029, 1.293, 6.110]),
    ],
)
def test_an_independent_fit_is_reproduced(datasets, case, context, right, ones, xi, phi):
    labels, truth = read_case(datasets / case)
    engine, context = fitted(labels, model="paper", tolerance=1e-7), context or labels[0]["context"]
    found = [
        accuracy(engine, truth),
        sum(p.probabilities["1"] for p in results(engine).values()),
        *challenge(engine, context),
        *trust(engine, "w0", context),
    ]
    assert found == pytest.approx([right, ones, *xi, *phi], rel=0.001, abs=0.002)
