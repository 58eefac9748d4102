"""Find values in a file that are valid, but unlikely to be what was meant."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np

from streamctx.ingest.fields import shown
from streamctx.ingest.parts import Part
from streamctx.ingest.report import Report
from streamctx.ingest.validate import Checked
from streamctx.values import class_key, spelling

_NAMES = ("id", "annotator", "item", "context")
# The fields to search, a quick sign of the fault, the fault itself, and what to say.
_SPOILT = (
    (("label", *_NAMES), "#", re.compile(r"#(N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!)"), "is a spreadsheet's error"),
    (_NAMES, "E+", re.compile(r"\d[.,]\d{1,5}E\+\d\d"), "was rounded by a spreadsheet; save the column as text"),
    (("annotator",), "-", re.compile(r"\s*:?-+:?\s*"), "is a placeholder, not a name"),
)
_COMPARED = 20_000  # more names than this in a column were not typed by hand
_YEAR_1973 = 10**14


def spoilt(part: Part) -> dict[int, str]:
    """Return, by row, the values that stand where a real one was lost."""
    reasons: dict[int, str] = {}
    for field in ("label", *_NAMES):
        column = getattr(part.rows, field)
        texts = _texts(column.values)
        joined = "".join(texts)
        for fields, sign, fault, cause in _SPOILT:
            if field in fields and sign in joined and (found := set(filter(fault.fullmatch, texts))):
                rows = enumerate(column.tolist())
                reasons |= {row: f"`{field}` {shown(value)} {cause}" for row, value in rows if value in found}
    return reasons


def _texts(values: list[Any]) -> list[str]:
    return [value for value in values if type(value) is str]


def are_row_numbers(parts: list[Part]) -> bool:
    """Tell whether a table's ids only count its rows. Another file's ids would then replace these labels."""
    ids = chain.from_iterable(part.rows.id.tolist() for part in parts)
    first = next(ids, None)
    if first not in ("0", "1") or any(part.rows.op.values != ["label"] for part in parts):
        return False
    return all(name == str(number) for number, name in enumerate(ids, int(first) + 1))


def warn(parts: list[Checked], report: Report) -> None:
    """Note names that look alike but are not the same, and times that look like durations."""
    for field in ("context", "annotator", "item", "label"):
        names: set[str] = set()
        for part in parts:
            if len(names) <= _COMPARED:
                names.update(_texts(getattr(part, field).values))
        if field == "label" and len(names) <= _COMPARED:
            names = {class_key(spelling(name)) for name in names}
        if len(names) <= _COMPARED and (pair := _alike(names)):
            report.note(f"{shown(pair[0])} and {shown(pair[1])} look alike, but count as different {field}s")
    if any(np.any((part.time > 0) & (part.time < _YEAR_1973)) for part in parts):
        report.note("some times are before 1974; if they are durations, ignore them with --time-column ''")


def _alike(names: Iterable[str]) -> tuple[str, str] | None:
    seen: dict[str, str] = {}
    for name in sorted(names):
        look = unicodedata.normalize("NFKC", name).casefold().rstrip(".\0").replace("\u200b", "")
        if look and seen.setdefault(look, name) != name:
            return seen[look], name
    return None
