"""Read the fields of events.

A reader raises `ValueError` with the rest of a sentence about its field, such as "is before the year 1".
"""

import math
import re
import unicodedata
from collections.abc import Collection
from datetime import datetime
from hashlib import blake2b
from itertools import islice
from typing import TypeAlias

from streamctx.core.limits import MAX_NAME_LENGTH, MAX_NAMED_CLASSES, MAX_NAMED_LENGTH, MAX_VECTOR_LENGTH
from streamctx.core.times import EARLIEST, LATEST, NO_TIME, microseconds
from streamctx.core.values import LARGEST_REAL, as_sent

Given: TypeAlias = str | int | float | None
"""A name or a time, as a message holds it."""

# Not 20260105, which is a date; nor 1.76761E+09, which a spreadsheet has rounded.
_UNIX_TIME = re.compile(r"(?!(19|20)\d\d[01]\d[0-3]\d$)[+-]?\d{1,30}(\.\d*|\.\d{9,}[eE]\+?\d\d?)?", re.ASCII)
_NOT_A_TIME = "is not ISO 8601, such as 2026-01-05T09:30:00Z, or Unix seconds or milliseconds"


def shown(value: object, length: int = 60) -> str:
    """Quote a user's value in a message: short, on one line, and safe for a terminal.

    >>> print(shown("a\\nb"), shown("x" * 100, 5))
    'a\\nb' 'xxxxx'…
    """
    if isinstance(value, int) and abs(value) > 10**length:
        return "a huge integer"
    if isinstance(value, str):
        return repr(value[:length]) + "…" * (len(value) > length)
    text = repr(as_sent(value[: 2 * length + 1]) if isinstance(value, tuple) else value)
    return text[:length] + "…" * (len(text) > length)


def listed(names: Collection[str], most: int = 20, length: int = 40) -> str:
    """Quote the first few names.

    >>> print(listed(["a", "b", "c"], 2))
    'a', 'b', …
    """
    return ", ".join(shown(name, length) for name in islice(names, most)) + (", …" if len(names) > most else "")


def read_name(value: Given) -> str:
    """Return the normal form of a context, item, annotator or id, or the empty string for none.

    >>> [read_name(v) for v in (7, 7.0, " w7 ", None)]
    ['7', '7', 'w7', '']
    """
    if isinstance(value, str):
        return unicodedata.normalize("NFC", read_text(value.strip(), MAX_NAME_LENGTH))
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if not abs(value) <= LARGEST_REAL:
        raise ValueError(f"is not finite, or is larger than the limit of {LARGEST_REAL:g}")
    return str(int(value) if value == int(value) else value)


def read_long_name(value: Given) -> str:
    """Read a name that may be a whole text, such as a prompt. A name that is too long is replaced by its hash."""
    if isinstance(value, str) and len(text := value.strip()) > MAX_NAME_LENGTH:
        return blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()
    return read_name(value)


def check_names(names: tuple[str, ...], what: str) -> None:
    """Refuse a label whose classes or options are too many or too long."""
    if len(names) > MAX_NAMED_CLASSES:
        raise ValueError(f"names {len(names):,} {what}, more than the limit of {MAX_NAMED_CLASSES:,}")
    if len(read_text("".join(names), MAX_NAMED_LENGTH)) > MAX_NAME_LENGTH:
        read_text(max(names, key=len), MAX_NAME_LENGTH)


def check_numbers(numbers: int) -> None:
    """Refuse a label that has too many numbers."""
    if numbers > MAX_VECTOR_LENGTH:
        raise ValueError(f"has {numbers:,} numbers, more than the limit of {MAX_VECTOR_LENGTH:,}")


def read_text(text: str, limit: int) -> str:
    """Return text as it is, if it is short enough and can be encoded."""
    if len(text) > limit:
        raise ValueError(f"has {len(text):,} characters, more than the limit of {limit:,}")
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise ValueError("is not valid Unicode: it holds a lone surrogate or bytes that are not UTF-8") from None
    return text


def read_time(value: Given) -> int:
    """Return microseconds since 1970, or `NO_TIME` for none.

    >>> {read_time(v) for v in ("2026-01-05T09:30:00Z", "2026-01-05 09:30", 1767605400, 1767605400000)}
    {1767605400000000}
    """
    if isinstance(value, str):
        text = value.strip()
        if not text:
            return NO_TIME
        if text[4:5] == "-" or not _UNIX_TIME.fullmatch(text):
            try:
                return microseconds(datetime.fromisoformat(text.upper()))
            except ValueError:
                raise ValueError(_NOT_A_TIME) from None
        value = float(text) if "." in text else int(text)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return NO_TIME
    return _unix_time(value)


def _unix_time(number: float) -> int:
    """Tell seconds, milliseconds, microseconds and nanoseconds apart by size."""
    size = abs(number)
    if size < 1e17:
        micros = round(number * (1_000_000 if size < 1e11 else 1000 if size < 1e14 else 1))
    else:
        micros = int(max(min(number, 10**21), -(10**21))) // 1000
    if micros < EARLIEST:
        raise ValueError("is before the year 1")
    return min(micros, LATEST)


class WrongTypeError(ValueError):
    """A label belongs to another label type than its context's, which suggests that the type was not declared."""
