"""Check events column by column, once for each distinct value, and give the good ones their versions."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Self

import numpy as np
from msgspec import UNSET
from numpy.typing import ArrayLike, NDArray

from streamctx import labeltypes
from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.core.columns.arrays import Array, Bools
from streamctx.core.composites import MARK
from streamctx.core.events import Column, Events, Kind, Variant, named, only, where
from streamctx.core.fields import WrongTypeError, read_name, read_time, shown
from streamctx.core.id_keys import scope_of_context
from streamctx.core.messages import Label
from streamctx.core.problems import Problems
from streamctx.core.times import NO_TIME
from streamctx.core.values import Tag, Value, from_marks, from_probabilities, has_probabilities, tag_of
from streamctx.ingest import declarations, extras, options
from streamctx.ingest.extras import NO_EXTRAS, ExtraFields
from streamctx.ingest.labels import read_label
from streamctx.ingest.samples import Samples, read_sample
from streamctx.labeltypes.base.keys import Keyed, Sides

OPS = {
    "label": Kind.LABEL,
    "retract": Kind.RETRACT_LABEL,
    "gold": Kind.GOLD,
    "exclude": Kind.EXCLUDE,
    "include": Kind.INCLUDE,
    "predict": Kind.LABEL,  # its value says what it is, so it is replaced, retracted and excluded like any label
    "item": Kind.ITEM,
    "context": Kind.DECLARE,
}

ABSENT = {
    **dict.fromkeys(("context", "item", "annotator", "sample", "id", "id_scope", "time", "left", "right", "prompt")),
    "op": "label",
    "label": UNSET,
    "extras": NO_EXTRAS,
}
"""The fields that have a column, and the value of each where it is left out."""


@dataclass(frozen=True, slots=True)
class Unchecked:
    """Events as they were given, one a row. A label is a `Value`, or `UNSET` where the field was left out."""

    op: Column[Any]
    context: Column[Any]
    item: Column[Any]
    annotator: Column[Any]
    sample: Column[Any]
    label: Column[Any]
    id: Column[Any]
    id_scope: Column[Any]
    time: Column[Any]
    left: Column[Any]
    right: Column[Any]
    prompt: Column[Any]
    extras: Column[ExtraFields]
    backfill: Bools

    @classmethod
    def of(cls, messages: Sequence[Label]) -> Self:
        """Turn messages into columns."""

        def column(field: str) -> Column[Any]:
            rows = list(map(attrgetter(field), messages))
            if field == "label":
                return label_column(rows)
            return Column.full(rows[0], len(rows)) if rows and rows.count(rows[0]) == len(rows) else Column.of(rows)

        backfill = np.fromiter(map(attrgetter("backfill"), messages), bool, len(messages))
        columns = {field: column(field) for field in ABSENT if field != "extras"}
        if columns["op"].values != ["label"]:
            columns["extras"] = Column.of(list(map(ExtraFields.of, messages)))
        return cls.of_columns(backfill, **columns)

    @classmethod
    def of_columns(cls, backfill: Bools, **columns: Column[Any]) -> Self:
        """Take some fields as columns. Every other field is left out of all rows."""
        for field in ABSENT.keys() - columns.keys():
            columns[field] = Column.full(ABSENT[field], len(backfill))
        return cls(**columns, backfill=backfill)

    @property
    def sides(self) -> Sides:
        """The fields that a label about two items has in place of `item`."""
        return Sides(self.left, self.right, self.prompt)

    def __len__(self) -> int:
        return len(self.backfill)


def label_column(labels: list[Any]) -> Column[Any]:
    """Encode labels. Booleans become text first, or a dictionary would take `True` for 1."""
    if not {bool, list, dict}.isdisjoint(map(type, labels)):
        labels = list(map(_hashable, labels))
    return Column.of(labels)


def _hashable(label: Any) -> Any:
    if type(label) is dict:
        return from_probabilities(label)
    if type(label) is list:
        if dict in map(type, label):
            return from_marks(label)
        return (Tag.OPTIONS, *label) if str in map(type, label) else tuple(label)
    return str(label).lower() if type(label) is bool else label


@dataclass(frozen=True, slots=True)
class Checked:
    """The outcome of `check`, for all rows; `problems` holds the reason for each row that is refused."""

    kind: NDArray[np.uint8]
    context: Column[str]
    item: Column[str]
    annotator: Column[str]
    label: Column[Value]
    samples: Samples
    id: Column[str]
    id_scope: Column[str]  # as it was given; see `scopes`
    time: NDArray[np.int64]
    backfill: Bools
    variant: NDArray[np.uint8]
    problems: dict[int, str]
    wrong_type: set[int]  # the rows among those whose label is of another type than its context's

    @property
    def has_composites(self) -> bool:
        """Whether any row is about two items."""
        return MARK in "".join(self.item.values)

    @property
    def is_vote(self) -> Bools:
        """Which rows are labels or skips that were not refused, and not predictions."""
        is_vote = _are_votes(self.kind, self.label)
        is_vote[list(self.problems)] = False
        return is_vote

    def scopes(self) -> Column[str]:
        """Return the scope of each row's id: the one given, or else its context's."""
        has_id = named(self.id)
        if not has_id.any():
            return self.id
        return only(has_id, where(named(self.id_scope), self.id_scope, self.context.map(scope_of_context)), "")

    def stamp(self, *, received: NDArray[np.int64] | int, position: NDArray[np.int64], now: ArrayLike) -> Events:
        """Return the rows that were not refused, with their versions."""
        events = Events.stamp(
            kind=self.kind,
            context=only(self.kind != Kind.RETRACT_ID, self.context, ""),
            item=self.item,
            annotator=self.annotator,
            label=self.label,
            id=self.id,
            time=self.time,
            backfill=self.backfill,
            received=received,
            position=position,
            now=now,
            variant=self.variant,
            sample=self.samples.stored(),
            id_scope=self.scopes(),
        )
        if not self.problems:
            return events
        return events.take(np.delete(np.arange(len(events)), list(self.problems)))


def check(
    rows: Unchecked, settings: ModelSettings, default_context: Column[str], *, takes_lists: bool = False
) -> Checked:
    """Check every row. An event about an item that names no context takes its row of `default_context`.

    A caller that `takes_lists` of options must pass the events through `options.spread`. Declarations among the
    rows apply to all the others.
    """
    problems = Problems()
    op = rows.op.numbers(lambda name: OPS.get(name, -1))
    problems.add(op < 0, f"`op` is not one of {', '.join(OPS)}")
    context, item, annotator, ids, id_scope = (
        problems.names(f, getattr(rows, f)) for f in ("context", "item", "annotator", "id", "id_scope")
    )
    sample = problems.read("sample", rows.sample, read_sample, None)
    has_annotator, has_id = named(annotator), named(ids)
    has_sample = sample.mask(lambda name: name is not None)

    retracts = op == Kind.RETRACT_LABEL
    kind = np.maximum(op, 0).astype(np.uint8)
    kind[retracts & ~has_annotator & ~has_sample] = Kind.RETRACT_ITEM
    kind[retracts & has_id] = Kind.RETRACT_ID
    answers = (op == Kind.LABEL) | (op == Kind.GOLD)
    about_annotator = (op == Kind.EXCLUDE) | (op == Kind.INCLUDE)
    describes, declares = op == Kind.ITEM, op == Kind.DECLARE
    about_item = answers | describes | (retracts & ~has_id)
    needs_annotator = about_annotator | (op == Kind.LABEL) | (kind == Kind.RETRACT_LABEL)

    if (unnamed := (about_item | declares) & ~named(context)).any():
        context = where(unnamed, problems.names("context", default_context, unnamed), context)
    declared, settings = declarations.check(declares, context, rows.extras, settings, problems)
    keyed = Keyed(item, only(answers, rows.label, None), is_swapped=np.zeros(len(rows), bool))
    for folder, keys in labeltypes.all_keys().items() if settings.may_have_sides else ():
        is_own = np.array([settings.for_context(name).traits.folder == folder for name in context.values])
        keyed = keys.key(about_item & ~describes & is_own[context.codes], op, rows.sides, keyed, problems)
    item, label, is_swapped = keyed
    if (lacks_item := about_item & ~named(item)).any():
        problems.add(lacks_item & rows.sides.given(), "`item` is missing; `left` and `right` need --type pairwise")
    problems.add(answers & lacks_item, "`item` is missing or blank")
    problems.add(lacks_item, "a retraction needs an `id`, or an `item` with or without an `annotator`")
    problems.add(needs_annotator & ~has_annotator, "`annotator` is missing or blank")
    if (whole_item := kind == Kind.RETRACT_ITEM).any():
        blank = rows.annotator.mask(lambda value: value is not None)
        problems.add(whole_item & blank, "`annotator` is blank; leave it out to retract the whole item")

    if "predict" in rows.op.values:
        predicts = rows.op.mask(lambda name: name == "predict")
        kind[predicts & label.mask(lambda value: value is None or value == "")] = Kind.RETRACT_LABEL
        label = _predictions(label, predicts, problems)
    if "gold" in rows.op.values:
        is_soft = label.mask(has_probabilities)
        problems.add((op == Kind.GOLD) & is_soft, "`label` has probabilities, but gold is one known answer")

    problems.add(unnamed & ~named(context), "`context` is missing or blank")
    times = problems.read("time", rows.time, read_time, NO_TIME)
    time = np.array(times.values, np.int64)[times.codes]
    label = _labels(label, context, settings, problems, takes_lists)
    label = where(declares, declared, label) if declares.any() else label
    if describes.any():
        label = where(describes, extras.descriptions(describes, rows.extras, problems), label)
    if (excludes := op == Kind.EXCLUDE).any():
        label = where(excludes, extras.exclusion_times(excludes, rows.extras, problems), label)
    variant = _variants(kind, _votes_under("first", kind, context, label, settings), has_sample, rows.extras)
    is_of_one_sample = (kind == Kind.LABEL) | (variant == Variant.ONE_SAMPLE)
    keeps_all = _votes_under("all", kind, context, label, settings)
    return Checked(
        kind=kind,
        context=context,
        item=only(about_item, item, ""),
        annotator=only(needs_annotator, annotator, ""),
        label=label,
        samples=Samples.of(only(is_of_one_sample, sample, None), is_swapped & is_of_one_sample, keeps_all, ids, time),
        id=only(answers | retracts, ids, ""),
        id_scope=id_scope,
        time=time,
        backfill=rows.backfill,
        variant=variant,
        problems=dict(sorted(problems.reasons.items())),
        wrong_type=problems.wrong_type,
    )


def _variants(kind: Array, keeps_first: Bools, has_sample: Bools, given: Column[ExtraFields]) -> Array:
    variants = np.zeros(len(kind), np.uint8)
    if (is_gold := kind == Kind.GOLD).any():
        variants[is_gold & given.mask(attrgetter("sampled"))] = Variant.SAMPLED
    variants[keeps_first] = Variant.FIRST
    variants[(kind == Kind.RETRACT_LABEL) & has_sample] = Variant.ONE_SAMPLE
    return variants


def _votes_under(
    repeats: str, kind: Array, contexts: Column[str], labels: Column[Value], settings: ModelSettings
) -> Bools:
    """Tell which rows are labels or skips in contexts that have this value for `repeats`."""
    if not settings.may_have_repeats(repeats):
        return np.zeros(len(kind), bool)
    has_it = contexts.mask(lambda name: settings.for_context(name).repeats == repeats)
    return has_it & _are_votes(kind, labels)


def _are_votes(kind: NDArray[np.uint8], labels: Column[Value]) -> Bools:
    are_votes: Bools = kind == Kind.LABEL
    if tuple in map(type, labels.values):
        are_votes &= labels.mask(lambda value: tag_of(value) != Tag.PREDICTION)
    return are_votes


def is_plainly_valid(message: Label, settings: ModelSettings) -> bool:
    """Tell cheaply that `check` would accept one label, prediction or item. `False` leaves it to `check`."""
    label = _hashable(message.label)
    if message.op == "predict" and has_probabilities(label):
        label = (Tag.PREDICTION, *label[1:])
    elif message.op != "item" and (message.op != "label" or label is UNSET):
        return False
    try:
        names = (message.context, message.item, message.annotator, message.id, message.id_scope)
        context, item, annotator, *_ = map(read_name, names)
        read_sample(message.sample)
        read_time(message.time)
        if settings.is_closed(context):
            return False
        if message.op == "item":
            return bool(context and item) and extras.is_valid_description(ExtraFields.of(message))
        rules = settings.for_context(context)
        if options.is_list(label, rules):
            options.read_list(label, rules)
        elif rules.has_sides:
            return bool(context and annotator) and labeltypes.keys_of(rules).is_plainly_valid(message)
        else:
            labeltypes.read(rules, read_label(label, rules))
    except ValueError:
        return False
    return bool(context and item and annotator)


def _predictions(labels: Column[Any], predicts: Bools, problems: Problems) -> Column[Any]:
    """Tag the labels of some rows as predictions."""
    is_other = labels.mask(lambda value: value not in (None, "") and not has_probabilities(value))
    problems.add(
        predicts & is_other, 'the `label` of a prediction gives probabilities, such as {"cat": 0.8, "dog": 0.2}'
    )
    tagged = labels.map(lambda value: (Tag.PREDICTION, *value[1:]) if has_probabilities(value) else value)
    return where(predicts, tagged, labels)


def _labels(
    labels: Column[Any], contexts: Column[str], settings: ModelSettings, problems: Problems, takes_lists: bool
) -> Column[Value]:
    """Check each label once under each of the context settings that it meets. A blank one becomes `None`."""
    declared = list(map(settings.for_context, contexts.values if settings.varies_by_context else [""]))
    distinct = {id(rules): rules for rules in declared}
    pairs: list[tuple[ContextSettings, Any]]
    if len(distinct) == 1:
        pairs, codes = [(declared[0], label) for label in labels.values], labels.codes
    else:
        groups, width = Column.of(list(map(id, declared))), len(labels.values)
        keys = Column.of_numbers(groups.codes[contexts.codes] * np.int64(width) + labels.codes)
        pairs = [(distinct[groups.values[key // width]], labels.values[key % width]) for key in keys.values]
        codes = keys.codes

    values: list[Value] = [None] * len(pairs)
    reasons, wrong_type = {}, []
    for code, (rules, given) in enumerate(pairs):
        if given is UNSET:
            reasons[code] = "`label` is missing; a skip is a `label` of null"
            continue
        try:
            if takes_lists and options.is_list(given, rules):
                values[code] = options.read_list(given, rules)
                continue
            label = read_label(given, rules)
            values[code] = None if labeltypes.read(rules, label) is None else label
        except ValueError as error:
            reasons[code] = f"`label` {shown(given)} {error}"
            if isinstance(error, WrongTypeError):
                wrong_type.append(code)
    if wrong_type:
        problems.wrong_type = set(np.flatnonzero(np.isin(codes, wrong_type)).tolist()).difference(problems.reasons)
    problems.add_by_code(codes, reasons)
    return Column(values, codes)
