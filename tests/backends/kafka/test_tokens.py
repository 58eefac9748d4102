"""OAUTHBEARER on a real broker, with a stand-in for the token endpoint; MSK's IAM as far as it goes without AWS."""

import base64
import os
import sys
import time
from urllib.parse import parse_qs, urlsplit

import pytest

from streamctx.backends.errors import StartupError, UnavailableError
from streamctx.backends.kafka import client
from streamctx.backends.kafka.connection import KafkaCluster
from streamctx.backends.kafka.tokens import Token, Tokens, tokens_of
from streamctx.config.service import Settings
from tests.backends.kafka.logins import secured
from tests.service.crowds import label
from tests.support import wait_until
from tests.support.stand_ins import TokenEndpoint, unsigned_token
from tests.support.topics import Topics

NO_PASSWORD = {"sasl_username": None, "sasl_password": None}


def oauth(broker, endpoint, **overrides):
    client = {"sasl_username": endpoint.user, "sasl_password": endpoint.password, "sasl_oauth_scope": broker.scope}
    login = {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_url": endpoint.url}
    return secured(broker, "SASL_SSL", **login | client | overrides)


def test_labels_flow_past_the_end_of_a_token_and_no_secret_is_logged(daemon_process, broker, prefix, kafka_client):
    topics = Topics(broker.bootstrap, prefix)
    with TokenEndpoint(seconds=4) as endpoint:
        settings = oauth(broker, endpoint, kafka_client=kafka_client, sasl_oauth_extensions='{"pool": "p1"}')
        daemon = daemon_process(**settings, prefix=prefix, partitions=1, log_level="debug").start()
        assert daemon.post([label("early")])
        time.sleep(5)  # the broker ends a connection whose token has expired
        topics.send("labels", [label("late")])
        wait_until(lambda: len(topics.latest()) == 2)
        assert daemon.metrics()["takeovers_total"] == 1
        daemon.stop()
    assert len(endpoint.granted) > 1
    assert not [secret for secret in (endpoint.password, *endpoint.granted) if secret in daemon.log]


def test_a_token_in_a_file_is_enough(broker, prefix, kafka_client, tmp_path):
    (file := tmp_path / "token").write_text(unsigned_token(broker.scope) + "\n")
    login = {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_file": str(file), "kafka_client": kafka_client}
    client.send_messages(Settings(**secured(broker, "SASL_SSL", **login | NO_PASSWORD), prefix=prefix), [b"{}"])
    assert [record.value for record in Topics(broker.bootstrap, prefix).records("labels")] == [b"{}"]


@pytest.mark.parametrize(
    ("wrong", "complaint"),
    [({"sasl_password": "not-the-secret"}, "answers 401.*invalid_client"), ({"sasl_oauth_scope": "x"}, "Authentica")],
)
def test_a_refusal_by_the_endpoint_or_the_broker_needs_an_operator(broker, wrong, complaint):
    with TokenEndpoint() as endpoint, pytest.raises(StartupError, match=complaint) as caught:
        KafkaCluster(Settings(**oauth(broker, endpoint, **wrong))).control.probe()
    assert not [secret for secret in ("not-the-secret", *endpoint.granted) if secret in str(caught.value)]


def test_a_daemon_waits_for_an_endpoint_that_is_down(running, broker, prefix, caplog):
    with TokenEndpoint() as endpoint:
        endpoint.failure = 503, {}
        daemon = running(**oauth(broker, endpoint), prefix=prefix, partitions=1)
        wait_until(lambda: f"cannot get a token from {endpoint.url}: it answers 503" in caplog.text)
        endpoint.failure = None
        daemon.await_ready().stop()


def test_the_last_token_bridges_an_outage_until_it_expires(monkeypatch):
    now, answers = [0.0], [Token("first", 100)]

    def fetch():
        if not answers:
            raise UnavailableError("down")
        return answers.pop()

    monkeypatch.setattr("streamctx.backends.kafka.tokens.time.time", lambda: now[0])
    tokens = Tokens(fetch)
    for now[0] in (0, 60, 99):
        assert tokens.current().text == "first"
    now[0] = 100
    with pytest.raises(UnavailableError):
        tokens.current()


@pytest.fixture
def msk(broker, monkeypatch, tmp_path):
    """Settings for IAM, with made-up credentials as the only ones that AWS's library can find."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUP")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up-secret")
    login = {"sasl_mechanism": "AWS_MSK_IAM", "sasl_aws_region": "eu-west-1"}
    return Settings(**secured(broker, "SASL_SSL", **login | NO_PASSWORD))


def test_an_iam_token_is_signed_for_the_region_and_offered_as_oauthbearer(msk):
    text, expires = tokens_of(msk).current()
    query = parse_qs(urlsplit(base64.urlsafe_b64decode(text + "==").decode()).query)
    assert query["Action"] == ["kafka-cluster:Connect"]
    assert query["X-Amz-Credential"][0].split("/")[::2] == ["MADEUP", "eu-west-1", "aws4_request"]
    assert expires == pytest.approx(time.time() + 900, abs=60)
    with pytest.raises(StartupError, match="SaslAuthenticationFailed"):  # this broker cannot check the signature
        KafkaCluster(msk).control.probe()


def test_iam_names_what_it_lacks(msk, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(UnavailableError, match="no AWS credentials"):
        tokens_of(msk).current()
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer", None)
    with pytest.raises(StartupError, match="`msk` extra"):
        tokens_of(msk).current()
