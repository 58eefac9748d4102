"""Every method of the experiments behind one call: the vote, the baselines, and the engine's two models."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias, get_args

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.cases import Case, DataError
from benchmarks.fitting import fit, published
from benchmarks.paper.baselines import Binary, Estimates, Method, baseline, vote_shares
from streamctx.core.columns.arrays import Floats
from streamctx.core.events import Column

CLASSES = ("0", "1")
METHODS = ("MV", "SCR", "SCXV", "SCV", "IR", "IXV", "IV", "MB", "robust")

Trial: TypeAlias = Mapping[str, float]
"""One measure of one sample, by method."""

Sweep: TypeAlias = Mapping[int, list[Trial]]
"""The trials at each value of what is varied."""

_MODELS = {"MB": "paper", "robust": "robust"}
_TIE = 1e-9
_COLOURS = {"MV": "black", "R": "#009e73", "XV": "#56b4e9", "V": "#cc79a7", "MB": "#e69f00", "robust": "#c1272d"}


def estimate(case: Case, *, expertise: bool = False) -> dict[str, Estimates]:
    """Fit every method to a case of the classes 0 and 1. The engine's scorecards are read only for `expertise`."""
    if not set(case.labels.label.tolist()) <= set(CLASSES):
        raise DataError(f"{case.name} must have only the labels 0 and 1")
    data = Binary(
        item=case.keys.codes.astype(np.int64),
        annotator=Column.of(case.labels.annotator.tolist()).codes.astype(np.int64),
        label=case.labels.label.numbers(lambda label: label == CLASSES[1]),
        context=Column.of([context for context, _ in case.keys.values]).codes.astype(np.int64),
    )
    found = {"MV": Estimates(vote_shares(data), np.zeros((0, 2)))}
    for prefix, pooled in (("SC", True), ("I", False)):
        found |= {prefix + method: baseline(data, method, pooled=pooled) for method in get_args(Method)}
    return found | {name: _from_engine(case, model, expertise) for name, model in _MODELS.items()}


def _from_engine(case: Case, model: str, expertise: bool) -> Estimates:
    engine = fit(case, model=model, classes=CLASSES)
    posteriors = published(engine)
    truth = np.array([(posteriors[key].probabilities or {})[CLASSES[1]] for key in case.keys.values])
    if not expertise:
        return Estimates(truth, np.zeros((0, 2)))
    cards = {(card.context, card.annotator): card.expertise or {} for card in engine.cards.annotators(detail=True)}
    pairs = zip(case.labels.context.tolist(), case.labels.annotator.tolist(), strict=True)
    return Estimates(truth, np.array([[cards[pair][name].mean for name in CLASSES] for pair in pairs]))


def truth_errors(case: Case, estimates: Mapping[str, Estimates]) -> Trial:
    """Return each method's share of wrong gold items. A tie is half wrong."""
    places = [place for place, key in enumerate(case.keys.values) if key in case.gold]
    sign = np.array([1 if case.gold[case.keys.values[place]] == CLASSES[1] else -1 for place in places])
    leads = {name: sign * (found.truth[places] - 0.5) for name, found in estimates.items()}
    return {name: float(np.mean(np.where(np.abs(lead) < _TIE, 0.5, lead < 0))) for name, lead in leads.items()}


def column(trials: Iterable[Trial], method: str) -> Floats:
    """Return one method's measure in each trial."""
    return np.array([trial[method] for trial in trials])


def means(trials: list[Trial]) -> dict[str, float]:
    """Average each method's measure over trials."""
    return {method: float(column(trials, method).mean()) for method in trials[0]}


def draw(axes: Axes, sweep: Sweep) -> None:
    """Draw a line for each method: dashed for pooled baselines, and dotted for those fitted by context."""
    points = [means(trials) for trials in sweep.values()]
    for method in points[0]:
        family = method.removeprefix("SC").removeprefix("I")
        style = "-" if family == method else "--" if method.startswith("SC") else ":"
        width, marker = (2.0, "o") if style == "-" else (1.4, "")
        line = column(points, method)
        axes.plot(list(sweep), line, style, color=_COLOURS[family], linewidth=width, marker=marker, ms=3, label=method)
    axes.set_xticks(list(sweep), list(map(str, sweep)))
    axes.minorticks_off()


def add_legend(figure: Figure) -> None:
    """Name the methods under a figure, from its first panel."""
    handles, names = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, names, loc="outside lower center", ncols=len(names), frameon=False)
