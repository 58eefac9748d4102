"""The routes that read: posteriors, labels, scorecards, context cards, differences, and what to label or audit next."""

import heapq
import re
from hashlib import blake2b
from http import HTTPStatus
from typing import Any, TypeVar

import msgspec
from starlette.exceptions import HTTPException

from streamctx.backends.errors import UnavailableError
from streamctx.backends.protocols import Offsets
from streamctx.core.label_issues import LabelIssue
from streamctx.core.messages import (
    AnnotatorCard,
    AuditItem,
    ContextCard,
    Difference,
    Label,
    Posterior,
    RatesByTag,
    Suggestion,
)
from streamctx.engine.label_issues import Position
from streamctx.engine.publish.posteriors import Doubt
from streamctx.engine.publish.questions import joined_suggestions, question_card
from streamctx.service.http import queries, wire
from streamctx.service.http.callers import Caller
from streamctx.service.http.cluster import MOVING, Cluster
from streamctx.service.http.internal_queries import ContextsWithin, Doubts, InternalQuery, LabelDoubts, Ping
from streamctx.service.http.query import BAD_CURSOR, LongQuery, Query, ScanQuery
from streamctx.service.http.summary import Summary, Totals, combine_summaries

T = TypeVar("T")

_FIRST_PAGE_TRIES = 3
_CURSOR = re.compile(r"([0-9a-f]{16})\.([0-9]{1,6})\.([0-9]{1,30})")
_STALE = "a daemon restarted or contexts moved between instances since the first page; start again without a cursor"


class _NoParameters(msgspec.Struct):
    """The query of a route that refuses every parameter."""


