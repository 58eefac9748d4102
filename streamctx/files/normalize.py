"""Rewrite a file's dates and numbers in standard form, inferring their format from all of its rows."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from streamctx.config.model import ContextSettings
from streamctx.core.columns.arrays import Bools
from streamctx.core.events import Column, where
from streamctx.core.fields import shown
from streamctx.core.values import is_number
from streamctx.files.answers import Answers
from streamctx.files.cells import dates, numbers
from streamctx.files.cells.values import cell_text, structure
from streamctx.files.errors import AmbiguousError
from streamctx.files.parts import Part
from streamctx.files.report import FileReport

_Respell = Callable[[Collection[str]], dict[str, Any]]
_DECIMALS = 12  # of a rescaled score, so that 78 × 0.1 is 7.8


def normalize_values(parts: list[Part], answers: Answers) -> None:
    """Respell times and labels in place. Raises `FileError` for a value that is ambiguous."""
    settings, options, report = answers.settings, answers.options, answers.report

    def labels(respell: _Respell, applies: Callable[[ContextSettings], bool]) -> None:
        if settings.varies_by_context:
            masks = [part.where("context", lambda name: applies(answers.settings_of(name))) for part in parts]
            _respell(parts, "label", respell, report, masks)
        elif applies(settings):
            _respell(parts, "label", respell, report)

    _respell(parts, "time", partial(dates.respell, order=options.date_order, usual=answers.usual_date_order), report)
    for number, part in enumerate(parts if options.missing else ()):
        parts[number] = part.with_column("label", part.rows.label.map(lambda v: None if options.is_missing(v) else v))
    respell_numbers = partial(numbers.respell_numbers, decimal=options.decimal, typed=report.typed)
    labels(respell_numbers, lambda own: own.type == "scalar")
    labels(numbers.respell_arrays, lambda own: own.type == "vector")
    labels(_respell_python_lists, lambda own: own.traits.has_marks)
    if not answers.is_message_log:
        labels(_refuse_fractions, lambda own: own.type is None and not own.class_names)
    for name, factor in options.rescale.items() if not options.gold else ():
        parts[:] = [_rescaled(part, name, factor, answers) for part in parts]


def holds_scores(settings: ContextSettings) -> bool:
    """Tell whether a context's labels may be single numbers on a scale."""
    return settings.type == "scalar" or settings.traits.is_ordered


def _rescaled(part: Part, annotator: str, factor: float, answers: Answers) -> Part:
    """Multiply one annotator's scores. Ratings go to the nearest whole number."""
    rows = Column.of([cells[1:] for cells in part.cells("context", "annotator", "label")])

    def rescaled(row: tuple[Any, ...]) -> Any:
        context, name, label = row
        settings = answers.settings_of(context)
        if cell_text(name).strip() != annotator or not (holds_scores(settings) and is_number(str(label).strip())):
            return label
        return round(float(label) * factor, 0 if settings.traits.is_ordered else _DECIMALS)

    return part.with_column("label", rows.map(rescaled))


def _respell_python_lists(texts: Collection[str]) -> dict[str, str]:
    """Return the JSON of each list of objects that is spelt as Python does, which is how pandas saves one."""
    return {text: cell_text(structure(text)) for text in texts if "{'" in text}


def _refuse_fractions(texts: Collection[str]) -> dict[str, str]:
    for text in filter(numbers.has_decimal_comma, texts):
        raise AmbiguousError(text, "looks fractional; say what it is with --type scalar or --type categorical")
    return {}


def _respell(
    parts: list[Part], field: str, respell: _Respell, report: FileReport, masks: list[Bools] | None = None
) -> None:
    """Apply `respell` to the distinct texts of one field, in the rows that `masks` choose or in all."""
    texts: dict[Any, None] = {}
    for number, part in enumerate(parts):
        column = getattr(part.rows, field)
        texts |= dict.fromkeys((column if masks is None else column.take(masks[number])).values)
    try:
        spellings = respell([text for text in texts if isinstance(text, str)])
    except AmbiguousError as error:
        line = next(line for part in parts for line, text in part.cells(field) if text == error.text)
        raise report.error(f"`{field}` {shown(error.text)} {error}", line) from None
    for number, part in enumerate(parts if spellings else ()):
        column = getattr(part.rows, field)
        respelt = column.map(lambda value: spellings.get(value, value))
        parts[number] = part.with_column(field, respelt if masks is None else where(masks[number], respelt, column))
