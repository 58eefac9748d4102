"""How a label, as it was given, is read as a class or as real numbers."""

import math
import re
import unicodedata
from typing import TypeAlias

Value: TypeAlias = str | int | float | tuple[float, ...] | None
"""A label as it was given. `None` is a skip; booleans travel as "true" and "false"."""

LARGEST_REAL = 1e100
"""Beyond this, sums of squares overflow."""

_WHOLE = re.compile(r"([+-]?\d+)\.0+")
_NUMBER = re.compile(r"[+-]?(\d++(\.\d*+)?|\.\d++)([eE][+-]?\d++)?", re.ASCII)  # possessive, so linear
_NOTHING = frozenset({"", "nan", "null"})


def spelling(value: str | float) -> str:
    """Return the class name that a label spells, with its case kept.

    >>> [spelling(v) for v in (1, 1.0, "1.0", " Yes ")]
    ['1', '1', '1', 'Yes']
    """
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = unicodedata.normalize("NFC", str(value).strip())
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else text


def class_key(name: str) -> str:
    """Return what all spellings of one class have in common."""
    return unicodedata.normalize("NFC", name.casefold())


def is_blank(value: Value) -> bool:
    """Tell whether a label holds no answer: null, NaN or blank, as a value or as text."""
    if isinstance(value, str):
        return value.strip().lower() in _NOTHING
    if isinstance(value, float):
        return math.isnan(value)
    return value is None or value == ()


def is_number(name: str) -> bool:
    """Tell whether a spelling is a number, within the limit."""
    return _NUMBER.fullmatch(name) is not None and abs(float(name)) <= LARGEST_REAL


def is_fractional(name: str) -> bool:
    """Tell whether a spelling is a number with a fractional part."""
    return _NUMBER.fullmatch(name) is not None and math.isfinite(float(name)) and not float(name).is_integer()


def as_reals(value: str | float | tuple[float, ...]) -> tuple[float, ...]:
    """Read a number, an array of numbers, or the text of either.

    >>> as_reals("[1, 2.5]"), as_reals(3)
    ((1.0, 2.5), (3.0,))
    """
    if isinstance(value, str):
        text = value.strip()
        parts = text[1:-1].split(",") if text[:1] + text[-1:] in ("[]", "()") else [text]
        if not all(_NUMBER.fullmatch(part.strip()) for part in parts):
            raise ValueError("is not a number or an array of numbers")
        value = tuple(map(float, parts))
    numbers = value if isinstance(value, tuple) else (value,)
    if not all(abs(number) <= LARGEST_REAL for number in numbers):
        raise ValueError(f"is not finite, or is larger than the limit of {LARGEST_REAL:g}")
    return tuple(map(float, numbers))
