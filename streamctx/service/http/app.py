"""The table of routes, and the small ones: probes, metrics and the console's files."""

from collections.abc import Awaitable, Callable
from http import HTTPStatus
from importlib.resources import files

from prometheus_client.exposition import choose_encoder
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from streamctx.backends.errors import UnavailableError
from streamctx.config.service import Settings
from streamctx.service.daemon import Daemon
from streamctx.service.http.cluster import QUERY_PATH, Cluster
from streamctx.service.http.guards import Guard
from streamctx.service.http.projects import Projects
from streamctx.service.http.reads import Reads
from streamctx.service.http.replies import problem, reply
from streamctx.service.http.streams import PEER_PATH, Streams
from streamctx.service.http.writes import Writes

_PAGE = files("streamctx.service") / "console"
_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "svg": "image/svg+xml", "js": "text/javascript"}


class App:
    """A daemon's HTTP interface; `asgi` is what a server runs."""

    def __init__(self, daemon: Daemon, settings: Settings) -> None:
        self._daemon = daemon
        cluster = Cluster(daemon, settings.token)
        reads, self.streams, self.writes = Reads(cluster), Streams(cluster), Writes(cluster)
        projects = Projects(cluster, self.writes)
        public = [
            Route("/healthz", self._health),
            Route("/readyz", self._readiness),
            Route("/", _file("index.html")),
            *(Route(f"/page/{file.name}", _file(file.name)) for file in _PAGE.iterdir() if _media_type(file.name)),
        ]
        self.routes = [
            _route("/v1/labels", GET=reads.labels, POST=self.writes.labels),
            Route("/v1/webhooks/label-studio", self.writes.label_studio, methods=["POST"]),
            Route("/v1/compact", self._compact, methods=["POST"]),
            Route("/v1/posteriors", reads.posteriors),
            _route("/v1/annotators", GET=reads.annotators, DELETE=projects.erase_annotator),
            _route("/v1/contexts", GET=reads.contexts, PUT=projects.declare, DELETE=projects.delete_context),
            Route("/v1/assignments", projects.assign, methods=["POST"]),
            Route("/v1/audit", reads.audit),
            Route("/v1/next", reads.next),
            Route("/v1/events", self.streams.events),
            Route("/metrics", self._metrics),
            Route("/v1/status", reads.status),
            Route("/v1/settings", reads.settings),
            Route(QUERY_PATH, reads.for_peer, methods=["POST"]),
            Route(PEER_PATH, self.streams.for_peer),
            *public,
        ]
        handlers = dict.fromkeys((HTTPException, UnavailableError, Exception), _explain)
        routed = Starlette(routes=self.routes, exception_handlers=handlers)
        routed.router.redirect_slashes = False
        self.asgi = Guard(routed, settings, {route.path for route in public})

    async def _health(self, request: Request) -> Response:
        if not self._daemon.healthy:
            raise UnavailableError("the daemon has failed; its log says why")
        return reply({"status": "healthy"})

    async def _readiness(self, request: Request) -> Response:
        if not self._daemon.ready:
            raise UnavailableError("the daemon is not ready")
        return reply({"status": "ready"})

    def _compact(self, request: Request) -> Response:
        return reply(self._daemon.compact())

    def _metrics(self, request: Request) -> Response:
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(self._daemon.registry), headers={"Content-Type": content_type})


def _route(path: str, **by_method: Callable[[Request], Awaitable[Response]]) -> Route:
    async def serve(request: Request) -> Response:
        return await by_method["GET" if request.method == "HEAD" else request.method](request)

    return Route(path, serve, methods=list(by_method))


def _media_type(name: str) -> str | None:
    return _MEDIA_TYPES.get(name.rpartition(".")[2])


def _file(name: str) -> Callable[[Request], Awaitable[Response]]:
    content, media_type = (_PAGE / name).read_bytes(), _media_type(name)

    async def serve(request: Request) -> Response:
        return Response(content, media_type=media_type)

    return serve


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, UnavailableError):
        return problem(HTTPStatus.SERVICE_UNAVAILABLE, str(error), {"Retry-After": "1"})
    if isinstance(error, HTTPException):
        return problem(error.status_code, error.detail, error.headers)
    return problem(HTTPStatus.INTERNAL_SERVER_ERROR, "internal error; the daemon's log has the details")
