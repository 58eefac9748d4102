"""Reaching a running daemon, over HTTP or through Kafka, for the commands that feed, follow and dump one."""

import argparse
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Protocol

import msgspec

from streamctx.api.client import Client, DaemonError, Receipt
from streamctx.backends.errors import StartupError, UnavailableError
from streamctx.cli import options
from streamctx.cli.console import CommandError, UsageError, say
from streamctx.config.service import Settings
from streamctx.messages import Compacted, Label, Posterior, Tombstone

_REASONS_SHOWN = 5
_COMPACTION_SECONDS = 86_400.0


class Connection(Protocol):
    """A way to a daemon; `name` says where it leads."""

    name: str

    def send(self, batches: Iterable[list[Label]]) -> Receipt:
        """Send labels in order, and return once they are durable."""

    def follow(self, context: str | None, *, from_start: bool) -> Iterator[Posterior | Tombstone]:
        """Yield what is published, for ever."""

    def dump(self, context: str | None) -> Iterator[Posterior]:
        """Yield every item's current posterior."""

    def compact(self) -> Compacted:
        """Drop superseded events from the journal."""


def add_connection(parser: argparse.ArgumentParser) -> None:
    """Add the flags that say where the daemon is."""
    add = options.add_settings(parser, "daemon", ("bootstrap_servers", "prefix", "token"))
    add("--url", help="A daemon's HTTP address. Without it or brokers, the `listen` setting.")
    options.add_config(parser)
    options.add_settings(parser, "Kafka security", options.KAFKA_SECURITY)


@contextmanager
def connect(args: argparse.Namespace, settings: Settings) -> Iterator[Connection]:
    """Choose the way to the daemon, and turn its failures into the command's."""
    if args.url and options.flags_from(args).get("bootstrap_servers"):
        raise UsageError("give --url or --bootstrap-servers, not both")
    try:
        yield _Kafka(settings) if settings.servers and not args.url else _Http(args.url, settings)
    except (DaemonError, StartupError, UnavailableError) as error:
        raise CommandError(str(error)) from None


def report_sending(receipt: Receipt, destination: str) -> None:
    """Say what was sent, and fail if the daemon refused any of it."""
    say(f"sent {receipt.accepted:,} labels to {destination}")
    for reason, count in Counter(rejection.reason for rejection in receipt.rejected).most_common(_REASONS_SHOWN):
        say(f"  {count:,} refused: {reason}")
    if receipt.rejected:
        raise CommandError(f"the daemon refused {len(receipt.rejected):,} labels")


class _Http:
    def __init__(self, url: str | None, settings: Settings) -> None:
        own = settings.listen.replace("0.0.0.0:", "127.0.0.1:").replace("[::]:", "[::1]:")
        self.name = url or f"http://{own}"
        self._token = settings.token
        try:
            self._client = Client(self.name, token=settings.token)
        except ValueError as error:
            raise UsageError(f"--url: {error}") from None

    def send(self, batches: Iterable[list[Label]]) -> Receipt:
        total = Receipt(0, [])
        for batch in batches:
            try:
                receipt = self._client.send(batch)
            except DaemonError as error:
                progress = f"; {total.accepted:,} labels had been accepted, and sending them again is safe"
                raise CommandError(f"{error}{progress if total.accepted else ''}") from None
            total.accepted += receipt.accepted
            total.rejected += receipt.rejected
        return total

    def follow(self, context: str | None, *, from_start: bool) -> Iterator[Posterior | Tombstone]:
        return self._client.subscribe(context=context, from_start=from_start)

    def dump(self, context: str | None) -> Iterator[Posterior]:
        return self._client.posteriors(context=context)

    def compact(self) -> Compacted:
        return Client(self.name, token=self._token, timeout=_COMPACTION_SECONDS).compact()


class _Kafka:
    def __init__(self, settings: Settings) -> None:
        from streamctx.backends.kafka import client

        self.name = f"the {settings.prefix} topics at {settings.bootstrap_servers}"
        self._kafka, self._settings = client, settings

    def send(self, batches: Iterable[list[Label]]) -> Receipt:
        total = Receipt(0, [])

        def encode(batch: list[Label]) -> bytes:
            total.accepted += len(batch)
            return msgspec.json.encode(batch)

        self._kafka.send_messages(self._settings, map(encode, batches))
        return total

    def follow(self, context: str | None, *, from_start: bool) -> Iterator[Posterior | Tombstone]:
        updates = self._kafka.follow_posteriors(self._settings, from_start=from_start)
        return (update for update in updates if context in (None, update.context))

    def dump(self, context: str | None) -> Iterator[Posterior]:
        return (found for found in self._kafka.dump_posteriors(self._settings) if context in (None, found.context))

    def compact(self) -> Compacted:
        return self._kafka.compact_journal(self._settings)
