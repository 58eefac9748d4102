"""Server-sent events. A stream carries every instance's publications, and ends with an error when it cannot."""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack

import msgspec
from anyio import to_thread
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from streamctx.backends.errors import UnavailableError
from streamctx.core.messages import Status
from streamctx.engine.publish.publisher import Published
from streamctx.service.http.cluster import Cluster, Holding, check_whole
from streamctx.service.http.mailboxes import Mailbox, Mailboxes, frame
from streamctx.service.http.queries import Presence
from streamctx.service.http.replies import parameters
from streamctx.service.http.transport import DaemonError
from streamctx.service.http.wire import HEARTBEAT, Problem, publications

PEER_PATH = "/internal/events"

MAX_STREAMS = 256
"""Event streams open at once on one instance, those that serve other instances included."""

_CHECK = 1.0


class _Filter(msgspec.Struct):
    context: str | None = None
    status: Status | None = None


class _Stream(StreamingResponse):
    """Lets go of its sources however it ends, even if the reader left before the first byte."""

    def __init__(self, frames: AsyncIterator[bytes], sources: ExitStack) -> None:
        super().__init__(frames, headers={"X-Accel-Buffering": "no"}, media_type="text/event-stream")
        self._sources = sources

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._sources:
            await super().__call__(scope, receive, send)


class Streams:
    """The open event streams of one instance."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._mailboxes = Mailboxes()
        self._hearing_this_instance: set[Mailbox] = set()
        cluster.daemon.subscribe_to_all(self._deliver)

    def _deliver(self, published: Published) -> None:
        mailboxes = self._hearing_this_instance.copy()
        self._mailboxes.put(published.updates, mailboxes)
        self._mailboxes.withdraw(published.departures, mailboxes)

    async def events(self, request: Request) -> Response:
        """Stream the publications of all instances, or of the one that holds a context."""
        wanted = parameters(request, _Filter)
        context = self._cluster.sole_context(wanted.context)
        with ExitStack() as sources:
            mailbox = self._mailbox(wanted, sources)
            holdings = []
            for instance in self._cluster.instances(context):
                if instance is None:
                    holdings.append(await self._attach_here(mailbox, sources))
                else:
                    holdings.append(await self._attach_peer(instance, wanted, mailbox, sources))
            check_whole(holdings, context)
            return _Stream(self._frames(mailbox, {}), sources.pop_all())

    async def for_peer(self, request: Request) -> Response:
        """Stream this instance's publications to another, after saying what it holds."""
        with ExitStack() as sources:
            mailbox = self._mailbox(parameters(request, _Filter), sources)
            here = await self._attach_here(mailbox, sources)
            return _Stream(self._frames(mailbox, here), sources.pop_all())

    def close(self) -> None:
        """End every stream."""
        for mailbox in self._mailboxes.open:
            mailbox.end("the daemon is stopping")

    def _mailbox(self, wanted: _Filter, sources: ExitStack) -> Mailbox:
        if len(self._mailboxes.open) >= MAX_STREAMS:
            raise UnavailableError(f"the limit of {MAX_STREAMS} event streams is reached")
        settings = self._cluster.daemon.last_settings
        contexts = None if wanted.context is None else set(settings.with_options(wanted.context))
        mailbox = self._mailboxes.add(contexts, wanted.status)
        sources.callback(self._mailboxes.remove, mailbox)
        return mailbox

    async def _attach_here(self, mailbox: Mailbox, sources: ExitStack) -> Holding:
        self._hearing_this_instance.add(mailbox)
        sources.callback(self._hearing_this_instance.discard, mailbox)
        here = (await self._cluster.answer(Presence())).holding
        sources.callback(asyncio.create_task(self._attend(here, mailbox)).cancel)
        return here

    async def _attach_peer(self, url: str, wanted: _Filter, mailbox: Mailbox, sources: ExitStack) -> Holding:
        try:
            stream = await to_thread.run_sync(
                self._cluster.remote(url).stream, PEER_PATH, msgspec.structs.asdict(wanted)
            )
            sources.callback(stream.close)
            events = iter(stream)
            _, greeting = await to_thread.run_sync(events.__next__)
        except DaemonError as error:
            raise UnavailableError(f"another instance is needed for this stream, but {error}") from None
        threading.Thread(target=self._relay, args=(events, mailbox), name="relay", daemon=True).start()
        return msgspec.json.decode(greeting, type=Holding)

    async def _attend(self, here: Holding, mailbox: Mailbox) -> None:
        """End a stream once this instance no longer holds what it did, as another now publishes some of it."""
        while mailbox.ending is None:
            await asyncio.sleep(_CHECK)
            try:
                if (await self._cluster.answer(Presence())).holding.share != here.share:
                    mailbox.end("contexts moved between instances; connect again")
            except UnavailableError as error:
                if not (self._cluster.daemon.ready or self._cluster.daemon.is_reloading):  # else it is only busy
                    mailbox.end(str(error))

    async def _frames(self, mailbox: Mailbox, greeting: object) -> AsyncIterator[bytes]:
        yield frame("ready", greeting)
        while True:
            if taken := await self._mailboxes.take(mailbox, HEARTBEAT):
                yield taken
            elif mailbox.ending is None:
                yield b": alive\n\n"
            elif not mailbox.waiting:
                yield frame("error", Problem(mailbox.ending))
                return

    def _relay(self, events: Iterator[tuple[str, bytes]], mailbox: Mailbox) -> None:
        try:
            for publication in publications(events):
                self._mailboxes.put([publication], [mailbox])
        except (DaemonError, msgspec.DecodeError) as error:
            mailbox.end(f"lost the events of another instance: {error}")
