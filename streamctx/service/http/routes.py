"""A row of the table of routes, from which the server's routing, its access rules and `/openapi.json` are made."""

from collections.abc import Awaitable, Callable, Mapping
from http import HTTPStatus
from typing import Any, Literal, TypeAlias, get_type_hints

from starlette.requests import Request
from starlette.responses import Response

from streamctx.service.http.replies import parameters, read_json, reply

Access: TypeAlias = Literal["public", "annotator", "operator"]
"""Who may call a route: anyone; those with the `label_token` too; or those with the `token` or `read_token` alone."""

READ_METHODS = ("GET", "HEAD")


def tokens_accepted(method: str, access: Access) -> list[str]:
    """Return the names of the settings whose tokens may call a route that is not public."""
    is_accepted = {"token": True, "read_token": method in READ_METHODS, "label_token": access == "annotator"}
    return [name for name in is_accepted if is_accepted[name]]


class Route:
    """One method of one path. The handler's annotations say what it takes and gives, and its docstring what it does.

    An argument `query` gets the query string as a struct, `body` the decoded JSON body, and `request` the request.
    A result other than a `Response` is sent as JSON. For a handler that reads the request or builds the response
    itself, give the types here as `query`, `body` and `answers`, the last by status.
    """

    def __init__(
        self,
        method: str,
        path: str,
        handler: Callable[..., Awaitable[object]],
        access: Access = "operator",
        *,
        query: Any = None,
        body: Any = None,
        answers: Mapping[int, Any] | None = None,
        media_type: str = "application/json",
    ) -> None:
        self.method, self.path, self.handler = method, path, handler
        self.access, self.media_type = access, media_type
        self._hints = get_type_hints(handler)
        self.query = query or self._hints.get("query")
        self.body = body or self._hints.get("body")
        self.answers = answers or {HTTPStatus.OK: self._hints["return"]}

    async def serve(self, request: Request) -> Response:
        """Decode the handler's arguments from a request, call it, and encode its result."""
        arguments: dict[str, object] = {"request": request} if "request" in self._hints else {}
        if "query" in self._hints:
            arguments["query"] = parameters(request, self._hints["query"])
        if "body" in self._hints:
            arguments["body"] = await read_json(request, self._hints["body"])
        result = await self.handler(**arguments)
        return result if isinstance(result, Response) else reply(result)
