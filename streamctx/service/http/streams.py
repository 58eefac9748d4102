"""Server-sent events. A stream carries every instance's publications, and ends with an error when it cannot."""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack
from typing import Any

import msgspec
from anyio import to_thread
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from streamctx.backends.errors import UnavailableError
from streamctx.core.events import partition_of
from streamctx.core.messages import Posterior, Status, Tombstone
from streamctx.engine.publish.publisher import Published
from streamctx.service.http.cluster import Cluster, Ownership, check_coverage
from streamctx.service.http.internal_queries import Ping
from streamctx.service.http.mailboxes import Mailbox, Mailboxes, frame
from streamctx.service.http.transport import DaemonError, publications
from streamctx.service.http.wire import HEARTBEAT, SSE, Problem

PEER_EVENTS_PATH = "/internal/events"

MAX_STREAMS = 256
"""Event streams open at once on one instance, those that serve other instances included."""

_CHECK_SECONDS = 1.0


def _event(name: str, data: type) -> Any:
    return msgspec.defstruct(f"{name.title()}Event", [("data", data)], tag_field="event", tag=name)


_UPDATE = _event("posterior", Posterior) | _event("tombstone", Tombstone)
EVENT_STREAM: Any = list[_event("ready", dict) | _UPDATE | _event("error", Problem)]  # type: ignore[misc]
"""A stream as the OpenAPI document describes it: an array of events."""


class _Filter(msgspec.Struct):
    context: str | None = None
    status: Status | None = None


class _Stream(StreamingResponse):
    """A response that closes its sources however it ends, even if the reader left before the first byte."""

    def __init__(self, frames: AsyncIterator[bytes], sources: ExitStack) -> None:
        super().__init__(frames, headers={"X-Accel-Buffering": "no"}, media_type=SSE)
        self._sources = sources

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._sources:
            await super().__call__(scope, receive, send)


class Streams:
    """The open event streams of one instance."""

    def __init__(self, cluster: Cluster, limit: int) -> None:
        """`limit` bounds the bytes of the events that wait for readers."""
        self._cluster = cluster
        self._mailboxes = Mailboxes(limit)
        self._local_mailboxes: set[Mailbox] = set()
        cluster.daemon.subscribe(self._deliver)

    def _deliver(self, published: Published) -> None:
        mailboxes = self._local_mailboxes.copy()
        self._mailboxes.put(published.updates, mailboxes)
        self._mailboxes.withdraw(published.departures, mailboxes)

    async def follow(self, query: _Filter) -> Response:
        """Follow posteriors and tombstones as server-sent events, each with JSON as its `data`.

        All that is published after the `ready` event follows. A stream that cannot go on ends with an `error` event.
        """
        context = self._cluster.sole_context(query.context)
        with ExitStack() as sources:
            mailbox = self._mailbox(query, sources)
            ownerships = []
            for instance in self._cluster.instances(context):
                if instance is None:
                    ownerships.append(await self._attach_here(query, mailbox, sources))
                else:
                    ownerships.append(await self._attach_peer(instance, query, mailbox, sources))
            check_coverage(ownerships, context)
            return _Stream(self._frames(mailbox, {}), sources.pop_all())

    async def stream_to_peer(self, query: _Filter) -> Response:
        """Stream this instance's publications to another, with its `Ownership` in the `ready` event."""
        with ExitStack() as sources:
            mailbox = self._mailbox(query, sources)
            here = await self._attach_here(query, mailbox, sources)
            return _Stream(self._frames(mailbox, here), sources.pop_all())

    def close(self) -> None:
        """End every stream."""
        for mailbox in self._mailboxes.open:
            mailbox.end("the daemon is stopping")

    def _mailbox(self, query: _Filter, sources: ExitStack) -> Mailbox:
        if len(self._mailboxes.open) >= MAX_STREAMS:
            raise UnavailableError(f"the limit of {MAX_STREAMS} event streams is reached")
        settings = self._cluster.daemon.last_settings
        contexts = None if query.context is None else set(settings.with_options(query.context))
        mailbox = self._mailboxes.add(contexts, query.status)
        sources.callback(self._mailboxes.remove, mailbox)
        return mailbox

    async def _attach_here(self, query: _Filter, mailbox: Mailbox, sources: ExitStack) -> Ownership:
        self._local_mailboxes.add(mailbox)
        sources.callback(self._local_mailboxes.discard, mailbox)
        here = (await self._cluster.answer(Ping())).ownership
        sources.callback(asyncio.create_task(self._end_on_rebalance(here, query, mailbox)).cancel)
        return here

    async def _attach_peer(self, url: str, query: _Filter, mailbox: Mailbox, sources: ExitStack) -> Ownership:
        try:
            stream = await to_thread.run_sync(
                self._cluster.remote(url).stream, PEER_EVENTS_PATH, msgspec.structs.asdict(query)
            )
            sources.callback(stream.close)
            events = iter(stream)
            _, greeting = await to_thread.run_sync(events.__next__)
        except DaemonError as error:
            raise UnavailableError(f"another instance is needed for this stream, but {error}") from None
        threading.Thread(target=self._relay, args=(events, mailbox), name="relay", daemon=True).start()
        return msgspec.json.decode(greeting, type=Ownership)

    async def _end_on_rebalance(self, here: Ownership, query: _Filter, mailbox: Mailbox) -> None:
        """End a stream once a partition that it follows comes or goes, since it would then miss some publications."""
        context = self._cluster.sole_context(query.context)
        followed = range(here.partitions) if context is None else [partition_of(context, here.partitions)]
        while mailbox.ending is None:
            await asyncio.sleep(_CHECK_SECONDS)
            try:
                now = (await self._cluster.answer(Ping())).ownership
                if now.share != here.share or (now.owned ^ here.owned).intersection(followed):
                    mailbox.end("contexts moved between instances; connect again")
            except UnavailableError as error:
                if not self._cluster.daemon.ready:  # else it is only busy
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
