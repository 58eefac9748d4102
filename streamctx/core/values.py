"""How a label, as it was given, is read as a class, as probabilities or as real numbers."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Set
from itertools import chain
from typing import Any, TypeAlias, TypeGuard, cast

Tagged: TypeAlias = tuple[str | float, ...]
"""An array of numbers; or a `Tag`, followed by the parts that the tag describes."""

Value: TypeAlias = str | int | float | Tagged | None
"""A label as it was given. `None` is a skip; booleans travel as "true" and "false"."""


class Tag:
    """What a value that has several parts begins with. Journals store these. A label type may add its own."""

    PROBABILITIES = "probabilities"  # then each class and its probability
    PREDICTION = "prediction"  # likewise, from a model
    ITEM = "item"  # then the fields of a `Description`
    OPTIONS = "options"  # then those that were ticked; never stored
    MARKS = "marks"  # then their list, in JSON


LARGEST_REAL = 1e100
"""Beyond this, sums of squares overflow."""

_WHOLE = re.compile(r"([+-]?\d+)\.0+")
_NUMBER = re.compile(r"[+-]?(\d++(\.\d*+)?|\.\d++)([eE][+-]?\d++)?", re.ASCII)  # possessive, so linear
_NOTHING = frozenset({"", "nan", "null"})


def tag_of(value: object) -> str | None:
    """Return a value's `Tag`, if it has one."""
    return value[0] if isinstance(value, tuple) and value and isinstance(value[0], str) else None


def from_probabilities(probabilities: Mapping[str, float], tag: str = Tag.PROBABILITIES) -> Tagged:
    """Return classes and their probabilities as a value.

    >>> from_probabilities({"dog": 0.2, "cat": 0.8})
    ('probabilities', 'cat', 0.8, 'dog', 0.2)
    """
    return cast("Tagged", (tag, *chain.from_iterable(sorted(probabilities.items()))))


def names_and_probabilities(value: Tagged) -> tuple[tuple[str, ...], tuple[float, ...]]:
    """Return the class names and the probabilities of a soft label or a prediction."""
    return cast("tuple[str, ...]", value[1::2]), cast("tuple[float, ...]", value[2::2])


def has_probabilities(value: object) -> TypeGuard[Tagged]:
    """Tell whether a value is a soft label or a prediction."""
    return tag_of(value) in (Tag.PROBABILITIES, Tag.PREDICTION)


def from_marks(marks: Iterable[object]) -> Tagged:
    """Return a list of marks as a value, without checking them."""
    return Tag.MARKS, json.dumps(list(marks), ensure_ascii=False, separators=(",", ":"))


def as_sent(value: Value) -> Any:
    """Return a value as the `label` of a message."""
    if tag_of(value) == Tag.MARKS:
        return json.loads(cast("tuple[str, str]", value)[1])
    if has_probabilities(value):
        return dict(zip(*names_and_probabilities(value), strict=True))
    if isinstance(value, tuple) and tag_of(value) and len(value) == 2 and not isinstance(value[1], str):
        return value[1]  # a label type's own tag, on one number
    return list(value[1:] if tag_of(value) else value) if isinstance(value, tuple) else value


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
    """Return the case-folded key that all spellings of one class share."""
    return unicodedata.normalize("NFC", name.casefold())


def class_keys(value: Value) -> list[str]:
    """Return the keys of the classes that a label would name."""
    if has_probabilities(value):
        return [class_key(spelling(name)) for name in names_and_probabilities(value)[0]]
    return [] if value is None or isinstance(value, tuple) or is_blank(value) else [class_key(spelling(value))]


def linked_keys(known: Iterable[str], groups: Iterable[Set[str]]) -> set[str]:
    """Return the `known` class keys, and the keys of every group that a chain of shared keys links to them.

    >>> sorted(linked_keys({"cat"}, [{"dog", "fox"}, {"cat", "dog"}, {"0", "1"}]))
    ['cat', 'dog', 'fox']
    """
    linked, rest = set(known), list(groups)
    while joining := [group for group in rest if not linked.isdisjoint(group)]:
        rest = [group for group in rest if linked.isdisjoint(group)]
        linked.update(*joining)
    return linked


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


def as_reals(value: str | float | Tagged) -> tuple[float, ...]:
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
    if tag_of(value):
        raise ValueError("is not a number or an array of numbers")
    numbers = cast("tuple[float, ...]", value if isinstance(value, tuple) else (value,))
    if not all(abs(number) <= LARGEST_REAL for number in numbers):
        raise ValueError(f"is not finite, or is larger than the limit of {LARGEST_REAL:g}")
    return tuple(map(float, numbers))
