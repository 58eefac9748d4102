"""Crowd-Kit's interface: a data frame of `task`, `worker` and `label` in, labels or probabilities out.

Only these functions need pandas. They import it, and the modules that use it, when they are called.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from streamctx.api.aggregator import model_settings

if TYPE_CHECKING:
    import pandas as pd

    from streamctx.api.rows import Wide

_NO_PROBABILITIES = "these labels have no class probabilities; use fit_predict"


def fit_predict(
    data: pd.DataFrame,
    true_labels: pd.Series[Any] | None = None,
    *,
    predictions: pd.DataFrame | None = None,
    wide: Wide = False,
    **settings: Any,
) -> pd.Series[Any]:
    """Return each task's likeliest label, as a series named `agg_label` and indexed by `task`.

    `true_labels` is gold, indexed like the result; `settings` are those of `Aggregator`. With a `context` column,
    the index is `context` and `task`. A frame may have a column for each rater instead; if their names do not show
    it, `wide` is true or lists them. `predictions` has a model's probabilities, laid out as `fit_predict_proba`
    returns them; its tasks need no labels. Raises `ValueError` for a bad row.

    A label may be a dictionary of probabilities. With `options` it may be a list, and each option becomes a context.

    A frame of `worker`, `left`, `right` and `label` gives a series named `agg_score`, indexed by item. One of
    `task`, `worker` and `text` gives `agg_text`.

    >>> import pandas as pd
    >>> data = pd.DataFrame({"task": [7, 7, 8, 8], "worker": ["a", "b", "a", "b"], "label": [1, 1, 0, 0]})
    >>> fit_predict(data).to_dict()
    {7: 1, 8: 0}
    """
    import pandas as pd

    from streamctx.api import frame_fit, rows, sides

    if sides.has_sides(data) and not {"task", "type"} & {*data.columns, *settings}:
        settings["type"] = "pairwise"
    if {"task", "worker", "text"} <= {*data.columns} and "label" not in data.columns:
        data, settings = data.rename(columns={"text": "label"}), {"type": "text"} | settings
    rules = model_settings(**settings)
    if rules.has_sides or (rules.may_have_sides and sides.has_sides(data)):
        return sides.scores_of(data, true_labels, rules)
    fit = frame_fit.FrameFit.of(rows.as_long(data, wide), true_labels, predictions, rules)
    labels = [fit.classes[fit.places[p.context][str(p.label)]] if p.probabilities else p.label for p in fit.posteriors]
    dtype = fit.dtype if all(p.probabilities for p in fit.posteriors) else None
    return pd.Series(labels, index=fit.index, name="agg_text" if rules.is_free_text else "agg_label", dtype=dtype)


def fit_predict_proba(
    data: pd.DataFrame,
    true_labels: pd.Series[Any] | None = None,
    *,
    predictions: pd.DataFrame | None = None,
    wide: Wide = False,
    **settings: Any,
) -> pd.DataFrame:
    """Return class probabilities, with a row for each `task` and a column for each `label`. See `fit_predict`."""
    import pandas as pd

    from streamctx.api import frame_fit, rows

    rules = model_settings(**settings)
    if rules.has_sides:
        raise ValueError(_NO_PROBABILITIES)
    fit = frame_fit.FrameFit.of(rows.as_long(data, wide), true_labels, predictions, rules)
    table = np.zeros((len(fit.posteriors), len(fit.classes)))
    for row, posterior in zip(table, fit.posteriors, strict=True):
        if posterior.probabilities is None:
            raise ValueError(_NO_PROBABILITIES)
        places = fit.places[posterior.context]
        if posterior.other and (unlisted := len(places) - len(posterior.probabilities)):
            row[list(places.values())] = posterior.other / unlisted
        for name, probability in posterior.probabilities.items():
            row[places[name]] = probability
    columns = pd.Index(fit.classes, name="label", dtype=fit.dtype)
    return pd.DataFrame(table, index=fit.index, columns=columns)
