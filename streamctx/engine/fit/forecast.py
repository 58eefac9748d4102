"""Forecast the memory that a batch of labels would need, context by context, before anything is stored."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.core.columns.arrays import Floats, Ints, get
from streamctx.core.columns.grouping import numbered, unique_pairs
from streamctx.core.columns.index import Names
from streamctx.core.events import Events
from streamctx.core.values import Value
from streamctx.engine.fit.fit import Fit
from streamctx.engine.fit.memory import HEADROOM
from streamctx.engine.fit.readings import Outcome, read_value
from streamctx.inference.protocols import Footprint
from streamctx.store.graph import NO_CONTEXT
from streamctx.store.values import size_of, words_in

_TABLES = np.array(Footprint(context=1000, item=100, pair=250, label=150))[:, None]  # bytes, beside a model's
_CHARACTER = 8  # the most bytes that a character of a name can cost
_PAIRS = Footprint._fields.index("pair")
_NO_TERM = object()


class Demand(NamedTuple):
    """What a batch of labels brings to each of its contexts, if every item and annotator is new there."""

    labels: Events
    contexts: list[str]
    settings: list[ContextSettings]
    place: Ints  # of each label's context
    terms: list[dict[Hashable, int]]
    sizes: Floats  # what a `Footprint` is multiplied by
    text: Floats  # the bytes of names and values

    def growth(self, footprints: Floats) -> Floats:
        """Return the further memory that each context would need, if it has a model already and keeps its shape."""
        growth: Floats = HEADROOM * (((footprints + _TABLES) * self.sizes).sum(axis=0) + self.text)
        return growth


def demand_of(labels: Events, settings: ModelSettings) -> Demand:
    """Count labels and gold by context. This needs no engine."""
    codes, place = numbered(labels.context.codes)
    contexts = [labels.context.values[code] for code in codes.tolist()]
    items, pairs = (np.bincount(unique_pairs(place, names.codes)[0]) for names in (labels.item, labels.annotator))
    words = np.bincount(place, labels.label.numbers(words_in))
    sizes = np.array([np.zeros(len(contexts)), items, pairs, np.bincount(place), words])
    text = labels.label.numbers(size_of) + _CHARACTER * (labels.item.numbers(len) + labels.annotator.numbers(len))
    own = list(map(settings.for_context, contexts))
    text_bytes = np.bincount(place, text).astype(float)
    return Demand(labels, contexts, own, place, _terms(labels, place, own), sizes, text_bytes)


def _terms(labels: Events, place: Ints, settings: list[ContextSettings]) -> list[dict[Hashable, int]]:
    """Count the labels of each context by term, reading each value once for each profile of settings."""
    first_alike: dict[int, int] = {}
    profile = np.array([first_alike.setdefault(id(own), at) for at, own in enumerate(settings)])
    profiles, codes, value = unique_pairs(profile.take(place), labels.label.codes)
    values = map(labels.label.values.__getitem__, codes.tolist())
    names = Names[Hashable]()
    term = names.numbers(list(map(_term, map(settings.__getitem__, profiles.tolist()), values)))
    contexts, terms, cell = unique_pairs(place, term.take(value))
    counts: list[dict[Hashable, int]] = [{} for _ in settings]
    for context, name, count in zip(contexts.tolist(), names.at(terms), np.bincount(cell).tolist(), strict=True):
        if name is not _NO_TERM:
            counts[context][name] = count
    return counts


def _term(settings: ContextSettings, value: Value) -> Hashable:
    outcome, _, term = read_value(settings, value)
    return term if outcome >= Outcome.READABLE else _NO_TERM


def forecast(fit: Fit, demand: Demand, known: Sequence[Floats | None]) -> tuple[Floats, Floats]:
    """Return each context's footprint after a batch, unless that is `known`, and how much more it would need."""
    assert fit.memory is not None
    contexts = fit.graph.contexts.find(demand.contexts)
    held = get(fit.memory.contexts.footprint, contexts)
    footprints = held.copy()
    for at, (context, terms) in enumerate(zip(contexts.tolist(), demand.terms, strict=True)):
        if (footprint := known[at]) is not None:
            footprints[:, at] = np.maximum(footprint, held[:, at])
        elif terms:
            settings = demand.settings[at]
            is_as_held = settings.for_fit() == fit.graph.contexts.settings(context).for_fit()
            domain = fit.domains.domain_with(context if is_as_held else NO_CONTEXT, settings, terms)
            footprints[:, at] = fit.footprint(settings, domain)
    sizes = demand.sizes.copy()
    standing = fit.contexts.standing.take(contexts)
    sizes[0] = standing == 0
    sizes[_PAIRS] -= _known_pairs(fit, demand, contexts)
    reshaping = (np.maximum(footprints - held, 0) * fit.memory.sizes(contexts, standing)).sum(axis=0)
    return footprints, demand._replace(sizes=sizes).growth(footprints) + HEADROOM * reshaping


def _known_pairs(fit: Fit, demand: Demand, contexts: Ints) -> Ints:
    """Count the annotators of a batch who already have labels in each context."""
    assert fit.memory is not None
    place, annotator, _ = unique_pairs(demand.place, demand.labels.annotator.numbers(fit.annotator_number))
    pairs = fit.graph.pairs.find(contexts.take(place), annotator)
    place, pairs = place[pairs >= 0], pairs[pairs >= 0]
    return np.bincount(place[fit.memory.has_labels.marked.take(pairs)], minlength=len(contexts))
