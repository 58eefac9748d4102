"""Find values in a file that are valid, but unlikely to be what was meant."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from streamctx.core.composites import MARK, split_composite
from streamctx.core.fields import shown
from streamctx.core.values import spelling
from streamctx.files.cells.values import label_key
from streamctx.files.parts import Part
from streamctx.files.report import FileReport
from streamctx.ingest.validate import Checked

_NAMES = ("id", "annotator", "item", "context")
_ROUNDED = re.compile(r"\d[.,](\d{1,5}|\d{14})E\+\d\d")
# The fields to search, a substring that rules most columns out, the pattern of the fault, and its description.
_CORRUPTIONS = (
    (("label", *_NAMES), "#", re.compile(r"#(N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!)"), "is a spreadsheet's error"),
    (_NAMES, "E+", _ROUNDED, "was rounded by a spreadsheet; save the column as text"),
    (("annotator",), "-", re.compile(r"\s*:?-+:?\s*"), "is a placeholder, not a name"),
)
_MOST_COMPARED = 20_000  # more names than this in a column were not typed by hand
_MARKUP = " *_`'\"“”‘’.!:#[]()<>"
_CAPTION = re.compile(r"^(final )?(answer|label|verdict|rating|score)\W*:")
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
_HTML_ELEMENT = re.compile(r"<(\w+)(?: [^<>]*)?>([^<>]*)</\1>")
_MISSING_NAMES = frozenset({"NaN", "nan", "null", "NULL", "None", "NA", "N/A", "n/a", "<NA>", "\\N", "undefined"})
_YEAR_1973 = 10**14


def corrupted_cells(part: Part) -> dict[int, str]:
    """Return a reason for each row in which a spreadsheet's error, rounding or placeholder has replaced a value."""
    reasons: dict[int, str] = {}
    for field in ("label", *_NAMES):
        column = getattr(part.rows, field)
        texts = _texts(column.values)
        joined = "".join(texts)
        for fields, sign, fault, cause in _CORRUPTIONS:
            if field in fields and sign in joined and (found := set(filter(fault.fullmatch, texts))):
                rows = enumerate(column.tolist())
                reasons |= {row: f"`{field}` {shown(value)} {cause}" for row, value in rows if value in found}
    return reasons


def _texts(values: list[Any]) -> list[str]:
    if (types := set(map(type, values))) == {str}:
        return values
    return [value for value in values if type(value) is str] if str in types else []


def warn_of_look_alikes(parts: list[Checked], report: FileReport, *, labels: bool) -> None:
    """Note names that differ only in case, punctuation or Unicode form. With `labels`, check labels too."""
    for field in ("context", "annotator", "item", *["label"] * labels):
        names: set[str] = set()
        for part in parts:
            if len(names) <= _MOST_COMPARED:
                is_composite = field == "item" and part.has_composites
                names.update(_items([part]) if is_composite else _texts(getattr(part, field).values))
        if field == "label" and len(names) <= _MOST_COMPARED:
            names = set({label_key(name): spelling(name) for name in sorted(names, reverse=True)}.values())
        if len(names) <= _MOST_COMPARED and (pair := _alike(names, _MARKUP if field == "label" else "")):
            report.note(f"{shown(pair[0])} and {shown(pair[1])} look alike, but count as different {field}s")


def warn_of_names_and_times(parts: list[Checked], report: FileReport) -> None:
    """Note names that stand for a missing value, which would pool unrelated rows, and times that may be durations."""
    for field in ("item", "annotator"):
        found = {name for part in parts for name in _MISSING_NAMES.intersection(getattr(part, field).values)}
        for name in sorted(found):
            report.note(f"{shown(name)} is read as one {field}; if it means unknown, leave it blank")
    if any(np.any((part.time > 0) & (part.time < _YEAR_1973)) for part in parts):
        report.note("some times are before 1974; if they are durations, ignore them with --time-column ''")


def warn_of_gold(gold: list[Checked], labels: list[Checked], report: FileReport, *, has_classes: bool) -> None:
    """Note gold that shares no item, or no class, with the labels."""
    items = _items(gold) - {""}
    if items and labels and all(items.isdisjoint(_items([part])) for part in labels):
        report.note(f"none of its items, such as {shown(min(items))}, is labelled")
    if not has_classes:
        return
    known, used = (
        {label_key(v) for v in _values(parts, "label") if isinstance(v, str | int)} for parts in (gold, labels)
    )
    if known and used and known.isdisjoint(used):
        report.note(f"no annotator gave any of its answers, such as {shown(min(known))}; they gave {shown(min(used))}")


def _items(parts: list[Checked]) -> set[str]:
    """Return the names of the rows' items, with the two sides in place of each composite item."""
    names = _values(parts, "item")
    composites = {name for name in names if name.startswith(MARK)}
    return (names - composites).union(*(split_composite(name)[:2] for name in composites))


def _values(parts: list[Checked], field: str) -> set[Any]:
    return set().union(*(getattr(part, field).values for part in parts))


def _alike(names: Iterable[str], markup: str) -> tuple[str, str] | None:
    seen: dict[str, str] = {}
    for name in sorted(names):
        look = unicodedata.normalize("NFKC", name).casefold().rstrip(".\0").replace("\u200b", "")
        if markup:
            look = _COLOUR_CODE.sub("", look)
            look = _HTML_ELEMENT.sub(r"\2", look).replace("&nbsp;", " ")
            look = _CAPTION.sub("", look.strip(markup)).strip(markup)
        if look and seen.setdefault(look, name) != name:
            return seen[look], name
    return None
