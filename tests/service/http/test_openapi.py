import http.client
import json
from contextlib import closing
from urllib.parse import urlencode

import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import OpenAPIV31SpecValidator

from streamctx.api.client import Client
from streamctx.config.service import Settings
from streamctx.service.daemon import Daemon
from streamctx.service.http.app import App
from tests.service.http.test_writes import WEBHOOK, annotation, label
from tests.support import wait_until
from tests.support.command import daemon_in, request
from tests.support.systems import CONTRAST, Systems

SYSTEMS = Systems(30, context="systems")
TOKENS = {"token": "everything", "read_token": "reading", "label_token": "labelling"}
LABELS = {"categorical": "cat", "ordinal": 4, "scalar": 1.5, "vector": [1, 2], "text": "a b"}
REQUIRED = {"annotator": "nobody", "context": "nowhere"} | CONTRAST

# The method, path, query and body of a request, and the status of its answer.
CALLS = [
    ("post", "/v1/labels", {"context": "more"}, label(), 200),
    ("post", "/v1/labels", {}, [label(context="more", time=1, label="no"), {}], 200),
    ("post", "/v1/labels", {}, {"item": "i"}, 422),
    ("post", WEBHOOK, {"installation": "ours"}, annotation("glad"), None),  # 200 or 202
    ("put", "/v1/contexts", {"context": "more"}, {"classes": ["yes", "no"], "stddev": None, "closed": False}, 200),
    ("post", "/v1/assignments", {}, {"annotator": "new", "limit": 100, "lease": 1}, 200),
    *(("get", "/v1/labels", {"op": op}, None, 200) for op in ("label", "gold", "item", "exclude", "context")),
    ("get", "/v1/posteriors", {}, None, 200),
    ("get", "/v1/labels", {"order": "doubt", "limit": 1}, None, 200),
    ("get", "/v1/posteriors", {"order": "doubt", "limit": 1}, None, 200),
    ("get", "/v1/posteriors", {"limit": 0}, None, 400),
    ("get", "/v1/annotators", {"annotator": "0"}, None, 200),
    ("get", "/v1/contexts", {}, None, 200),
    ("get", "/v1/next", {"annotator": "new"}, None, 200),
    ("get", "/v1/audit", {"context": "categorical"}, None, 200),
    ("get", "/v1/audit", {"context": "systems", "pair_by": "prompt"}, None, 200),
    ("get", "/v1/posteriors", {"tag": "system=v1"}, None, 200),
    ("get", "/v1/rates", {"context": "systems", "by": "system"}, None, 200),
    ("get", "/v1/difference", {"context": "systems", "label": "pass"} | CONTRAST, None, 200),
    *(("get", path, {}, None, 200) for path in ("/v1/status", "/v1/settings", "/healthz", "/readyz")),
    *(("get", path, {}, None, 200) for path in ("/metrics", "/openapi.json")),
    ("post", "/v1/reservations", {}, {"holder": "tab", "context": "more", "item": "i"}, 200),
    ("put", "/v1/gold", {}, {"context": "more", "item": "i", "label": "no", "seen": None}, 200),
    ("post", "/v1/tokens", {}, {"annotator": "ann", "contexts": ["m*"], "expires": 60}, 200),
    *(("get", path, {}, None, 200) for path in ("/v1/history", "/v1/work", "/v1/tokens")),
    ("delete", "/v1/tokens", {"annotator": "ann"}, None, 200),
    ("post", "/v1/compact", {}, None, 200),
    ("delete", "/v1/annotators", {"annotator": "a"}, None, 200),
    ("delete", "/v1/contexts", {"context": "more"}, None, 200),
]


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with daemon_in(tmp_path_factory.mktemp("openapi"), **TOKENS) as daemon:
        client = Client(daemon.url, token=TOKENS["token"])
        for name in (*LABELS, "pairwise"):
            client.declare(name, type=name)
        messages = [label(n % 2, context=name, item=n % 3, label=LABELS[name]) for name in LABELS for n in range(6)]
        messages += [
            {"context": "pairwise", "left": "x", "right": "y", "annotator": 0, "label": "x"},
            {"context": "categorical", "op": "gold", "item": 0, "label": "dog"},
            {"context": "categorical", "op": "item", "item": 9, "text": "a pet"},
            {"op": "exclude", "annotator": "gone"},
            *SYSTEMS.messages,
            *SYSTEMS.audit(every=2),
        ]
        assert client.send(messages).rejected == []
        wait_until(lambda: all(card.converged for card in client.contexts()))
        yield daemon.url


@pytest.fixture(scope="module")
def document(url):
    return request(url, "/openapi.json").json


def operations(document):
    return {(method, path): each for path, methods in document["paths"].items() for method, each in methods.items()}


def call(url, method, path, query, body=None, token=TOKENS["token"]):
    return request(url, f"{path}?{urlencode(query)}", body, {"Authorization": f"Bearer {token}"}, method.upper())


