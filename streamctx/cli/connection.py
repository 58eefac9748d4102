"""Connect to a daemon, over HTTP or through Kafka."""

import argparse
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from streamctx.api.client import DaemonError, Receipt
from streamctx.cli import options
from streamctx.cli.over_http import OverHttp
from streamctx.cli.terminal import CommandError, UsageError, say
from streamctx.config.model import ContextSettings, Repeats
from streamctx.config.service import Settings
from streamctx.core.messages import AnnotatorCard, Compacted, ContextCard, Label, Posterior, Status, Tombstone
from streamctx.store.erasures import Subject

_REASONS_SHOWN = 5


class Connection(Protocol):
    """What commands can ask of a daemon. `name` describes its address, for messages."""

    name: str

    def expect(self, contexts: Collection[str], settings: Settings) -> None:
        """Prepare to report which labels sent to these contexts lose to existing events. `settings` reads them."""

    def send(self, batches: Iterable[list[Label]], declarations: Sequence[Label] = ()) -> Receipt:
        """Send labels in order, after any declarations, and return once they are durable."""

    def follow(
        self, context: str | None, status: Status | None, *, from_start: bool
    ) -> Iterator[Posterior | Tombstone]:
        """Yield posteriors and tombstones as they are published, without end."""

    def dump(self, context: str | None, status: Status | None) -> Iterator[Posterior]:
        """Yield the current posterior of every item that passes the filters."""

    def annotators(self, context: str | None) -> Iterator[AnnotatorCard]:
        """Yield the scorecards of one context, or the overall ones, the most trusted first."""

    def export(self, context: str | None) -> Iterator[Label]:
        """Yield the input messages that would rebuild the daemon's state elsewhere."""

    def settings_of_contexts(self) -> dict[str, ContextSettings]:
        """Return the settings of each context, or none if the daemon will not show them."""

    def repeats_by_pattern(self) -> dict[str, Repeats]:
        """Return the daemon's own `repeats` for each pattern of contexts, which also covers new contexts."""

    def context(self, context: str) -> ContextCard | None:
        """Return a context's card."""

    def declare(self, context: str, fields: dict[str, Any], *, closed: bool | None) -> ContextCard:
        """Change a context, and return its card once that shows the change."""

    def erase(self, subject: Subject, name: str) -> int | None:
        """Erase an annotator or a context, and return how many labels it had, if that is known."""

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
    """Yield the connection that the flags and settings ask for. A refusal by the daemon fails the command."""
    if args.url and options.flags_from(args).get("bootstrap_servers"):
        raise UsageError("give --url or --bootstrap-servers, not both")
    try:
        if settings.servers and not args.url:
            from streamctx.cli.over_kafka import OverKafka  # slow to import

            yield OverKafka(settings)
        else:
            yield OverHttp(args.url, settings)
    except DaemonError as error:
        raise CommandError(str(error)) from None


def report_sending(receipt: Receipt, destination: str, what: str = "labels") -> None:
    """Print what was sent, and fail if the daemon refused any of it."""
    say(f"sent {receipt.accepted:,} {what} to {destination}")
    for reason, count in Counter(rejection.reason for rejection in receipt.rejected).most_common(_REASONS_SHOWN):
        say(f"  {count:,} refused: {reason}")
    if receipt.rejected:
        raise CommandError(f"the daemon refused {len(receipt.rejected):,} {what}")


def report_erasure(subject: str, n_labels: int | None) -> None:
    """Print what was erased."""
    say(f"erased {subject}" if n_labels is None else f"erased {subject}, with {n_labels:,} labels")
    if n_labels == 0:
        say("no label stood under that name; names are case-sensitive")
