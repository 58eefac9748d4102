"""A command's `Connection` to a daemon's HTTP address."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

import msgspec

from streamctx.api.client import Client, DaemonError, Receipt
from streamctx.cli.terminal import CommandError, UsageError
from streamctx.config.model import ContextSettings, Repeats
from streamctx.config.service import Settings
from streamctx.core.messages import AnnotatorCard, Compacted, ContextCard, Label, Posterior, Status, Tombstone

if TYPE_CHECKING:
    from streamctx.store.erasures import Subject

_COMPACTION_SECONDS = 86_400.0
_WILL_NOT_TELL = (HTTPStatus.FORBIDDEN, HTTPStatus.METHOD_NOT_ALLOWED, HTTPStatus.NOT_FOUND)
"""To a `label_token`, or from an earlier release."""


class OverHttp:
    """See `Connection`."""

    def __init__(self, url: str | None, settings: Settings) -> None:
        own = settings.listen.replace("0.0.0.0:", "127.0.0.1:").replace("[::]:", "[::1]:")
        self.name = url or f"http://{own}"
        token = settings.token
        try:
            self._client = Client(self.name, token=token)
        except ValueError as error:
            raise UsageError(f"--url: {error}") from None
        self._patient = Client(self.name, token=token, timeout=_COMPACTION_SECONDS)

    def expect(self, contexts: Collection[str], settings: Settings) -> None:
        """Do nothing: the daemon's receipts tell."""

    def send(self, batches: Iterable[list[Label]], declarations: Sequence[Label] = ()) -> Receipt:
        for rejection in self._client.send(declarations).rejected:
            raise CommandError(f"{rejection.reason}; no label was sent")
        total, sent = Receipt(0, []), 0
        for batch in batches:
            try:
                receipt = self._client.send(batch)
            except DaemonError as error:
                progress = f"; {total.accepted:,} labels had been accepted, and sending them again is safe"
                raise CommandError(f"{error}{progress if total.accepted else ''}") from None
            total.add(receipt, sent)
            sent += len(batch)
        return total

    def follow(
        self, context: str | None, status: Status | None, *, from_start: bool
    ) -> Iterator[Posterior | Tombstone]:
        return self._client.subscribe(context=context, status=status, from_start=from_start)

    def dump(self, context: str | None, status: Status | None) -> Iterator[Posterior]:
        return self._client.posteriors(context=context, status=status)

    def annotators(self, context: str | None) -> Iterator[AnnotatorCard]:
        return iter(self._client.annotators(context=context))

    def export(self, context: str | None) -> Iterator[Label]:
        return self._client.export(context=context)

    def settings_of_contexts(self) -> dict[str, ContextSettings]:
        try:
            listed = list(self._client.labels(op="context"))
        except DaemonError as error:
            if error.status not in _WILL_NOT_TELL:
                raise
            return {}
        return {str(each.context): msgspec.convert(each.settings, ContextSettings) for each in listed if each.settings}

    def repeats_by_pattern(self) -> dict[str, Repeats]:
        try:
            own = self._client.settings()
        except DaemonError as error:
            if error.status not in _WILL_NOT_TELL:
                raise
            return {}
        layers = [("*", own.settings), *own.contexts.items()]
        return {pattern: fields["repeats"] for pattern, fields in layers if "repeats" in fields}

    def context(self, context: str) -> ContextCard | None:
        return self._client.context(context)

    def declare(self, context: str, fields: dict[str, Any], *, closed: bool | None) -> ContextCard:
        return self._client.declare(context, closed=closed, **fields)

    def erase(self, subject: "Subject", name: str) -> int | None:
        return self._patient.erase_annotator(name) if subject == "annotator" else self._patient.delete_context(name)

    def compact(self) -> Compacted:
        return self._patient.compact()
