"""Find the columns of a wide table that hold raters' labels, by their names and their cells."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import filterfalse
from statistics import median
from typing import NamedTuple, TypeAlias

from streamctx.core.fields import listed, shown
from streamctx.core.values import is_blank
from streamctx.files.cells.values import as_number, is_free_text, is_number, label_key
from streamctx.files.errors import MissingColumnError
from streamctx.files.layouts.columns import name_key, usual_names, words
from streamctx.files.options import ReadOptions

Cells: TypeAlias = Sequence[Sequence[str]]
"""A table's first rows, column by column."""

_SUMMARY = re.compile(
    r"\b(gold|truth|true|correct|expected|majority|consensus|final|adjudicat\w+|aggregated?|agree\w*|summary"
    r"|mean|average|avg|median|total|sum|count|std)\b"
)
_ROLES = frozenset(
    {"annotator", "worker", "rater", "judge", "labeler", "labeller", "coder", "reviewer", "user"}
    | {"ann", "assessor", "evaluator", "expert", "grader", "observer", "reader", "turker"}
)
_PEOPLE = _ROLES | {"participant", "respondent", "student", "listener", "person", "name", "email", "username", "who"}
_PEOPLE |= {"voter", "volunteer", "panelist", "session", "submission", "pid", "uid"}
_ANSWERS = (*usual_names("label"), "vote")
_NOT_ALWAYS_BY_RATER = ("answer", "response", "class", "user")  # `answer1`, `answer2` may be a quiz's options
_NAME_WORDS = frozenset({"id", "name"})
_NOTE = re.compile(r"\b(comment|remark|note|reason|rationale|explanation|confidence|time|timestamp|date|duration)s?\b")
_WORDS_AND_SIGNS = re.compile(r"[^\W\d_]+|[^\w\s]*\d+|[^\w\s]+")
_MOST_ROWS = 0.9


class Rater(NamedTuple):
    """A column of labels."""

    place: int
    annotator: str | int  # their name, or the number of the column that names them row by row
    context: str | None = None
    item: str | None = None  # if the column is an item's, and its rows are the raters


class _Series(NamedTuple):
    """Columns whose names differ only in a number or a letter, such as `rater1_fluency` and `rater2_fluency`."""

    role: str
    rest: tuple[str, ...]
    places: dict[str, int]

    @property
    def topic(self) -> str:
        return "_".join(self.rest)


