import pytest

from streamctx.config.loading import SettingsError
from streamctx.config.service import Settings
from streamctx.service.daemon import Daemon
from streamctx.service.http import server
from streamctx.service.http.app import App
from tests.support.command import request

LABEL = {"item": "i", "annotator": "a", "label": "yes"}


def test_every_route_with_data_needs_the_token(serve, tmp_path):
    url, settings = serve(token="s3cret"), Settings(data_dir=str(tmp_path))
    for route in App(Daemon(settings), settings).routes:
        public = route.path in ("/", "/healthz", "/readyz", "/openapi.json") or route.path.startswith("/page/")
        for headers in ({}, {"Authorization": "Bearer s3cre"}, {"Authorization": "Basic s3cret"}):
            reply = request(url, route.path, LABEL if route.method == "POST" else None, headers, route.method)
            assert reply.status == (200 if public else 401), route.path
    assert request(url, "/v1/posteriors", headers={"Authorization": "Bearer é"}).status == 401
    assert request(url, "/v1/posteriors", headers={"Authorization": "bearer s3cret"}).json["posteriors"] == []


def test_a_page_from_another_origin_cannot_post(serve):
    url = serve()
    for headers in (
        {"Origin": "https://elsewhere.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        for path in ("/v1/labels", "/v1/webhooks/label-studio"):
            assert request(url, path, LABEL, headers | {"Content-Type": "text/plain"}).status == 403
    assert request(url, "/v1/posteriors").json["posteriors"] == []
    assert request(url, "/v1/labels", LABEL, {"Origin": url}).status == 200


def test_without_a_token_only_known_names_are_answered(serve):
    url = serve(allowed_hosts=["Labels.example"], advertise_url="http://daemon-1:8470")
    for host in ("localhost:8470", "[::1]:8470", "192.0.2.1", "labels.example.:80", "daemon-1:8470"):
        assert request(url, "/v1/posteriors", headers={"Host": host}).status == 200
    for host in ("rebound.example:8470", "127.0.0.1.rebound.example", "localhost.rebound.example"):
        same_origin = {"Host": host, "Origin": f"http://{host}"}
        assert "allowed_hosts" in request(url, "/v1/posteriors", headers=same_origin).json["error"]
        assert request(url, "/v1/labels", LABEL, same_origin).status == 403
        assert request(url, "/healthz", headers=same_origin).status == 200


def test_with_the_token_any_name_will_do(serve):
    headers = {"Host": "labels.example", "Authorization": "Bearer s3cret"}
    assert request(serve(token="s3cret"), "/v1/posteriors", headers=headers).status == 200


def test_listening_beyond_loopback_takes_a_token_or_the_flag():
    with pytest.raises(SettingsError, match="--allow-anonymous"):
        server.listen(Settings(listen="0.0.0.0:0"))
    for settings in (Settings(listen="0.0.0.0:0", token="t"), Settings(listen="0.0.0.0:0", allow_anonymous=True)):
        with server.listen(settings) as listener:
            assert server.url_of(listener).startswith("http://127.0.0.1:")
