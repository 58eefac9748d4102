"""The table of routes, and the handlers that concern this instance alone."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from http import HTTPStatus
from importlib.resources import files
from typing import Any

from anyio import to_thread
from prometheus_client.exposition import choose_encoder
from starlette import routing
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from streamctx.backends.errors import UnavailableError
from streamctx.config.service import Settings
from streamctx.core.label_types import LABEL_TYPES
from streamctx.core.messages import Compacted, Label
from streamctx.engine.errors import QueryError
from streamctx.labeltypes import folder_of
from streamctx.service.daemon import Daemon
from streamctx.service.engine_factory import memory_limit
from streamctx.service.http import openapi, queries, wire
from streamctx.service.http.callers import LABELLERS, REVIEWERS
from streamctx.service.http.cluster import PEER_QUERY_PATH, Cluster
from streamctx.service.http.guards import Guard
from streamctx.service.http.outbox import Outbox
from streamctx.service.http.people import People
from streamctx.service.http.projects import Declaration, Projects
from streamctx.service.http.reads import Reads
from streamctx.service.http.reviews import Reviews
from streamctx.service.http.routes import Route, problem
from streamctx.service.http.streams import EVENT_STREAM, PEER_EVENTS_PATH, Streams
from streamctx.service.http.writes import WebhookQuery, WebhookReceipt, Writes

_READERS_SHARE = 1 / 16  # of `memory_limit`, for answers that are being read; and as much for queued events
_MOST_READERS_BYTES = 256 * 2**20
_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "svg": "image/svg+xml", "js": "text/javascript"}


class App:
    """A daemon's HTTP interface; `asgi` is what a server runs."""

    def __init__(self, daemon: Daemon, settings: Settings) -> None:
        self._daemon = daemon
        cluster = Cluster(daemon, settings.token)
        room = min(int(_READERS_SHARE * memory_limit(settings)), _MOST_READERS_BYTES)
        self.outbox = Outbox(room)
        self.streams, self.writes = streams, writes = Streams(cluster, room), Writes(cluster)
        reads = Reads(cluster)
        projects, reviews, people = Projects(cluster, reads, writes), Reviews(cluster, reads, writes), People(cluster)
        documented = [
            Route(
                "POST",
                "/v1/labels",
                writes.send_labels,
                (*LABELLERS, *REVIEWERS),
                body=Label | list[Label],
                answers={200: wire.Receipt, 422: wire.Receipt},
            ),
            Route(
                "POST",
                "/v1/webhooks/label-studio",
                writes.label_studio_webhook,
                query=WebhookQuery,
                body=dict[str, Any],
                answers={200: WebhookReceipt, 202: WebhookReceipt},
            ),
            Route("GET", "/v1/labels", reads.list_labels, REVIEWERS, answers={HTTPStatus.OK: wire.LabelIssuePage}),
            Route("GET", "/v1/posteriors", reads.list_posteriors, REVIEWERS),
            Route("GET", "/v1/annotators", reads.list_annotators, REVIEWERS),
            Route("DELETE", "/v1/annotators", projects.erase_annotator),
            Route("GET", "/v1/contexts", reads.list_contexts, REVIEWERS),
            Route("PUT", "/v1/contexts", projects.declare_context, body=Declaration),
            Route("DELETE", "/v1/contexts", projects.delete_context),
            Route("GET", "/v1/next", projects.suggest_items, LABELLERS),
            Route("POST", "/v1/assignments", projects.assign_items, LABELLERS, preview=projects.unleased),
            Route("GET", "/v1/audit", reads.draw_audit, REVIEWERS, preview=partial(_unpaired, reads)),
            Route("GET", "/v1/rates", reads.get_rates, REVIEWERS),
            Route("GET", "/v1/difference", reads.get_difference, REVIEWERS),
            Route("POST", "/v1/reservations", reviews.reserve_item, REVIEWERS),
            Route("PUT", "/v1/gold", reviews.give_gold, REVIEWERS),
            Route("GET", "/v1/history", people.list_history, REVIEWERS),
            Route("GET", "/v1/work", people.count_work),
            Route("POST", "/v1/tokens", people.issue_token),
            Route("GET", "/v1/tokens", people.list_tokens),
            Route("DELETE", "/v1/tokens", people.revoke_tokens),
            Route("GET", "/v1/events", streams.follow, answers={200: EVENT_STREAM}, media_type=wire.SSE),
            Route("GET", "/v1/status", reads.get_status, REVIEWERS),
            Route("GET", "/v1/settings", reads.get_settings),
            Route("POST", "/v1/compact", self.compact_journal),
            Route("GET", "/metrics", self.get_metrics, answers={200: str}, media_type="text/plain"),
            Route("GET", "/healthz", self.check_health, "public"),
            Route("GET", "/readyz", self.check_readiness, "public"),
            Route("GET", "/openapi.json", self.get_openapi, "public"),
        ]
        self._openapi = cache(partial(openapi.document, documented))
        self.routes = [
            *documented,
            Route("POST", PEER_QUERY_PATH, reads.answer_peer),
            Route("GET", PEER_EVENTS_PATH, streams.stream_to_peer),
            *_console_routes(),
        ]
        self.asgi = Guard(_starlette(self.routes, self.outbox, daemon), settings, self.routes, lambda: daemon.tokens)

    async def compact_journal(self) -> Compacted:
        """Drop superseded events from the journal."""
        return await to_thread.run_sync(self._daemon.compact)

    async def get_metrics(self, request: Request) -> Response:
        """Get this instance's Prometheus metrics."""
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(await to_thread.run_sync(encode, self._daemon.registry), headers={"Content-Type": content_type})

    async def check_health(self) -> wire.Probe:
        """Answer 200, also during a broker's outage, and 503 once the daemon has failed."""
        if not self._daemon.healthy:
            raise UnavailableError("the daemon has failed; its log says why")
        return wire.Probe("healthy")

    async def check_readiness(self) -> wire.Probe:
        """Answer 200 while the daemon takes reads and writes, and otherwise 503."""
        if not self._daemon.ready:
            raise UnavailableError("the daemon is not ready")
        return wire.Probe("ready")

    async def get_openapi(self) -> dict[str, Any]:
        """Get this description of the routes."""
        return self._openapi()


