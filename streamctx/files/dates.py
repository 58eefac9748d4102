"""Respell in ISO 8601 the dates that people, spreadsheets and platforms write."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from itertools import filterfalse
from typing import Literal, TypeAlias

from streamctx.files.errors import AmbiguousError

DateOrder: TypeAlias = Literal["dmy", "mdy"]

_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.]*(Z|[+-][\d:]+)?)?|\d{9,}(\.\d+)?|")
_CLOCK = re.compile(
    r"(?:t|\b)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?\s*(?:(?P<half>[ap])\.?m\b\.?)?"
    r"\s*(?P<zone>z|utc?|gmt|[ecmp][sd]t|ces?t)?\s*(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?(?!\w)",
    re.ASCII,
)
_ZONES = {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "cet": 1, "cest": 2}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_FILLER = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|\b(at|of)\b|(?<=\d)(st|nd|rd|th)\b|\(.*\)")
_EITHER_WAY = re.compile(r"\s*(\d\d?)[/-](\d\d?)[/-]\d\d(\d\d)?\b")
_NUMBER = re.compile(r"\s*\d+([.,]\d+)?\s*", re.ASCII)
_SERIAL_DAYS = (30_000, 60_000)  # 1982 to 2064
_SERIAL_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_LONGEST = 100


def respell(texts: Collection[str], order: DateOrder | None) -> dict[str, str]:
    """Return the ISO spelling of each time in a column that has another. What cannot be read is left out.

    >>> respell(["13/01/2026 9:30", "05/01/2026"], None)
    {'13/01/2026 9:30': '2026-01-13T09:30:00+00:00', '05/01/2026': '2026-01-05T00:00:00+00:00'}
    """
    odd = [text for text in filterfalse(_ISO.fullmatch, texts) if len(text) <= _LONGEST]
    days = {text: float(text.replace(",", ".")) for text in odd if _NUMBER.fullmatch(text)}
    spellings = {}
    if all(_SERIAL_DAYS[0] <= number <= _SERIAL_DAYS[1] for number in days.values()):
        spellings = {
            text: (_SERIAL_EPOCH + timedelta(seconds=round(n * 86400))).isoformat() for text, n in days.items()
        }
    order = order or _order(odd)
    for text in odd:
        with suppress(ValueError, OverflowError):
            spellings[text] = _parse(text, order).isoformat()
    return spellings


def _order(texts: list[str]) -> DateOrder:
    """Tell whether a column puts the day or the month first, from a number above 12."""
    pairs = {text: (int(match[1]), int(match[2])) for text in texts if (match := _EITHER_WAY.match(text))}
    day_first = any(first > 12 >= second for first, second in pairs.values())
    month_first = any(second > 12 >= first for first, second in pairs.values())
    if day_first == month_first:
        for text, (first, second) in pairs.items():
            if first != second and (day_first or max(first, second) <= 12):
                raise AmbiguousError(
                    text, "may have the day or the month first; say which with --date-order dmy or mdy"
                )
    return "dmy" if day_first else "mdy"


def _parse(text: str, order: DateOrder) -> datetime:
    text = " ".join(text.lower().split())
    clock = _CLOCK.search(text)
    date = text if clock is None else f"{text[: clock.start()]} {text[clock.end() :]}"
    midnight = datetime(*_year_month_day(date, order), tzinfo=UTC)
    if clock is None:
        return midnight
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"] == "p")
    offset = timedelta(hours=_ZONES.get(clock["zone"], 0))
    if clock["sign"]:
        offset = int(clock["sign"] + "1") * timedelta(hours=int(clock["hours"]), minutes=int(clock["minutes"] or 0))
    return midnight.replace(
        hour=hour,
        minute=int(clock["minute"]),
        second=int(clock["second"] or 0),
        microsecond=int((clock["fraction"] or "").ljust(6, "0")[:6]),
        tzinfo=timezone(offset),
    )


def _year_month_day(text: str, order: DateOrder) -> tuple[int, int, int]:
    parts = re.findall(r"\d+|[^\W\d]+", _FILLER.sub(" ", text))
    words = [part for part in parts if not part.isdigit()]
    if words:
        (word,) = words
        day, year = sorted((part for part in parts if part != word), key=lambda part: len(part) == 4)
        month = str(_MONTHS.index(word[:3]) + 1)
    else:
        year, month, day = parts
        if len(year) != 4:
            day, month, year = parts if order == "dmy" or "." in text else (parts[1], parts[0], parts[2])
    if len(year) not in (2, 4):
        raise ValueError(text)
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
    return century + int(year), int(month), int(day)
