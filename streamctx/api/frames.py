"""Crowd-Kit's interface: a data frame of `task`, `worker` and `label` in, labels or probabilities out.

These functions need pandas, as `Estimator` does. They import it, and the modules that use it, when they are called.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from streamctx.api.estimator import Predictions
    from streamctx.api.rows import Wide


def fit_predict(
    data: pd.DataFrame,
    true_labels: pd.Series[Any] | None = None,
    *,
    predictions: Predictions = None,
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
    from streamctx.api.estimator import Estimator

    return Estimator(**settings).fit_predict(data, true_labels, predictions=predictions, wide=wide)


def fit_predict_proba(
    data: pd.DataFrame,
    true_labels: pd.Series[Any] | None = None,
    *,
    predictions: Predictions = None,
    wide: Wide = False,
    **settings: Any,
) -> pd.DataFrame:
    """Return class probabilities, with a row for each `task` and a column for each `label`. See `fit_predict`."""
    from streamctx.api.estimator import Estimator

    return Estimator(**settings).fit_predict_proba(data, true_labels, predictions=predictions, wide=wide)
