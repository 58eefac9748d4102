"""Check events column by column, once for each distinct value, and give the good ones their versions."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np
from msgspec import UNSET
from numpy.typing import NDArray

from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.events import NO_TIME, Column, Events, Kind
from streamctx.ingest.fields import Given, plain_names, read_label, read_name, read_time, shown
from streamctx.messages import Label
from streamctx.values import Tag, Value, from_probabilities, has_probabilities

T = TypeVar("T", bound=Hashable)

OPS = {
    "label": Kind.LABEL,
    "retract": Kind.RETRACT_LABEL,
    "gold": Kind.GOLD,
    "exclude": Kind.EXCLUDE,
    "include": Kind.INCLUDE,
    "predict": Kind.LABEL,  # its value says what it is, so it is replaced, retracted and excluded like any label
}


@dataclass(frozen=True, slots=True)
class Unchecked:
    """Events as they were given, one a row. A label is a `Value`, or `UNSET` where the field was left out."""

    op: Column[Any]
    context: Column[Any]
    item: Column[Any]
    annotator: Column[Any]
    label: Column[Any]
    id: Column[Any]
    time: Column[Any]
    backfill: NDArray[np.bool_]

    @classmethod
    def of(cls, messages: Sequence[Label]) -> Unchecked:
        """Turn messages into columns."""

        def column(field: str) -> Column[Any]:
            rows = list(map(attrgetter(field), messages))
            if field == "label":
                return label_column(rows)
            return Column.full(rows[0], len(rows)) if rows and rows.count(rows[0]) == len(rows) else Column.of(rows)

        fields = ("op", "context", "item", "annotator", "label", "id", "time")
        backfill = np.fromiter(map(attrgetter("backfill"), messages), bool, len(messages))
        return cls(**{field: column(field) for field in fields}, backfill=backfill)

    def __len__(self) -> int:
        """Count the rows."""
        return len(self.backfill)


def label_column(labels: list[Any]) -> Column[Any]:
    """Encode labels. Booleans become text first, or a dictionary would take `True` for 1."""
    if not {bool, list, dict}.isdisjoint(map(type, labels)):
        labels = list(map(_hashable, labels))
    return Column.of(labels)


def _hashable(label: Any) -> Any:
    if type(label) is dict:
        return from_probabilities(label)
    return tuple(label) if type(label) is list else str(label).lower() if type(label) is bool else label


@dataclass(frozen=True, slots=True)
class Checked:
    """The outcome of `check`, for all rows; `problems` holds the reason for each row that is refused."""

    kind: NDArray[np.uint8]
    context: Column[str]
    item: Column[str]
    annotator: Column[str]
    label: Column[Value]
    id: Column[str]
    time: NDArray[np.int64]
    backfill: NDArray[np.bool_]
    problems: dict[int, str]

    def stamp(self, *, received: NDArray[np.int64] | int, position: NDArray[np.int64], now: int) -> Events:
        """Return the rows that were not refused, with their versions."""
        events = Events.stamp(
            kind=self.kind,
            context=self.context,
            item=self.item,
            annotator=self.annotator,
            label=self.label,
            id=self.id,
            time=self.time,
            backfill=self.backfill,
            received=received,
            position=position,
            now=now,
        )
        if not self.problems:
            return events
        return events.take(np.delete(np.arange(len(events)), list(self.problems)))


def check(rows: Unchecked, settings: ModelSettings, default_context: Column[str]) -> Checked:
    """Check every row. An event about an item that names no context takes its row of `default_context`."""
    problems = _Problems()
    op = rows.op.numbers(lambda name: OPS.get(name, -1))
    problems.add(op < 0, f"`op` is not one of {', '.join(OPS)}")
    context, item, annotator, ids = (
        problems.names(f, getattr(rows, f)) for f in ("context", "item", "annotator", "id")
    )
    has_item, has_annotator, has_id = _named(item), _named(annotator), _named(ids)

    retracts = op == Kind.RETRACT_LABEL
    kind = np.maximum(op, 0).astype(np.uint8)
    kind[retracts & ~has_annotator] = Kind.RETRACT_ITEM
    kind[retracts & has_id] = Kind.RETRACT_ID
    answers = (op == Kind.LABEL) | (op == Kind.GOLD)
    about_annotator = (op == Kind.EXCLUDE) | (op == Kind.INCLUDE)
    about_item = answers | (retracts & ~has_id)
    needs_annotator = about_annotator | (op == Kind.LABEL) | (kind == Kind.RETRACT_LABEL)

    problems.add(answers & ~has_item, "`item` is missing or blank")
    problems.add(about_item & ~has_item, "a retraction needs an `id`, or an `item` with or without an `annotator`")
    problems.add(needs_annotator & ~has_annotator, "`annotator` is missing or blank")
    if (whole_item := kind == Kind.RETRACT_ITEM).any():
        blank = rows.annotator.numbers(lambda value: value is not None).astype(bool)
        problems.add(whole_item & blank, "`annotator` is blank; leave it out to retract the whole item")

    label = _only(answers, rows.label, None)
    if "predict" in rows.op.values:
        predicts = rows.op.numbers(lambda name: name == "predict").astype(bool)
        kind[predicts & label.numbers(lambda value: value is None or value == "").astype(bool)] = Kind.RETRACT_LABEL
        label = _predictions(label, predicts, problems)
    if "gold" in rows.op.values:
        is_soft = label.numbers(has_probabilities).astype(bool)
        problems.add((op == Kind.GOLD) & is_soft, "`label` has probabilities, but gold is one known answer")

    if (unnamed := about_item & ~_named(context)).any():
        context = where(unnamed, problems.names("context", default_context, unnamed), context)
        problems.add(unnamed & ~_named(context), "`context` is missing or blank")
    context = _only(about_item | about_annotator, context, "")
    time = problems.read("time", rows.time, read_time, NO_TIME)
    return Checked(
        kind=kind,
        context=context,
        item=_only(about_item, item, ""),
        annotator=_only(needs_annotator, annotator, ""),
        label=_labels(label, context, settings, problems),
        id=_only(answers | retracts, ids, ""),
        time=np.array(time.values, np.int64)[time.codes],
        backfill=rows.backfill,
        problems=dict(sorted(problems.reasons.items())),
    )


def is_sound(message: Label, settings: ModelSettings) -> bool:
    """Tell cheaply that `check` would accept one label or prediction. `False` means that only `check` can tell."""
    label = _hashable(message.label)
    if message.op == "predict" and has_probabilities(label):
        label = (Tag.PREDICTION, *label[1:])
    elif message.op != "label" or label is UNSET:
        return False
    try:
        context, item, annotator, _ = map(read_name, (message.context, message.item, message.annotator, message.id))
        read_time(message.time)
        settings.for_context(context).read(read_label(label, vector=False))
    except ValueError:
        return False
    return bool(context and item and annotator)


class _Problems:
    """The first thing found wrong with each row."""

    def __init__(self) -> None:
        self.reasons: dict[int, str] = {}

    def add(self, rows: NDArray[np.bool_], reason: str) -> None:
        for row in np.flatnonzero(rows).tolist():
            self.reasons.setdefault(row, reason)

    def add_by_code(self, codes: NDArray[np.int32], reasons: dict[int, str]) -> None:
        if reasons:
            rows = np.flatnonzero(np.isin(codes, list(reasons)))
            for row, code in zip(rows.tolist(), codes[rows].tolist(), strict=True):
                self.reasons.setdefault(row, reasons[code])

    def read(
        self,
        field: str,
        column: Column[Given],
        reader: Callable[[Given], T],
        fallback: T,
        rows: NDArray[np.bool_] | None = None,
    ) -> Column[T]:
        """Read each distinct value. One that cannot be read refuses its rows, among `rows`, and becomes `fallback`."""
        values, reasons = [], {}
        for code, value in enumerate(column.values):
            try:
                values.append(reader(value))
            except ValueError as error:
                values.append(fallback)
                reasons[code] = f"`{field}` {shown(value)} {error}"
        self.add_by_code(column.codes if rows is None else np.where(rows, column.codes, -1), reasons)
        return Column(values, column.codes)

    def names(self, field: str, column: Column[Any], rows: NDArray[np.bool_] | None = None) -> Column[str]:
        plain = plain_names(column.values)
        return self.read(field, column, read_name, "", rows) if plain is None else Column(plain, column.codes)


def _predictions(labels: Column[Any], predicts: NDArray[np.bool_], problems: _Problems) -> Column[Any]:
    """Tag the labels of some rows as predictions."""
    is_other = labels.numbers(lambda value: value not in (None, "") and not has_probabilities(value)).astype(bool)
    problems.add(
        predicts & is_other, 'the `label` of a prediction gives probabilities, such as {"cat": 0.8, "dog": 0.2}'
    )
    tagged = labels.map(lambda value: (Tag.PREDICTION, *value[1:]) if has_probabilities(value) else value)
    return where(predicts, tagged, labels)


def _labels(labels: Column[Any], contexts: Column[str], settings: ModelSettings, problems: _Problems) -> Column[Value]:
    """Check each label once under each of the context settings that it meets. A blank one becomes `None`."""
    declared = list(map(settings.for_context, contexts.values if settings.contexts else [""]))
    distinct = {id(rules): rules for rules in declared}
    pairs: list[tuple[ContextSettings, Any]]
    if len(distinct) == 1:
        pairs, codes = [(declared[0], label) for label in labels.values], labels.codes
    else:
        groups, width = Column.of(list(map(id, declared))), len(labels.values)
        keys, inverse = np.unique(groups.codes[contexts.codes] * np.int64(width) + labels.codes, return_inverse=True)
        pairs = [(distinct[groups.values[key // width]], labels.values[key % width]) for key in keys.tolist()]
        codes = inverse.astype(np.int32)

    values: list[Value] = [None] * len(pairs)
    reasons = {}
    for code, (rules, given) in enumerate(pairs):
        if given is UNSET:
            reasons[code] = "`label` is missing; a skip is a `label` of null"
            continue
        try:
            label = read_label(given, vector=rules.type == "vector")
            values[code] = None if rules.read(label) is None else label
        except ValueError as error:
            reasons[code] = f"`label` {shown(given)} {error}"
    problems.add_by_code(codes, reasons)
    return Column(values, codes)


def _named(column: Column[str]) -> NDArray[np.bool_]:
    if "" not in column.values:
        return np.ones(len(column.codes), bool)
    return np.fromiter(map(bool, column.values), bool, len(column.values))[column.codes]


def _only(rows: NDArray[np.bool_], column: Column[T], blank: T) -> Column[T]:
    """Blank the rows to which a field does not apply."""
    return column if rows.all() else where(rows, column, Column.full(blank, len(rows)))


def where(rows: NDArray[np.bool_], chosen: Column[T], otherwise: Column[T]) -> Column[T]:
    """Take some rows from one column, and the rest from another."""
    if rows.all():
        return chosen
    codes = np.where(rows, chosen.codes, otherwise.codes + len(chosen.values)).astype(np.int32)
    return Column(chosen.values + otherwise.values, codes).take(slice(None))
