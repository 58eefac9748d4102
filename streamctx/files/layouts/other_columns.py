"""Check a table with a row for each label against the columns that were not read, which may say that it is misread."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from streamctx.core.columns.arrays import Ints, mixed
from streamctx.core.events import Column
from streamctx.core.fields import listed, shown
from streamctx.core.values import is_blank
from streamctx.files.answers import Answers
from streamctx.files.cells.values import label_key
from streamctx.files.errors import ReadingError, flag
from streamctx.files.formats.table import Table
from streamctx.files.layouts import raters
from streamctx.files.layouts.columns import choices, escaped, name_key, usual_names, words

VERDICTS = ("decision", "verdict", "prediction", "predicted", "predictedlabel", "pred", "grade", "vote")
"""What a judge's own answer is called, where `label` is the known one."""

_FAILURE = re.compile(
    r"(is|has|had)?(pars(e|ing)|json|api|judge|grader|llm)?(err(or)?s?|fail(ed|ure)|exception|timeout)(msg|message|flag)?"
)
_SUCCESS = re.compile(r"pars(e|ed|ing)(ok|success|successful)")
_FAILURE_WORDS = frozenset({"error", "err", "exception", "failed", "failure", "timeout", "invalid"})
_SUCCESS_WORDS = frozenset({"ok", "success", "successful", "succeeded", "valid"})
_NO = frozenset({"false", "0", "no", "none", "n/a", "na", "[]", "{}"})
# Ids may start again in each of these.
_COLLECTIONS = ("category", "split", "subset", "dataset", "domain", "benchmark", "topic", "tasktype")
_ITEM = ("context", "item")
_IDENTITY = (*_ITEM, "annotator", "sample", "left", "right", "prompt")


def has_failed(column: str, cell: str) -> bool:
    """Tell whether a cell in a column of errors, of successes or of statuses says that the judge gave no answer."""
    if name_key(column) == "status":
        return _FAILURE.fullmatch(name_key(cell)) is not None
    return not is_blank(cell) and (label_key(cell) in _NO) == _marks_success(column)


@lru_cache
def _marks_success(column: str) -> bool:
    return bool(_SUCCESS.fullmatch(name_key(column)) or _SUCCESS_WORDS.intersection(words(column)))


def check(table: Table, places: dict[str, int], answers: Answers) -> None:
    """Raise `ReadingError` if another column marks failed rows, may be the label, or tells items apart."""
    header, named = table.header, answers.options.columns
    keys = {place: name_key(name) for place, name in enumerate(header) if name and place not in places.values()}
    of_errors = [p for p, key in keys.items() if _FAILURE.fullmatch(key) or _SUCCESS.fullmatch(key) or key == "status"]
    of_labels = [] if "label" in named or "item" not in places else _like_the_label(table, places, list(keys))
    others = [p for p in keys if not (p in of_errors + of_labels or raters.is_note_or_summary(header[p]))]
    others = [p for p in others if keys[p] not in _COLLECTIONS or named.get("context") != ""]
    of_groups = others if others and "op" not in places and _has_repeats(answers) else []
    has_plain_items = "item" in places and places.keys().isdisjoint(("left", "op")) and "context" not in named
    of_collections = [p for p in others if keys[p] in _COLLECTIONS and has_plain_items]
    in_doubt = [p for p in others if (_FAILURE_WORDS | _SUCCESS_WORDS).intersection(words(header[p]))]
    of_errors = [] if "error" in named else of_errors + in_doubt
    wanted = [*of_errors, *of_labels, *of_groups, *of_collections]
    if not (wanted and (columns := _read(table, sorted({*wanted, *places.values()})))):
        return
    hashes = {place: column.numbers(hash) for place, column in columns.items()}

    def identity(fields: Sequence[str]) -> Ints:
        return mixed(*(hashes[places[field]] for field in fields if field in places))

    for place in of_errors:
        _check_errors(header[place], columns[place], columns[places["label"]], in_doubt=place in in_doubt)
    if of_labels:
        candidates = {place: columns[place] for place in (places["label"], *of_labels)}
        _check_label(table, identity(_ITEM), places["label"], candidates)
    field = "prompt" if "left" in places else "context"
    own = places.get(field, places.get("item") if field == "prompt" else None)
    path = "" if own is None else named.get(field) or escaped(header[own])
    for place in of_collections:
        if _n_distinct(identity(_ITEM), hashes[place]) > _n_distinct(identity(_ITEM)):
            readings = _told_apart(header[place], field, path) | {"if it does not": flag("--context-column", path)}
            raise ReadingError(f"some rows have the same item, but differ in {shown(header[place])}", readings)
    if of_groups:
        _check_groups(identity(_IDENTITY), {header[place]: hashes[place] for place in of_groups}, field, path)


