"""A command's `Connection` through a daemon's topics. Only confirming a change needs the daemon to be running."""

import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import msgspec

from streamctx.api.client import Receipt
from streamctx.backends.errors import StartupError
from streamctx.backends.kafka import client
from streamctx.cli.terminal import CommandError, say
from streamctx.config.model import ContextSettings, ModelSettings, Repeats
from streamctx.config.service import Settings
from streamctx.core.descriptions import Tags
from streamctx.core.messages import (
    AnnotatorCard,
    Compacted,
    ContextCard,
    Label,
    Posterior,
    Status,
    Tombstone,
    is_wanted,
    tombstone_of,
)
from streamctx.engine.fit import outranked
from streamctx.engine.publish.questions import with_question_cards
from streamctx.engine.state.listing import Listing, export
from streamctx.ingest.decode import Decoder
from streamctx.store.declarations import as_json
from streamctx.store.erasures import Subject
from streamctx.store.table import Labels

_CONFIRMATION_SECONDS, _POLL_SECONDS = 60.0, 0.2
_UNSET_SECONDS = 10.0  # the wait for an unset value to change, which it never does if the daemon's file has it too


class OverKafka:
    """Has the methods of `OverHttp` that commands call, with the same meanings."""

    def __init__(self, settings: Settings) -> None:
        self.name = f"the {settings.prefix} topics at {settings.bootstrap_servers}"
        self._settings = settings
        self._replica: _Replica | None = None

    def expect(self, contexts: Collection[str], settings: Settings) -> None:
        """Read the contexts' events from the journal, since a write to a topic gets no receipt from the daemon."""
        with suppress(StartupError):  # such as for a user who may only write
            self._replica = _Replica(client.read_journal(self._settings, contexts), settings)

    def send_all(self, batches: Iterable[list[Label]], declarations: Sequence[Label] = ()) -> Receipt:
        total = Receipt(0, [])

        def encode(batch: list[Label]) -> bytes:
            receipt = self._replica.receipt(batch) if self._replica else Receipt(len(batch), [], outranked=None)
            total.add(receipt, total.accepted)
            return msgspec.json.encode(batch)

        client.send_messages(self._settings, chain(map(msgspec.json.encode, declarations), map(encode, batches)))
        return total

    def subscribe(
        self, *, context: str | None, status: Status | None, from_start: bool
    ) -> Iterator[Posterior | Tombstone]:
        updates = client.follow_posteriors(self._settings, from_start=from_start)
        return _filtered(updates, self._with_options(context), status)

    def posteriors(self, *, context: str | None, status: Status | None, tags: Tags) -> Iterator[Posterior]:
        """Read the topic of posteriors and, to choose among them by `tags`, the journal."""
        contexts = self._with_options(context)
        posteriors = (found for found in client.dump_posteriors(self._settings) if is_wanted(found, contexts, status))
        if not tags:
            return posteriors
        items = Listing(op="item", context=context).all(client.read_journal(self._settings))
        tagged = {(each.context, each.item) for each in items if tags.items() <= (each.tags or {}).items()}
        return (found for found in posteriors if (found.context, found.item) in tagged)

    def _with_options(self, context: str | None) -> list[str] | None:
        if context is None:
            return None
        return _overlaid(self._settings, list(client.dump_contexts(self._settings))).with_options(context)

    def annotators(self, *, context: str | None) -> list[AnnotatorCard]:
        cards = (card for card in client.dump_annotators(self._settings) if card.context == context)
        return sorted(cards, key=lambda card: (-card.trust, card.annotator))

    def export(self, *, context: str | None) -> Iterator[Label]:
        """Read the journal, and add the settings from the daemon's own file, which only the cards show."""
        known, labels = self.settings_of_contexts(), client.read_journal(self._settings)
        for message in export(labels, context):
            is_option = labels.graph.contexts.model_settings.question_of(str(message.context))  # which inherits them
            if message.settings is not None and not is_option and (own := known.get(str(message.context))):
                message.settings = own.given() | message.settings
            yield message

    def settings_of_contexts(self) -> dict[str, ContextSettings]:
        cards = client.dump_contexts(self._settings)
        return {card.context: msgspec.convert(card.settings, ContextSettings) for card in cards if card.settings}

    def repeats_by_pattern(self) -> dict[str, Repeats]:
        """Return nothing, since no topic has the daemon's own settings."""
        return {}

    def context(self, context: str) -> ContextCard | None:
        cards = list(client.dump_contexts(self._settings))
        cards = with_question_cards(cards, _overlaid(self._settings, cards))
        return next((card for card in cards if card.context == context), None)

    def declare(self, context: str, *, closed: bool | None, **fields: Any) -> ContextCard:
        """Change a context, and return its card once that shows the change."""
        message, before = Label(op="context", context=context, settings=fields, closed=closed), self.context(context)
        _check_declaration(message, before)
        self.send_all([], [message])
        sent = time.monotonic()
        while (waited := time.monotonic() - sent) < _CONFIRMATION_SECONDS:
            card = self.context(context)
            waits_for_unset = card and waited <= _UNSET_SECONDS and _has_unset_value(card, before, message)
            if card and _has_change(card, message) and not waits_for_unset:
                return card
            time.sleep(_POLL_SECONDS)
        cause = f"is one running? If so, see the topic {self._settings.prefix}.rejected"
        raise CommandError(f"the change was sent, but no daemon has confirmed it; {cause}")

    def erase(self, subject: Subject, name: str) -> None:
        notice = "the erasure is recorded, and a running daemon carries it out even if this command ends; waiting"
        names = self._with_options(name) if subject == "context" else None
        client.erase(self._settings, subject, names or [name], on_recorded=lambda: say(notice))

    def compact(self) -> Compacted:
        return client.compact_journal(self._settings)


