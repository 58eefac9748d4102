"""The OpenAPI 3.1 document, generated from the table of routes and the msgspec types of their messages."""

import inspect
from collections import defaultdict
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any, TypeAlias, get_args

import msgspec

from streamctx.config.service import TOKENS
from streamctx.core.people import Role
from streamctx.core.version import __version__
from streamctx.service.http.callers import tokens_accepted
from streamctx.service.http.routes import Route
from streamctx.service.http.wire import Problem

Json: TypeAlias = dict[str, Any]

_ABOUT = "Turns a stream of crowd labels into posteriors. A daemon that was started without a `token` needs none."


def document(routes: Sequence[Route]) -> Json:
    """Return the document that describes these routes."""
    bodies = [route.body for route in routes if route.body]
    answers = [answer for route in routes for answer in route.answers.values()]
    types = [Problem, *bodies, *answers]
    found, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(types, found, strict=True))
    for component in components.values():
        _drop_null_defaults(component)
    paths: dict[str, Json] = defaultdict(dict)
    for route in routes:
        paths[route.path][route.method.lower()] = _operation(route, schemas)
    about = {name: f"The `{name}` setting." for name in TOKENS}
    about |= {role: f"A personal token with the role `{role}`." for role in get_args(Role)}
    tokens = {name: {"type": "http", "scheme": "bearer", "description": about[name]} for name in about}
    return {
        "openapi": "3.1.0",
        "info": {"title": "streamctx", "version": __version__, "description": _ABOUT},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": tokens},
    }


def _drop_null_defaults(schema: Json) -> None:
    """Keep generated clients from sending null for a field that is left out: in a declaration, null unsets it."""
    for field in schema.get("properties", {}).values():
        if "default" in field and field["default"] is None:
            del field["default"]


def _operation(route: Route, schemas: Mapping[Any, Json]) -> Json:
    summary, _, description = (inspect.getdoc(route.handler) or "").partition("\n\n")
    responses = {
        str(status): {"description": HTTPStatus(status).phrase} | _content(schemas[answer], route.media_type)
        for status, answer in route.answers.items()
    }
    responses["default"] = {"description": "An error. After a 503, try again."} | _content(schemas[Problem])
    tokens = [] if route.access == "public" else tokens_accepted(route.method, route.access)
    operation = {
        "operationId": route.handler.__name__,
        "summary": summary,
        "description": description,
        "parameters": _parameters(route.query) if route.query else [],
        "responses": responses,
        "security": [{name: []} for name in tokens],
    }
    if route.body:
        operation["requestBody"] = {"required": True} | _content(schemas[route.body])
    return operation


def _content(schema: Json, media_type: str = "application/json") -> Json:
    return {"content": {media_type: {"schema": schema}}}


def _parameters(query: type[msgspec.Struct]) -> list[Json]:
    return [
        {"name": field.name, "in": "query", "required": field.required, "schema": _parameter_schema(field)}
        for field in msgspec.structs.fields(query)
    ]


def _parameter_schema(field: msgspec.structs.FieldInfo) -> Json:
    """Return the schema of a field without its `None`, which a query string expresses by leaving the field out."""
    schema = msgspec.json.schema(field.type)
    for member in schema.pop("anyOf", ()):
        if member != {"type": "null"}:
            schema |= member
    return schema if field.required or field.default is None else schema | {"default": field.default}
