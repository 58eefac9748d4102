"""The console's static files. They hold no data, so anyone may fetch them."""

import json
from collections.abc import Iterable, Iterator
from importlib.resources import files

from starlette.responses import Response

from streamctx.core.label_types import LABEL_TYPES
from streamctx.labeltypes import folder_of
from streamctx.service.http.routes import Route

_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "svg": "image/svg+xml", "js": "text/javascript"}


def console_routes() -> Iterator[Route]:
    """Yield a route for the page, each of its files, each label type's view, and the module that lists the views."""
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
