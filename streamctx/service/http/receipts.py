"""Finding out, for a receipt, which of a request's events lost to others."""

import asyncio
from collections import defaultdict

import msgpack
import numpy as np
from anyio import to_thread

from streamctx.backends.errors import UnavailableError
from streamctx.columns.arrays import Bools
from streamctx.events import Events
from streamctx.ingest.options import spread
from streamctx.labels.outranked import without_own_corrections
from streamctx.service.http.cluster import Cluster, check_whole
from streamctx.service.http.queries import Losers

PATIENCE_SECONDS = 5.0
"""How long a receipt waits for its events to be applied. They are durable either way."""


async def outranked(cluster: Cluster, stored: Events, received: int, seconds: float) -> Bools | None:
    """Tell which of some events, just stored, lose to others. Return `None` if their owners do not answer in time."""
    if not (len(stored) and cluster.daemon.may_be_outranked(stored, received)):
        return np.zeros(len(stored), bool)
    asking = asyncio.create_task(_ask_owners(cluster, stored))
    await asyncio.wait([asking], timeout=max(seconds, 0))
    if asking.done():
        return asking.result()
    asking.cancel()
    return None


async def _ask_owners(cluster: Cluster, stored: Events) -> Bools | None:
    daemon = cluster.daemon
    events, source = await to_thread.run_sync(spread, stored, daemon.last_settings)
    lost = np.zeros(len(events), bool)
    try:
        codes_by_owner = defaultdict(list)
        for code, context in enumerate(events.context.values):
            codes_by_owner[daemon.owner(context)].append(code)
        if peers := [owner for owner in codes_by_owner if owner is not None]:
            await cluster.await_peers(peers)
        for owner, codes in codes_by_owner.items():
            rows = np.flatnonzero(np.isin(events.context.codes, codes))
            answer = await cluster.ask(owner, Losers(events=msgpack.packb(events.take(rows).to_record())), list[int])
            for code in codes:
                check_whole([answer.holding], events.context.values[code])
            lost[rows[answer.result]] = True
    except UnavailableError:
        return None
    if lost.any():
        lost = await to_thread.run_sync(without_own_corrections, lost, events)
    return np.bincount(source[lost], minlength=len(stored)) > 0
