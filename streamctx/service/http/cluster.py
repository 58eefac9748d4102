"""Reads across instances. Each answer says which partitions it covers, so a read is complete or fails."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from typing import Generic, TypeVar

import msgspec
from anyio import CapacityLimiter, to_thread

from streamctx.backends.errors import UnavailableError
from streamctx.backends.protocols import Offsets
from streamctx.core.events import Events, partition_of
from streamctx.engine import Engine
from streamctx.engine.errors import QueryError
from streamctx.service.daemon import Daemon
from streamctx.service.engine_factory import why_set_aside
from streamctx.service.http.internal_queries import Ping, Reserve
from streamctx.service.http.query import LongQuery, Query
from streamctx.service.http.transport import DaemonError, Remote
from streamctx.service.shared_engine import Horizon, SharedEngine

T = TypeVar("T")

PEER_QUERY_PATH = "/internal/query"

MOVING = (
    "contexts are moving between instances; try again shortly. "
    "If this lasts, give each instance an `advertise_url` at which the others reach it"
)
_PEER_TIMEOUT = 15.0
_CATCH_UP_SECONDS, _POLL_SECONDS = 10.0, 0.02
_ALONE_SECONDS = 60.0  # after which a request that has not let go is taken to have died


class Ownership(msgspec.Struct, frozen=True):
    """The partitions that an instance owns. The id `share` changes at a reload, and `engine` at an erasure too."""

    engine: str
    owned: frozenset[int]
    partitions: int
    share: str = ""


class Answer(msgspec.Struct, Generic[T]):
    """One instance's answer, and the partitions that it owned at that moment."""

    ownership: Ownership
    result: T