class Reads:
    """Handlers that gather their answer from the instances that own the data."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._daemon = cluster, cluster.daemon

    async def list_posteriors(self, query: queries.Posteriors) -> wire.PosteriorPage:
        """List posteriors.

        `order=doubt` puts the least certain first. `order=score` ranks one `context`, the highest first.
        """
        if query.order != "doubt":
            return wire.PosteriorPage(*await self._scan(query, Posterior))
        try:
            doubts = Doubts(context=query.context, limit=query.limit, cursor=query.cursor, filters=query.filters)
        except ValueError as error:
            raise HTTPException(HTTPStatus.BAD_REQUEST, str(error)) from None
        page, following = doubts.page(await self._cluster.gather(doubts, Doubt))  # type: ignore[arg-type]
        return wire.PosteriorPage([posterior for _, _, posterior in page], following)

    async def list_labels(self, query: queries.Labels, caller: Caller) -> wire.LabelPage:
        """List the labels in effect, or the messages of another `op`.

        `excluded=true` adds the labels that an exclusion covers. `order=doubt` lists the labels that name a class, the
        likeliest mistake first, each with `suggested` and `p_wrong`.
        """
        caller.check_context(query.context, self._daemon.last_settings)
        if query.order is None:
            page, following = await self._scan(query, Label)
            return wire.LabelPage([each for each in page if each.context or caller.within is None], following)
        try:
            doubts = msgspec.convert(query, LabelDoubts, from_attributes=True)
        except ValueError as error:
            raise HTTPException(HTTPStatus.BAD_REQUEST, str(error)) from None
        ranked, following = doubts.page(await self._cluster.gather(doubts, tuple[Position, LabelIssue]))
        return wire.LabelPage([issue for _, issue in ranked], following)

    async def _scan(self, query: ScanQuery[T], row: type[T]) -> tuple[list[T], str | None]:
        """Return a page of rows and the next cursor. A first page starts again if an engine changes under it."""
        for _ in range(_FIRST_PAGE_TRIES):
            if page := await self._page(query, row):
                return page
            if query.cursor is not None:
                raise HTTPException(HTTPStatus.CONFLICT, _STALE)
        raise UnavailableError(MOVING)

    async def _page(self, query: ScanQuery[T], row: type[T]) -> tuple[list[T], str | None] | None:
        """Read a page from one instance after another; `None` if an engine or its partitions change meanwhile.

        A cursor holds a hash of all engines and their partitions, the index of the next engine, and a position in it.
        """
        present = await self._cluster.ask_all(Ping(context=query.context), Offsets)
        instances = {answer.ownership.engine: instance for instance, answer in present.items()}
        engines = sorted(instances)
        shares = (
            [sorted(answer.ownership.owned) for answer in present.values()]
            if len(present) > 1 or query.context is None
            else []
        )
        layout = blake2b(repr((engines, sorted(shares))).encode(), digest_size=8).hexdigest()
        index, position = _read_cursor(query.cursor, layout)
        rows: list[T] = []
        result: Any = tuple[list[row], int | None]  # type: ignore[valid-type]
        while index < len(engines) and len(rows) < query.limit:
            part = msgspec.structs.replace(query, cursor=str(position), limit=query.limit - len(rows))
            answer = await self._cluster.ask(instances[engines[index]], part, result)
            if answer.ownership.engine != engines[index] or (shares and sorted(answer.ownership.owned) not in shares):
                return None
            found, following = answer.result
            rows += found
            index, position = (index + 1, 0) if following is None else (index, following)
        return rows, f"{layout}.{index}.{position}" if index < len(engines) else None

    async def list_annotators(self, query: queries.Annotators) -> wire.AnnotatorPage:
        """List scorecards: overall, in one `context`, of those who labelled one `item`, or all of one `annotator`."""
        # Every instance has the overall cards, but learns of the others' labels late. Keep the copy with the most.
        cards = sorted(await self._cluster.gather(query, AnnotatorCard), key=lambda card: card.n_labels + card.n_skips)
        newest = {(card.annotator, card.context): card for card in cards}
        return wire.AnnotatorPage(*query.page(newest.values()))

    async def list_contexts(self, query: queries.Contexts, caller: Caller) -> wire.ContextPage:
        """List the cards of contexts."""
        if query.context is not None:
            caller.check_context(query.context, self._daemon.last_settings)
            card = await self.context_card(query.context)
            return wire.ContextPage(*query.page([card] if card else []))
        if caller.within is not None:
            query = ContextsWithin(**msgspec.structs.asdict(query), within=caller.within)
        page, following = query.page(await self._cluster.gather(query, ContextCard))
        cards = [await self.context_card(c.context) if self._cluster.is_question(c.context) else c for c in page]
        return wire.ContextPage([card for card in cards if card], following)

    async def context_card(self, context: str) -> ContextCard | None:
        """Return a context's card, merged from those of its options if it has any; `None` if it is unknown."""
        cards = await self._cluster.gather(queries.Contexts(context=context, limit=wire.MAX_PAGE), ContextCard)
        if cards and self._cluster.is_question(context):
            return question_card(context, cards, self._daemon.last_settings)
        return cards[0] if cards else None

    async def suggestions(self, query: queries.Suggest) -> wire.Suggestions:
        """List the open items on which an annotator's label would tell most, without reserving them."""
        suggestions = joined_suggestions(await self._cluster.gather(query, Suggestion))
        return wire.Suggestions(heapq.nlargest(query.limit, suggestions, key=lambda item: item.gain))

    async def draw_audit(self, query: queries.Audit) -> wire.AuditItems:
        """Draw items that have no gold at random, to be answered with sampled gold.

        The items that share a value of the tag `pair_by` are drawn together. `limit` counts items.
        """
        return wire.AuditItems(await self._cluster.gather(query, AuditItem))

    async def get_rates(self, query: queries.TagRates) -> RatesByTag:
        """Get a context's rates for each value of the tag `by`, each corrected by its own part of the audit."""
        return await self._of_owner(query, RatesByTag)

    async def get_difference(self, query: queries.TagDifference) -> Difference:
        """Get the rate of `label`, or else the mean, where the tag `by` is `b`, less that where it is `a`.

        With `pair_by`, only items that share a value of that tag are compared. The `verdict` needs an audit, and stays
        valid however often it is read.
        """
        return await self._of_owner(query, Difference)

    async def _of_owner(self, query: LongQuery[T], result: type[T]) -> T:
        return (await self._cluster.ask(self._cluster.instances(query.context)[0], query, result)).result

    async def get_settings(self, query: _NoParameters) -> wire.DaemonSettings:
        """Get the settings of contexts that the daemon was started with."""
        settings = self._daemon.settings
        by_pattern = {pattern: own.given() for pattern, own in settings.contexts.items()}
        return wire.DaemonSettings(settings.given(), by_pattern)

    async def get_status(self, query: _NoParameters, caller: Caller) -> Summary:
        """Get the totals over all instances, and the latest reasons for rejections."""
        answers = await self._cluster.ask_all(Totals(is_brief=not caller.is_trusted, within=caller.within), Summary)
        summary = combine_summaries([answer.result for answer in answers.values()])
        summary.can = "write" if caller.kind == "token" else "read" if caller.is_trusted else "review"
        return summary

    async def answer_peer(self, body: queries.PublicQuery | InternalQuery | Totals) -> object:
        """Run another instance's query on this one."""
        query: Query[Any] = body
        return await self._cluster.answer(query)


def _read_cursor(cursor: str | None, layout: str) -> tuple[int, int]:
    if cursor is None:
        return 0, 0
    if not (parts := _CURSOR.fullmatch(cursor)):
        raise HTTPException(HTTPStatus.BAD_REQUEST, BAD_CURSOR)
    if parts[1] != layout:
        raise HTTPException(HTTPStatus.CONFLICT, _STALE)
    return int(parts[2]), int(parts[3])
