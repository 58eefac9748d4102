"""Encode columns as CSV or TSV that is safe to open in a spreadsheet.

The bytes are those that the `csv` module would write. Working on whole columns is several times as fast.
"""

import re
from collections.abc import Sequence
from functools import cache
from itertools import repeat
from types import NoneType
from typing import Any

import msgspec

from streamctx.core.columns.grouping import first_places, unique_pairs
from streamctx.core.mappings import Mappings

_JSON = msgspec.json.Encoder()
_GUESSED_SEPARATORS = frozenset(",;\t")  # a spreadsheet may cut a row at any of these, whatever the file's own is
_SPECIAL_CHARACTERS = '",;\t\r\n'
_FORMULA = re.compile(r"'*\s*[=+\-@＝＋－＠]|'*[\t\r\n]")
_FORMULA_AFTER_NUL = re.compile(r"\0['\s=+\-@＝＋－＠]")
_NUMBER = re.compile(r"-\d+(\.\d+)?", re.ASCII)


def header(names: Sequence[str], separator: str) -> bytes:
    """Return the header line."""
    is_ambiguous = not _GUESSED_SEPARATORS.isdisjoint("".join(names))
    cells = (_quoted(name) if is_ambiguous else _escaped(name, separator) for name in names)
    return f"{separator.join(cells)}\r\n".encode()


def rows(columns: Sequence[Sequence[Any] | None], separator: str) -> bytes:
    """Return a line for each row. A column that is `None` is empty; the first may not be.

    Values other than text are written as JSON. A row is quoted throughout if some text in it, such as `a;=1+1`, has
    another separator, at which a spreadsheet could cut it and run the rest.

    >>> rows([["=a", "b;c"], None, [{"k": 1}, 2.5]], ",").decode().split()
    ['\\'=a,,"{""k"":1}"', '"b;c","","2.5"']
    """
    fully_quoted: set[int] = set()
    cells = [repeat("") if values is None else _cells(values, separator, fully_quoted) for values in columns]
    lines = list(map(separator.join, zip(*cells, strict=False)))
    for row in fully_quoted:
        own = (column[row] if isinstance(column, list) else "" for column in cells)
        lines[row] = separator.join(cell if cell.startswith('"') else f'"{cell}"' for cell in own)
    return "\r\n".join([*lines, ""]).encode()


def _cells(values: Sequence[Any], separator: str, fully_quoted: set[int]) -> list[str]:
    """Return one column's cells, and add to `fully_quoted` the rows whose text has another separator."""
    if isinstance(values, Mappings):
        return _count_cells(values, separator) if values.without_zeros else _number_cells(values)
    values = list(values)
    if isinstance(values[0], str) and _are_plain_texts(values):
        return values
    types = set(map(type, values))
    if types <= {int, float, NoneType}:
        return _JSON.encode(values).decode()[1:-1].replace("null", "").split(",")
    if types == {dict} and all(values):  # each has quotes, and none a line break
        objects = _JSON.encode_lines(values).replace(b'"', b'""')
        return (b'"' + objects[:-1].replace(b"\n", b'"\n"') + b'"').decode().split("\n")

    texts = {value for value in values if isinstance(value, str)}
    other_separators = _GUESSED_SEPARATORS - {separator}
    if ambiguous := {text for text in texts if not other_separators.isdisjoint(text)}:
        fully_quoted.update(row for row, value in enumerate(values) if isinstance(value, str) and value in ambiguous)
    known = {None: ""} | {text: _escaped(escape_formula(text), separator) for text in texts}
    return [
        known[value] if isinstance(value, str | NoneType) else _escaped(_JSON.encode(value).decode(), separator)
        for value in values
    ]


def _number_cells(mappings: Mappings) -> list[str]:
    """Fill in one template for each row's keys, all at once."""

    def template(names: tuple[str, ...]) -> str:
        members = ",".join(_JSON.encode(name).decode().replace("%", "%%") + ":%s" for name in names)
        return _quoted(f"{{{members}}}") + "%.0s" * (len(mappings.numbers) - len(names))

    numbers = _JSON.encode(mappings.numbers.T.ravel().tolist()).decode()[1:-1].split(",")
    templates = mappings.names.map(cache(template)).tolist()
    return ("\n".join(templates) % tuple(numbers)).split("\n")


def _count_cells(mappings: Mappings, separator: str) -> list[str]:
    """Encode each distinct row of counts once."""
    names = mappings.names.unified()
    distinct, _, codes = unique_pairs(names.codes, mappings.numbers[0])
    for counts in mappings.numbers[1:]:
        distinct, _, codes = unique_pairs(codes, counts)
    firsts = first_places(codes, len(distinct))
    dicts = list(Mappings(names.take(firsts), mappings.numbers[:, firsts], without_zeros=True))
    return list(map(_cells(dicts, separator, set()).__getitem__, codes.tolist()))


def _are_plain_texts(values: Sequence[Any]) -> bool:
    """Tell whether all the values are texts that need neither quotes nor a guard against formulas."""
    try:
        joined = "\0" + "\0".join(set(values))
    except TypeError:
        return False
    return not (any(map(joined.__contains__, _SPECIAL_CHARACTERS)) or _FORMULA_AFTER_NUL.search(joined))


def _escaped(text: str, separator: str) -> str:
    needs_quotes = separator in text or '"' in text or "\n" in text or "\r" in text
    return _quoted(text) if needs_quotes else text


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def escape_formula(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    >>> [escape_formula(text) for text in ("=1+1", "-1", "yes")]
    ["'=1+1", '-1', 'yes']
    """
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def unescape_formula(cell: str) -> str:
    """Undo `escape_formula`."""
    return cell[1:] if cell.startswith("'") and escape_formula(cell[1:]) == cell else cell