def check(document, described, media_type, value):
    schema = described["content"][media_type]["schema"]
    Draft202012Validator(schema | {"components": document["components"]}).validate(value)


def required_of(operation):
    return {each["name"]: REQUIRED[each["name"]] for each in operation["parameters"] if each["required"]}


def test_a_public_validator_accepts_the_document(document):
    OpenAPIV31SpecValidator(document).validate()


def test_every_route_is_described_except_the_consoles_and_those_between_instances(document, tmp_path):
    settings = Settings(data_dir=str(tmp_path))
    routes = App(Daemon(settings), settings).routes
    public = [route for route in routes if route.path != "/" and not route.path.startswith(("/page/", "/internal/"))]
    assert operations(document).keys() == {(route.method.lower(), route.path) for route in public}
    assert all(operation["summary"] for operation in operations(document).values())


def test_real_requests_and_answers_fit_their_schemas(url, document):
    assert {(method, path) for method, path, *_ in CALLS} == operations(document).keys() - {("get", "/v1/events")}
    for method, path, query, body, status in CALLS:
        operation, reply = document["paths"][path][method], call(url, method, path, query, body)
        assert reply.status in ((status,) if status else (200, 202)), (path, reply.text)
        assert query.keys() <= {each["name"] for each in operation["parameters"]}
        assert ("requestBody" in operation) == (body is not None)
        if body is not None:
            check(document, operation["requestBody"], "application/json", body)
        described = operation["responses"]["default" if reply.status == 400 else str(reply.status)]
        media_type = reply.headers.get_content_type()
        check(document, described, media_type, reply.json if media_type == "application/json" else reply.text)


def test_real_events_fit_their_schema(url, document):
    with closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=30)) as connection:
        connection.request("GET", "/v1/events?context=live", headers={"Authorization": f"Bearer {TOKENS['token']}"})
        response = connection.getresponse()
        fields = (line.decode().partition(": ")[2].strip() for line in response if not line.startswith((b":", b"\n")))
        events = [{"event": next(fields), "data": json.loads(next(fields))}]
        for message in (label(), {"op": "retract", "item": "i"}):
            call(url, "post", "/v1/labels", {"context": "live"}, message)
            events.append({"event": next(fields), "data": json.loads(next(fields))})
        while events[-1]["event"] == "posterior":  # a revision
            events.append({"event": next(fields), "data": json.loads(next(fields))})
    assert {event["event"] for event in events} == {"ready", "posterior", "tombstone"}
    described = document["paths"]["/v1/events"]["get"]["responses"]["200"]
    check(document, described, response.headers.get_content_type(), events)


def test_the_documented_parameters_are_the_accepted_ones(url, document):
    for (method, path), operation in operations(document).items():
        if operation["parameters"] and path != WEBHOOK:  # which refuses none
            accepted = call(url, method, path, {"zzz": 1}).json["error"].partition("; use ")[2].split(", ")
            assert accepted == [each["name"] for each in operation["parameters"]]
            for name in required_of(operation):
                others = {other: value for other, value in required_of(operation).items() if other != name}
                assert f"missing required field `{name}`" in call(url, method, path, others).json["error"]


def test_the_documented_choices_and_limits_are_the_accepted_ones(url, document):
    for path in ("/v1/labels", "/v1/posteriors", "/v1/annotators", "/v1/contexts", "/v1/next", "/v1/audit"):
        operation = document["paths"][path]["get"]
        query = required_of(operation) | {"context": "scalar"} | ({"annotator": "new"} if path == "/v1/next" else {})
        for name, schema in ((each["name"], each["schema"]) for each in operation["parameters"]):
            for value in (*schema.get("enum", ()), *(schema[end] for end in ("minimum", "maximum") if end in schema)):
                assert call(url, "get", path, query | {name: value}).status == 200, (path, name, value)
            if "enum" in schema or "maximum" in schema:
                assert call(url, "get", path, query | {name: schema.get("maximum", 0) + 1}).status == 400


def test_the_documented_tokens_are_the_accepted_ones(url, document):
    issue = Client(url, token=TOKENS["token"]).issue_token
    tokens = TOKENS | {role: issue("somebody", role=role).token for role in ("annotator", "reviewer")}
    for (method, path), operation in operations(document).items():
        documented = {name for requirement in operation["security"] for name in requirement}
        statuses = {name: call(url, method, path, {"zzz": 1}, token=token).status for name, token in tokens.items()}
        assert {name for name, status in statuses.items() if status != 403} == (documented or tokens.keys()), path
        assert call(url, method, path, {"zzz": 1}, token="wrong").status == (401 if documented else 200), path


def test_no_setting_defaults_to_null_which_a_generated_client_would_send_and_so_unset_it(document):
    fields = document["components"]["schemas"]["Declaration"]["properties"]
    assert not any("default" in field for field in fields.values())
