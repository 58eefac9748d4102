"""Building the receipt of a write, for which the owners of its contexts may have to be asked."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import msgpack
import msgspec
import numpy as np
from anyio import to_thread

from streamctx.backends.errors import UnavailableError
from streamctx.core.columns.arrays import Bools, Ints
from streamctx.core.events import Events
from streamctx.core.messages import Rejection
from streamctx.engine.fit.outranked import without_own_corrections
from streamctx.ingest import predictions
from streamctx.ingest.options import spread
from streamctx.ingest.parse import quote_event
from streamctx.service.http.cluster import Cluster, check_coverage
from streamctx.service.http.internal_queries import ClassesInUse, Outranked
from streamctx.service.http.wire import Receipt

_APPLY_SECONDS = 5.0
"""How long a receipt waits for its events to be applied. They are durable either way."""


async def reject_mismatched_predictions(
    cluster: Cluster, events: Events, rejected: list[Rejection]
) -> tuple[Events, list[Rejection]]:
    """Move from `events` to `rejected` the predictions that do not match the classes of a peer's context.

    `Daemon.submit` checks the contexts that are owned here.
    """
    contexts = predictions.predicted_contexts(events)
    in_use: dict[str, list[str]] = {}
    with suppress(UnavailableError):  # the owner then leaves them out, and counts them as ignored
        for peer in filter(None, set(map(cluster.daemon.owner, contexts))):
            await cluster.await_peers([peer])
            in_use |= (await cluster.ask(peer, ClassesInUse(contexts=contexts), dict[str, list[str]])).result
    if not in_use:
        return events, rejected
    reasons = predictions.mismatches(events, cluster.daemon.last_settings, lambda context: in_use.get(context, ()))
    indexes = _request_indexes(events, rejected)
    refusals = [
        Rejection(reason=reason, source="http", index=int(indexes[row]), payload=quote_event(events, row))
        for row, reason in reasons.items()
        if events.context.values[events.context.codes[row]] in in_use
    ]
    return events.take(~np.isin(indexes, _indexes(refusals))), [*rejected, *refusals]


async def receipt_for(
    cluster: Cluster,
    events: Events,
    rejected: list[Rejection],
    refused: list[Rejection],
    received: int,
    seconds: float = _APPLY_SECONDS,
) -> Receipt:
    """Return a request's receipt. Decoding left the `rejected` out of `events`; `submit` then `refused` some."""
    indexes = _request_indexes(events, rejected)
    is_stored = ~np.isin(indexes, _indexes(refused))
    lost = await _outranked(cluster, events.take(is_stored) if refused else events, received, seconds)
    receipt = Receipt(len(events) - len(refused), without_offsets([*rejected, *refused]), outranked=None)
    if lost is not None:
        receipt.outranked, receipt.outranked_at = int(lost.sum()), indexes[is_stored][lost].tolist()
    return receipt


def without_offsets(rejections: Sequence[Rejection]) -> list[Rejection]:
    """Drop the offset, which only orders requests and means nothing to their sender."""
    return [msgspec.structs.replace(rejection, offset=None) for rejection in rejections]


def _request_indexes(events: Events, rejected: list[Rejection]) -> Ints:
    """Return the index of each event in its request's array, given the elements that were rejected."""
    return np.delete(np.arange(len(events) + len(rejected)), _indexes(rejected))


def _indexes(rejections: list[Rejection]) -> list[int]:
    return [rejection.index or 0 for rejection in rejections]


async def _outranked(cluster: Cluster, stored: Events, received: int, seconds: float) -> Bools | None:
    """Return a mask of the stored events that others outrank, or `None` if their owners do not answer in time."""
    if not (len(stored) and cluster.daemon.may_be_outranked(stored, received)):
        return np.zeros(len(stored), bool)
    with suppress(TimeoutError, UnavailableError):
        return await asyncio.wait_for(_ask_owners(cluster, stored), seconds)
    return None


async def _ask_owners(cluster: Cluster, stored: Events) -> Bools:
    daemon = cluster.daemon
    events, source = await to_thread.run_sync(spread, stored, daemon.last_settings)
    lost = np.zeros(len(events), bool)
    codes_by_owner = defaultdict(list)
    for code, context in enumerate(events.context.values):
        codes_by_owner[daemon.owner(context)].append(code)
    if peers := [owner for owner in codes_by_owner if owner is not None]:
        await cluster.await_peers(peers)
    for owner, codes in codes_by_owner.items():
        rows = np.flatnonzero(np.isin(events.context.codes, codes))
        answer = await cluster.ask(owner, Outranked(events=msgpack.packb(events.take(rows).to_record())), list[int])
        for code in codes:
            check_coverage([answer.ownership], events.context.values[code])
        lost[rows[answer.result]] = True
    if lost.any():
        lost = await to_thread.run_sync(without_own_corrections, lost, events)
    return np.bincount(source[lost], minlength=len(stored)) > 0
