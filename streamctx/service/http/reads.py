"""The routes that read: posteriors, labels, scorecards, context cards, and what to label or audit next."""

import heapq
import re
from hashlib import blake2b
from http import HTTPStatus
from types import NoneType
from typing import Any, TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from streamctx.core.messages import AnnotatorCard, AuditItem, Label, Posterior, Suggestion
from streamctx.engine.publish.questions import joined_suggestions
from streamctx.service.http import cards, queries, wire
from streamctx.service.http.cluster import Cluster
from streamctx.service.http.guards import TOKEN_NAME
from streamctx.service.http.replies import parameters, read_body, reply
from streamctx.service.http.status import Summary, Totals, combine

T = TypeVar("T")

_CURSOR = re.compile(r"([0-9a-f]{16})\.([0-9]{1,6})\.([0-9]{1,12})")
_STALE = "a daemon restarted or contexts moved between instances since the first page; start again without a cursor"
_QUERY = msgspec.json.Decoder(
    queries.Presence
    | queries.Posteriors
    | queries.Annotators
    | queries.Contexts
    | queries.Next
    | queries.Labels
    | queries.Assign
    | queries.Audit
    | queries.Progress
    | queries.Doubts
    | queries.Losers
    | queries.ClassesInUse
    | Totals
)


class Reads:
    """Answers from whichever instances hold the data."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    async def posteriors(self, request: Request) -> Response:
        query = parameters(request, queries.Posteriors)
        if query.order != "doubt":
            return reply(wire.PosteriorPage(*await self._walk(query, Posterior)))
        try:
            doubts = queries.Doubts(
                context=query.context, limit=query.limit, cursor=query.cursor, filters=query.filters
            )
        except ValueError as error:
            raise HTTPException(HTTPStatus.BAD_REQUEST, str(error)) from None
        page, following = doubts.page(await self._cluster.gather(doubts, queries.Doubt))
        return reply(wire.PosteriorPage([each.posterior for each in page], following))

    async def labels(self, request: Request) -> Response:
        return reply(wire.LabelPage(*await self._walk(parameters(request, queries.Labels), Label)))

    async def _walk(self, query: queries.Rows[T], row: type[T]) -> tuple[list[T], str | None]:
        """Walk the instances in a fixed order. A cursor names their engines, one of them, and a position in it."""
        present = await self._cluster.ask_all(queries.Presence(context=query.context), NoneType)
        instances = {answer.holding.engine: instance for instance, answer in present.items()}
        engines = sorted(instances)
        layout = blake2b("".join(engines).encode(), digest_size=8).hexdigest()
        index, position = _read_cursor(query.cursor, layout)
        rows: list[T] = []
        result: Any = tuple[list[row], int | None]  # type: ignore[valid-type]
        while index < len(engines) and len(rows) < query.limit:
            part = msgspec.structs.replace(query, cursor=str(position), limit=query.limit - len(rows))
            answer = await self._cluster.ask(instances[engines[index]], part, result)
            if answer.holding.engine != engines[index]:
                raise HTTPException(HTTPStatus.CONFLICT, _STALE)
            found, following = answer.result
            rows += found
            index, position = (index + 1, 0) if following is None else (index, following)
        return rows, f"{layout}.{index}.{position}" if index < len(engines) else None

    async def annotators(self, request: Request) -> Response:
        query = parameters(request, queries.Annotators)
        found = queries.best_informed(await self._cluster.gather(query, AnnotatorCard))
        return reply(wire.AnnotatorPage(*query.page(found)))

    async def contexts(self, request: Request) -> Response:
        query = parameters(request, queries.Contexts)
        return reply(wire.ContextPage(*await cards.page_of(self._cluster, query)))

    async def next(self, request: Request) -> Response:
        query = parameters(request, queries.Next)
        suggestions = joined_suggestions(await self._cluster.gather(query, Suggestion))
        return reply(wire.Suggestions(heapq.nlargest(query.limit, suggestions, key=lambda item: item.gain)))

    async def audit(self, request: Request) -> Response:
        return reply(wire.AuditItems(await self._cluster.gather(parameters(request, queries.Audit), AuditItem)))

    async def settings(self, request: Request) -> Response:
        parameters(request, msgspec.Struct)
        settings = self._cluster.daemon.settings
        of_patterns = {pattern: own.given() for pattern, own in settings.contexts.items()}
        return reply(wire.DaemonSettings(settings.given(), of_patterns))

    async def status(self, request: Request) -> Response:
        parameters(request, msgspec.Struct)
        answers = await self._cluster.ask_all(Totals(), Summary)
        summary = combine([answer.result for answer in answers.values()])
        summary.can = "read" if request.scope.get(TOKEN_NAME) == "read_token" else "write"
        return reply(summary)

    async def for_peer(self, request: Request) -> Response:
        """Answer another instance's question."""
        try:
            query = _QUERY.decode(await read_body(request))
        except msgspec.DecodeError as error:
            raise HTTPException(HTTPStatus.BAD_REQUEST, f"not a query of this version: {error}") from None
        return reply(await self._cluster.answer(query))


def _read_cursor(cursor: str | None, layout: str) -> tuple[int, int]:
    if cursor is None:
        return 0, 0
    if not (parts := _CURSOR.fullmatch(cursor)):
        raise HTTPException(HTTPStatus.BAD_REQUEST, queries.FOREIGN_CURSOR)
    if parts[1] != layout:
        raise HTTPException(HTTPStatus.CONFLICT, _STALE)
    return int(parts[2]), int(parts[3])
