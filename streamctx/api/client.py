"""A client for a running daemon, over HTTP."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from functools import partial
from http import HTTPStatus
from itertools import chain, islice
from typing import Any, Literal

import msgspec
import tenacity

from streamctx.core.descriptions import read_tag_value, tag_filters
from streamctx.core.label_issues import LabelIssue
from streamctx.core.limits import DEFAULT_LEASE
from streamctx.core.messages import (
    AnnotatorCard,
    AuditItem,
    Compacted,
    ContextCard,
    Difference,
    Label,
    ListedOp,
    Posterior,
    Rate,
    RatesByTag,
    Status,
    Suggestion,
    Tombstone,
    in_sending_order,
)
from streamctx.core.people import Change, Grant, IssuedToken, Role, Work
from streamctx.service.http import wire
from streamctx.service.http.transport import DaemonError, EventStream, Remote, publications
from streamctx.service.http.wire import Receipt

__all__ = ["Client", "DaemonError", "Receipt", "Subscription"]

_REQUEST_BYTES = 2**20
_PAGE = 5000


class Subscription(Iterator[Posterior | Tombstone], AbstractContextManager["Subscription"]):
    """Posteriors and tombstones as they are published. Iterating raises `DaemonError` if the stream breaks."""

    def __init__(self, stream: EventStream, current: Iterable[Posterior]) -> None:
        self._stream = stream
        self._updates = chain(current, publications(stream))

    def __next__(self) -> Posterior | Tombstone:
        return next(self._updates)

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Hang up. Another thread may call this to end a loop over the subscription."""
        self._stream.close()


