"""Kafka clients with the right settings, whose failures come out as this package's errors."""

import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.cluster import collect_hosts
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector

from streamctx.backends.errors import StartupError, UnavailableError
from streamctx.config.service import Settings

LARGEST_RECORD = 1_000_000
"""The most bytes of key and value in a record, and in a batch: under what a broker takes by default."""

_CONNECT_SECONDS = 5
_HUNG_UP_LOGINS = 3
_NEEDS_AN_OPERATOR = (
    errors.AuthorizationError,
    errors.SaslAuthenticationFailedError,
    errors.UnsupportedSaslMechanismError,
    errors.IllegalSaslStateError,
    errors.InvalidReplicationFactorError,
    errors.InvalidSessionTimeoutError,
    errors.InvalidTopicError,
    errors.PolicyViolationError,
    errors.IncompatibleBrokerVersion,
)


@contextmanager
def attempt(action: str) -> Iterator[None]:
    """Turn the failure of a Kafka call into an error that begins "cannot `action`"."""
    try:
        yield
    except _NEEDS_AN_OPERATOR as error:
        raise StartupError(f"cannot {action}: {_describe(error)}") from error
    except (errors.KafkaError, OSError, RuntimeError) as error:  # a client whose I/O thread has ended raises the last
        raise UnavailableError(f"cannot {action}: {_describe(error)}") from error


def _describe(error: Exception) -> str:
    text = str(error)
    return text if len(text) <= 600 else f"{text[:200]} … {text[-400:]}"


class Connections(KafkaConnectionManager):  # type: ignore[misc]
    """A client's sockets and I/O thread.

    Works around two faults of kafka-python: it reports a refused login as a timeout, and lets a look-up create a topic.
    """

    def __init__(self, **configs: Any) -> None:
        self.selector = NetworkSelector(**configs)
        super().__init__(self.selector, **configs)
        self.cluster.config["allow_auto_create_topics"] = False
        self._logins: list[Any] = []

    def get_connection(self, *arguments: Any, **options: Any) -> Any:
        if self.bootstrapped:
            return super().get_connection(*arguments, **options)
        self._check_logins()
        self._logins.append(super().get_connection(*arguments, **options))
        return self._logins[-1]

    def _check_logins(self) -> None:
        hung_up = 0
        for login in self._logins:
            if isinstance(error := login.init_future.exception, _NEEDS_AN_OPERATOR):
                raise error
            hung_up += bool(error and login.sasl_enabled and login.broker_version)
        if hung_up >= _HUNG_UP_LOGINS:  # a refusal is lost when it is read together with the hang-up that follows it
            raise errors.SaslAuthenticationFailedError("the broker ends each login; check the user and password")

    def shut_down(self) -> None:
        """End the I/O thread, and close the sockets."""
        with suppress(errors.KafkaError, RuntimeError):
            self.selector.stop(1000)
            self.close()
            self.selector.close()


class _NetworkClient(KafkaNetClient):  # type: ignore[misc]
    def __init__(self, **configs: Any) -> None:
        self.connections = Connections(**configs)
        super().__init__(self.connections.selector, self.connections, **configs)


def _fetch_all_or_none(consumer: KafkaConsumer) -> None:
    """Send no fetch while an answer is waiting to be read.

    If one lands in the middle of a poll, kafka-python fetches only the other partitions. Those are idle, so the
    broker holds that fetch for `fetch_max_wait_ms`, and the busy ones wait behind it.
    """
    fetcher = consumer._fetcher
    fetchable = fetcher._fetchable_partitions
    fetcher._fetchable_partitions = lambda: [] if fetcher._completed_fetches else fetchable()


