"""The routes that take labels: plain messages, and Label Studio's webhook."""

import asyncio
import itertools
import logging
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from http import HTTPStatus

import msgspec
from anyio import CapacityLimiter, to_thread
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from streamctx.backends.errors import UnavailableError
from streamctx.config.service import Settings
from streamctx.events import Events
from streamctx.files.platforms.label_studio.webhook import webhook_messages
from streamctx.ingest.decode import Decoder
from streamctx.messages import Rejection
from streamctx.retry import Backoff, Retry
from streamctx.service.daemon import Daemon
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


class _WebhookReceipt(Receipt):
    pending: int
    unsupported: list[str]


class _PendingWebhook(msgspec.Struct):
    events: Events
    rejections: list[Rejection]
    done: "asyncio.Future[list[Rejection]]"


class Writes:
    """Decodes what is posted and hands it to the journal."""

    def __init__(self, daemon: Daemon, settings: Settings) -> None:
        self._daemon, self._settings = daemon, settings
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
            receipt = await to_thread.run_sync(self._store, body, context, *self._stamp(), limiter=self._threads)
        nothing = receipt.rejected and not receipt.accepted
        return reply(receipt, HTTPStatus.UNPROCESSABLE_ENTITY if nothing else HTTPStatus.OK)

    async def label_studio(self, request: Request) -> Response:
        """Answer 200 once the events are durable or, at the deadline, 202 while they are held and tried again."""
        deadline = time.monotonic() + WEBHOOK_DEADLINE
        installation = request.query_params.get("installation")
        async with self._body(request, "webhook") as body:
            events, rejected, unsupported = await to_thread.run_sync(
                self._read_webhook, body, installation, *self._stamp(), limiter=self._webhook_threads
            )
        if request.query_params.keys() - {"installation"}:  # not refused, since Label Studio would lose the labels
            unsupported.append("a parameter in the URL other than `installation`")
        if unsupported:
            log.warning("Label Studio sent what is not supported: %s", "; ".join(unsupported))
        done = self._hold(events, rejected)
        await asyncio.wait([done], timeout=max(0.0, deadline - time.monotonic()))
        if not done.done():
            return reply(_WebhookReceipt(0, _without_place(rejected), len(events), unsupported), HTTPStatus.ACCEPTED)
        refused = done.result()
        return reply(_WebhookReceipt(len(events) - len(refused), _without_place(rejected + refused), 0, unsupported))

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

    def _store(self, body: bytes, context: str, received: int, offset: int) -> Receipt:
        decoder = Decoder(self._settings)
        decoder.add(body, source="http", received=received, offset=offset, context=context)
        events, rejected = decoder.take()
        refused = self._daemon.submit(events, rejected)
        return Receipt(len(events) - len(refused), _without_place([*rejected, *refused]))

    def _read_webhook(
        self, body: bytes, installation: str | None, received: int, offset: int
    ) -> tuple[Events, list[Rejection], list[str]]:
        try:
            messages, unsupported = webhook_messages(body, self._settings, installation)
        except ValueError as error:
            log.warning("refused a Label Studio webhook: %s", error)
            raise HTTPException(HTTPStatus.BAD_REQUEST, str(error)) from None
        decoder = Decoder(self._settings)
        decoder.add_messages(messages, source="http", received=received, offset=offset)
        return *decoder.take(), unsupported

    def _hold(self, events: Events, rejections: list[Rejection]) -> "asyncio.Future[list[Rejection]]":
        done: asyncio.Future[list[Rejection]] = asyncio.get_running_loop().create_future()
        if not len(events) and not rejections:
            done.set_result([])
            return done
        if self._held and self._held_events() + len(events) > MAX_HELD_EVENTS:
            log.error("dropped %d Label Studio events: the journal is not taking them", len(events))
            raise UnavailableError(f"the limit of {MAX_HELD_EVENTS} webhook events waiting for the journal is reached")
        self._held.append(_PendingWebhook(events, rejections, done))
        if self._submitter is None or self._submitter.done():
            self._submitter = asyncio.create_task(self._submit_held())
        return done

    def _held_events(self) -> int:
        return sum(len(held.events) + len(held.rejections) for held in self._held)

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
            submit = partial(self._daemon.submit, self._held[0].events, self._held[0].rejections)
            try:
                refused = await retry.call_async(partial(to_thread.run_sync, submit, limiter=self._webhook_threads))
            except Exception as error:  # a fault of ours must not hold up the deliveries behind this one
                self._held.pop(0).done.set_exception(error)
            else:
                self._held.pop(0).done.set_result(refused)


def _without_place(rejections: Sequence[Rejection]) -> list[Rejection]:
    """Drop the offset, which only orders requests and means nothing to their sender."""
    return [msgspec.structs.replace(rejection, offset=None) for rejection in rejections]
