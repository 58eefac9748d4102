"""Tell whether a file's `id` column really identifies its labels.

A newer row replaces all that shares its id in its context, so an `id` that names the item, or counts the rows, would
lose labels.
"""

from collections.abc import Iterable
from itertools import chain
from typing import Any

from streamctx.files.answers import Answers
from streamctx.files.cells.values import cell_text
from streamctx.files.parts import Part


def drop_false_ids(answers: Answers, *, keep_doubtful: bool) -> None:
    """Blank one table's ids if different annotators share them or, unless `keep_doubtful`, if they look wrong."""
    parts = answers.parts
    if not _are_labels_with_ids(parts):
        return
    ids = _scoped_ids(parts)
    doubt = None
    if len(set(ids)) == len(ids):
        doubt = "only numbers the rows" if _are_row_numbers(set(_cells(parts, "id")), len(ids)) else None
    elif _varies(ids, _cells(parts, "annotator")):
        doubt, keep_doubtful = "is shared by different annotators", False
    elif _varies(ids, _cells(parts, "item")) & _varies(ids, _cells(parts, "time")):
        doubt = "is shared by different items at different times"
    if doubt and keep_doubtful:
        answers.report.note(f"`id` {doubt}, and newer labels replace all with their id; --id-column '' ignores it")
    elif doubt:
        _drop([answers], doubt)


def drop_shared_ids(inputs: list[Answers]) -> None:
    """Blank the ids of several tables if different annotators share them."""
    parts = [part for one in inputs for part in one.parts]
    if _are_labels_with_ids(parts) and _varies(_scoped_ids(parts), map(cell_text, _cells(parts, "annotator"))):
        _drop(inputs, "is shared by different annotators across the files")


def _drop(inputs: list[Answers], doubt: str) -> None:
    inputs[0].report.note(f"the `id` column {doubt}, so it is ignored; to use it, name it with --id-column")
    for one in inputs:
        one.fill("id", None)


def _are_labels_with_ids(parts: list[Part]) -> bool:
    has_ids = any(name not in (None, "") for part in parts for name in part.rows.id.values)
    return has_ids and all(set(part.rows.op.values) == {"label"} for part in parts)


def _cells(parts: list[Part], field: str) -> list[Any]:
    return list(chain.from_iterable(getattr(part.rows, field).tolist() for part in parts))


def _scoped_ids(parts: list[Part]) -> list[tuple[str, ...] | None]:
    """Return each row's id with its scope or its context, or `None` if it has no id."""
    cells = zip(*(map(cell_text, _cells(parts, field)) for field in ("id", "id_scope", "context")), strict=True)
    return [(name, scope, "" if scope else context) if name else None for name, scope, context in cells]


def _are_row_numbers(ids: set[Any], n_rows: int) -> bool:
    first = 1 if ids.isdisjoint((0, "0")) else 0
    return all(number in ids or str(number) in ids for number in range(first, first + n_rows))


def _varies(ids: Iterable[Any], values: Iterable[Any]) -> set[Any]:
    """Return the ids that come with more than one value."""
    first: dict[Any, Any] = {}
    pairs = zip(ids, values, strict=True)
    return {name for name, value in pairs if name not in (None, "") and first.setdefault(name, value) != value}