def by_column(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Cells:
    """Turn rows into columns."""
    return list(zip(*rows, strict=True)) if rows else [()] * len(header)


def are_named_in(header: Sequence[str], options: ReadOptions) -> bool:
    """Tell whether a row names the raters' columns."""
    if options.rater_columns:
        return all(_matching(pattern, header) for pattern in options.rater_columns)
    return bool(numbered_places(header))


def numbered_places(header: Sequence[str]) -> list[int]:
    """Return the columns that are numbered like raters or their labels."""
    return sorted(place for series in _numbered(header) if _is_by_rater(series) for place in series.places.values())


def by_patterns(header: Sequence[str], patterns: Sequence[str], flag: str) -> list[int]:
    """Return the columns that the user named with a flag."""
    for pattern in patterns:
        if not _matching(pattern, header):
            raise MissingColumnError(f"there is no column {shown(pattern)} ({flag}) among {listed(header)}")
    return sorted({place for pattern in patterns for place in _matching(pattern, header)})


def by_names(header: Sequence[str], cells: Cells) -> list[Rater]:
    """Return the columns whose names show them to be raters', if there are any."""
    numbered = [series for series in _numbered(header) if not _NOTE.search(" ".join(series.rest))]
    for names in numbered:
        if names.role and set(names.rest) <= _NAME_WORDS and _holds_names(names, cells):
            alongside = [s for s in numbered if s is not names and s.places.keys() == names.places.keys()]
            is_evident = names.rest or len(cells[0]) > 2 or any(series.topic in _ANSWERS for series in alongside)
            if is_evident and alongside:
                return _raters(alongside, header, names)
    by_rater = [series for series in numbered if _is_by_rater(series) and _NAME_WORDS.isdisjoint(series.rest)]
    return _raters(by_rater, header, None) or _named_after_people(header, cells)


def with_answers(header: Sequence[str], cells: Cells, among: Sequence[int]) -> list[int]:
    """Return the columns `among` some that may hold answers: those that are not notes, free text or rows' numbers."""
    places = [p for p in among if not (is_note_or_summary(header[p]) or name_key(header[p]) in _ANSWERS)]
    return [p for p in places if not (counts_rows(cells[p]) or is_free_text(Counter(filter(None, cells[p]))))]


def alike(cells: Cells, among: Sequence[int]) -> list[int]:
    """Return the columns of which half the answers also occur in others or, if numbers, lie near the usual range."""
    answers = {p: Counter(map(label_key, filterfalse(is_blank, filter(None, cells[p])))) for p in among}
    n_columns = Counter(key for own in answers.values() for key in own)
    numbers = {key: as_number(key) for key in n_columns if is_number(key)}
    of_columns = list(filter(None, ([numbers[key] for key in own if key in numbers] for own in answers.values())))
    low, high = (median(map(end, of_columns)) for end in (min, max)) if len(of_columns) > 1 else (1, 0)
    reach = max(high - low, 1) if high >= low else 0
    shared = {key for key, n in n_columns.items() if n > 1 or low - reach <= numbers.get(key, math.nan) <= high + reach}
    return [p for p, own in answers.items() if own and 2 * sum(own[key] for key in own if key in shared) >= own.total()]


def names_people(name: str) -> bool:
    """Tell whether a column's name has a word such as `rater` or `participant`."""
    return not _PEOPLE.isdisjoint(words(name))


def is_question(name: str) -> bool:
    """Tell whether a column is named as a form names them: by a question, or by a grid's row in square brackets."""
    return "?" in name or name.endswith("]")


def has_role(name: str) -> bool:
    """Tell whether a column's name has a word such as `rater`."""
    return not _ROLES.isdisjoint(words(name))


def is_note_or_summary(name: str) -> bool:
    """Tell whether a column is named as a summary or as a note on the labels, such as `majority` or `comment`."""
    return is_summary(name) or _NOTE.search(" ".join(words(name))) is not None


def is_summary(name: str) -> bool:
    """Tell whether a column or a sheet is named as gold or as an aggregate of the raters' labels."""
    return _SUMMARY.search(" ".join(words(name))) is not None


def counts_rows(column: Sequence[str]) -> bool:
    """Tell whether a column only numbers the rows."""
    if len(column) < 3 or column[0] not in ("0", "1"):
        return False
    return all(cell == str(number) for number, cell in enumerate(column, int(column[0])))


def _matching(pattern: str, header: Sequence[str]) -> list[int]:
    if exact := [place for place, name in enumerate(header) if name == pattern]:
        return exact
    if "*" in pattern or "?" in pattern:
        return [place for place, name in enumerate(header) if name and fnmatchcase(name.lower(), pattern.lower())]
    return [place for place, name in enumerate(header) if name_key(name) == name_key(pattern)]


def _numbered(header: Sequence[str]) -> list[_Series]:
    """Group columns whose names are equal but for a rater's number or letter, which one of them may lack."""
    groups: defaultdict[tuple[str, tuple[str, ...]], dict[str, int]] = defaultdict(dict)
    n_spellings = Counter(tuple(words(name)) for name in set(map(str.casefold, header)))
    for place, name in enumerate(header):
        parts = words(name)
        if n_spellings[tuple(parts)] > 1:  # only signs tell it from another, as in `pitch-1` and `pitch+1`
            signed = _WORDS_AND_SIGNS.findall(name.casefold())
            parts = [word.lstrip("-.#") if at and signed[at - 1] in _ROLES else word for at, word in enumerate(signed)]
        marks = [at for at, word in enumerate(parts) if word.isdigit() or (at and len(word) == 1)]
        after_role = [at for at in marks if at and parts[at - 1] in _ROLES]
        number = parts.pop((after_role or marks)[-1]) if marks else ""
        role = next((word for word in parts if word in _ROLES), "")
        group = groups[role, tuple(word for word in parts if word != role)]
        group[number if number not in group else f"{number}/{place}"] = place
    for places in groups.values():
        if "" in places and {"0", "1"} & places.keys() and not header[places.get("1", 0)].endswith(".1"):
            del places[""]  # `label` beside `label1` is their summary; pandas calls a second `label` `label.1`
    numbered = {name: places for name, places in groups.items() if any(key[:1].isalnum() for key in places)}
    return [_Series(*name, places) for name, places in numbered.items() if len(places) > 1]


def _is_by_rater(series: _Series) -> bool:
    word = series.role or series.topic
    return (word in _ROLES or word in _ANSWERS) and word not in _NOT_ALWAYS_BY_RATER


def _holds_names(series: _Series, cells: Cells) -> bool:
    """Tell whether columns hold people's names: a row seldom has one twice, and none is a fraction."""
    rows = [list(filter(None, row)) for row in zip(*(cells[place] for place in series.places.values()), strict=True)]
    if any(is_number(cell) and not as_number(cell).is_integer() for row in rows for cell in row):
        return False
    shared = [row for row in rows if len(row) > 1]
    return sum(len(set(row)) == len(row) for row in shared) >= _MOST_ROWS * len(shared)


def _raters(candidates: list[_Series], header: Sequence[str], names: _Series | None) -> list[Rater]:
    """Return the raters of the series that is named as the label or, if none is, of each series as a question."""
    order = ["", *_ANSWERS]
    called_labels = [series for series in candidates if series.topic in order and (series.role or series.topic)]
    chosen = [min(called_labels, key=lambda series: order.index(series.topic))] if called_labels else candidates
    raters = []
    for series in chosen:
        for number, place in series.places.items():
            own_name = header[place] if len(chosen) == 1 else series.role + number
            context = None if len(chosen) == 1 else series.topic
            raters.append(Rater(place, names.places[number] if names else own_name, context))
    return raters


def _named_after_people(header: Sequence[str], cells: Cells) -> list[Rater]:
    """Return columns such as `rater_ann` and `rater_bob`. Their cells tell them from `rater_age` and `rater_sex`."""
    named = [place for place, name in enumerate(map(words, header)) if name[1:] and name[0] in _ROLES - {"user", "ann"}]
    found = alike(cells, with_answers(header, cells, [p for p in named if _NAME_WORDS.isdisjoint(words(header[p]))]))
    are_all_alike = found and all(p in found or not any(cells[p]) for p in named)
    return [Rater(place, header[place]) for place in named if are_all_alike]
