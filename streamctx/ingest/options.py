"""A question with `options` is a yes/no context for each. Events about the question become events about those."""

from dataclasses import replace

import numpy as np

from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.core.columns.arrays import Array, Bools, Ints
from streamctx.core.events import Column, Events, Kind
from streamctx.core.fields import check_names, shown
from streamctx.core.options import NO, YES, Options, option_context
from streamctx.core.values import Tag, Tagged, Value, spelling, tag_of


def is_list(label: object, settings: ContextSettings) -> bool:
    """Tell whether a label lists options. A list of numbers does so only in a context with `options`."""
    if tag_of(label) == Tag.OPTIONS:
        return True
    return isinstance(label, tuple) and not tag_of(label) and bool(settings.option_names)


def read_list(label: Tagged, settings: ContextSettings) -> Tagged:
    """Return the keys of the options that a list ticks. Raises `ValueError` with the rest of a sentence."""
    if not settings.option_names:
        raise ValueError("is not an array of numbers; for a list of options, declare its context's `options`")
    names = tuple(map(spelling, label[1:] if tag_of(label) else label))
    check_names(names, "options")
    ticked, declared = Options.of(names), settings.option_names
    if unknown := ticked.keys() - declared.keys():
        raise ValueError(f"names {shown(ticked[min(unknown)])}, which is not one of the declared options")
    return Tag.OPTIONS, *sorted(ticked)


def spread_sizes(events: Events, settings: ModelSettings) -> Ints:
    """Return the most events that `spread` makes of each one."""
    if not settings.may_have_options:
        return np.ones(len(events), np.int64)
    options = events.context.numbers(lambda context: len(_open_options(context, settings)))
    sizes: Ints = 1 + options * _is_for_each_option(events)
    return sizes


def _is_for_each_option(events: Events) -> Bools:
    is_list_or_blank = events.label.mask(lambda label: label is None or tag_of(label) == Tag.OPTIONS)
    is_for_each: Bools = is_list_or_blank | (events.kind == Kind.EXCLUDE) | (events.kind == Kind.ITEM)
    return is_for_each


def spread(events: Events, settings: ModelSettings) -> tuple[Events, Array]:
    """Return events with those about questions spread over their options, and the row that each came from.

    A list becomes a yes or a no for each option. A skip, a retraction or an exclusion is repeated for each, and an
    item becomes known in each. An option that has been closed on its own takes nothing.
    """
    source = np.arange(len(events))
    if not settings.may_have_options:
        return events, source
    options = [_open_options(context, settings) for context in events.context.values]
    lists = events.label.mask(lambda label: tag_of(label) == Tag.OPTIONS)
    added = np.array(list(map(len, options)), int).take(events.context.codes) * _is_for_each_option(events)
    if not (added.any() or lists.any()):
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
            labels.append(label if ticked is None else YES if key in ticked else NO)
    source = source.repeat(added + stays)
    return replace(events.take(source), context=Column.of(contexts), label=Column.of(labels)), source


def _open_options(context: str, settings: ModelSettings) -> dict[str, str]:
    """Return a context's options that are not closed. A closing in the same batch is numbered 0, and does not count."""
    options = settings.for_context(context).option_names if context else Options()
    return {key: name for key, name in options.items() if not settings.closed.get(option_context(context, name))}


def _ticked(label: Value) -> set[str | float] | None:
    return set(label[1:]) if isinstance(label, tuple) and tag_of(label) == Tag.OPTIONS else None
