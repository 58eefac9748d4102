"""The routes that take labels: plain messages, and Label Studio's webhook."""

import asyncio
import itertools
import logging
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from http import HTTPStatus
from typing import Any

import msgspec
import tenacity
from anyio import CapacityLimiter, to_thread
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from streamctx.backends.errors import UnavailableError
from streamctx.config.model import ModelSettings
from streamctx.core.events import Events, Kind
from streamctx.core.messages import Rejection
from streamctx.files.platforms.label_studio.webhook import webhook_messages
from streamctx.ingest.decode import Decoder, MessageRun
from streamctx.service.http.callers import Caller
from streamctx.service.http.cluster import Cluster
from streamctx.service.http.confining import check_ids, confined
from streamctx.service.http.receipts import receipt_for, reject_mismatched_predictions, without_offsets
from streamctx.service.http.routes import read_body, reply
from streamctx.service.http.wire import Receipt

log = logging.getLogger(__name__)

MAX_WRITES = 128
"""Requests to one route that may be reading their body or waiting for the journal at once."""

MAX_LARGE_WRITES = 2
"""Requests to one route that may hold a large body at once. Others wait, with most of their body unread."""

MAX_HELD_EVENTS = 100_000
"""Webhook events that may wait in memory for the journal."""

WEBHOOK_DEADLINE = 0.7
"""Seconds within which a webhook is answered. Label Studio waits for one second, and never sends again."""

_RETRY_SECONDS = 1.0
_DRAIN_SECONDS = 0.5


class _LabelsQuery(msgspec.Struct):
    context: str = "default"


class WebhookQuery(msgspec.Struct):
    """The webhook's parameters."""

    installation: str | None = None


class WebhookReceipt(Receipt, kw_only=True):
    """A receipt, with the number of events that still wait for the journal, and what could not be used."""

    pending: int
    unsupported: list[str]


class _Webhook:
    """A webhook's body, and what it decodes to. `refused` gets the events that the daemon refuses, once it has them."""

    events: Events
    rejections: list[Rejection]
    unsupported: list[str]

    def __init__(self, body: bytes, installation: str | None, by: str, received: int, offset: int) -> None:
        self._body, self._installation, self.by = body, installation, by
        self._received, self._offset = received, offset
        self._settings: ModelSettings | None = None
        self.refused: asyncio.Future[list[Rejection]] = asyncio.get_running_loop().create_future()

    def decode(self, settings: ModelSettings) -> None:
        """Decode the body, and do so again if the settings have changed, as they do during a start."""
        if settings is self._settings:
            return
        try:
            messages, self.unsupported = webhook_messages(self._body, settings, self._installation)
        except ValueError as error:
            log.warning("refused a Label Studio webhook: %s", error)
            raise HTTPException(HTTPStatus.BAD_REQUEST, str(error)) from None
        decoder = Decoder(settings)
        decoder.add_messages(messages, source="http", received=self._received, offset=self._offset)
        self.events, self.rejections = decoder.take()
        self._settings = settings