class Client:
    """Sends labels to a daemon, and reads what it concludes. Any instance will do, and threads may share a client.

    A daemon that says it is busy or not ready is asked again for `retry_for` seconds. `timeout` bounds the wait
    for one answer. Every failure is a `DaemonError`.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8470",
        *,
        token: str | None = None,
        timeout: float = 60.0,
        retry_for: float = 30.0,
    ) -> None:
        remote = Remote(url, token, timeout)
        self._url = url
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_busy),
            wait=tenacity.wait_exponential(multiplier=0.05, max=1.0),
            stop=tenacity.stop_before_delay(retry_for),
            reraise=True,
        )
        self._call = retrying.wraps(remote.call)
        self._stream = retrying.wraps(remote.stream)

    def __repr__(self) -> str:
        return f"Client({self._url!r})"

    def send(self, labels: Label | Mapping[str, object] | Iterable[Label | Mapping[str, object]]) -> Receipt:
        """Send events in order, and return once they are durable. A rejection's `index` is its place in `labels`."""
        total, sent = Receipt(0, []), 0
        for batch in _batches([labels] if isinstance(labels, Label | Mapping) else labels):
            body = b"[%s]" % b",".join(batch)
            total.add(self._call("/v1/labels", Receipt, body=body), sent)
            sent += len(batch)
        return total

    def posterior(self, context: str, item: str) -> Posterior | None:
        """Return one item's posterior, or `None` if it has no labels."""
        found = self._rows("/v1/posteriors", wire.PosteriorPage, context=context, item=item)
        return next((posterior for posterior in found if posterior.context == context), None)

    def posteriors(
        self,
        *,
        context: str | None = None,
        status: Status | None = None,
        flag: Literal["gold", "against_vote"] | None = None,
        tags: Mapping[str, object] | None = None,
    ) -> Iterator[Posterior]:
        """Yield every posterior that matches, fetching them a page at a time."""
        filters = {"context": context, "status": status, "flag": flag, "tag": tag_filters(tags)}
        return self._rows("/v1/posteriors", wire.PosteriorPage, **filters)

    def ranking(self, context: str) -> list[Posterior]:
        """Return a context's posteriors in the order of their scores, the highest first."""
        return list(self._rows("/v1/posteriors", wire.PosteriorPage, context=context, order="score"))

    def annotators(self, *, annotator: str | None = None, context: str | None = None) -> list[AnnotatorCard]:
        """Return scorecards, most trusted first: overall, in one context, or all those of one annotator."""
        cards = list(self._rows("/v1/annotators", wire.AnnotatorPage, annotator=annotator, context=context))
        return cards if annotator else sorted(cards, key=lambda card: -card.trust)

    def context(self, context: str) -> ContextCard | None:
        """Return the card of one context, or `None` if it is unknown."""
        return next(self._rows("/v1/contexts", wire.ContextPage, context=context), None)

    def contexts(self) -> list[ContextCard]:
        """Return the card of every context, by name."""
        return list(self._rows("/v1/contexts", wire.ContextPage))

    def settings(self) -> wire.DaemonSettings:
        """Return the settings of contexts that the daemon was started with. Declarations are on the cards."""
        return self._call("/v1/settings", wire.DaemonSettings)

    def suggest(self, annotator: str, *, context: str | None = None, limit: int = 10) -> list[Suggestion]:
        """Return the open items on which this annotator's label would tell most, best first."""
        query = {"annotator": annotator, "context": context, "limit": limit}
        return self._call("/v1/next", wire.Suggestions, query).items

    def assign(
        self, annotator: str, *, context: str | None = None, limit: int = 10, lease: float = DEFAULT_LEASE
    ) -> list[Suggestion]:
        """Reserve for `lease` seconds the items on which this annotator's label would tell most, best first."""
        body = _ENCODE({"annotator": annotator, "context": context, "limit": limit, "lease": lease})
        return self._call("/v1/assignments", wire.Suggestions, body=body).items

    def audit(self, context: str, *, limit: int = 100, pair_by: str | None = None) -> list[AuditItem]:
        """Draw items at random, to be answered with sampled gold. Those that share a value of `pair_by` go together."""
        return self._call("/v1/audit", wire.AuditItems, {"context": context, "limit": limit, "pair_by": pair_by}).items

    def rates(self, context: str = "default", *, by: str) -> dict[str, dict[str, Rate]]:
        """Return the rate of each class, for each value of a tag."""
        return self._call("/v1/rates", RatesByTag, {"context": context, "by": by}).rates

    def difference(
        self,
        label: object = None,
        *,
        by: str,
        a: object,
        b: object,
        pair_by: str | None = None,
        context: str = "default",
    ) -> Difference:
        """Return the rate of `label`, or else the mean, where the tag `by` is `b`, less that where it is `a`.

        With `pair_by`, only items that share a value of that tag are compared.
        """
        names = {"context": context, "label": label, "by": by, "a": a, "b": b, "pair_by": pair_by}
        spelled = {name: read_tag_value(value) for name, value in names.items() if value is not None}
        return self._call("/v1/difference", Difference, spelled)

    def labels(
        self,
        *,
        context: str | None = None,
        item: str | None = None,
        annotator: str | None = None,
        op: ListedOp = "label",
        excluded: bool = False,
    ) -> Iterator[Label]:
        """Yield the labels in effect, or the messages of another `op`. `excluded` adds excluded annotators' labels."""
        filters = {"context": context, "item": item, "annotator": annotator, "op": op, "excluded": excluded}
        return self._rows("/v1/labels", wire.LabelPage, **filters)

    def label_issues(
        self, *, context: str | None = None, annotator: str | None = None, limit: int = 100
    ) -> list[LabelIssue]:
        """Return the labels that are likeliest to be mistakes, each with `suggested` and `p_wrong`."""
        filters = {"context": context, "annotator": annotator, "order": "doubt", "limit": min(limit, _PAGE)}
        return list(islice(self._rows("/v1/labels", wire.LabelIssuePage, **filters), limit))

    def export(self, *, context: str | None = None) -> Iterator[Label]:
        """Yield the messages that give the same settings, items, gold, exclusions and labels elsewhere."""
        return in_sending_order(lambda op: self.labels(context=context, op=op, excluded=True))

    def declare(self, context: str, *, closed: bool | None = None, **settings: object) -> ContextCard:
        """Change some of a context's settings, where `None` unsets one; or close it, which freezes its results."""
        body = _ENCODE(settings | {"closed": closed})
        return self._call("/v1/contexts", ContextCard, {"context": context}, body, method="PUT")

    def delete_context(self, context: str) -> int | None:
        """Erase a context from every store, and return how many labels it had. It takes as long as `compact`."""
        return self._call("/v1/contexts", wire.Erased, {"context": context}, method="DELETE").n_labels

    def erase_annotator(self, annotator: str) -> int | None:
        """Erase an annotator from every store, and return how many labels they had. It takes as long as `compact`."""
        return self._call("/v1/annotators", wire.Erased, {"annotator": annotator}, method="DELETE").n_labels

    def issue_token(
        self,
        annotator: str,
        *,
        role: Role = "annotator",
        contexts: Sequence[str] | None = None,
        expires: datetime | str | float | None = None,
    ) -> IssuedToken:
        """Make a personal token for some patterns of contexts. It `expires` at a time, or after so many seconds."""
        body = _ENCODE({"annotator": annotator, "role": role, "contexts": contexts, "expires": expires})
        return self._call("/v1/tokens", IssuedToken, body=body)

    def tokens(self, annotator: str | None = None) -> list[Grant]:
        """Return what each personal token in force allows."""
        return self._call("/v1/tokens", wire.Grants, {"annotator": annotator}).tokens

    def revoke_tokens(self, annotator: str) -> int:
        """Revoke all of one person's tokens, and return how many there were."""
        return self._call("/v1/tokens", wire.Revoked, {"annotator": annotator}, method="DELETE").n_tokens

    def history(
        self, *, context: str | None = None, item: str | None = None, annotator: str | None = None
    ) -> Iterator[Change]:
        """Yield gold, exclusions and declarations, the newest first. An `annotator`'s are by them or about them."""
        return self._rows("/v1/history", wire.ChangePage, context=context, item=item, annotator=annotator)

    def work(
        self, *, context: str | None = None, since: datetime | str | None = None, until: datetime | str | None = None
    ) -> list[Work]:
        """Return each annotator's labels, skips and tests, from `since` up to but not including `until`."""
        return self._call("/v1/work", wire.WorkReport, {"context": context, "since": since, "until": until}).annotators

    def subscribe(
        self, *, context: str | None = None, status: Status | None = None, from_start: bool = False
    ) -> Subscription:
        """Follow all that is published once this returns; with `from_start`, after the current posteriors."""
        stream = self._stream("/v1/events", {"context": context, "status": status})
        return Subscription(stream, self.posteriors(context=context, status=status) if from_start else ())

    def compact(self) -> Compacted:
        """Drop superseded events from the journal. A long one needs a longer `timeout`."""
        return self._call("/v1/compact", Compacted, body=b"")

    def _rows(self, path: str, page_type: type[msgspec.Struct], **filters: object) -> Iterator[Any]:
        """Yield the rows of one page after another. Every type of page has two fields: its rows, and a cursor."""
        cursor = None
        while True:
            page = self._call(path, page_type, {"limit": _PAGE} | filters | {"cursor": cursor})
            rows, cursor = msgspec.structs.astuple(page)
            yield from rows
            if cursor is None:
                return


def _is_busy(error: BaseException) -> bool:
    return isinstance(error, DaemonError) and error.status == HTTPStatus.SERVICE_UNAVAILABLE


def _batches(labels: Iterable[object]) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    size = 0
    for message in map(_ENCODE, labels):
        if batch and size + len(message) > _REQUEST_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(message)
        size += len(message) + 16  # bounds the count of very short messages too
    if batch:
        yield batch


def _plain(value: object) -> object:
    """Convert a mapping, or a NumPy or pandas value, to a built-in type that JSON can hold."""
    from streamctx.ingest.parse import builtin  # brings NumPy, which plain labels do not need

    if isinstance(value, Mapping):
        return dict(value)
    if (plain := builtin(value)) is not value:
        return plain
    if callable(tolist := getattr(value, "tolist", None)):
        return tolist()
    raise TypeError(f"a {type(value).__name__} cannot be sent in a label")


_ENCODE = partial(msgspec.json.encode, enc_hook=_plain)
