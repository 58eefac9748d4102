"""TLS and SASL on a real broker, and a broker that is not there."""

import threading

import pytest

from streamctx.backends.errors import StartupError, UnavailableError
from streamctx.backends.kafka.connection import KafkaCluster
from streamctx.config.service import Settings
from tests.backends.kafka.logins import secured
from tests.service.crowds import label
from tests.support import free_port, wait_until
from tests.support.topics import Topics


@pytest.mark.parametrize(
    ("protocol", "mechanism"),
    [("SASL_PLAINTEXT", "PLAIN"), ("SASL_PLAINTEXT", "SCRAM-SHA-256"), ("SASL_SSL", "SCRAM-SHA-512"), ("SSL", "PLAIN")],
)
def test_labels_flow_and_no_password_is_logged(daemon_process, broker, prefix, protocol, mechanism):
    topics = Topics(broker.bootstrap, prefix)
    settings = secured(broker, protocol, sasl_mechanism=mechanism)
    daemon = daemon_process(**settings, prefix=prefix, partitions=2, log_level="debug").start()
    topics.send("labels", [[label(item) for item in range(3000)]])
    wait_until(lambda: len(topics.latest()) == 3000)
    daemon.stop()
    assert broker.password not in daemon.log
    assert "trying again" not in daemon.log


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256"])
def test_a_wrong_password_ends_the_daemon_without_being_shown(running, broker, mechanism, caplog):
    settings = secured(broker, "SASL_PLAINTEXT", sasl_mechanism=mechanism, sasl_password="not-the-password")
    failure = running(**settings).await_failure()
    assert "Authentication" in failure
    assert "not-the-password" not in failure + caplog.text


def test_an_untrusted_certificate_ends_the_daemon(running, broker):
    assert "certificate verify failed" in running(**secured(broker, "SASL_SSL", ssl_cafile=None)).await_failure()


def test_a_missing_tls_file_is_named(tmp_path):
    with pytest.raises(StartupError, match=r"`ssl_cafile` .*absent\.pem"):
        KafkaCluster(Settings(security_protocol="SSL", ssl_cafile=str(tmp_path / "absent.pem")))


def test_the_wrong_protocol_is_named_and_leaves_no_thread_behind(broker):
    before = set(threading.enumerate())
    with pytest.raises(UnavailableError, match="with PLAINTEXT"):
        KafkaCluster(Settings(bootstrap_servers=broker.address("SSL"))).control.admin()
    assert set(threading.enumerate()) <= before


def test_a_daemon_waits_for_a_broker_that_is_not_there(running, caplog):
    address = f"127.0.0.1:{free_port()}"
    daemon = running(bootstrap_servers=address)
    wait_until(lambda: caplog.text.count(f"cannot reach Kafka at {address}") >= 2)
    assert (daemon.healthy, daemon.ready) == (True, False)
    with pytest.raises(UnavailableError, match="refused"):
        daemon.post([label("i")])
