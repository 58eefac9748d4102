"""Convert to a plain spelling the numbers that people and spreadsheets write."""

import re
from collections.abc import Collection
from typing import Literal, TypeAlias

from streamctx.files.errors import AmbiguousError

DecimalMark: TypeAlias = Literal["point", "comma"]

_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
_NARROW = _FULL_WIDTH | str.maketrans("−’\u00a0\u2007\u2009\u202f\u3000", "-'     ")
_PLAIN = re.compile(r"[\d.eE+\n-]*", re.ASCII)
_SPACED = re.compile(r"(?<=\d)[ '](?=\d{3}(?!\d))")
_NEGATIVE = re.compile(r"^\((\d[\d.,]*)\)$|^(\d[\d.,]*)-$")
_FORMS: dict[DecimalMark, re.Pattern[str]] = {
    "point": re.compile(r"[+-]?(?=\.?\d)(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?([eE][+-]?\d+)?", re.ASCII),
    "comma": re.compile(r"[+-]?(?=,?\d)(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?([eE][+-]?\d+)?", re.ASCII),
}
_WHOLE = re.compile(r"(\d+|[1-9]\d{0,2}([, ]\d{3})+)(\.0)?", re.ASCII)
_SCIENTIFIC = re.compile(r"([1-9])[.,](\d+)E\+(\d\d)", re.ASCII)
_FRACTION_WITH_COMMA = re.compile(r"\s*[+−-]?(\d+|\d{1,3}([.\s]\d{3})+),\d+\s*")


def respell_numbers(texts: Collection[str], decimal: DecimalMark | None, *, typed: bool = False) -> dict[str, str]:
    """Return the plain spelling of each number in a column. What cannot be read is left out.

    In a `typed` file, cells that were numbers have a point, whatever the cells of text beside them have.

    >>> respell_numbers(["1.234", "−2,5"], None)
    {'1.234': '1234', '−2,5': '-2.5'}
    """
    column = "\n".join([*texts, ""])
    if decimal != "comma" and _PLAIN.fullmatch(column) and "-\n" not in column:
        return {}
    readings = {text: _readings(text) for text in texts if not (typed and _is_plain(text))}
    marks = {decimal} if decimal else {next(iter(r)) for r in readings.values() if len(r) == 1}
    spellings = {}
    for text, by_mark in readings.items():
        if len(set(by_mark.values())) == 1:
            spellings[text] = next(iter(by_mark.values()))
        elif by_mark and len(marks) == 1:
            spellings[text] = by_mark[next(iter(marks))]
        elif by_mark and (marks or "," in text):
            either = " or ".join(by_mark.values())
            raise AmbiguousError(text, f"may be {either}; say which with --decimal point or --decimal comma")
    return spellings


def _is_plain(text: str) -> bool:
    return _readings(text).get("point") == text


def _readings(text: str) -> dict[DecimalMark, str]:
    text = _NEGATIVE.sub(r"-\1\2", _SPACED.sub("", text.translate(_NARROW).strip()))
    plain = {"point": text.replace(",", ""), "comma": text.replace(".", "").replace(",", ".")}
    return {mark: plain[mark] for mark, form in _FORMS.items() if form.fullmatch(text)}


def respell_arrays(texts: Collection[str]) -> dict[str, str]:
    """Return a JSON array for each list of numbers that lacks its brackets or commas.

    >>> respell_arrays(["[1. 2.5]", "1,5; 2", "[1, 2]"])
    {'[1. 2.5]': '[1.,2.5]', '1,5; 2': '[1.5,2]'}
    """
    spellings = {}
    for text in texts:
        if text.startswith("[") and "," in text and ";" not in text and text.isascii():
            continue
        inner = text.translate(_NARROW).strip().strip("[]() ")
        parts = inner.replace(",", ".").split(";") if ";" in inner else inner.split("," if "," in inner else None)
        if len(parts) > 1:
            spellings[text] = f"[{','.join(map(str.strip, parts))}]"
    return spellings


def whole_number(text: str) -> str | None:
    """Return the digits of a formatted whole number, or `None` if it is not one or has been rounded.

    >>> [whole_number(text) for text in ("1,024", "1024.0", "1.024E+03", "1.02E+03", "007")]
    ['1024', '1024', '1024', None, '007']
    """
    text = text.translate(_NARROW).strip()
    if whole := _WHOLE.fullmatch(text):
        return whole[1].replace(",", "").replace(" ", "")
    if (parts := _SCIENTIFIC.fullmatch(text)) and len(parts[2].rstrip("0")) <= int(parts[3]) <= len(parts[2]):
        return parts[1] + parts[2][: int(parts[3])]
    return None


def has_decimal_comma(text: str) -> bool:
    """Tell whether text looks like a fraction written with a comma."""
    return "," in text and _FRACTION_WITH_COMMA.fullmatch(text) is not None
