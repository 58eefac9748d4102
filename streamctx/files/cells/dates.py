"""Convert to ISO 8601 the dates that people, spreadsheets and platforms write."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from itertools import filterfalse
from typing import Literal, TypeAlias

from streamctx.files.errors import AmbiguousError

DateOrder: TypeAlias = Literal["dmy", "mdy"]

_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.]*(Z|[+-][\d:]+)?)?|\d{9,}(\.\d+)?|")
_EITHER_WAY = re.compile(r"\s*(?:[^\W\d]+,? )?(\d\d?)([/.-]) ?(\d\d?)\2 ?\d\d(\d\d)?(?!\d)")
_PAST_THE_HOUR = re.compile(r"(?<=\d):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?(?!\d)", re.ASCII)
_IGNORED = re.compile(r"\(.*\)|(GMT|UTC?)(?= ?[+-]\d)")  # dateutil takes GMT+1, as POSIX does, to be behind GMT
_DOTTED_HALF_DAY = re.compile(r"(?<![A-Z])([AP])\. ?M\.")  # dateutil takes its M for a time zone
_ZONES = {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "CET": 1, "CEST": 2}
_NUMBER = re.compile(r"\s*\d+([.,]\d+)?\s*", re.ASCII)
_SERIAL_DAYS = (30_000, 60_000)  # 1982 to 2064
_SERIAL_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_LONGEST = 100
_DEFAULTS = (datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 3, tzinfo=UTC))
_OTHER_MONTHS = (
    "januar februar märz april mai juni juli august september oktober november dezember",
    "januari februari maart april mei juni juli augustus september oktober november december",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
)


def respell(texts: Collection[str], order: DateOrder | None, usual: DateOrder | None = None) -> dict[str, str]:
    """Return the ISO spelling of each time in a column that has another. What cannot be read is left out.

    Without an `order`, the column's own dates decide it or, where they cannot, the `usual` order of its source.

    >>> respell(["13/01/2026 9:30", "05/01/2026"], None)
    {'13/01/2026 9:30': '2026-01-13T09:30:00+00:00', '05/01/2026': '2026-01-05T00:00:00+00:00'}
    """
    not_iso = [text for text in filterfalse(_ISO.fullmatch, texts) if len(text) <= _LONGEST]
    days = {text: float(text.replace(",", ".")) for text in not_iso if _NUMBER.fullmatch(text)}
    spellings = {}
    if all(_SERIAL_DAYS[0] <= number <= _SERIAL_DAYS[1] for number in days.values()):
        for text, number in days.items():
            spellings[text] = (_SERIAL_EPOCH + timedelta(seconds=round(number * 86400))).isoformat()
    matches = [match for text in not_iso if (match := _EITHER_WAY.match(text))]
    dotted = order or _order([match for match in matches if match[2] == "."], "dmy")
    slashed = order or _order([match for match in matches if match[2] != "."], usual)
    orders = {match.string: dotted if match[2] == "." else slashed for match in matches}
    for text in filterfalse(days.__contains__, not_iso):
        with suppress(ValueError, OverflowError):
            spellings[text] = _parse(text, orders.get(text)).isoformat()
    return spellings


def _order(matches: list[re.Match[str]], usual: DateOrder | None) -> DateOrder:
    """Tell whether dates put the day or the month first, from any number above 12. Raises `AmbiguousError`."""
    pairs = {(int(match[1]), int(match[3])): match.string for match in reversed(matches)}
    day_first = any(first > 12 >= second for first, second in pairs)
    month_first = any(second > 12 >= first for first, second in pairs)
    if day_first != month_first:
        return "dmy" if day_first else "mdy"
    if usual and not day_first:
        return usual
    for (first, second), text in reversed(pairs.items()):
        if first != second and (day_first or max(first, second) <= 12):
            raise AmbiguousError(text, "may have the day or the month first; say which with --date-order dmy or mdy")
    return "mdy"


def _parse(text: str, order: DateOrder | None) -> datetime:
    """Parse the hour and add the rest, since dateutil is slow and a column has far fewer hours than times."""
    past = _PAST_THE_HOUR.search(text)
    if past is None:
        return _parse_hour(text, order)
    seconds = 60 * int(past[1]) + float((past[2] or "0").replace(",", "."))
    return _parse_hour(f"{text[: past.start()]}:00{text[past.end() :]}", order) + timedelta(seconds=seconds)


@lru_cache(maxsize=2**16)
def _parse_hour(text: str, order: DateOrder | None) -> datetime:
    plain = _DOTTED_HALF_DAY.sub(r"\1M", _IGNORED.sub("", " ".join(text.upper().split())))
    parse = _parser()
    moment, other = (parse(plain, default, dayfirst=order == "dmy", tzinfos=_offset) for default in _DEFAULTS)
    if moment != other:
        raise ValueError("the year, the month or the day is missing")
    if (match := _EITHER_WAY.match(text)) and int(match[1]) != (moment.day if order == "dmy" else moment.month):
        raise ValueError("the day and the month are the other way round")
    return moment


@cache
def _parser() -> Callable[..., datetime]:
    from dateutil.parser import parser, parserinfo  # slow to import, and ISO 8601 needs none of it

    class Words(parserinfo):
        MONTHS = [  # noqa: RUF012
            (*english, *others)
            for english, *others in zip(parserinfo.MONTHS, *map(str.split, _OTHER_MONTHS), strict=True)
        ]

    return parser(Words()).parse


def _offset(zone: str | None, seconds: int | None) -> int:
    """Return a time zone's offset in seconds east of UTC; 0 for none. Raises `ValueError` for an unknown zone."""
    if seconds is not None or zone in (None, "UT"):
        return seconds or 0
    if zone not in _ZONES:
        raise ValueError(f"the time zone {zone} is not known")
    return 3600 * _ZONES[zone]