class KafkaCluster:
    """Makes the clients of one Kafka cluster."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._servers = settings.servers  # those that have failed to answer come last
        self.timeout_ms = max(2000, round(settings.delivery_timeout * 1000))
        self._tls = _tls_context(settings) if settings.security_protocol.endswith("SSL") else None

    def admin(self, **options: Any) -> KafkaAdminClient:
        """Connect an administrator."""
        return self._connect(KafkaAdminClient, **options)

    def consumer(self, **options: Any) -> KafkaConsumer:
        """Connect a consumer that neither commits nor skips anything unless told to."""
        defaults = {
            "enable_auto_commit": False,
            "auto_offset_reset": "earliest",
            "max_poll_records": 100_000,  # bytes bound a poll; one cut short leaves its partition out of the next fetch
            "fetch_max_wait_ms": min(1500, self.timeout_ms // 4),  # empty fetches are most of what idling costs
        }
        consumer = self._connect(KafkaConsumer, metrics_enabled=False, **defaults | options)
        _fetch_all_or_none(consumer)
        return consumer

    def producer(self) -> KafkaProducer:
        """Connect an idempotent producer."""
        return self._connect(
            KafkaProducer,
            enable_idempotence=True,
            delivery_timeout_ms=self.timeout_ms,
            max_block_ms=self.timeout_ms,
            metrics_enabled=False,
        )

    def connections(self) -> Connections:
        """Connect for requests of one's own making."""

        def start(kafka_client: Any, bootstrap_timeout_ms: int, **configs: Any) -> Connections:
            connections: Connections = kafka_client(**configs).connections
            connections.selector.start()
            connections.bootstrap(bootstrap_timeout_ms)
            return connections

        return self._connect(start, max_in_flight_requests_per_connection=100)  # type: ignore[no-any-return]

    def _connect(self, kind: Any, **options: Any) -> Any:
        """Try each server in turn. Given them all, kafka-python spends its whole time limit on one that is silent."""
        *earlier, last = self._servers
        with attempt(f"connect to Kafka at {', '.join(self.settings.servers)} with {self.settings.security_protocol}"):
            for server in earlier:
                try:
                    return self._connect_to(server, kind, options)
                except errors.KafkaTimeoutError:
                    self._try_last(server)
            return self._connect_to(last, kind, options)

    def _try_last(self, server: str) -> None:
        self._servers = sorted(self._servers, key=server.__eq__)

    def _connect_to(self, server: str, kind: Any, options: dict[str, Any]) -> Any:
        made: list[_NetworkClient] = []

        def network(**configs: Any) -> _NetworkClient:
            made.append(_NetworkClient(**configs, socket_connection_setup_timeout_ms=_CONNECT_SECONDS * 1000))
            return made[0]

        settings = self.settings
        try:
            return kind(
                bootstrap_servers=[server],
                kafka_client=network,
                bootstrap_timeout_ms=_CONNECT_SECONDS * 1000,
                reconnect_backoff_max_ms=2000,
                security_protocol=settings.security_protocol,
                ssl_context=self._tls,
                sasl_mechanism=settings.sasl_mechanism,
                sasl_plain_username=settings.sasl_username,
                sasl_plain_password=settings.sasl_password,
                **{"client_id": "streamctx", "request_timeout_ms": self.timeout_ms // 2} | options,
            )
        except BaseException:
            for client in made:  # a constructor that fails leaves its I/O thread running
                client.connections.shut_down()
            raise

    def probe(self) -> None:
        """Check that some broker answers. kafka-python reports every cause as a timeout; this names it."""
        try:
            addresses = {server: collect_hosts([server])[0] for server in self._servers}
        except ValueError as error:
            raise StartupError("`bootstrap_servers` must be host:port,host:port") from error
        failures: dict[str, Exception] = {}
        for server, (host, port, _) in addresses.items():
            try:
                with socket.create_connection((host, port), _CONNECT_SECONDS) as plain:
                    if self._tls:
                        self._tls.wrap_socket(plain, server_hostname=host).close()
            except (OSError, UnicodeError, OverflowError) as error:
                failures[f"{host}:{port}"] = error
                self._try_last(server)
            else:
                return
        untrusted = all(isinstance(error, ssl.SSLCertVerificationError) for error in failures.values())
        causes = "; ".join(f"{address}: {error}" for address, error in failures.items())
        raise (StartupError if untrusted else UnavailableError)(f"cannot reach Kafka at {causes}")


def _tls_context(settings: Settings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.ssl_cafile)
    except OSError as error:
        raise StartupError(f"cannot load `ssl_cafile` {settings.ssl_cafile}: {error}") from error
    if settings.ssl_certfile:
        try:
            context.load_cert_chain(settings.ssl_certfile, settings.ssl_keyfile, settings.ssl_password or "")
        except OSError as error:
            raise StartupError(
                f"cannot load `ssl_certfile` {settings.ssl_certfile} with `ssl_keyfile` and `ssl_password`: {error}"
            ) from error
    return context


def close_consumer(consumer: KafkaConsumer) -> None:
    """Close a consumer without waiting long for a broker that is gone."""
    with suppress(errors.KafkaError, RuntimeError):
        consumer.close(autocommit=False, timeout_ms=1000)
