"""The routes that run a project: declaring a context, handing out work, and erasing."""

import asyncio
import random
import time
from contextlib import nullcontext
from http import HTTPStatus
from typing import Any

import msgspec
from anyio import to_thread
from starlette.exceptions import HTTPException

from streamctx.backends.errors import UnavailableError
from streamctx.config.model import ContextSettings
from streamctx.core.fields import shown
from streamctx.core.limits import DEFAULT_LEASE, LONGEST_OWN_LEASE, MAX_OWN_ASSIGNMENTS
from streamctx.core.messages import AnnotatorCard, ContextCard, Suggestion
from streamctx.service.http import queries, wire
from streamctx.service.http.callers import LABELLERS, Caller, forbidden, name_in
from streamctx.service.http.cluster import Cluster
from streamctx.service.http.internal_queries import Assign, Lease
from streamctx.service.http.query import Limit
from streamctx.service.http.reads import Reads
from streamctx.service.http.writes import Writes
from streamctx.store.erasures import Subject

_POLL_SECONDS = 0.05
_CLOSING_SECONDS = 50.0
_ERASURE_SECONDS = 3600.0


class _ContextQuery(msgspec.Struct):
    context: str


class _AnnotatorQuery(msgspec.Struct):
    annotator: str


class _NextQuery(msgspec.Struct):
    annotator: str | None = None
    context: str | None = None
    limit: Limit = 10


class Declaration(ContextSettings):
    """Changes to a context's settings, and whether it is closed. Null unsets a setting, and those left out stay.

    `seen` has the values that some settings must still have, with null for one that is unset.
    """

    closed: bool | None = None
    seen: dict[str, Any] | None = None


class AssignmentRequest(msgspec.Struct, forbid_unknown_fields=True):
    """Who wants work, in which context, how many items, and for how many seconds they are reserved.

    Only an annotator's own token may leave out the `annotator`.
    """

    annotator: str | int | None = None
    context: str | int | None = None
    limit: Limit = 10
    lease: Lease = DEFAULT_LEASE


