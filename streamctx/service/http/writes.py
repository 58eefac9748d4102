"""The routes that take labels: plain messages, and Label Studio's webhook."""

import asyncio
import itertools
import logging
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from http import HTTPStatus
from typing import Any, NamedTuple

import msgspec
from anyio import CapacityLimiter, to_thread
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from streamctx.backends.errors import UnavailableError
from streamctx.config.model import ModelSettings
from streamctx.core.events import Events, Kind
from streamctx.core.messages import Rejection
from streamctx.core.retry import Backoff, Retry
from streamctx.core.values import Tag, tag_of
from streamctx.files.platforms.label_studio.webhook import webhook_messages
from streamctx.ingest.decode import Decoder
from streamctx.service.http.cluster import Cluster
from streamctx.service.http.guards import TOKEN_NAME, beyond_labels
from streamctx.service.http.receipts import receipt_for, without_place, without_stray_predictions
from streamctx.service.http.replies import parameters, read_body, reply
from streamctx.service.http.wire import Receipt

log = logging.getLogger(__name__)

MAX_WRITES = 128
"""Requests to one route that may be reading their body or waiting for the journal at once."""

MAX_LARGE_WRITES = 2
"""Those of them that may hold a large body. The others wait, with most of theirs unread."""

MAX_HELD_EVENTS = 100_000
"""Webhook events that may wait in memory for the journal."""

WEBHOOK_DEADLINE = 0.7
"""Seconds within which a webhook is answered. Label Studio waits for one second, and never sends again."""

_WEBHOOK_BACKOFF = Backoff(first=1.0, longest=1.0)
_DRAIN = 0.5


class _Target(msgspec.Struct):
    context: str = "default"


class _WebhookReceipt(Receipt, kw_only=True):
    pending: int
    unsupported: list[str]


class _Webhook(msgspec.Struct):
    """What a webhook says, under some settings."""

    settings: ModelSettings
    events: Events
    rejections: list[Rejection]
    unsupported: list[str]


class _Submitted(NamedTuple):
    webhook: _Webhook
    refused: list[Rejection]


class _PendingWebhook(msgspec.Struct):
    read: Callable[[ModelSettings], _Webhook]
    as_read: _Webhook
    done: "asyncio.Future[_Submitted]"