class Cluster:
    """This instance and its peers. An instance is named by its URL, or by `None` for this one."""

    def __init__(self, daemon: Daemon, token: str | None) -> None:
        self.daemon, self._token = daemon, token
        # Separate pools, or two instances could deadlock, each with all its threads waiting for the other.
        self._local_threads, self._peer_threads = CapacityLimiter(8), CapacityLimiter(64)

    def is_question(self, context: str) -> bool:
        """Tell whether a context is a multi-select question, whose options are contexts of their own."""
        return bool(self.daemon.last_settings.for_context(context).option_names)

    def sole_context(self, context: str | None) -> str | None:
        """Return the context if one instance answers for it; `None` for a question, whose options may be anywhere."""
        return None if context is None or self.is_question(context) else context

    def instances(self, context: str | None) -> list[str | None]:
        """Return the instances to ask about a context: its owner, or all of them if it has no single one."""
        context = self.sole_context(context)
        return [None, *self.daemon.peers()] if context is None else [self.daemon.owner(context)]

    def remote(self, url: str) -> Remote:
        """Return an HTTP client for a peer."""
        return Remote(url, self._token, _PEER_TIMEOUT)

    async def ask(self, instance: str | None, query: Query[T], result: type[T]) -> Answer[T]:
        """Run a query on one instance. `result` is the type of its answer."""
        if instance is None:
            return await self.answer(query)
        try:
            call, body = self.remote(instance).call, msgspec.json.encode(query)
            reply = Answer[result]  # type: ignore[valid-type]
            return await to_thread.run_sync(call, PEER_QUERY_PATH, reply, None, body, limiter=self._peer_threads)
        except DaemonError as error:
            if error.status == HTTPStatus.BAD_REQUEST and query.may_be_refused:
                raise QueryError(error.reason) from None
            raise UnavailableError(f"another instance is needed for this read, but {error}") from None

    async def ask_all(self, query: Query[T], result: type[T]) -> dict[str | None, Answer[T]]:
        """Run a query on every instance that it concerns, and return their answers by instance."""
        instances = self.instances(query.context)
        answers = await asyncio.gather(*(self.ask(instance, query, result) for instance in instances))
        check_coverage([answer.ownership for answer in answers], self.sole_context(query.context))
        return dict(zip(instances, answers, strict=True))

    async def gather(self, query: Query[list[T]], row: type[T]) -> list[T]:
        """Run a query on every instance that it concerns, and concatenate the rows that they return."""
        answers = await self.ask_all(query, list[row])  # type: ignore[valid-type]
        return [found for answer in answers.values() for found in answer.result]

    async def answer(self, query: Query[T]) -> Answer[T]:
        """Run a query on this instance's engine."""
        return await to_thread.run_sync(self._answer, query, limiter=self._local_threads)

    def _answer(self, query: Query[T]) -> Answer[T]:
        context = self.sole_context(query.context)

        def run(engine: Engine) -> tuple[Callable[[], Answer[T]], Events | None]:
            shared, ownership = self._owning(engine, query)
            if isinstance(query, LongQuery):
                prepared = query.prepare(engine)
                return lambda: Answer(ownership, shared.finish(prepared, query.prepare)), None
            result, events = query.update(self.daemon, engine)
            return lambda: Answer(ownership, result), events

        return self.daemon.update(run, context)()

    def _owning(self, engine: Engine, query: Query[T]) -> tuple[SharedEngine, Ownership]:
        """Return what is being read and what it covers, or raise `UnavailableError` if that is too little."""
        if query.context is not None and engine.contexts.is_set_aside(query.context):
            raise UnavailableError(why_set_aside(engine, query.context))
        shared, context = self.daemon.reading, self.sole_context(query.context)
        assert shared is not None
        owned = self.daemon.owned
        ownership = Ownership(f"{shared.id}.{shared.erased_until}", owned, self.daemon.partitions, shared.id)
        if context is not None and query.crosses_contexts:
            check_coverage([ownership], context)
        elif query.crosses_contexts and owned != shared.held:
            raise UnavailableError(MOVING)
        return shared, ownership

    async def reserve(self, holder: str, thing: tuple[str, ...], seconds: float) -> bool:
        """Take a reservation, as `Reservations` does. The owner of the first partition keeps them all."""
        answer = await self.ask(self.daemon.owner(""), Reserve(holder=holder, thing=thing, seconds=seconds), bool)
        check_coverage([answer.ownership], "")
        return answer.result

    @asynccontextmanager
    async def alone(self, *thing: str) -> AsyncIterator[None]:
        """Wait until no other request on any instance is in such a block for the same thing."""
        holder, deadline = secrets.token_hex(8), time.monotonic() + _CATCH_UP_SECONDS
        while not await self.reserve(holder, thing, _ALONE_SECONDS):
            if time.monotonic() >= deadline:
                raise UnavailableError("another change to it is still being stored; try again shortly")
            await asyncio.sleep(_POLL_SECONDS)
        try:
            yield
        finally:
            with suppress(UnavailableError):
                await self.reserve(holder, thing, 0)

    async def await_peers(self, peers: Sequence[str | None], writer: str | None = None) -> None:
        """Wait until some instances have applied all that this one has stored, or raise `UnavailableError`.

        Given another `writer`, wait for what that one has stored in their own partitions.
        """
        applied = (await self.ask(writer, Ping(), Offsets)).result  # which waits for the writes that it hears of
        wanted = self.daemon.horizon() if writer is None else Horizon(applied, {})
        deadline = time.monotonic() + _CATCH_UP_SECONDS
        for peer in peers:
            while not _has_reached(await self.ask(peer, Ping(), Offsets), wanted):
                if time.monotonic() >= deadline:
                    raise UnavailableError("another instance is behind in the journal; try again shortly")
                await asyncio.sleep(_POLL_SECONDS)

    async def let_peers_catch_up(self, writer: str | None = None) -> None:
        """Wait for the other instances to catch up with one. One that is down will do so before it serves again."""
        with suppress(UnavailableError):
            if others := [instance for instance in self.instances(None) if instance != writer]:
                await self.await_peers(others, writer)


def _has_reached(peer: Answer[Offsets], wanted: Horizon) -> bool:
    has_own = all(peer.result[partition] >= wanted.written[partition] for partition in peer.ownership.owned)
    return has_own and all(peer.result[partition] >= offset for partition, offset in wanted.crossed.items())


def check_coverage(ownerships: Sequence[Ownership], context: str | None) -> None:
    """Raise `UnavailableError` unless the owners cover the context or, without one, each partition exactly once."""
    held = sorted(partition for ownership in ownerships for partition in ownership.owned)
    partitions = ownerships[0].partitions
    is_covered = held == list(range(partitions)) if context is None else partition_of(context, partitions) in held
    if not is_covered:
        raise UnavailableError(MOVING)