class Projects:
    """Handlers that answer once their change holds on every instance."""

    def __init__(self, cluster: Cluster, reads: Reads, writes: Writes) -> None:
        self._cluster, self._daemon = cluster, cluster.daemon
        self._reads, self._writes = reads, writes

    async def declare_context(self, query: _ContextQuery, body: dict[str, Any], caller: Caller) -> ContextCard:
        """Change some of a context's settings, or close it, and answer with its card.

        If a setting is no longer as it was `seen`, nothing changes, and the status is 409.
        """
        closed, seen = body.pop("closed", None), body.pop("seen", None)
        settings = body["settings"] if body.keys() == {"settings"} else body  # nested, as on a card, or flat
        message = {"op": "context", "context": query.context, "settings": settings, "closed": closed}
        async with nullcontext() if seen is None else self._cluster.alone("settings", query.context):
            if seen is not None:
                await self._check_settings(query.context, seen)
            await self._writes.store(await self._writes.decode_one(message), caller)
        deadline = time.monotonic() + _CLOSING_SECONDS
        while True:
            card = await self._reads.context_card(query.context)
            if card and (card.closed or not closed):
                return card
            if time.monotonic() >= deadline:
                raise UnavailableError("the declaration is stored, but has yet to take full effect; try again shortly")
            await asyncio.sleep(_POLL_SECONDS)

    async def _check_settings(self, context: str, seen: object) -> None:
        if not isinstance(seen, dict):
            raise HTTPException(HTTPStatus.BAD_REQUEST, "`seen` must be an object of settings")
        card = await self._reads.context_card(context)
        settings = msgspec.json.decode(msgspec.json.encode(card and card.settings)) or {}
        for name in (name for name in seen if settings.get(name) != seen[name]):
            now = shown(settings[name]) if name in settings else "unset"
            raise HTTPException(HTTPStatus.CONFLICT, f"`{name}` has been changed meanwhile, and is now {now}")

    async def suggest_items(self, query: _NextQuery, caller: Caller) -> wire.Suggestions:
        """List the open items on which an annotator's label would tell most, without reserving them.

        An annotator's token or the `label_token` gets an assignment instead, as comparing the two would show tests.
        """
        wanted = AssignmentRequest(query.annotator, query.context, query.limit)
        return await (self.assign_items if caller.kind in LABELLERS else self.unleased)(wanted, caller)

    async def unleased(self, body: AssignmentRequest, caller: Caller) -> wire.Suggestions:
        """Return items like those that an assignment would give, without reserving them."""
        annotator, context = self._names(body, caller)
        return await self._reads.suggestions(queries.Suggest(annotator=annotator, context=context, limit=body.limit))

    def _names(self, body: AssignmentRequest, caller: Caller) -> tuple[str, str | None]:
        context = None if body.context is None else name_in("context", body.context)
        if context is not None:
            caller.check_context(context, self._daemon.last_settings)
        return caller.annotator(body.annotator), context

    async def assign_items(self, body: AssignmentRequest, caller: Caller) -> wire.Suggestions:
        """Reserve for an annotator the items on which their label would tell most."""
        annotator, context = self._names(body, caller)
        if caller.kind in LABELLERS and body.lease > LONGEST_OWN_LEASE:
            raise forbidden(f"this token's `lease` has a limit of {LONGEST_OWN_LEASE} seconds; ask again to renew one")
        most = min(body.limit, MAX_OWN_ASSIGNMENTS) if caller.kind in LABELLERS else body.limit
        instances = self._cluster.instances(context)
        random.Random(annotator).shuffle(instances)  # spreads the load, and asking again gives the same items
        items: list[Suggestion] = []
        for instance in instances:
            if limit := most - len(items):
                taken = frozenset((each.context, each.item) for each in items if each.item)
                query = Assign(
                    context=context,
                    annotator=annotator,
                    limit=limit,
                    lease=body.lease,
                    taken=taken,
                    within=caller.within,
                )
                leased = (await self._cluster.ask(instance, query, list[Suggestion])).result
                if any(self._cluster.is_question(each.context) for each in leased):  # its options may be anywhere
                    await self._cluster.let_peers_catch_up(writer=instance)
                items += leased
        return wire.Suggestions(items)

    async def delete_context(self, query: _ContextQuery) -> wire.Erased:
        """Erase a context from every store."""
        contexts = (await to_thread.run_sync(self._daemon.current_settings)).with_options(query.context)
        try:
            card = await self._reads.context_card(query.context)
            n_labels = card.n_labels if card else 0
        except UnavailableError:  # a context that is set aside has no card, and deleting it is one way out
            n_labels = None
        await self._erase("context", contexts)
        return wire.Erased(n_labels)

    async def erase_annotator(self, query: _AnnotatorQuery) -> wire.Erased:
        """Erase an annotator and their labels from every store."""
        cards = await self._cluster.gather(queries.Annotators(annotator=query.annotator, limit=1), AnnotatorCard)
        await self._erase("annotator", [query.annotator])
        return wire.Erased(max((card.n_labels for card in cards), default=0))

    async def _erase(self, subject: Subject, names: list[str]) -> None:
        requested = await to_thread.run_sync(self._daemon.request_erasure, subject, *names)
        deadline = time.monotonic() + _ERASURE_SECONDS
        while not all(self._daemon.erasures.is_complete(subject, name, requested) for name in names):
            if (cause := self._daemon.eraser.problem) or time.monotonic() >= deadline:
                reason = f"the erasure is recorded and will go on, but is not complete: {cause or 'it takes long'}"
                raise HTTPException(HTTPStatus.GATEWAY_TIMEOUT, reason)
            await asyncio.sleep(_POLL_SECONDS)