def _read(table: Table, places: list[int]) -> dict[int, Column[str]]:
    """Read some columns of all the rows again. There are none if there is no row."""
    blocks = zip(*(block.columns for block in table.again().blocks(places, needed=1)), strict=True)
    return {place: Column.concat(pieces).map(str.strip) for place, pieces in zip(places, blocks, strict=False)}


def _n_distinct(*columns: Ints) -> int:
    return len(np.unique(mixed(*columns)))


def _told_apart(name: str, field: str, path: str) -> dict[str, list[str]]:
    """Return the reading that adds a column to a field, whose `path` so far may be empty."""
    joined = f"{path}+{escaped(name)}" if path else name
    return {"if it tells items or questions apart": flag(f"--{field}-column", joined)}


def _check_errors(name: str, errors: Column[str], labels: Column[str], *, in_doubt: bool) -> None:
    """Raise `ReadingError` if failed rows have labels. If the column may tell of the items, those must be the same."""
    defaults = labels.take(errors.mask(lambda cell: has_failed(name, cell)) & ~labels.mask(is_blank)).values
    if defaults and not (in_doubt and len(set(defaults)) > 1):
        cause = f"{shown(name)} marks rows as failed that have a label, such as {shown(defaults[0])}"
        readings = {"if those are no answers": flag("--error-column", name), "if they count": ["--error-column", ""]}
        raise ReadingError(cause, readings)


def _like_the_label(table: Table, places: dict[str, int], spare: list[int]) -> list[int]:
    """Return the columns that are named like a label, or that hold the label's classes."""
    head = table.head() if spare else []
    names, classes = (*usual_names("label"), *VERDICTS), {label_key(row[places["label"]]) for row in head} - {""}
    numbered = raters.numbered_places(table.header)
    named = [place for place in spare if name_key(table.header[place]) in names or place in numbered]
    if named:
        others = listed([table.header[place] for place in named], 5)
        table.report.note(f"the label is {shown(table.header[places['label']])}, not {others}; --label-column chooses")
    unnamed = [p for p in spare if p not in named and not raters.is_note_or_summary(table.header[p])]
    return named + [p for p in unnamed if 2 * sum(label_key(row[p]) in classes for row in head) > len(head)]


def _check_label(table: Table, item: Ints, chosen: int, columns: dict[int, Column[str]]) -> None:
    """Raise `ReadingError` if the label never differs within an item, as a known answer would not, and another does."""
    answers = {place: column.map(label_key).numbers(hash) for place, column in columns.items()}
    has_label = ~columns[chosen].mask(is_blank)
    if _n_distinct(item[has_label], answers[chosen][has_label]) > _n_distinct(item[has_label]):
        return
    for place, column in columns.items():
        is_verdict = name_key(table.header[place]) in VERDICTS and (answers[place] != answers[chosen]).any()
        at = ~column.mask(is_blank)
        if is_verdict or _n_distinct(item[at], answers[place][at]) > _n_distinct(item[at]):
            label, other = table.header[chosen], table.header[place]
            cause = f"no item has two values of {shown(label)}, so it may be the known answer, beside {shown(other)}"
            raise ReadingError(cause, choices("label", [other, label]))


def _has_repeats(answers: Answers) -> bool:
    """Tell whether some rows share their item and annotator, and nothing says what to make of that."""
    if not answers.parts or answers.settings_of(None).repeats:
        return False
    rows = [mixed(*(getattr(part.rows, field).numbers(hash) for field in _IDENTITY)) for part in answers.parts]
    return _n_distinct(np.concatenate(rows)) < sum(map(len, rows))


def _check_groups(identity: Ints, columns: dict[str, Ints], field: str, path: str) -> None:
    """Raise `ReadingError` if repeated rows differ in a column that groups rows, or that is named like the item."""
    n_labels, items = _n_distinct(identity), usual_names("item")
    apart = {name: _n_distinct(identity, own) for name, own in columns.items()}
    for name in sorted(columns, key=lambda name: (name_key(name) not in items, -apart[name])):
        is_item = name_key(name) in items and field == "context"
        if apart[name] > n_labels and (is_item or 2 * _n_distinct(columns[name]) <= len(identity) + 2):
            readings = {
                **_told_apart(name, field, path),
                **choices("item", [name] * is_item),
                "if all are votes on one item": ["--repeats", "all"],
                "if the later rows are corrections": ["--repeats", "last"],
            }
            raise ReadingError(f"some rows have the same item and annotator, but differ in {shown(name)}", readings)
