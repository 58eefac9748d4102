"""Reading requests and writing replies."""

import asyncio
import unicodedata
from collections.abc import Awaitable, Callable, Mapping
from http import HTTPStatus
from typing import TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from streamctx.config.loading import suggestion
from streamctx.core.limits import MAX_MESSAGE_BYTES, MAX_NAME_LENGTH
from streamctx.service.http.wire import Problem

T = TypeVar("T")
P = TypeVar("P", bound=msgspec.Struct)

_BODY_PAUSE = 30.0
_LARGE_BODY = 2**19  # bytes


def reply(body: object, status: int = HTTPStatus.OK, headers: Mapping[str, str] | None = None) -> Response:
    """Answer with JSON."""
    return Response(msgspec.json.encode(body) + b"\n", status, headers, "application/json")


def problem(status: int, reason: str, headers: Mapping[str, str] | None = None) -> Response:
    """Answer with an error."""
    return reply(Problem(reason), status, headers)


def parameters(request: Request, cls: type[P]) -> P:
    """Read the query string. A parameter that is unknown is refused, since ignoring a filter gives a wrong answer."""
    given: dict[str, str] = {}
    for name, value in request.query_params.multi_items():
        if name not in cls.__struct_fields__:
            hint = suggestion(name, cls.__struct_fields__) or f"; use {', '.join(cls.__struct_fields__) or 'none'}"
            raise HTTPException(HTTPStatus.BAD_REQUEST, f"there is no parameter `{name}`{hint}")
        if name in given:
            raise HTTPException(HTTPStatus.BAD_REQUEST, f"`{name}` is given twice")
        given[name] = unicodedata.normalize("NFC", value.strip())
        if not given[name]:
            raise HTTPException(HTTPStatus.BAD_REQUEST, f"`{name}` is blank")
        if name != "cursor" and len(given[name]) > MAX_NAME_LENGTH:
            raise HTTPException(HTTPStatus.BAD_REQUEST, f"`{name}` is over the limit of {MAX_NAME_LENGTH} characters")
    try:
        return msgspec.convert(given, cls, strict=False)
    except msgspec.ValidationError as error:
        raise HTTPException(HTTPStatus.BAD_REQUEST, f"wrong parameter: {error}".replace("`$.", "`")) from None


async def read_json(request: Request, cls: type[T]) -> T:
    """Read a body of JSON."""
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
