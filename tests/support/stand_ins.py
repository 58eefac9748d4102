"""Stand-ins on loopback for a Schema Registry and an OAuth token endpoint. Neither is the real thing."""

import base64
import json
import re
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qs, unquote, urlsplit

Answer = tuple[int, Any]


class StandIn:
    """Answers in JSON to one user. While `failure` is set, that is the answer; a status of 0 hangs up."""

    user, password = "client-id", "stand-in-s3cret"

    def __init__(self) -> None:
        self.failure: Answer | None = None
        self.requests = 0
        stand_in = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                stand_in.serve(self)

            def do_POST(self) -> None:
                stand_in.serve(self)

            def log_message(self, *_: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def serve(self, request: BaseHTTPRequestHandler) -> None:
        self.requests += 1
        url, body = urlsplit(request.path), request.rfile.read(int(request.headers["Content-Length"] or 0))
        login = "Basic " + base64.b64encode(f"{self.user}:{self.password}".encode()).decode()
        if request.headers["Authorization"] != login:
            status, answer = 401, {"error_code": 401, "error": "invalid_client", "message": "Unauthorized"}
        else:
            status, answer = self.failure or self.answer(unquote(url.path), parse_qs(url.query), body)
        if status:
            data = json.dumps(answer).encode()
            request.send_response(status)
            request.send_header("Content-Length", str(len(data)))
            request.end_headers()
            request.wfile.write(data)

    def answer(self, path: str, query: dict[str, list[str]], body: bytes) -> Answer:
        raise NotImplementedError


class SchemaRegistry(StandIn):
    """The routes that confluent-kafka's serialisers and deserialisers use."""

    def __init__(self) -> None:
        super().__init__()
        self.url = f"http://{self.user}:{self.password}@{self.address}"
        self.failures: dict[str, Answer] = {}  # for the paths that a pattern matches
        self._schemas: list[dict[str, Any]] = []

    def answer(self, path: str, query: dict[str, list[str]], body: bytes) -> Answer:
        for pattern, failure in self.failures.items():
            if re.fullmatch(pattern, path):
                return failure
        if body and (subject := re.fullmatch(r"/subjects/(.+?)(/versions)?", path)):
            return 200, self._register(subject[1], json.loads(body))
        for each in self._schemas:
            names = (f"/schemas/ids/{each['id']}", f"/schemas/guids/{each['guid']}")
            if path in (*names, f"/subjects/{each['subject']}/versions/{each['version']}"):
                is_source = each.get("schemaType") == "PROTOBUF" and query.get("format") != ["serialized"]
                return 200, each | {"schema": 'syntax = "proto3"; // and so on'} if is_source else each
        return 404, {"error_code": 40403, "message": "Schema not found"}

    def _register(self, subject: str, schema: dict[str, Any]) -> dict[str, Any]:
        versions = [each for each in self._schemas if each["subject"] == subject]
        for each in versions:
            if each["schema"] == schema["schema"]:
                return each
        names = {"subject": subject, "version": len(versions) + 1, "id": len(self._schemas) + 1}
        if schema.get("schemaType") == "AVRO":  # a registry leaves its default out
            del schema["schemaType"]
        self._schemas.append(schema | names | {"guid": str(uuid.uuid4())})
        return self._schemas[-1]


class TokenEndpoint(StandIn):
    """Grants unsigned tokens, which Kafka's built-in validator checks for their times and scope."""

    def __init__(self, seconds: int = 3600) -> None:
        super().__init__()
        self.url = f"http://{self.address}/token"
        self.granted: list[str] = []
        self._seconds = seconds

    def answer(self, path: str, query: dict[str, list[str]], body: bytes) -> Answer:
        form = parse_qs(body.decode())
        if form.get("grant_type") != ["client_credentials"]:
            return 400, {"error": "unsupported_grant_type"}
        self.granted.append(unsigned_token(form.get("scope", ["none"])[0], self._seconds))
        return 200, {"access_token": self.granted[-1], "token_type": "Bearer", "expires_in": self._seconds}


def unsigned_token(scope: str, seconds: int = 3600) -> str:
    claims = {"sub": "streamctx", "scope": scope, "iat": time.time(), "exp": time.time() + seconds}
    parts = (base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in ({"alg": "none"}, claims))
    return b".".join(parts).decode() + "."
