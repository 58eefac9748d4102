"""Keep what a lesser token posts to what that token allows."""

from contextlib import suppress

import msgpack
import msgspec
import numpy as np

from streamctx.config.model import ModelSettings
from streamctx.core.events import Events
from streamctx.core.fields import read_name, shown
from streamctx.core.messages import Label
from streamctx.engine.id_holders import Holder
from streamctx.ingest.decode import ParsedMessage
from streamctx.ingest.parse import parse_any, to_label
from streamctx.service.http.callers import TOKEN_LIMITS, Caller, forbidden
from streamctx.service.http.cluster import Cluster
from streamctx.service.http.internal_queries import IdHolders


def confined(body: bytes, context: str, caller: Caller, settings: ModelSettings) -> bytes | ParsedMessage:
    """Return a body's messages, to be dated by their arrival. Refuse the request if any is beyond the token.

    This comes before decoding, since a rejection would tell of the settings of a context that is not theirs.
    """
    try:
        parsed = parse_any(body)
    except ValueError:
        return body  # which the decoder rejects for the same reason
    elements = parsed if isinstance(parsed, list) else [parsed]
    for place, element in enumerate(elements):
        with suppress(ValueError):  # the decoder rejects it for the same reason
            elements[place] = _confined(to_label(element), context, caller, settings)
    return ParsedMessage(elements, None if isinstance(parsed, list) else body)


def _confined(message: Label, context: str, caller: Caller, settings: ModelSettings) -> Label:
    if message.op != ("gold" if caller.kind == "reviewer" else "label"):
        raise forbidden(TOKEN_LIMITS[caller.kind])
    caller.check_context(read_name(message.context) or context, settings)
    annotator = caller.annotator(message.annotator) if caller.kind == "annotator" else message.annotator
    return msgspec.structs.replace(message, annotator=annotator, time=None, backfill=False)


async def check_ids(cluster: Cluster, events: Events, caller: Caller) -> None:
    """Refuse a request if one of its ids would supersede something that its token could not itself replace."""
    if not len(events := events.take(events.id_key != 0)):
        return
    if peers := cluster.daemon.peers():
        await cluster.await_peers(peers)
    query = IdHolders(events=msgpack.packb(events.versions_of_ids(np.arange(len(events))).to_record()))
    for holder in await cluster.gather(query, Holder):
        if not _may_replace(caller, holder, cluster.daemon.last_settings):
            name = events.id.values[events.id.codes[holder.place]]
            raise forbidden(f"the id {shown(name)} belongs to something that this token cannot replace; use another")


def _may_replace(caller: Caller, holder: Holder, settings: ModelSettings) -> bool:
    if holder.is_prediction or settings.is_closed(holder.context):
        return False
    is_own = {"reviewer": not holder.annotator, "annotator": holder.annotator == caller.name}
    return is_own.get(caller.kind, bool(holder.annotator)) and settings.is_within(caller.within, holder.context)