async def _unpaired(reads: Reads, wanted: queries.Audit) -> wire.AuditItems:
    """Return items like those of an audit. A few might not hold one whole set of those that are drawn together."""
    return await reads.draw_audit(queries.Audit(context=wanted.context, limit=wanted.limit))


def _starlette(routes: list[Route], outbox: Outbox, daemon: Daemon) -> Starlette:
    """Route by path and then by method, so that a 405 lists all the methods of its path."""
    by_path: dict[str, dict[str, Route]] = defaultdict(dict)
    for route in routes:
        by_path[route.path][route.method] = route
    app = Starlette(
        routes=[
            routing.Route(path, partial(_serve, each, outbox, daemon), methods=list(each))
            for path, each in by_path.items()
        ],
        exception_handlers=dict.fromkeys((HTTPException, QueryError, UnavailableError, Exception), _error_response),
    )
    app.router.redirect_slashes = False
    return app


async def _serve(by_method: Mapping[str, Route], outbox: Outbox, daemon: Daemon, request: Request) -> Response:
    route = by_method["GET" if request.method == "HEAD" else request.method]
    return await route.serve(request, outbox, daemon.last_settings)


async def _error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, UnavailableError):
        return problem(HTTPStatus.SERVICE_UNAVAILABLE, str(error), {"Retry-After": "1"})
    if isinstance(error, QueryError):
        return problem(HTTPStatus.BAD_REQUEST, str(error))
    if isinstance(error, HTTPException):
        return problem(error.status_code, error.detail, error.headers)
    return problem(HTTPStatus.INTERNAL_SERVER_ERROR, "internal error; the daemon's log has the details")


def _console_routes() -> Iterator[Route]:
    """Yield a route for each file of the console and of the label types' views. They hold no data, so are public."""
    folder = files("streamctx.service") / "console"
    yield _static("/", (folder / "index.html").read_bytes(), "html")
    for file in folder.iterdir():
        if (extension := file.name.rpartition(".")[2]) in _MEDIA_TYPES:
            yield _static(f"/page/{file.name}", file.read_bytes(), extension)
    views = {name: file for name in LABEL_TYPES if (file := folder_of(name) / "console.js").is_file()}
    for name, file in views.items():
        yield _static(f"/page/types/{name}.js", file.read_bytes(), "js")
    yield _static("/page/types.js", _index_of(views).encode(), "js")


def _index_of(names: Iterable[str]) -> str:
    """Return a JavaScript module whose default export maps each label type's name to the module of its view."""
    views = {f"view{number}": name for number, name in enumerate(names)}
    imports = "".join(f'import * as {view} from "./types/{name}.js";\n' for view, name in views.items())
    entries = ", ".join(f"{json.dumps(name)}: {view}" for view, name in views.items())
    return f"{imports}export default {{ {entries} }};\n"


def _static(path: str, content: bytes, extension: str) -> Route:
    async def send_file() -> Response:
        return Response(content, media_type=_MEDIA_TYPES[extension])

    return Route("GET", path, send_file, "public")
