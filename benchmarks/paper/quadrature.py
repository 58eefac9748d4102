"""The engine's reflexive fit of trust, against quadrature of the density that it stands in for.

For one row `m` of an annotator's trust, with `α_cn = Eξ_cn + φ_n + 1` and `A_c` its sum over `n`, the target is

    ln p(φ) = −Σ_n b_n φ_n + Σ_contexts [ln Γ(A_c) − Σ_n ln Γ(α_cn) + Σ_n φ_n E ln x_cn] + constant
"""

from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from scipy.special import digamma, gammaln

from benchmarks.fitting import fit
from benchmarks.paper.synthetic import Size, sample
from benchmarks.report import Report
from streamctx.core.columns.arrays import Floats
from streamctx.labeltypes.categorical.bank import CategoricalBank
from streamctx.labeltypes.categorical.paper import RATE_RIGHT, RATE_WRONG, Paper

CONTEXTS = (1, 2, 5, 10, 20, 50)

_RATE = np.array([RATE_RIGHT, RATE_WRONG])  # of the row for true class 0
_GRID = np.geomspace(1e-4, 300, 300)
_CROWD = 5  # annotators, who all label every item
_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Row:
    """One row of an annotator's trust, right answer first, and what bears on it."""

    fitted: Floats  # (2,) Eφ
    challenge: Floats  # (2, contexts) Eξ
    log_expertise: Floats  # (2, contexts) E ln x

    def log_target(self, right: Floats, wrong: Floats) -> Floats:
        """Return the target's log density, up to a constant."""
        slope = self.log_expertise.sum(axis=1) - _RATE
        density: Floats = slope[0] * right + slope[1] * wrong
        for for_right, for_wrong in self.challenge.T + 1:
            first, second = for_right + right, for_wrong + wrong
            density = density + gammaln(first + second) - gammaln(first) - gammaln(second)
        return density

    def conditional_means(self) -> Floats:
        """Return each entry's mean under the target, with the other entry at its fitted value."""
        right, wrong = self.fitted
        slices = (self.log_target(_GRID, wrong), self.log_target(right, _GRID))
        return np.array([np.average(_GRID, weights=np.exp(logs - logs.max()) * _GRID) for logs in slices])

    def joint_means(self) -> Floats:
        """Return each entry's mean under the target, with the other integrated out."""
        logs = self.log_target(_GRID[:, None], _GRID[None, :])
        mass = np.exp(logs - logs.max()) * np.outer(_GRID, _GRID)  # the grid is even in logs
        return np.array([np.average(_GRID, weights=mass.sum(axis=other)) for other in (1, 0)])


def fitted_row(contexts: int, seed: int) -> Row:
    """Fit the published model to a synthetic crowd, and read one annotator's trust out of the engine."""
    case, _ = sample(Size(labels=_CROWD, annotators=_CROWD, contexts=contexts), np.random.default_rng(seed))
    state = fit(case, model="paper", tolerance=_TOLERANCE).fit
    bank = state.banks["categorical"]
    assert isinstance(bank, CategoricalBank)
    (block,) = (report.block for report in bank.by_number.values())
    assert isinstance(block.model, Paper)
    nodes = state.graph.pairs.of_annotator.members(np.array([state.graph.annotators.names.number["0"]]))
    pairs = block.pair_inputs(block.pairs.places.rows(nodes))
    posterior = block.model.confusion(pairs)[0]
    return Row(pairs.trust[0, :2, 0], pairs.challenge[:2], digamma(posterior) - digamma(posterior.sum(axis=0)))


def run(report: Report, seeds: int) -> None:
    """Compare the three means as an annotator works in more contexts."""
    rows = [[fitted_row(contexts, seed) for seed in range(seeds)] for contexts in CONTEXTS]
    means = np.array([[(r.fitted, r.conditional_means(), r.joint_means()) for r in some] for some in rows])
    ratios = means[:, :, :1] / means[:, :, 1:]  # (contexts, seed, conditional or joint, entry)
    report.table(
        "quadrature",
        ["Contexts", "Gap to the conditional mean", "Largest", "Gap to the joint mean", "Largest"],
        (
            [contexts, *(f"{pick(gap[:, kind]):.1%}" for kind in (0, 1) for pick in (np.mean, np.max))]
            for contexts, gap in zip(CONTEXTS, np.abs(ratios - 1), strict=True)
        ),
    )
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for entry, (answer, axes) in enumerate(zip(("right", "wrong"), panels, strict=True)):
        axes.axhline(1, color="0.4", linewidth=1)
        for kind, name in enumerate(("conditional mean", "joint mean")):
            ratio = ratios[:, :, kind, entry]
            axes.semilogx(CONTEXTS, ratio.mean(axis=1), "o-", ms=4, label=name)
            axes.fill_between(CONTEXTS, ratio.min(axis=1), ratio.max(axis=1), alpha=0.15)
        axes.set(xlabel="contexts", title=f"evidence for a {answer} answer")
        axes.set_xticks(CONTEXTS, list(map(str, CONTEXTS)))
        axes.minorticks_off()
    panels[0].set_ylabel("reflexive fit over quadrature")
    panels[0].legend(frameon=False)
    report.plot("paper-quadrature", figure)
