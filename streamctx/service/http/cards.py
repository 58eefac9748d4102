"""Context cards from whichever instances hold them, with those of a question's options made into one."""

from streamctx.core.messages import ContextCard
from streamctx.engine.publish.questions import question_card
from streamctx.service.http import queries
from streamctx.service.http.cluster import Cluster
from streamctx.service.http.wire import MAX_PAGE


async def card_of(cluster: Cluster, context: str) -> ContextCard | None:
    """Return one context's card, or `None` if nothing is known of it."""
    cards = await cluster.gather(queries.Contexts(context=context, limit=MAX_PAGE), ContextCard)
    if cards and cluster.is_question(context):
        return question_card(context, cards, cluster.daemon.last_settings)
    return cards[0] if cards else None


async def page_of(cluster: Cluster, query: queries.Contexts) -> tuple[list[ContextCard], str | None]:
    """Return a page of cards, and the cursor of the next."""
    if query.context is not None:
        card = await card_of(cluster, query.context)
        return query.page([card] if card else [])
    cards, following = query.page(await cluster.gather(query, ContextCard))
    whole = [await card_of(cluster, card.context) if cluster.is_question(card.context) else card for card in cards]
    return [card for card in whole if card], following
