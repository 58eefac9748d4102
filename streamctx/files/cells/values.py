"""Convert between a cell's text and the value that a workbook, Parquet, JSON or Python had for it."""

import ast
import json
import math
import re
import warnings
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from datetime import date
from typing import Any

from streamctx.core.values import class_key, is_blank, spelling

JOINERS = re.compile(r"[;|,#\n]")
"""What people put between the options in one cell."""

_EXACT = 1e15  # a spreadsheet keeps 15 digits
_TRUE = frozenset({"true", "yes", "1", "1.0"})
_SENTENCE = 3  # words
_FEW, _MANY = 3, 20


def cell_text(value: object) -> str:
    """Spell a value as a CSV file would hold it.

    >>> [cell_text(value) for value in (7.0, 2.5, True, None, ["a"])]
    ['7', '2.5', 'true', '', '["a"]']
    """
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value)) if abs(value) < _EXACT else f"{value:.14E}"
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=lambda _: None)
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    return value.isoformat() if isinstance(value, date) else str(value)


def structure(cell: str) -> Any:
    """Return the list or object that a cell spells as JSON or Python does, or else the cell.

    >>> structure('{"a": true}'), structure("['a', True]"), structure("[unclear]")
    ({'a': True}, ['a', True], '[unclear]')
    """
    if not cell.lstrip().startswith(("[", "{")):
        return cell
    for parse in (json.loads, _python_literal):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(cell.strip())
    return cell


def names_in_order(cell: str) -> list[str]:
    """Split text at each `>` or, if it has none, at what joins options."""
    return [name.strip() for name in (cell.split(">") if ">" in cell else JOINERS.split(cell))]


def _python_literal(text: str) -> Any:
    with warnings.catch_warnings(action="ignore"):  # of backslashes that Python does not know
        return json.loads(json.dumps(ast.literal_eval(text), default=sorted))


def is_true(cell: str) -> bool:
    """Read a cell as a boolean."""
    return cell.strip().lower() in _TRUE


def label_key(label: str | float) -> str:
    """Return the key of the class that a label names."""
    return class_key(spelling(label))


def as_number(cell: str) -> float:
    """Read a cell that is a number with a decimal point or comma."""
    return float(cell.replace(",", "."))


def is_number(cell: str) -> bool:
    """Tell whether a cell is a plain number, with a point or a comma."""
    with suppress(ValueError):
        return math.isfinite(as_number(cell))
    return False


def may_be_free_text(answers: Collection[str]) -> bool:
    """Tell whether these distinct answers could count as free text, however often each was given."""
    return len(answers) >= _MANY or sum(len(answer.split()) >= _SENTENCE for answer in answers) >= _FEW


def is_free_text(counts: Counter[str]) -> bool:
    """Tell from the count of each answer whether they are free text, in which many are given only once.

    >>> is_free_text(Counter(["it purrs a lot", "it has whiskers", "no idea at all"])), is_free_text(Counter("abc"))
    (True, False)
    """
    once = [answer for answer, times in counts.items() if times == 1 and not is_number(answer)]
    sentences = sum(len(answer.split()) >= _SENTENCE for answer in once)
    total = sum(times for answer, times in counts.items() if not is_blank(answer))
    mostly_sentences = sentences >= _FEW and sentences > total / 2
    many_sentences = sentences >= _MANY and sentences > total / 10
    nearly_all_different = len(once) >= _MANY and len(once) > 0.8 * total
    return mostly_sentences or many_sentences or nearly_all_different
