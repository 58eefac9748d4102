"""What has been declared of each context while running. For each field, the highest event wins."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamctx.config.model import ContextSettings
from streamctx.core.columns.arrays import NO_ROWS, Ints
from streamctx.core.events import Column, Events, Kind, Variant
from streamctx.store.contexts import Contexts

CLOSED = "closed"
"""The one field that is not a setting."""

_FIELD_BYTES = 400  # beside its text


class _Field(NamedTuple):
    time: int
    order: int
    text: bytes  # its value, in JSON


def as_json(fields: dict[str, Any]) -> bytes:
    """Return the settings among some fields as canonical JSON, leaving out those that are unset."""
    settings = {name: value for name, value in fields.items() if value is not None and name != CLOSED}
    return msgspec.json.encode(settings, order="sorted")


class Declarations:
    """Keeps the declared fields, and updates the contexts' `model_settings` from them."""

    def __init__(self, contexts: Contexts) -> None:
        self.fields: dict[str, dict[str, _Field]] = {}  # by context's name, since other instances' have no number here
        self.nbytes = 0
        self._contexts = contexts

    def record(self, events: Events) -> Ints:
        """Keep the highest event for each field. Return the contexts held here that are new, or have new settings."""
        if not len(events):
            return NO_ROWS
        changed = set()
        columns = (events.context, events.label, events.time, events.order)
        for context, text, time, order in zip(*(column.tolist() for column in columns), strict=True):
            fields = self.fields.setdefault(context, {})
            for name, value in msgspec.json.decode(text).items():
                field, former = _Field(time, order, msgspec.json.encode(value)), fields.get(name)
                if former is None or field > former:
                    self.nbytes += len(field.text) - (len(former.text) if former else -_FIELD_BYTES)
                    fields[name] = field
                    changed.add(context)
        if changed:
            before = self._contexts.model_settings
            self._update_settings(changed)
            both = (before, self._contexts.model_settings)
            changed = {name for settings in both for context in changed for name in settings.with_options(context)}
        contexts, first_new = self._contexts, self._contexts.size
        contexts.numbers(events.context.take(events.variant != Variant.FOREIGN))
        held = [number for name in changed if (number := contexts.names.number.get(name))]
        return np.union1d(np.array(held, np.intp), np.arange(first_new, contexts.size))

    def forget(self, contexts: Collection[str]) -> Ints:
        """Forget all that was declared of some contexts. Return the contexts held here whose settings that changes."""
        table = self._contexts
        changed = {name for context in contexts for name in table.model_settings.with_options(context)}
        for context in contexts:
            self.nbytes -= sum(len(field.text) + _FIELD_BYTES for field in self.fields.pop(context).values())
            table.model_settings = table.model_settings.with_declaration(context, None, None)
        return table.find(filter(table.has, changed))

    def _update_settings(self, contexts: Iterable[str]) -> None:
        settings = self._contexts.model_settings
        for context in contexts:
            fields = self.fields[context]
            is_closed = CLOSED in fields and msgspec.json.decode(fields[CLOSED].text)
            closing = fields[CLOSED].time if is_closed else None
            settings = settings.with_declaration(context, as_json(_consistent(fields)), closing)
        self._contexts.model_settings = settings

    def events(self, contexts: Iterable[str], variant: Variant = Variant.PLAIN) -> Events:
        """Return an event for each field of some contexts."""
        declared = [context for context in contexts if context in self.fields]
        rows = [
            (context, msgspec.json.encode({name: msgspec.Raw(field.text)}).decode(), field.time, field.order)
            for context in declared
            for name, field in self.fields[context].items()
        ]
        rows += [(context, "{}", 0, 0) for context in declared if not self.fields[context]]
        if not rows:
            return Events.empty()
        names, texts, time, order = zip(*rows, strict=True)
        return Events.of(
            Kind.DECLARE, time, order=order, context=Column.of(names), label=Column.of(texts), variant=variant
        )


def _consistent(fields: dict[str, _Field]) -> dict[str, Any]:
    """Return the values of settings. Two instances can accept a contradiction at once, and the later side then wins."""
    newest_first = sorted(fields.keys() - {CLOSED}, key=lambda name: (fields[name], name), reverse=True)
    values: dict[str, Any] = {}
    for name in newest_first:
        with suppress(msgspec.ValidationError):
            with_it = values | {name: msgspec.json.decode(fields[name].text)}
            msgspec.convert(with_it, ContextSettings)
            values = with_it
    return values
