"""Score posteriors against gold, each with the metrics of its label type."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from streamctx import labeltypes
from streamctx.core.label_types import DEFAULT_TYPE, LABEL_TYPES
from streamctx.core.messages import Posterior
from streamctx.core.values import Value
from streamctx.engine import Engine
from streamctx.labeltypes.base.metrics import Case, GivenLabels, Key, Metrics


class Evaluation(NamedTuple):
    """Scores, and counts of the gold items that could not be scored."""

    scores: dict[str, dict[str, Any]]  # by the folder of a label type that has any, and then by method
    n_missing: int  # gold items with no posterior, or with one of another form
    n_pinned: int  # gold items whose posterior was pinned by gold, and so would flatter the model


def metrics_of(folder: str) -> Metrics[Any]:
    """Return the metrics of the label types in a folder."""
    metrics: Metrics[Any] = labeltypes.load(folder, "metrics")
    return metrics


def given_labels(engine: Engine) -> GivenLabels:
    """Return the labels that count toward each item of an engine."""
    labels = defaultdict(list)
    for context, item, _, label in engine.standing():
        labels[context, item].append(label)
    return labels


def evaluate(
    posteriors: Iterable[Posterior], gold: Mapping[Key, Value], labels: GivenLabels | None = None
) -> Evaluation:
    """Score the posteriors that have gold. Baselines that need the `labels` are left out without them."""
    cases: dict[str, list[Case]] = {folder: [] for folder in labeltypes.FOLDERS}
    n_pinned = 0
    for posterior in posteriors:
        case = Case(posterior, gold.get((posterior.context, posterior.item)))
        folder = LABEL_TYPES[posterior.type or DEFAULT_TYPE].folder
        if case.truth is None:
            continue
        if "gold" in posterior.flags:
            n_pinned += 1
        elif metrics_of(folder).can_score(case):
            cases[folder].append(case)
    scores = {folder: metrics_of(folder).score(own, labels) for folder, own in cases.items() if own}
    return Evaluation(scores, len(gold) - sum(map(len, cases.values())) - n_pinned, n_pinned)


def tables(evaluation: Evaluation) -> str:
    """Lay out the scores as text: a table for each folder, with a row for each method."""
    return "\n\n".join(_table(metrics_of(folder), by_method) for folder, by_method in evaluation.scores.items())


def _table(metrics: Metrics[Any], by_method: Mapping[str, Any]) -> str:
    columns = {"items": [str(scores.n_items) for scores in by_method.values()]}
    for field, heading, number_format in metrics.columns:
        numbers = [getattr(scores, field) for scores in by_method.values()]
        if any(number is not None for number in numbers):
            columns[heading] = ["" if number is None else format(number, number_format) for number in numbers]
    rows = [("method", *columns), *zip(by_method, *columns.values(), strict=True)]
    lines = (f"{name:<14}" + "".join(f"{cell:>11}" for cell in cells) for name, *cells in rows)
    return "\n".join(map(str.rstrip, lines))
