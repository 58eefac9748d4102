"""A route: who may call it, and how its request is read and its reply written."""

import asyncio
import unicodedata
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from http import HTTPStatus
from typing import Any, TypeVar, get_type_hints

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from streamctx.config.loading import suggestion
from streamctx.config.model import ModelSettings
from streamctx.core.limits import MAX_MESSAGE_BYTES, MAX_NAME_LENGTH
from streamctx.service.http.callers import CALLER, Access
from streamctx.service.http.outbox import Outbox
from streamctx.service.http.wire import Problem

T = TypeVar("T")
P = TypeVar("P", bound=msgspec.Struct)

_REPEATABLE = ("tag",)  # parameters
_BODY_PAUSE = 30.0
_LARGE_BODY = 2**19  # bytes
_SAMPLE_ROWS = 32  # from which the size of a longer page is estimated


class Route:
    """One method of one path. The handler's annotations say what it takes and gives, and its docstring what it does.

    An argument `query` gets the query string as a struct, `body` the decoded JSON body, and `request` the request.
    A handler that takes the `caller` keeps them to their contexts. For any other, their query must name one of those.
    A result other than a `Response` is sent as JSON. For a handler that reads the request or builds the response
    itself, give the types here as `query`, `body` and `answers`, the last by status.

    A `limit` in the query or body is lowered to the rows that fit in the largest page, as judged by a first call for
    a few. A handler that changes something needs a `preview`, which gives such rows and changes nothing.
    """

    def __init__(
        self,
        method: str,
        path: str,
        handler: Callable[..., Awaitable[object]],
        access: Access = (),
        *,
        query: Any = None,
        body: Any = None,
        answers: Mapping[int, Any] | None = None,
        media_type: str = "application/json",
        preview: Callable[..., Awaitable[object]] | None = None,
    ) -> None:
        self.method, self.path, self.handler = method, path, handler
        self.access, self.media_type = access, media_type
        self._preview = preview
        self._hints = get_type_hints(handler)
        self.query = query or self._hints.get("query")
        self.body = body or self._hints.get("body")
        self._has_limit = "limit" in getattr(self.query or self.body, "__struct_fields__", ())
        self.answers = answers or {HTTPStatus.OK: self._hints["return"]}

    async def serve(self, request: Request, outbox: Outbox, settings: ModelSettings) -> Response:
        """Decode the handler's arguments from a request, call it, and encode its result."""
        arguments: dict[str, object] = {"request": request} if "request" in self._hints else {}
        if "query" in self._hints:
            arguments["query"] = _parameters(request, self._hints["query"])
        if "body" in self._hints:
            arguments["body"] = await _read_json(request, self._hints["body"])
        of_caller = {"caller": request.scope[CALLER]} if "caller" in self._hints else {}
        if self.access != "public" and not of_caller:
            request.scope[CALLER].check_context(getattr(arguments.get("query"), "context", None), settings)
        if self._has_limit:
            result = await self._page(arguments.get("query") or arguments["body"], of_caller, outbox)
        else:
            result = await self.handler(**arguments, **of_caller)
        if isinstance(result, Response):
            return result
        response = reply(result)
        outbox.check_room(len(response.body))
        return response

    async def _page(self, wanted: Any, of_caller: dict[str, object], outbox: Outbox) -> object:
        """Call the handler for as many rows as are wanted and fit. Its result has them as its first field."""
        handler, preview = (partial(each, **of_caller) for each in (self.handler, self._preview or self.handler))
        if wanted.limit <= _SAMPLE_ROWS:
            return await handler(wanted)
        sample: Any = await preview(msgspec.structs.replace(wanted, limit=_SAMPLE_ROWS))
        rows = msgspec.structs.astuple(sample)[0]
        is_all = sample.next is None if hasattr(sample, "next") else len(rows) < _SAMPLE_ROWS
        if is_all and not self._preview:
            return sample
        row_bytes = len(msgspec.json.encode(rows)) // max(len(rows), 1)
        del sample, rows
        limit = min(wanted.limit, max(outbox.largest_page // row_bytes, 1))
        async with outbox.making(limit * row_bytes):
            return await handler(msgspec.structs.replace(wanted, limit=limit))


def reply(body: object, status: int = HTTPStatus.OK, headers: Mapping[str, str] | None = None) -> Response:
    """Answer with JSON."""
    return Response(msgspec.json.encode(body) + b"\n", status, headers, "application/json")


def problem(status: int, reason: str, headers: Mapping[str, str] | None = None) -> Response:
    """Answer with an error."""
    return reply(Problem(reason), status, headers)


def _parameters(request: Request, cls: type[P]) -> P:
    """Read the query string. A parameter that is unknown is refused, since ignoring a filter gives a wrong answer."""
    given: dict[str, Any] = {}
    for name, raw in request.query_params.multi_items():
        if name not in cls.__struct_fields__:
            hint = suggestion(name, cls.__struct_fields__) or f"; use {', '.join(cls.__struct_fields__) or 'none'}"
            raise HTTPException(HTTPStatus.BAD_REQUEST, f"there is no parameter `{name}`{hint}")
        if name in given and name not in _REPEATABLE:
            raise HTTPException(HTTPStatus.BAD_REQUEST, f"`{name}` is given twice")
        if not (value := unicodedata.normalize("NFC", raw.strip())):
            raise HTTPException(HTTPStatus.BAD_REQUEST, f"`{name}` is blank")
        if name != "cursor" and len(value) > MAX_NAME_LENGTH:
            raise HTTPException(HTTPStatus.BAD_REQUEST, f"`{name}` is over the limit of {MAX_NAME_LENGTH} characters")
        given[name] = [*given.get(name, ()), value] if name in _REPEATABLE else value
    try:
        return msgspec.convert(given, cls, strict=False)
    except msgspec.ValidationError as error:
        raise HTTPException(HTTPStatus.BAD_REQUEST, f"wrong parameter: {error}".replace("`$.", "`")) from None


async def _read_json(request: Request, cls: type[T]) -> T:
    try:
        return msgspec.json.decode(await read_body(request), type=cls)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise HTTPException(HTTPStatus.BAD_REQUEST, f"wrong body: {error}".replace("`$.", "`")) from None


async def read_body(request: Request, on_large: Callable[[], Awaitable[object]] | None = None) -> bytes:
    """Return the body, refusing it as soon as it is known to be too large. Await `on_large` if it grows large."""
    too_large = HTTPException(
        HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
        f"the body is over the limit of {MAX_MESSAGE_BYTES} bytes; send it in parts",
    )
    if int(request.headers.get("content-length", 0)) > MAX_MESSAGE_BYTES:
        raise too_large
    if request.headers.get("content-encoding", "identity") != "identity":
        raise HTTPException(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "send the body uncompressed")
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_PAUSE) as deadline:
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_MESSAGE_BYTES:
                    raise too_large
                if on_large and len(body) - len(chunk) <= _LARGE_BODY < len(body):
                    deadline.reschedule(None)
                    await on_large()
                deadline.reschedule(asyncio.get_running_loop().time() + _BODY_PAUSE)
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(HTTPStatus.REQUEST_TIMEOUT, "the body did not arrive in full") from None
    return bytes(body)
