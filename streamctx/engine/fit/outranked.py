"""Find the accepted events that have no effect, because an event that outranks them contradicts them."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from streamctx import labeltypes
from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.core.columns.arrays import Bools, Ints, mixed, pack
from streamctx.core.columns.grouping import distinct, is_among
from streamctx.core.events import Events, Kind, Variant
from streamctx.core.values import Value, class_key
from streamctx.store.graph import GOLD, Graph
from streamctx.store.table import Labels

_ABOUT_ANSWERS = (Kind.LABEL, Kind.GOLD, Kind.RETRACT_LABEL)


def in_table(labels: Labels, events: Events) -> Bools:
    """Tell which events a table contradicts, once it has applied them. A repeat of what stands is not outranked."""
    graph, kind = labels.graph, events.kind
    context = events.context.numbers(lambda name: graph.contexts.names.number.get(name, graph.contexts.size))
    annotator = events.annotator.numbers(lambda name: graph.annotators.names.number.get(name, graph.annotators.size))
    item = graph.items.find(context, events.item.tolist())
    lost = np.zeros(len(events), bool)

    pair = graph.pairs.find(context, np.where(kind == Kind.GOLD, GOLD, annotator))
    at = np.flatnonzero(np.isin(kind, _ABOUT_ANSWERS) & (item >= 0))
    rows = labels.of_item.members(distinct(item[at]))
    rows = rows[labels.is_current(rows)]
    sample = events.sample.numbers(lambda name: graph.samples.number.get(name, -1))
    of_rows = mixed(*(column[rows] for column in (labels.item, labels.pair, labels.sample, labels.time, labels.order)))
    at = at[~is_among(mixed(item, pair, sample, events.time, events.order)[at], of_rows)]  # most hold their own row
    if len(at):
        lost[at] = _answers_lose(labels, rows, events.take(at), item[at], pair[at])
    for place in np.flatnonzero((kind == Kind.RETRACT_ITEM) & (item >= 0)).tolist():
        rows = labels.rows_involving(item[[place]])
        lost[place] = _has_answer(labels.with_values(rows[labels.is_current(rows)]).values.values)
    if len(at := np.flatnonzero((kind == Kind.ITEM) & (item >= 0))):
        lost[at] = labels.descriptions.contradict(item[at], events.label.take(at))
    if len(at := np.flatnonzero((kind == Kind.EXCLUDE) | (kind == Kind.INCLUDE))):
        latest = map(labels.exclusions.ruling_on, events.context.take(at).tolist(), events.annotator.take(at).tolist())
        lost[at] = np.array([ruling.excludes for ruling in latest]) != (kind[at] == Kind.EXCLUDE)
    return lost


def _answers_lose(labels: Labels, rows: Ints, events: Events, item: Ints, pair: Ints) -> Bools:
    """Tell which labels, skips, gold and retractions are contradicted by a current row of their item and pair."""
    rows = rows[is_among(pack(labels.item[rows], labels.pair[rows]), pack(item, pair))]
    keys = zip(
        pack(labels.item[rows], labels.pair[rows]).tolist(), labels.graph.samples.at(labels.sample[rows]), strict=True
    )
    current: dict[int, dict[str, Value]] = {}  # by item and pair, and then by sample
    for (key, sample), value in zip(keys, labels.with_values(rows).values.tolist(), strict=True):
        current.setdefault(key, {})[sample] = value

    takes_all = (events.kind == Kind.RETRACT_LABEL) & (events.variant != Variant.ONE_SAMPLE)
    lost = np.zeros(len(events), bool)
    columns = (pack(item, pair), events.sample, events.label, takes_all, labels.graph.items.context[item])
    for place, (key, sample, value, is_about_all, context) in enumerate(
        zip(*(c.tolist() for c in columns), strict=True)
    ):
        samples = current.get(key, {})
        if is_about_all:
            lost[place] = _has_answer(samples.values())
        elif value != (standing := samples.get(sample)):
            settings = labels.graph.contexts.settings(context)
            lost[place] = _meaning(value, settings) != _meaning(standing, settings)
    return lost


def _has_answer(values: Iterable[Value]) -> bool:
    return any(value is not None for value in values)


def _meaning(value: Value, settings: ContextSettings) -> object:
    """Return what the spellings of one answer, such as `1` and `"1.0"`, have in common."""
    with suppress(ValueError):
        reading = labeltypes.read(settings, value)
        return class_key(reading) if settings.has_open_classes and isinstance(reading, str) else reading
    return value


def outranked_within(events: Events) -> Bools:
    """Tell which events are outranked by others in the same batch."""
    labels = Labels(Graph(ModelSettings(), partitions=1))
    labels.apply(events)
    return in_table(labels, events)


def without_own_corrections(lost: Bools, events: Events) -> Bools:
    """Unmark the events that a later one of the same batch corrects or takes back, as their sender meant it to."""
    if not lost.any():
        return lost
    in_turn = replace(
        events,
        time=np.maximum.accumulate(events.time),
        order=np.arange(len(events)),
        variant=np.where(events.variant == Variant.FIRST, Variant.PLAIN, events.variant).astype(np.uint8),
    )
    return lost & ~outranked_within(in_turn)
