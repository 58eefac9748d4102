"""Labelled data with known answers: public sets read from a directory, and simulated crowds."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import ceil
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamctx import labeltypes
from streamctx.config.model import ModelSettings
from streamctx.core.columns.arrays import Ints
from streamctx.core.events import Column, Events, Kind, Variant
from streamctx.core.label_types import LABEL_TYPES, LabelType
from streamctx.core.times import NO_TIME
from streamctx.core.values import Value, as_sent, has_probabilities
from streamctx.files import reading as files
from streamctx.files.options import ReadOptions
from streamctx.labeltypes.base.metrics import Key
from streamctx.simulation import Crowd

_TYPES: dict[str, LabelType] = {name: name for name in LABEL_TYPES}


class DataError(Exception):
    """The data that a benchmark needs is missing or unreadable."""


@dataclass(frozen=True)
class Case:
    """What the engine is given, and the gold by which it is scored and which it never sees."""

    name: str
    labels: Events
    gold: Mapping[Key, Value]
    type: LabelType = "categorical"
    classes: tuple[str, ...] = ()

    @cached_property
    def keys(self) -> Column[Key]:
        """Each label's (context, item); the codes number the items."""
        return Column.of(list(zip(self.labels.context.tolist(), self.labels.item.tolist(), strict=True)))

    def settings(self, **given: Any) -> ModelSettings:
        """Return settings that declare the case's type and classes, unless `given` says otherwise."""
        declared: dict[str, Any] = {"type": self.type, "classes": self.classes or None}
        return ModelSettings(**declared | given)

    def take(self, rows: NDArray[Any]) -> Self:
        """Keep some of the labels, and the gold of the items that still have one."""
        labels = self.labels.take(rows)
        kept = set(zip(labels.context.tolist(), labels.item.tolist(), strict=True))
        return replace(self, labels=labels, gold={key: truth for key, truth in self.gold.items() if key in kept})

    def turns(self, rng: np.random.Generator) -> Ints:
        """Put each item's labels in a random order, and return every label's place in it, from 0."""
        item = self.keys.codes
        order = np.lexsort((rng.random(len(item)), item))
        turns = np.empty(len(item), np.int64)
        turns[order] = np.arange(len(item)) - item[order].searchsorted(item[order])
        return turns

    def thinned(self, labels_an_item: int, rng: np.random.Generator) -> Self:
        """Keep a random sample of each item's labels."""
        return self.take(self.turns(rng) < labels_an_item)

    def with_gold_given(self, share: float, rng: np.random.Generator) -> Self:
        """Move a random share of the gold from the scoring to the engine's input."""
        keys = list(self.gold)
        given = [keys[place] for place in rng.permutation(len(keys))[: ceil(share * len(keys))]]
        return self.with_gold_of(given)

    def with_gold_of(self, given: Sequence[Key], *, sampled: bool = False) -> Self:
        """Move some items' gold from the scoring to the engine's input."""
        if not given:
            return self
        context, item = map(Column.of, zip(*given, strict=True))
        answers = Column.of([self.gold[key] for key in given])
        events = label_events(context, item, Column.full("", len(given)), answers, kind=Kind.GOLD)
        if sampled:
            events = replace(events, variant=np.full_like(events.variant, Variant.SAMPLED))
        rest = {key: self.gold[key] for key in self.gold.keys() - set(given)}
        return replace(self, labels=Events.concat([self.labels, events]), gold=dict(sorted(rest.items())))


def label_events(
    context: Column[str], item: Column[str], annotator: Column[str], label: Column[Any], *, kind: Kind = Kind.LABEL
) -> Events:
    """Return columns of valid labels, or of gold, as the engine takes them."""
    rows = len(item.codes)
    return Events.stamp(
        kind=kind,
        context=context,
        item=item,
        annotator=annotator,
        label=label,
        id=Column.full("", rows),
        time=NO_TIME,
        backfill=False,
        received=0,
        position=np.arange(rows),
        now=0,
    )


def simulated(crowd: Crowd) -> Case:
    """Return all the labels of a simulated crowd."""
    classes = tuple(crowd.class_names) if crowd.design.type == "categorical" else ()
    return Case("simulated", crowd.events(crowd.assignments), crowd.gold(), crowd.design.type, classes)


def read_rows(path: Path, *columns: str) -> list[dict[str, str]]:
    """Read a CSV file that must have these columns."""
    if not path.is_file():
        raise DataError(f"{path} is missing; benchmarks/README.md describes the data directory")
    with path.open(newline="", encoding="utf-8-sig") as file:
        reader = csv.DictReader(file)
        if missing := [name for name in columns if name not in (reader.fieldnames or ())]:
            raise DataError(f"{path} has no column {', '.join(missing)}")
        return list(reader)


def load(directory: Path) -> Case:
    """Read a case's labels.csv, gold.csv and any predictions.csv. Its parent's name may be the type of label."""
    kind = _TYPES.get(directory.parent.name, "categorical")
    settings = ModelSettings(type=kind)
    rows = read_rows(directory / "gold.csv", "context", "item", "label")
    read_gold = float if settings.has_sides else partial(labeltypes.read, settings)
    try:
        gold = {(row["context"], row["item"]): read_gold(row["label"]) for row in rows}
        batches = list(files.read(str(directory / "labels.csv"), settings).events())
        if (predictions := directory / "predictions.csv").exists():
            batches += files.read(str(predictions), settings, ReadOptions(predictions=True)).events()
    except ValueError as error:
        raise DataError(f"cannot read {directory}: {error}") from None
    labels = Events.concat(batches)
    case = Case(directory.name, labels, gold, kind, _classes(labels, kind) if settings.has_classes else ())
    if not gold or (gold.keys() - set(case.keys.values) and not settings.has_sides):
        raise DataError(f"{directory / 'gold.csv'} must name at least one item, and only items that have labels")
    return case


def _classes(labels: Events, kind: LabelType) -> tuple[str, ...]:
    names: set[str] = set()
    for label in set(labels.label.tolist()) - {None}:
        names.update(as_sent(label) if has_probabilities(label) else [str(label)])
    return tuple(sorted(names, key=float if kind == "ordinal" else str))


def load_group(directory: Path) -> list[Case]:
    """Read every case in a directory, which need not exist."""
    return [load(path) for path in sorted(directory.glob("*")) if path.is_dir()]