class _Replica:
    """A copy of the daemon's label table, read from the journal, that predicts the daemon's receipts."""

    def __init__(self, labels: Labels, settings: ModelSettings) -> None:
        self._labels, self._decoder = labels, Decoder(settings)
        self._is_empty = not (labels.graph.items.size or labels.ids.size > 1 or labels.exclusions.rulings)

    def receipt(self, batch: list[Label]) -> Receipt:
        """Apply a batch, and return which of its messages lose to existing events. Only the daemon rejects any."""
        if self._is_empty:
            return Receipt(len(batch), [])
        self._decoder.add_messages(batch, source="command", received=time.time_ns() // 1000, offset=0)
        decoded = self._decoder.take_traced()
        self._labels.apply(decoded.events)
        lost = outranked.without_own_corrections(outranked.in_table(self._labels, decoded.events), decoded.events)
        places = decoded.indexes[lost].tolist()
        return Receipt(len(batch), [], len(places), places)


def _filtered(
    updates: Iterable[Posterior | Tombstone], contexts: list[str] | None, status: Status | None
) -> Iterator[Posterior | Tombstone]:
    """Yield the updates that pass the filters, and a tombstone for an item that was yielded and no longer passes."""
    held: set[tuple[str, str]] = set()
    for update in updates:
        key, passes = (update.context, update.item), is_wanted(update, contexts, status)
        if passes or key in held:
            yield update if passes else tombstone_of(update)
        if passes and status and isinstance(update, Posterior):
            held.add(key)
        else:
            held.discard(key)


def _overlaid(settings: ModelSettings, cards: list[ContextCard]) -> ModelSettings:
    """Return settings, overlaid with those that some contexts' cards show."""
    declared = {card.context: as_json(card.settings) for card in cards if card.settings}
    return settings.with_declared(declared, {card.context: 0 for card in cards if card.closed})


def _check_declaration(message: Label, card: ContextCard | None) -> None:
    """Fail here on a declaration that the daemon would only report in its topic of rejections."""
    decoder = Decoder(_overlaid(ModelSettings(), [card] if card else []))
    decoder.add_messages([message], source="command", received=0, offset=0)
    for rejection in decoder.take()[1]:
        raise CommandError(rejection.reason)


def _has_change(card: ContextCard, message: Label) -> bool:
    """Tell whether a card has every value that a declaration sets."""
    wanted = {name: value for name, value in (message.settings or {}).items() if value is not None}
    has_settings = all((card.settings or {}).get(name) == value for name, value in wanted.items())
    return has_settings and message.closed in (None, card.closed)


def _has_unset_value(card: ContextCard, before: ContextCard | None, message: Label) -> bool:
    """Tell whether a card still has a value that a declaration unsets."""
    now, then = card.settings or {}, (before and before.settings) or {}
    unset = (name for name, value in (message.settings or {}).items() if value is None)
    return any(name in now and now[name] == then.get(name) for name in unset)
