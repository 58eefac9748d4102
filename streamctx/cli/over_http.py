"""A command's `Connection` to a daemon's HTTP address."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any

import msgspec

from streamctx.api.client import Client, DaemonError, Receipt
from streamctx.cli.terminal import CommandError, UsageError
from streamctx.config.model import ContextSettings, Repeats
from streamctx.config.service import Settings
from streamctx.core.messages import AnnotatorCard, Compacted, ContextCard, Label, Posterior, Status, Tombstone
from streamctx.store.erasures import Subject

_COMPACTION_SECONDS = 86_400.0


class OverHttp:
    """Implements `Connection` with a `Client`."""

    def __init__(self, url: str | None, settings: Settings) -> None:
        own = settings.listen.replace("0.0.0.0:", "127.0.0.1:").replace("[::]:", "[::1]:")
        self.name = url or f"http://{own}"
        try:
            self._client = Client(self.name, token=settings.token)
        except ValueError as error:
            raise UsageError(f"--url: {error}") from None
        self._patient = Client(self.name, token=settings.token, timeout=_COMPACTION_SECONDS)

    def expect(self, contexts: Collection[str], settings: Settings) -> None:
        """Do nothing, since the daemon's receipts say which labels lost."""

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
        with _unless_forbidden():
            declared = (each for each in self._client.labels(op="context") if each.settings)
            return {str(each.context): msgspec.convert(each.settings, ContextSettings) for each in declared}
        return {}

    def repeats_by_pattern(self) -> dict[str, Repeats]:
        with _unless_forbidden():
            own = self._client.settings()
            layers = [("*", own.settings), *own.contexts.items()]
            return {pattern: fields["repeats"] for pattern, fields in layers if "repeats" in fields}
        return {}

    def context(self, context: str) -> ContextCard | None:
        return self._client.context(context)

    def declare(self, context: str, fields: dict[str, Any], *, closed: bool | None) -> ContextCard:
        return self._client.declare(context, closed=closed, **fields)

    def erase(self, subject: Subject, name: str) -> int | None:
        return self._patient.erase_annotator(name) if subject == "annotator" else self._patient.delete_context(name)

    def compact(self) -> Compacted:
        return self._patient.compact()


@contextmanager
def _unless_forbidden() -> Iterator[None]:
    """Ignore the daemon's refusal of a read, which is its answer to a `label_token`."""
    try:
        yield
    except DaemonError as error:
        if error.status != HTTPStatus.FORBIDDEN:
            raise
