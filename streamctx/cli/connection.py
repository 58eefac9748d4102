"""Connect to a daemon, over HTTP or through Kafka."""

import argparse
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from typing import TYPE_CHECKING, TypeAlias

import msgspec

from streamctx.api.client import Client, DaemonError, Receipt
from streamctx.cli import options
from streamctx.cli.terminal import CommandError, UsageError, say
from streamctx.config.differences import Contrast
from streamctx.config.model import ContextSettings, Repeats
from streamctx.config.service import Settings
from streamctx.core.messages import Compacted, Difference, Label, RatesByTag
from streamctx.store.erasures import Subject

if TYPE_CHECKING:
    from streamctx.cli.over_kafka import OverKafka

Connection: TypeAlias = "OverHttp | OverKafka"

_REASONS_SHOWN = 5
_COMPACTION_SECONDS = 86_400.0


class OverHttp(Client):
    """A `Client` with the methods that commands need besides. `name` describes the daemon's address, for messages."""

    def __init__(self, url: str | None, settings: Settings) -> None:
        own = settings.listen.replace("0.0.0.0:", "127.0.0.1:").replace("[::]:", "[::1]:")
        self.name = url or f"http://{own}"
        try:
            super().__init__(self.name, token=settings.token)
        except ValueError as error:
            raise UsageError(f"--url: {error}") from None
        self._patient = Client(self.name, token=settings.token, timeout=_COMPACTION_SECONDS)

    def expect(self, contexts: Collection[str], settings: Settings) -> None:
        """Do nothing, since the daemon's receipts say which labels sent to these contexts lose to existing events."""

    def send_all(self, batches: Iterable[list[Label]], declarations: Sequence[Label] = ()) -> Receipt:
        """Send labels in order, after any declarations, and return once they are durable."""
        for rejection in self.send(declarations).rejected:
            raise CommandError(f"{rejection.reason}; no label was sent")
        total, sent = Receipt(0, []), 0
        for batch in batches:
            try:
                receipt = self.send(batch)
            except DaemonError as error:
                progress = f"; {total.accepted:,} labels had been accepted, and sending them again is safe"
                raise CommandError(f"{error}{progress if total.accepted else ''}") from None
            total.add(receipt, sent)
            sent += len(batch)
        return total

    def settings_of_contexts(self) -> dict[str, ContextSettings]:
        """Return the settings of each context, or none if the daemon will not show them."""
        with _unless_forbidden():
            declared = (each for each in self.labels(op="context") if each.settings)
            return {str(each.context): msgspec.convert(each.settings, ContextSettings) for each in declared}
        return {}

    def repeats_by_pattern(self) -> dict[str, Repeats]:
        """Return the daemon's own `repeats` for each pattern of contexts, which also covers new contexts."""
        with _unless_forbidden():
            own = self.settings()
            layers = [("*", own.settings), *own.contexts.items()]
            return {pattern: fields["repeats"] for pattern, fields in layers if "repeats" in fields}
        return {}

    def rates_by_tag(self, context: str, by: str) -> RatesByTag:
        return self._call("/v1/rates", RatesByTag, {"context": context, "by": by})

    def difference_of(self, context: str, contrast: Contrast) -> Difference:
        by, pair_by = contrast.by, contrast.pair_by
        return self.difference(contrast.label, by=by, a=contrast.a, b=contrast.b, pair_by=pair_by, context=context)

    def erase(self, subject: Subject, name: str) -> int | None:
        """Erase an annotator or a context, and return how many labels it had, if that is known."""
        return self._patient.erase_annotator(name) if subject == "annotator" else self._patient.delete_context(name)

    def compact(self) -> Compacted:
        return self._patient.compact()


@contextmanager
def _unless_forbidden() -> Iterator[None]:
    """Ignore the daemon's refusal of a read, which is its answer to a lesser token."""
    try:
        yield
    except DaemonError as error:
        if error.status != HTTPStatus.FORBIDDEN:
            raise


def add_connection(parser: argparse.ArgumentParser) -> None:
    """Add the flags that say where the daemon is."""
    add = options.add_settings(parser, "daemon", ("bootstrap_servers", "prefix", "token"))
    add("--url", help="A daemon's HTTP address. Without it or brokers, the `listen` setting.")
    options.add_config(parser)
    options.add_settings(parser, "Kafka security", options.KAFKA_SECURITY)


@contextmanager
def connect(args: argparse.Namespace, settings: Settings | None = None) -> Iterator[Connection]:
    """Yield the connection that the flags and settings ask for. A refusal by the daemon fails the command."""
    settings = settings or options.settings_from(args, Settings)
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


@contextmanager
def connect_over_http(args: argparse.Namespace) -> Iterator[OverHttp]:
    """Yield a connection for what only a running daemon can do, whatever brokers the settings name."""
    if options.flags_from(args).get("bootstrap_servers"):
        raise UsageError("this needs a running daemon; give its --url in place of --bootstrap-servers")
    try:
        yield OverHttp(args.url, options.settings_from(args, Settings))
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
