"""Server-sent events. A stream carries every instance's publications, and ends with an error when it cannot."""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import ExitStack, suppress

import msgspec
from anyio import to_thread
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from streamctx.backends.errors import UnavailableError
from streamctx.backends.protocols import Publication
from streamctx.messages import Tombstone
from streamctx.service.http.cluster import Cluster, Holding, check_whole
from streamctx.service.http.queries import Presence
from streamctx.service.http.replies import parameters
from streamctx.service.http.transport import DaemonError
from streamctx.service.http.wire import HEARTBEAT, Problem, publications

PEER_PATH = "/internal/events"

MAX_STREAMS = 256
"""Event streams open at once on one instance, those that serve other instances included."""

MAX_BACKLOG = 200_000
"""Items that may wait for one reader."""

_CHECK = 1.0
_CHUNK = 1000


class _Filter(msgspec.Struct):
    context: str | None = None


class _Mailbox:
    """Publications waiting for one reader, the latest of each item. Any thread may add to it."""

    def __init__(self, context: str | None) -> None:
        self._context = context
        self._waiting: dict[tuple[str, str], Publication] = {}
        self._lock = threading.Lock()
        self._loop, self._changed = asyncio.get_running_loop(), asyncio.Event()
        self.ending: str | None = None

    def put(self, published: Iterable[Publication]) -> None:
        wanted = {(p.context, p.item): p for p in published if self._context in (None, p.context)}
        with self._lock:
            was_empty = not self._waiting
            if full := len(self._waiting) > MAX_BACKLOG:
                self._waiting.clear()
                self.end(f"the reader fell more than the limit of {MAX_BACKLOG} items behind")
            if self.ending is None:
                self._waiting.update(wanted)
        if wanted and was_empty and not full:
            self._wake()

    def end(self, reason: str) -> None:
        self.ending = self.ending or reason
        self._wake()

    async def take(self, patience: float) -> list[Publication]:
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                await self._changed.wait()
        self._changed.clear()
        with self._lock:
            taken, self._waiting = self._waiting, {}
        return list(taken.values())

    def _wake(self) -> None:
        with suppress(RuntimeError):  # the server has stopped
            self._loop.call_soon_threadsafe(self._changed.set)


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
        self._open: set[_Mailbox] = set()

    async def events(self, request: Request) -> Response:
        """Stream the publications of all instances, or of the one that holds a context."""
        context = parameters(request, _Filter).context
        with ExitStack() as sources:
            mailbox = self._mailbox(context, sources)
            holdings = []
            for instance in self._cluster.instances(context):
                if instance is None:
                    holdings.append(await self._attach_here(mailbox, sources))
                else:
                    holdings.append(await self._attach_peer(instance, context, mailbox, sources))
            check_whole(holdings, context)
            return _Stream(_frames(mailbox, {}), sources.pop_all())

    async def for_peer(self, request: Request) -> Response:
        """Stream this instance's publications to another, after saying what it holds."""
        with ExitStack() as sources:
            mailbox = self._mailbox(parameters(request, _Filter).context, sources)
            here = await self._attach_here(mailbox, sources)
            return _Stream(_frames(mailbox, here), sources.pop_all())

    def close(self) -> None:
        """End every stream."""
        for mailbox in self._open:
            mailbox.end("the daemon is stopping")

    def _mailbox(self, context: str | None, sources: ExitStack) -> _Mailbox:
        if len(self._open) >= MAX_STREAMS:
            raise UnavailableError(f"the limit of {MAX_STREAMS} event streams is reached")
        mailbox = _Mailbox(context)
        self._open.add(mailbox)
        sources.callback(self._open.discard, mailbox)
        return mailbox

    async def _attach_here(self, mailbox: _Mailbox, sources: ExitStack) -> Holding:
        sources.callback(self._cluster.daemon.subscribe(mailbox.put))
        here = (await self._cluster.answer(Presence())).holding
        sources.callback(asyncio.create_task(self._attend(here, mailbox)).cancel)
        return here

    async def _attach_peer(self, url: str, context: str | None, mailbox: _Mailbox, sources: ExitStack) -> Holding:
        try:
            stream = await to_thread.run_sync(self._cluster.remote(url).stream, PEER_PATH, {"context": context})
            sources.callback(stream.close)
            events = iter(stream)
            _, greeting = await to_thread.run_sync(events.__next__)
        except DaemonError as error:
            raise UnavailableError(f"another instance is needed for this stream, but {error}") from None
        threading.Thread(target=_relay, args=(events, mailbox), name="relay", daemon=True).start()
        return msgspec.json.decode(greeting, type=Holding)

    async def _attend(self, here: Holding, mailbox: _Mailbox) -> None:
        """End a stream once this instance no longer holds what it did, as another now publishes some of it."""
        while mailbox.ending is None:
            await asyncio.sleep(_CHECK)
            try:
                if (await self._cluster.answer(Presence())).holding != here:
                    mailbox.end("contexts moved between instances; connect again")
            except UnavailableError as error:
                if not self._cluster.daemon.ready:  # else it is only busy
                    mailbox.end(str(error))


async def _frames(mailbox: _Mailbox, greeting: object) -> AsyncIterator[bytes]:
    yield _frame("ready", greeting)
    while True:
        ending = mailbox.ending
        taken = await mailbox.take(0 if ending else HEARTBEAT)
        for start in range(0, len(taken), _CHUNK):
            chunk = taken[start : start + _CHUNK]
            yield b"".join(_frame("tombstone" if isinstance(p, Tombstone) else "posterior", p) for p in chunk)
        if ending:
            yield _frame("error", Problem(ending))
            return
        if not taken:
            yield b": alive\n\n"


def _relay(events: Iterator[tuple[str, bytes]], mailbox: _Mailbox) -> None:
    try:
        for publication in publications(events):
            mailbox.put([publication])
    except (DaemonError, msgspec.DecodeError) as error:
        mailbox.end(f"lost the events of another instance: {error}")


def _frame(name: str, data: object) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (name.encode(), msgspec.json.encode(data))