class Writes:
    """Decodes what is posted and hands it to the journal."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._daemon = cluster, cluster.daemon
        self._offsets = itertools.count()
        self._writing: Counter[str] = Counter()  # by route
        self._large: dict[str, asyncio.Semaphore] = defaultdict(partial(asyncio.Semaphore, MAX_LARGE_WRITES))
        self._threads = CapacityLimiter(32)
        self._webhook_threads = CapacityLimiter(8)  # their own, so that a backlog of plain writes cannot delay them
        self._held: list[_PendingWebhook] = []
        self._submitter: asyncio.Task[None] | None = None

    async def labels(self, request: Request) -> Response:
        """Answer once the labels are durable. A bad element of an array rejects only itself."""
        context = parameters(request, _Target).context
        async with self._body(request, "labels") as body:
            received, offset = self._stamp()
            events, rejected = await to_thread.run_sync(
                self._decode, body, context, received, offset, limiter=self._threads
            )
            if request.scope.get(TOKEN_NAME) == "label_token" and not _are_labels(events):
                return beyond_labels()
            events, rejected = await without_stray_predictions(self._cluster, events, rejected)
            refused = await self._submit(events, rejected)
        receipt = await receipt_for(self._cluster, events, rejected, refused, received)
        nothing = receipt.rejected and not receipt.accepted
        return reply(receipt, HTTPStatus.UNPROCESSABLE_ENTITY if nothing else HTTPStatus.OK)

    async def declare(self, message: Mapping[str, Any]) -> None:
        """Store one declaration, or refuse the request."""
        received, offset = self._stamp()
        decoder = Decoder(await to_thread.run_sync(self._daemon.current_settings, limiter=self._threads))
        decoder.add_messages([message], source="http", received=received, offset=offset)
        events, rejected = decoder.take()
        for rejection in rejected or await self._submit(events, []):
            raise HTTPException(HTTPStatus.BAD_REQUEST, rejection.reason)

    async def _submit(self, events: Events, rejected: list[Rejection]) -> list[Rejection]:
        refused = await to_thread.run_sync(self._daemon.submit, events, rejected, limiter=self._threads)
        if Kind.DECLARE in events.kind:  # the next request may go to any instance
            await self._cluster.let_peers_catch_up()
        return refused

    async def label_studio(self, request: Request) -> Response:
        """Answer 200 once the events are durable or, at the deadline, 202 while they are held and tried again."""
        deadline = time.monotonic() + WEBHOOK_DEADLINE
        installation = request.query_params.get("installation")
        async with self._body(request, "webhook") as body:
            received, offset = self._stamp()
            read = partial(_read_webhook, body, installation, received, offset)
            webhook = await to_thread.run_sync(read, self._daemon.last_settings, limiter=self._webhook_threads)
        unsupported = webhook.unsupported
        if request.query_params.keys() - {"installation"}:  # not refused, since Label Studio would lose the labels
            unsupported.append("a parameter in the URL other than `installation`")
        if unsupported:
            log.warning("Label Studio sent what is not supported: %s", "; ".join(unsupported))
        done = self._hold(read, webhook)
        await asyncio.wait([done], timeout=max(0.0, deadline - time.monotonic()))
        if not done.done():
            rejected, pending = without_place(webhook.rejections), len(webhook.events)
            return reply(_WebhookReceipt(0, rejected, pending=pending, unsupported=unsupported), HTTPStatus.ACCEPTED)
        submitted, refused = done.result()
        receipt = await receipt_for(
            self._cluster, submitted.events, submitted.rejections, refused, received, deadline - time.monotonic()
        )
        return reply(_WebhookReceipt(**msgspec.structs.asdict(receipt), pending=0, unsupported=unsupported))

    async def close(self) -> None:
        """Give held webhook events a last chance, and report those that are lost."""
        if self._submitter is not None:
            await asyncio.wait([self._submitter], timeout=_DRAIN)
        if lost := self._held_events():
            log.error("%d Label Studio events never reached the journal; send an export of the project", lost)

    @asynccontextmanager
    async def _body(self, request: Request, route: str) -> AsyncIterator[bytes]:
        """Admit a request, and read its body."""
        if self._writing[route] >= MAX_WRITES:
            raise UnavailableError(f"the limit of {MAX_WRITES} writes at once is reached; try again shortly")
        self._writing[route] += 1
        try:
            async with AsyncExitStack() as stack:
                yield await read_body(request, on_large=partial(stack.enter_async_context, self._large[route]))
        finally:
            self._writing[route] -= 1

    def _stamp(self) -> tuple[int, int]:
        """Return when a request came, in microseconds, and its number."""
        return time.time_ns() // 1000, next(self._offsets)

    def _decode(self, body: bytes, context: str, received: int, offset: int) -> tuple[Events, list[Rejection]]:
        decoder = Decoder(self._daemon.current_settings())
        decoder.add(body, source="http", received=received, offset=offset, context=context)
        return decoder.take()

    def _hold(self, read: Callable[[ModelSettings], _Webhook], webhook: _Webhook) -> "asyncio.Future[_Submitted]":
        done: asyncio.Future[_Submitted] = asyncio.get_running_loop().create_future()
        events = webhook.events
        if not (len(events) or webhook.rejections or (webhook.unsupported and not self._daemon.ready)):
            done.set_result(_Submitted(webhook, []))
            return done
        if self._held and self._held_events() + len(events) > MAX_HELD_EVENTS:
            log.error("dropped %d Label Studio events: the journal is not taking them", len(events))
            raise UnavailableError(f"the limit of {MAX_HELD_EVENTS} webhook events waiting for the journal is reached")
        self._held.append(_PendingWebhook(read, webhook, done))
        if self._submitter is None or self._submitter.done():
            self._submitter = asyncio.create_task(self._submit_held())
        return done

    def _held_events(self) -> int:
        return sum(len(held.as_read.events) + len(held.as_read.rejections) for held in self._held)

    async def _submit_held(self) -> None:
        """Submit what is held, oldest first. Events carry their versions, so submitting one twice is harmless."""
        warned = False

        def warn_once(error: Exception, pause: float) -> None:
            nonlocal warned
            if not warned:
                log.warning("holding Label Studio events in memory: %s", error)
            warned = True

        retry = Retry(_WEBHOOK_BACKOFF, on=UnavailableError, report=warn_once)
        while self._held:
            submit = partial(self._submit_webhook, self._held[0])
            try:
                result = await retry.call_async(partial(to_thread.run_sync, submit, limiter=self._webhook_threads))
            except Exception as error:  # a fault of ours must not hold up the deliveries behind this one
                self._held.pop(0).done.set_exception(error)
            else:
                self._held.pop(0).done.set_result(result)

    def _submit_webhook(self, held: _PendingWebhook) -> _Submitted:
        """Read it again if declarations have come in since, as they do while the daemon starts."""
        settings = self._daemon.current_settings()
        webhook = held.as_read if held.as_read.settings is settings else held.read(settings)
        return _Submitted(webhook, self._daemon.submit(webhook.events, webhook.rejections))


def _read_webhook(
    body: bytes, installation: str | None, received: int, offset: int, settings: ModelSettings
) -> _Webhook:
    try:
        messages, unsupported = webhook_messages(body, settings, installation)
    except ValueError as error:
        log.warning("refused a Label Studio webhook: %s", error)
        raise HTTPException(HTTPStatus.BAD_REQUEST, str(error)) from None
    decoder = Decoder(settings)
    decoder.add_messages(messages, source="http", received=received, offset=offset)
    return _Webhook(settings, *decoder.take(), unsupported)


def _are_labels(events: Events) -> bool:
    """Tell whether there is nothing but labels and skips."""
    return bool((events.kind == Kind.LABEL).all()) and Tag.PREDICTION not in map(tag_of, events.label.values)
