"""A question with `options` is a yes/no context for each. Events about the question become events about those."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.events import Column, Events, Kind
from streamctx.ingest.fields import check_names, shown
from streamctx.values import Tag, Tagged, Value, class_key, spelling, tag_of


class Options(dict[str, str]):
    """The spelling of each option, by its class key."""

    @classmethod
    def of(cls, names: Iterable[str]) -> "Options":
        """Collect options."""
        options = cls()
        options.add(names)
        return options

    def add(self, names: Iterable[str]) -> None:
        """Add options. Of several spellings the least is kept, so that their order does not matter."""
        for name in filter(None, map(spelling, names)):
            self[class_key(name)] = min(name, self.get(class_key(name), name))


def option_context(question: str, option: str) -> str:
    """Name the context of an option."""
    return f"{question}/{option}"


def is_list(label: object, settings: ContextSettings) -> bool:
    """Tell whether a label lists options. One of numbers does so only where there are options."""
    if tag_of(label) == Tag.OPTIONS:
        return True
    return isinstance(label, tuple) and not tag_of(label) and bool(settings.options) and settings.has_classes


def read_list(label: Tagged, settings: ContextSettings) -> Tagged:
    """Return the keys of the options that a list ticks. Raises `ValueError` with the rest of a sentence."""
    if not (settings.options and settings.has_classes):
        raise ValueError("is not an array of numbers; for a list of options, declare its context's `options`")
    names = tuple(map(spelling, label[1:] if tag_of(label) else label))
    check_names(names, "options")
    ticked, declared = Options.of(names), Options.of(settings.options)
    if unknown := ticked.keys() - declared.keys():
        raise ValueError(f"names {shown(ticked[min(unknown)])}, which is not one of the declared options")
    return Tag.OPTIONS, *sorted(ticked)


def spread(events: Events, settings: ModelSettings) -> tuple[Events, NDArray[Any]]:
    """Return events with those about questions spread over their options, and the row that each came from.

    A list becomes a yes or a no for each option. A skip, a retraction or an exclusion is repeated for each, and an
    item becomes known in each.
    """
    source = np.arange(len(events))
    if not any(own.options for own in settings.layers):
        return events, source
    options = [
        Options.of(own.options or () if own.has_classes else ())
        for own in map(settings.for_context, events.context.values)
    ]
    is_question = np.fromiter(map(_is_question, events.context.values, options), bool).take(events.context.codes)
    lists = events.label.numbers(lambda label: tag_of(label) == Tag.OPTIONS).astype(bool)
    is_blank = events.label.numbers(lambda label: label is None).astype(bool)
    is_repeated = is_question & (is_blank | (events.kind == Kind.EXCLUDE) | (events.kind == Kind.ITEM))
    added = np.array(list(map(len, options)), int).take(events.context.codes) * (lists | is_repeated)
    if not added.any():
        return events, source

    contexts: list[str] = []
    labels: list[Value] = []
    stays = ~lists & ~((added > 0) & (events.kind == Kind.ITEM))
    rows = zip(events.context.codes.tolist(), events.label.tolist(), added, stays, strict=True)
    for code, label, is_spread, is_kept in rows:
        question, ticked = events.context.values[code], _ticked(label)
        if is_kept:
            contexts.append(question)
            labels.append(label)
        for key, name in options[code].items() if is_spread else ():
            contexts.append(option_context(question, name))
            labels.append(label if ticked is None else "yes" if key in ticked else "no")
    source = source.repeat(added + stays)
    return replace(events.take(source), context=Column.of(contexts), label=Column.of(labels)), source


def _ticked(label: Value) -> set[str | float] | None:
    return set(label[1:]) if isinstance(label, tuple) and tag_of(label) == Tag.OPTIONS else None


def _is_question(context: str, options: Options) -> bool:
    """An option's own context may match the same settings as its question, but has no options itself."""
    return bool(context) and not context.endswith(tuple(option_context("", name) for name in options.values()))