class Writes:
    """Decodes what is posted and hands it to the journal."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._daemon = cluster, cluster.daemon
        self._offsets = itertools.count()
        self._writing: Counter[str] = Counter()  # by route
        self._large: dict[str, asyncio.Semaphore] = defaultdict(partial(asyncio.Semaphore, MAX_LARGE_WRITES))
        self._threads = CapacityLimiter(32)
        self._webhook_threads = CapacityLimiter(8)  # their own, so that a backlog of plain writes cannot delay them
        self._held: list[_Webhook] = []
        self._submitter: asyncio.Task[None] | None = None

    async def send_labels(self, query: _LabelsQuery, request: Request, caller: Caller) -> Response:
        """Send one message or an array, in JSON or MessagePack. `context` is for the messages that name none.

        The answer comes once they are durable. A bad element rejects only itself; if all are bad, the status is 422.
        """
        async with self._body(request, "labels") as body:
            received, offset = self._stamp()
            events, rejected = await to_thread.run_sync(
                self._decode, body, query.context, caller, received, offset, limiter=self._threads
            )
            if not caller.is_trusted:
                await check_ids(self._cluster, events, caller)
            events, rejected = await reject_mismatched_predictions(self._cluster, events, rejected)
            refused = await self._submit(events, rejected, caller)
        receipt = await receipt_for(self._cluster, events, rejected, refused, received)
        nothing = receipt.rejected and not receipt.accepted
        return reply(receipt, HTTPStatus.UNPROCESSABLE_ENTITY if nothing else HTTPStatus.OK)

    async def decode_one(self, message: Mapping[str, Any]) -> Events:
        """Return the event of one message, or refuse the request."""
        received, offset = self._stamp()
        decoder = Decoder(await to_thread.run_sync(self._daemon.current_settings, limiter=self._threads))
        decoder.add_messages([message], source="http", received=received, offset=offset)
        events, rejected = decoder.take()
        for rejection in rejected:
            raise HTTPException(HTTPStatus.BAD_REQUEST, rejection.reason)
        return events

    async def store(self, events: Events, caller: Caller) -> None:
        """Store what `decode_one` gave, or refuse the request."""
        for rejection in await self._submit(events, [], caller):
            raise HTTPException(HTTPStatus.BAD_REQUEST, rejection.reason)

    async def _submit(self, events: Events, rejected: list[Rejection], caller: Caller) -> list[Rejection]:
        refused = await to_thread.run_sync(self._daemon.submit, events, rejected, caller.name, limiter=self._threads)
        if Kind.DECLARE in events.kind:  # the next request may go to any instance
            await self._cluster.let_peers_catch_up()
        return refused

    async def label_studio_webhook(self, request: Request, caller: Caller) -> Response:
        """Take a webhook from Label Studio.

        The status is 200 once its events are durable, or 202 if they are still held in memory and being tried again.
        """
        deadline = time.monotonic() + WEBHOOK_DEADLINE
        async with self._body(request, "webhook") as body:
            received, offset = self._stamp()
            webhook = _Webhook(body, request.query_params.get("installation"), caller.name, received, offset)
            await to_thread.run_sync(webhook.decode, self._daemon.last_settings, limiter=self._webhook_threads)
        unsupported = webhook.unsupported
        if request.query_params.keys() - {"installation"}:  # refusing it would lose the labels
            unsupported.append("a parameter in the URL other than `installation`")
        if unsupported:
            log.warning("Label Studio sent what is not supported: %s", "; ".join(unsupported))
        self._hold(webhook)
        await asyncio.wait([webhook.refused], timeout=max(0.0, deadline - time.monotonic()))
        if not webhook.refused.done():
            rejected, pending = without_offsets(webhook.rejections), len(webhook.events)
            return reply(WebhookReceipt(0, rejected, pending=pending, unsupported=unsupported), HTTPStatus.ACCEPTED)
        events, rejected, refused = webhook.events, webhook.rejections, webhook.refused.result()
        receipt = await receipt_for(self._cluster, events, rejected, refused, received, deadline - time.monotonic())
        return reply(WebhookReceipt(**msgspec.structs.asdict(receipt), pending=0, unsupported=unsupported))

    async def close(self) -> None:
        """Give held webhook events a last chance, and report those that are lost."""
        if self._submitter is not None:
            await asyncio.wait([self._submitter], timeout=_DRAIN_SECONDS)
        if lost := self._held_events():
            log.error("%d Label Studio events never reached the journal; send an export of the project", lost)

    @asynccontextmanager
    async def _body(self, request: Request, route: str) -> AsyncIterator[bytes]:
        """Read a request's body, and count the request against the limits on writes until the block ends."""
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

    def _decode(
        self, body: bytes, context: str, caller: Caller, received: int, offset: int
    ) -> tuple[Events, list[Rejection]]:
        decoder = Decoder(settings := self._daemon.current_settings())
        if caller.is_trusted:
            decoder.add(body, source="http", received=received, offset=offset, context=context)
        else:
            run = MessageRun("http", None, context, [offset], [received], [0])
            decoder.add_run(run, [confined(body, context, caller, settings)])
        return decoder.take()

    def _hold(self, webhook: _Webhook) -> None:
        """Queue a webhook for the journal, unless it has nothing to store whatever the settings turn out to be."""
        count = len(webhook.events)
        if not (count or webhook.rejections or (webhook.unsupported and not self._daemon.ready)):
            webhook.refused.set_result([])
            return
        if self._held and self._held_events() + count > MAX_HELD_EVENTS:
            log.error("dropped %d Label Studio events: the journal is not taking them", count)
            raise UnavailableError(f"the limit of {MAX_HELD_EVENTS} webhook events waiting for the journal is reached")
        self._held.append(webhook)
        if self._submitter is None or self._submitter.done():
            self._submitter = asyncio.create_task(self._submit_held())

    def _held_events(self) -> int:
        return sum(len(webhook.events) + len(webhook.rejections) for webhook in self._held)

    async def _submit_held(self) -> None:
        """Submit what is held, oldest first. Events carry their versions, so submitting one twice is harmless."""
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(UnavailableError),
            wait=tenacity.wait_fixed(_RETRY_SECONDS),
            before_sleep=_warn_of_first_failure,
        )
        while self._held:
            submit = partial(to_thread.run_sync, self._submit_webhook, self._held[0], limiter=self._webhook_threads)
            try:
                result: list[Rejection] = await retrying(submit)
            except Exception as error:  # a fault of ours must not hold up the deliveries behind this one
                self._held.pop(0).refused.set_exception(error)
            else:
                self._held.pop(0).refused.set_result(result)

    def _submit_webhook(self, webhook: _Webhook) -> list[Rejection]:
        webhook.decode(self._daemon.current_settings())
        return self._daemon.submit(webhook.events, webhook.rejections, webhook.by)


def _warn_of_first_failure(state: tenacity.RetryCallState) -> None:
    if state.attempt_number == 1 and state.outcome:
        log.warning("holding Label Studio events in memory: %s", state.outcome.exception())
