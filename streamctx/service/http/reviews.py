"""The routes by which several people review at once: reserving an item, and giving gold that rests on what was seen."""

from http import HTTPStatus
from typing import Annotated

import msgspec
from starlette.exceptions import HTTPException

from streamctx.core.events import event_times
from streamctx.core.messages import Answer
from streamctx.core.times import iso_time
from streamctx.service.http import queries, wire
from streamctx.service.http.callers import Caller, name_in
from streamctx.service.http.cluster import Cluster
from streamctx.service.http.reads import Reads
from streamctx.service.http.writes import Writes

REVIEW_SECONDS = 120.0
"""How long an item stays reserved for a reviewer, unless they ask again."""


class ReservationRequest(msgspec.Struct, forbid_unknown_fields=True):
    """The item that a reviewer is about to see, or none. `holder` tells apart those who share a token."""

    holder: Annotated[str, msgspec.Meta(max_length=100)]
    context: str | int | None = None
    item: str | int | None = None


class GoldRequest(msgspec.Struct, forbid_unknown_fields=True):
    """An item's gold, or null to withdraw it. `seen` is the `time` of the gold that it replaces, or null for none."""

    context: str | int
    item: str | int
    label: Answer | None
    seen: str | None
    sampled: bool = False


class Reviews:
    def __init__(self, cluster: Cluster, reads: Reads, writes: Writes) -> None:
        self._cluster, self._reads, self._writes = cluster, reads, writes

    async def reserve_item(self, body: ReservationRequest, caller: Caller) -> wire.Reserved:
        """Reserve an item for two minutes, in place of the holder's last, unless another reviewer has it."""
        holder = repr((caller.name, body.holder))
        if body.item is None:
            await self._cluster.reserve(holder, (), 0)
            return wire.Reserved(False)
        context, item = self._names(body, caller)
        return wire.Reserved(await self._cluster.reserve(holder, ("review", context, item), REVIEW_SECONDS))

    async def give_gold(self, body: GoldRequest, caller: Caller) -> wire.GoldGiven:
        """Give or withdraw gold, unless the item's gold is no longer what was `seen`. That is answered with 409."""
        context, item = self._names(body, caller)
        message = {"op": "gold", "context": context, "item": item, "label": body.label, "sampled": body.sampled}
        async with self._cluster.alone("gold", context, item):
            if await self._time_of_gold(context, item) != body.seen:
                raise HTTPException(HTTPStatus.CONFLICT, "its gold has changed since it was shown")
            events = await self._writes.decode_one(message)
            if body.label is not None and None in events.label.tolist():
                raise HTTPException(HTTPStatus.BAD_REQUEST, "`label` is blank or NaN, which is no answer")
            await self._writes.store(events, caller)
            await self._cluster.let_peers_catch_up()
            given = None if body.label is None else iso_time(int(event_times(events.time)[0]))
            if await self._time_of_gold(context, item) != given:
                raise HTTPException(HTTPStatus.CONFLICT, "an event that is dated later outranks this answer")
        return wire.GoldGiven(given)

    def _names(self, body: ReservationRequest | GoldRequest, caller: Caller) -> tuple[str, str]:
        context = name_in("context", body.context)
        caller.check_context(context, self._cluster.daemon.last_settings)
        return context, name_in("item", body.item)

    async def _time_of_gold(self, context: str, item: str) -> str | None:
        """Return the time of an item's own gold: for a question, the latest in its options."""
        query = queries.Labels(context=context, item=item, op="gold", limit=wire.MAX_PAGE)
        page = await self._reads.list_labels(query, Caller())
        return max((str(gold.time) for gold in page.labels if gold.item == item), default=None)
