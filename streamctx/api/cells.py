"""Read the labels of a data frame that are more than one value: probabilities as JSON, and lists of options."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.core.fields import shown
from streamctx.core.options import NO, YES, option_context
from streamctx.core.values import Tag
from streamctx.files.values import structure
from streamctx.ingest.options import read_list
from streamctx.ingest.parse import builtin

if TYPE_CHECKING:
    import pandas as pd

_LISTS = (list, tuple, set, frozenset, np.ndarray)


def read_cells(
    data: pd.DataFrame, true_labels: pd.Series[Any] | None, settings: ModelSettings
) -> tuple[pd.DataFrame, pd.Series[Any] | None]:
    """Return labels and gold with JSON parsed, and with a row in a yes/no context for each option of a list."""
    import pandas as pd

    if not any(map(_may_be_structured, data["label"].tolist() if data["label"].dtype.kind == "O" else ())):
        return data, true_labels
    spread = _spread(data, settings, "row")
    if true_labels is None or "context" not in spread.columns:
        return spread, true_labels
    keys, gold = ["context", "task"] if "context" in data.columns else ["task"], pd.Series(true_labels)
    if gold.index.nlevels != len(keys):
        raise ValueError(f"index `true_labels` by {' and '.join(keys)}")
    rows = gold.rename("label").rename_axis(keys).reset_index().set_axis(gold.index)
    spread_gold = _spread(rows, settings, "true_labels at", with_context=True)
    return spread, spread_gold.set_index(["context", "task"])["label"]


def _may_be_structured(label: Any) -> bool:
    return label.startswith(("{", "[")) if isinstance(label, str) else isinstance(label, _LISTS)


def _spread(data: pd.DataFrame, settings: ModelSettings, place: str, *, with_context: bool = False) -> pd.DataFrame:
    import pandas as pd

    questions = data["context"].tolist() if "context" in data.columns else ["default"] * len(data)
    rows: list[int] = []
    contexts: list[Any] = []
    labels: list[Any] = []
    for row, (question, cell) in enumerate(zip(questions, data["label"].tolist(), strict=True)):
        try:
            answers = _answers(question, cell, settings.for_context(str(question)))
        except ValueError as error:
            raise ValueError(f"{place} {builtin(data.index[row])!r}: `label` {shown(cell)} {error}") from None
        rows += [row] * len(answers)
        contexts += answers.keys()
        labels += answers.values()
    if contexts != questions or with_context:
        data = data.iloc[rows].assign(context=contexts)
    elif all(new is old for new, old in zip(labels, data["label"].tolist(), strict=True)):
        return data
    return data.assign(label=pd.Series(labels, dtype=object).to_numpy())


def _answers(question: Any, cell: Any, rules: ContextSettings) -> dict[Any, Any]:
    """Return a cell's labels by their contexts."""
    if not (rules.has_classes and _may_be_structured(cell)):
        return {question: cell}
    value = structure(cell) if isinstance(cell, str) and cell not in rules.class_names else cell
    if isinstance(value, dict):
        return {question: value if all(isinstance(p, int | float) for p in value.values()) else cell}
    names_options = not isinstance(cell, str) and any(isinstance(part, str) for part in cell)
    if isinstance(value, str) or not (rules.options or names_options):
        return {question: cell}
    ticked = read_list((Tag.OPTIONS, *(str(builtin(part)) for part in value)), rules)[1:]
    return {option_context(question, name): YES if key in ticked else NO for key, name in rules.option_names.items()}
