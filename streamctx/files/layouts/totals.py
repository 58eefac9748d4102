"""Leave out the rows of totals at the foot of a table that has no annotator column."""

import re

import numpy as np

from streamctx.files.parts import Part
from streamctx.files.report import FileReport
from streamctx.files.values import is_number

_TOTAL = re.compile(r"\s*((grand )?totals?|sum|mean|average|count)\s*:?\s*", re.IGNORECASE)


def without_totals(parts: list[Part], report: FileReport) -> list[Part]:
    """Drop the last rows if their item is a word such as `Total`, and their labels are numbers."""
    if not parts:
        return parts
    *others, last = parts
    named = last.where("item", lambda item: _TOTAL.fullmatch(str(item)) is not None)
    if not named.any():
        return parts
    numeric = last.where("label", lambda label: is_number(str(label)))
    totals = np.logical_and.accumulate((named & numeric)[::-1])[::-1]
    if totals.any():
        report.left_out["rows of totals"] += len(set(last.lines[totals].tolist()))
    return [*others, last.take(~totals)]
