"""The routes that run a project: declaring a context, handing out work, and erasing."""

import asyncio
import random
import time
from http import HTTPStatus
from typing import Any

import msgspec
from anyio import to_thread
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from streamctx.backends.errors import UnavailableError
from streamctx.core.fields import read_name
from streamctx.core.limits import DEFAULT_LEASE
from streamctx.core.messages import AnnotatorCard, Suggestion
from streamctx.service.http import queries, wire
from streamctx.service.http.cards import card_of
from streamctx.service.http.cluster import Cluster
from streamctx.service.http.replies import parameters, read_json, reply
from streamctx.service.http.writes import Writes
from streamctx.store.erasures import Subject

_POLL_SECONDS = 0.05
_CLOSING_SECONDS = 50.0
_ERASURE_SECONDS = 3600.0


class _Context(msgspec.Struct):
    context: str


class _Annotator(msgspec.Struct):
    annotator: str


class _Wanted(msgspec.Struct, forbid_unknown_fields=True):
    annotator: str | int
    context: str | int | None = None
    limit: queries.Limit = 10
    lease: queries.Lease = DEFAULT_LEASE


class Projects:
    """Each answers once what it did holds on every instance."""

    def __init__(self, cluster: Cluster, writes: Writes) -> None:
        self._cluster, self._daemon, self._writes = cluster, cluster.daemon, writes

    async def declare(self, request: Request) -> Response:
        """Change some of a context's settings, or close it, and answer with its card."""
        context = parameters(request, _Context).context
        fields = await read_json(request, dict[str, Any])
        closed = fields.pop("closed", None)
        if fields.keys() == {"settings"}:  # as a card has them
            fields = fields["settings"]
        await self._writes.declare({"op": "context", "context": context, "settings": fields, "closed": closed})
        deadline = time.monotonic() + _CLOSING_SECONDS
        while True:
            card = await card_of(self._cluster, context)
            if card and (card.closed or not closed):
                return reply(card)
            if time.monotonic() >= deadline:
                raise UnavailableError("the declaration is stored, but has yet to take full effect; try again shortly")
            await asyncio.sleep(_POLL_SECONDS)

    async def assign(self, request: Request) -> Response:
        """Reserve items. Without a context, instances are asked one by one until there are enough."""
        wanted = await read_json(request, _Wanted)
        annotator = _name("annotator", wanted.annotator)
        context = None if wanted.context is None else _name("context", wanted.context)
        instances = self._cluster.instances(context)
        items: list[Suggestion] = []
        # In the annotator's own order: the load is spread, and asking again gives the same items.
        for instance in _shuffled(instances, annotator):
            if limit := wanted.limit - len(items):
                taken = frozenset((each.context, each.item) for each in items if each.item)
                query = queries.Assign(
                    context=context, annotator=annotator, limit=limit, lease=wanted.lease, taken=taken
                )
                items += (await self._cluster.ask(instance, query, list[Suggestion])).result
        return reply(wire.Suggestions(items))

    async def delete_context(self, request: Request) -> Response:
        context = parameters(request, _Context).context
        contexts = (await to_thread.run_sync(self._daemon.current_settings)).with_options(context)
        try:
            card = await card_of(self._cluster, context)
        except UnavailableError:  # a context that is set aside has no card, and deleting it is one way out
            return await self._erase("context", contexts, None)
        return await self._erase("context", contexts, card.n_labels if card else 0)

    async def erase_annotator(self, request: Request) -> Response:
        annotator = parameters(request, _Annotator).annotator
        query = queries.Annotators(annotator=annotator, limit=1)
        cards = await self._cluster.gather(query, AnnotatorCard)
        return await self._erase("annotator", [annotator], max((card.n_labels for card in cards), default=0))

    async def _erase(self, subject: Subject, names: list[str], n_labels: int | None) -> Response:
        requested = await to_thread.run_sync(self._daemon.request_erasure, subject, *names)
        deadline = time.monotonic() + _ERASURE_SECONDS
        while not all(self._daemon.erasures.is_complete(subject, name, requested) for name in names):
            if (cause := self._daemon.eraser.problem) or time.monotonic() >= deadline:
                reason = f"the erasure is recorded and will go on, but is not complete: {cause or 'it takes long'}"
                raise HTTPException(HTTPStatus.GATEWAY_TIMEOUT, reason)
            await asyncio.sleep(_POLL_SECONDS)
        return reply(wire.Erased(n_labels))


def _name(field: str, given: str | int) -> str:
    try:
        if name := read_name(given):
            return name
        raise ValueError("is blank")
    except ValueError as error:
        raise HTTPException(HTTPStatus.BAD_REQUEST, f"`{field}` {error}") from None


def _shuffled(instances: list[str | None], seed: str) -> list[str | None]:
    return random.Random(seed).sample(instances, len(instances))
