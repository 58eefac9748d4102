"""Rewrite a file's dates and numbers in standard form, inferring their format from all of its rows."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamctx.config.model import ContextSettings
from streamctx.core.fields import shown
from streamctx.core.masks import where
from streamctx.files.answers import Answers
from streamctx.files.cells import dates, numbers
from streamctx.files.errors import AmbiguousError
from streamctx.files.parts import Part
from streamctx.files.report import Report

_Respell = Callable[[Collection[str]], dict[str, Any]]


def normalize_values(parts: list[Part], answers: Answers) -> None:
    """Respell times and labels in place. Raises `FileError` for a value that is ambiguous."""
    settings, options, report = answers.settings, answers.options, answers.report

    def labels(respell: _Respell, applies: Callable[[ContextSettings], bool]) -> None:
        if settings.vary:
            masks = [
                part.rows.context.numbers(lambda name: applies(answers.settings_of(name))).astype(bool)
                for part in parts
            ]
            _respell(parts, "label", respell, report, masks)
        elif applies(settings):
            _respell(parts, "label", respell, report)

    _respell(parts, "time", partial(dates.respell, order=options.date_order, usual=answers.usual_date_order), report)
    if options.missing:
        for number, (rows, lines) in enumerate(parts):
            label = rows.label.map(lambda value: None if options.is_missing(value) else value)
            parts[number] = Part(replace(rows, label=label), lines)
    labels(
        partial(numbers.respell_scalars, decimal=options.decimal, typed=report.typed),
        lambda rules: rules.type == "scalar",
    )
    labels(numbers.respell_vectors, lambda rules: rules.type == "vector")
    if not answers.is_message_log:
        labels(_refuse_fractions, lambda rules: rules.type is None and not rules.class_names)


def _refuse_fractions(texts: Collection[str]) -> dict[str, str]:
    for text in filter(numbers.has_decimal_comma, texts):
        raise AmbiguousError(text, "looks fractional; say what it is with --type scalar or --type categorical")
    return {}


def _respell(
    parts: list[Part], field: str, respell: _Respell, report: Report, masks: list[NDArray[np.bool_]] | None = None
) -> None:
    """Apply `respell` to the distinct texts of one field, in the rows that `masks` choose or in all."""
    texts: dict[Any, None] = {}
    for number, part in enumerate(parts):
        column = getattr(part.rows, field)
        texts |= dict.fromkeys((column if masks is None else column.take(masks[number])).values)
    try:
        spellings = respell([text for text in texts if isinstance(text, str)])
    except AmbiguousError as error:
        cells = (zip(p.lines.tolist(), getattr(p.rows, field).tolist(), strict=True) for p in parts)
        line = next(line for part in cells for line, text in part if text == error.text)
        raise report.error(f"`{field}` {shown(error.text)} {error}", line) from None
    if spellings:
        for number, (rows, lines) in enumerate(parts):
            column = getattr(rows, field)
            respelt: Any = column.map(lambda value: spellings.get(value, value))
            respelt = respelt if masks is None else where(masks[number], respelt, column)
            parts[number] = Part(replace(rows, **{field: respelt}), lines)
