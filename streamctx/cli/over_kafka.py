"""A command's `Connection` through a daemon's topics. It needs no daemon to be running, but to confirm a change."""

import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import msgspec

from streamctx.api.client import Receipt
from streamctx.backends.kafka import client
from streamctx.cli.console import CommandError, say
from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.config.service import Settings
from streamctx.formats.listing import export
from streamctx.ingest.decode import Decoder
from streamctx.labels.declarations import as_json
from streamctx.labels.erasures import Subject
from streamctx.messages import AnnotatorCard, Compacted, ContextCard, Label, Posterior, Status, Tombstone, is_wanted

_CONFIRMATION_SECONDS, _POLL_SECONDS = 60.0, 0.2

_UNSET_SECONDS = 10.0
"""How long to wait for an unset value to change. It never does if the daemon's file has the same one."""


class OverKafka:
    """See `Connection`."""

    def __init__(self, settings: Settings) -> None:
        self.name = f"the {settings.prefix} topics at {settings.bootstrap_servers}"
        self._settings = settings

    def send(self, batches: Iterable[list[Label]], declarations: Sequence[Label] = ()) -> Receipt:
        total = Receipt(0, [])

        def encode(batch: list[Label]) -> bytes:
            total.accepted += len(batch)
            return msgspec.json.encode(batch)

        client.send_messages(self._settings, chain(map(msgspec.json.encode, declarations), map(encode, batches)))
        return total

    def follow(
        self, context: str | None, status: Status | None, *, from_start: bool
    ) -> Iterator[Posterior | Tombstone]:
        updates = client.follow_posteriors(self._settings, from_start=from_start)
        return (update for update in updates if is_wanted(update, context, status))

    def dump(self, context: str | None, status: Status | None) -> Iterator[Posterior]:
        return (found for found in client.dump_posteriors(self._settings) if is_wanted(found, context, status))

    def annotators(self, context: str | None) -> Iterator[AnnotatorCard]:
        cards = (card for card in client.dump_annotators(self._settings) if card.context == context)
        return iter(sorted(cards, key=lambda card: (-card.trust, card.annotator)))

    def export(self, context: str | None) -> Iterator[Label]:
        """Read the journal. Only the cards tell of the settings in the daemon's own file."""
        known = self.settings_of_contexts()
        for message in export(client.read_journal(self._settings), context):
            if message.settings is not None and (own := known.get(str(message.context))):
                message.settings = own.given() | message.settings
            yield message

    def settings_of_contexts(self) -> dict[str, ContextSettings]:
        cards = client.dump_contexts(self._settings)
        return {card.context: msgspec.convert(card.settings, ContextSettings) for card in cards if card.settings}

    def context(self, context: str) -> ContextCard | None:
        return next((card for card in client.dump_contexts(self._settings) if card.context == context), None)

    def declare(self, context: str, fields: dict[str, Any], *, closed: bool | None) -> ContextCard:
        message, before = Label(op="context", context=context, settings=fields, closed=closed), self.context(context)
        _check(message, before)
        self.send([], [message])
        sent = time.monotonic()
        while (waited := time.monotonic() - sent) < _CONFIRMATION_SECONDS:
            card = self.context(context)
            if card and _shows(card, message) and (waited > _UNSET_SECONDS or not _keeps(card, before, message)):
                return card
            time.sleep(_POLL_SECONDS)
        cause = f"is one running? If so, see the topic {self._settings.prefix}.rejected"
        raise CommandError(f"the change was sent, but no daemon has confirmed it; {cause}")

    def erase(self, subject: Subject, name: str) -> None:
        told = "the erasure is recorded, and a running daemon carries it out even if this command ends; waiting"
        client.erase(self._settings, subject, name, on_recorded=lambda: say(told))

    def compact(self) -> Compacted:
        return client.compact_journal(self._settings)


def _check(message: Label, card: ContextCard | None) -> None:
    """Fail here on a declaration that the daemon would only report in its topic of rejections."""
    settings = ModelSettings()
    if card is not None:
        closed = {card.context: 0} if card.closed else {}
        settings = settings.with_declared({card.context: as_json(card.settings or {})}, closed)
    decoder = Decoder(settings)
    decoder.add_messages([message], source="command", received=0, offset=0)
    for rejection in decoder.take()[1]:
        raise CommandError(rejection.reason)


def _shows(card: ContextCard, message: Label) -> bool:
    """Tell whether a card has what a declaration sets. What it unsets may have another value, from a file."""
    wanted = {name: value for name, value in (message.settings or {}).items() if value is not None}
    has_settings = all((card.settings or {}).get(name) == value for name, value in wanted.items())
    return has_settings and message.closed in (None, card.closed)


def _keeps(card: ContextCard, before: ContextCard | None, message: Label) -> bool:
    """Tell whether a card still has a value that a declaration unsets."""
    now, then = card.settings or {}, (before and before.settings) or {}
    unset = (name for name, value in (message.settings or {}).items() if value is None)
    return any(name in now and now[name] == then.get(name) for name in unset)
