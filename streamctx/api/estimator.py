"""`Estimator`: Crowd-Kit's and scikit-learn's interface, over data frames. It needs pandas."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self, TypeAlias

import pandas as pd

from streamctx.api import rows, sides
from streamctx.api.arguments import as_call, model_settings
from streamctx.api.frame_fit import Batch, FrameEngine
from streamctx.api.frame_results import NO_PROBABILITIES, FrameResults
from streamctx.api.rows import Wide
from streamctx.config.model import ModelSettings
from streamctx.files.report import count

Predictions: TypeAlias = pd.DataFrame | Mapping[Any, pd.DataFrame] | None
"""One model's probabilities, laid out as `fit_predict_proba` returns them; or several models', by name."""

_OF_CROWD_KIT = ("n_iter", "tol")


class NotFittedError(ValueError, AttributeError):
    """A result was read that the estimator does not have."""


class Estimator:
    """Aggregates data frames of `task`, `worker` and `label`. It can be cloned and pickled.

    >>> data = pd.DataFrame({"task": [7, 7, 7, 8, 8, 8], "worker": [*"abcabc"], "label": [1, 1, 0, 0, 0, 0]})
    >>> crowd = Estimator().fit(data)
    >>> crowd.labels_.to_dict()
    {7: 1, 8: 0}
    >>> crowd.label_issues().drop(columns="p_wrong").head(1).to_dict("records")
    [{'task': 7, 'worker': 'c', 'label': 0, 'suggested': 1}]
    """

    def __init__(self, n_iter: int | None = None, tol: float | None = None, **settings: Any) -> None:
        """Take any of the model's settings by name. Raises `ValueError` for one that is unknown or wrong.

        `n_iter` and `tol` let Crowd-Kit's calls run, and change nothing: a fit goes on until it reaches `tolerance`.
        """
        self._params: dict[str, Any] = {}
        self.set_params(n_iter=n_iter, tol=tol, **settings)

    def _forget(self) -> None:
        self._rows: Batch | None = None
        self._settings = ModelSettings()
        self._fitted: FrameEngine | None = None
        self._results: FrameResults | None = None
        self._scores: tuple[pd.Series[Any], pd.Series[Any]] | None = None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters that were given."""
        return {name: value for name, value in self._params.items() if value is not None or name not in _OF_CROWD_KIT}

    def set_params(self, **params: Any) -> Self:
        """Change parameters, where `None` unsets one, and forget the fit."""
        _settings_of(self._params | params)
        self._params |= params
        self._forget()
        return self

    def fit(
        self,
        data: pd.DataFrame,
        true_labels: pd.Series[Any] | None = None,
        *,
        predictions: Predictions = None,
        wide: Wide = False,
    ) -> Self:
        """Fit a frame, in place of all earlier ones. The arguments are those of `streamctx.fit_predict`."""
        self._forget()
        return self.partial_fit(data, true_labels, predictions=predictions, wide=wide)

    def partial_fit(
        self,
        data: pd.DataFrame,
        true_labels: pd.Series[Any] | None = None,
        *,
        predictions: Predictions = None,
        wide: Wide = False,
    ) -> Self:
        """Add a frame to those fitted so far. A bad row raises `ValueError`, and changes nothing.

        A worker's label replaces theirs of that task in an earlier frame, unless samples, times or `repeats` decide.
        """
        data, settings, has_sides = self._understand(data, wide)
        by_model = {"": predictions} if isinstance(predictions, pd.DataFrame) else dict(predictions or {})
        batch = Batch(data.copy(), None if true_labels is None else pd.Series(true_labels).copy(), by_model)
        if self._rows and (has_sides != (self._scores is not None) or settings != self._settings):
            raise ValueError("this frame holds another kind of label than those fitted so far")
        so_far = self._rows.followed_by(batch, replaces=not (has_sides or settings.repeats)) if self._rows else batch
        if has_sides:
            self._scores = sides.scores_and_skills(so_far.data, so_far.true_labels, settings)
        elif self._rows and self._fitted and not self._rows.shares_labels_with(batch):
            fitted, self._fitted, self._results = self._fitted, None, None  # a failure leaves it to be built again
            fitted.add(batch._replace(true_labels=so_far.true_labels))
            self._fitted = fitted
        else:
            self._fitted, self._results = FrameEngine(settings, so_far), None
        self._rows, self._settings = so_far, settings
        return self

    def fit_predict(self, data: pd.DataFrame, true_labels: pd.Series[Any] | None = None, **more: Any) -> pd.Series[Any]:
        """Fit a frame as `fit` does, and return `labels_`."""
        return self.fit(data, true_labels, **more).labels_

    def fit_predict_proba(
        self, data: pd.DataFrame, true_labels: pd.Series[Any] | None = None, **more: Any
    ) -> pd.DataFrame:
        """Fit a frame as `fit` does, and return `probas_`."""
        return self.fit(data, true_labels, **more).probas_

    @property
    def labels_(self) -> pd.Series[Any]:
        """Each task's likeliest label, or each candidate's score."""
        return self._scores[0] if self._scores else self._read().labels

    @property
    def probas_(self) -> pd.DataFrame:
        """Class probabilities, with a row for each `task` and a column for each `label`."""
        return self._of_classes().probabilities

    @property
    def skills_(self) -> pd.Series[Any]:
        """Each `worker`'s accuracy or, where labels have none, their trust."""
        return self._scores[1] if self._scores else self._read().skills

    @property
    def errors_(self) -> pd.DataFrame:
        """The chance that a `worker` gives a `label`, with a column for each true class."""
        return self._of_classes().errors

    def label_issues(self) -> pd.DataFrame:
        """Return every label's `task`, `worker`, `label`, `suggested` and `p_wrong`, the likeliest mistake first."""
        return self._of_classes().issues.copy()

    def __repr__(self) -> str:
        call = as_call(type(self).__name__, self.get_params())
        if self._rows is None:
            return call
        data = self._rows.data
        return f"<{call}: fitted to {count(len(data), 'row')} by {count(data['worker'].nunique(), 'worker')}>"

    def __getstate__(self) -> dict[str, Any]:
        """Keep the converged fit, and not what was read from it."""
        if self._fitted:
            self._read()
        return vars(self) | {"_results": None}

    def _understand(self, data: pd.DataFrame, wide: Wide) -> tuple[pd.DataFrame, ModelSettings, bool]:
        """Return a frame with a row for each label, the settings that its columns imply, and whether it has sides."""
        if not isinstance(data, pd.DataFrame):
            raise TypeError(f"`data` is a data frame, not a {type(data).__name__}")
        params = {name: value for name, value in self._params.items() if value is not None}
        if sides.has_sides(data) and "task" not in data.columns:
            params = {"type": "pairwise"} | params
        if {"task", "worker", "text"} <= {*data.columns} and "label" not in data.columns:
            data, params = data.rename(columns={"text": "label"}), {"type": "text"} | params
        settings = _settings_of(params)
        has_sides = settings.has_sides or (settings.may_have_sides and sides.has_sides(data))
        return data if has_sides else rows.as_long(data, wide, settings), settings, has_sides

    def _read(self) -> FrameResults:
        if self._rows is None:
            raise NotFittedError("this estimator is not fitted yet; call fit")
        self._fitted = self._fitted or FrameEngine(self._settings, self._rows)
        self._results = self._results or FrameResults(self._fitted)
        return self._results

    def _of_classes(self) -> FrameResults:
        if self._scores or not self._read().has_classes:
            raise NotFittedError(NO_PROBABILITIES)
        return self._read()


def _settings_of(params: Mapping[str, Any]) -> ModelSettings:
    return model_settings(**{name: value for name, value in params.items() if name not in _OF_CROWD_KIT})
