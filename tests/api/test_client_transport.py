"""The client against a server that gives scripted answers."""

import ssl
import subprocess
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from streamctx.api.client import Client, DaemonError
from streamctx.service.http import transport
from tests.support import require_program

NO_CONTEXTS = b'HTTP/1.0 200 OK\r\n\r\n{"contexts": [], "next": null}'
BUSY = b'HTTP/1.0 503 Service Unavailable\r\n\r\n{"error": "busy"}'
STREAM = b"HTTP/1.0 200 OK\r\n\r\n"
TOMBSTONE = 'event: tombstone\ndata: {"context": "c", "item": "a\u2028b", "revision": 1}\n\n'.encode()


@pytest.fixture
def serve():
    """Start a server. Each answer is for one request: bytes to write, and functions to call between them."""
    with ExitStack() as stack:

        def start(*answers, tls=None):
            paths = []

            class Handler(BaseHTTPRequestHandler):
                def do_GET(self):
                    paths.append(self.path)
                    for step in answers[len(paths) - 1]:
                        step() if callable(step) else self.wfile.write(step)

            server = stack.enter_context(HTTPServer(("127.0.0.1", 0), Handler))
            if tls:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=(0.01,)).start()
            stack.callback(server.shutdown)
            return f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}", paths

        yield start


def test_a_busy_daemon_is_asked_again_under_the_urls_path(serve):
    url, paths = serve([BUSY], [BUSY], [NO_CONTEXTS])
    assert Client(f"{url}/behind/").contexts() == []
    assert paths == ["/behind/v1/contexts?limit=5000"] * 3


def test_a_daemon_that_stays_busy_is_given_up_on(serve):
    url, _ = serve([BUSY], [NO_CONTEXTS])
    with pytest.raises(DaemonError, match="answered 503: busy"):
        Client(url, retry_for=0).contexts()


def test_no_redirect_is_followed_and_no_proxy_used(serve, monkeypatch):
    other, reached = serve([NO_CONTEXTS])
    url, _ = serve([f"HTTP/1.0 307 Temporary Redirect\r\nLocation: {other}\r\n\r\n".encode()], [NO_CONTEXTS])
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", other)
    with pytest.raises(DaemonError, match="answered 307: Temporary Redirect"):
        Client(url).contexts()
    assert reached == []


@pytest.mark.programs
def test_https_trusts_only_the_systems_authorities(serve, tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    command = [require_program("openssl", install="OpenSSL"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", *names]
    subprocess.run([*command, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    url, _ = serve([NO_CONTEXTS], tls=tls)
    with pytest.raises(DaemonError, match="certificate verify failed"):
        Client(url).contexts()
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert Client(url).contexts() == []


def test_a_stream_gives_its_whole_events_and_then_says_that_it_broke(serve):
    url, _ = serve([STREAM, TOMBSTONE, TOMBSTONE[:-9]])
    with Client(url).subscribe() as updates:
        assert next(updates).item == "a\u2028b"
        with pytest.raises(DaemonError, match="broke off the event stream"):
            next(updates)


def test_a_silent_stream_is_judged_by_the_heartbeat_and_not_by_the_timeout(serve, monkeypatch):
    monkeypatch.setattr(transport, "_SILENCE", 0.01)
    done = threading.Event()
    url, _ = serve([STREAM, lambda: done.wait(10)])
    with Client(url, timeout=60).subscribe() as updates, pytest.raises(DaemonError, match="timed out"):
        next(updates)
    done.set()
