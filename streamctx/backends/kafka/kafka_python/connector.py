"""Connecting kafka-python's clients with the daemon's settings, and turning their failures into our errors."""

import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.cluster import collect_hosts
from kafka.net.sasl.oauth import AbstractTokenProvider

from streamctx.backends.errors import StartupError, UnavailableError
from streamctx.backends.kafka.kafka_python import defects
from streamctx.backends.kafka.protocols import CONNECT_SECONDS
from streamctx.backends.kafka.tokens import Tokens
from streamctx.config.loading import suggestion
from streamctx.config.service import Settings

_DEFAULTS = KafkaAdminClient.DEFAULT_CONFIG | KafkaProducer.DEFAULT_CONFIG | KafkaConsumer.DEFAULT_CONFIG
_FATAL = (
    errors.AuthorizationError,
    errors.SaslAuthenticationFailedError,
    errors.UnsupportedSaslMechanismError,
    errors.IllegalSaslStateError,
    errors.InvalidConfigurationError,
    errors.InvalidReplicationFactorError,
    errors.InvalidSessionTimeoutError,
    errors.InvalidTopicError,
    errors.PolicyViolationError,
    errors.IncompatibleBrokerVersion,
    errors.KafkaConfigurationError,
)


@contextmanager
def attempt(action: str) -> Iterator[None]:
    """Turn the failure of a Kafka call into an error that begins "cannot `action`"."""
    try:
        yield
    except _FATAL as error:
        raise StartupError(f"cannot {action}: {_describe(error)}") from error
    except (errors.KafkaError, OSError, RuntimeError) as error:  # a client whose I/O thread has ended raises the last
        raise UnavailableError(f"cannot {action}: {_describe(error)}") from error


def _describe(error: Exception) -> str:
    text = str(error)
    return text if len(text) <= 600 else f"{text[:200]} … {text[-400:]}"


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, tokens: Tokens, extensions: dict[str, str]) -> None:
        self._tokens, self._extensions = tokens, extensions

    def token(self) -> str:
        return self._tokens.current().text

    def extensions(self) -> dict[str, str]:
        return self._extensions


class Connector:
    """Makes kafka-python's clients. `kafka_python_properties` override the options of each."""

    def __init__(self, settings: Settings, timeout_ms: int, tokens: Tokens | None) -> None:
        _check_properties(settings)
        self._settings, self._tokens = settings, tokens
        self._servers = settings.servers  # those that have failed to answer come last
        self._tls = _tls_context(settings) if settings.security_protocol.endswith("SSL") else None
        self._action = f"connect to Kafka at {', '.join(settings.servers)} with {settings.security_protocol}"
        self._common = {
            "client_id": "streamctx",
            "request_timeout_ms": timeout_ms // 2,
            "bootstrap_timeout_ms": CONNECT_SECONDS * 1000,
            "reconnect_backoff_max_ms": 2000,
            "security_protocol": settings.security_protocol,
            "ssl_context": self._tls,
            "sasl_mechanism": "OAUTHBEARER" if tokens else settings.sasl_mechanism,
            "sasl_plain_username": settings.sasl_username,
            "sasl_plain_password": settings.sasl_password,
            "sasl_oauth_token_provider": tokens and _TokenProvider(tokens, settings.sasl_oauth_extensions),
        }

    def admin(self, **options: Any) -> KafkaAdminClient:
        return self._connect(KafkaAdminClient, self._config(KafkaAdminClient, options))

    def consumer(self, identity: str | None = None, /, **options: Any) -> KafkaConsumer:
        """Connect a consumer that commits nothing unless told to. An `identity` is a client id that must not change."""
        defaults = {"enable_auto_commit": False, "metrics_enabled": False, "fetch_max_wait_ms": 1}
        config = self._config(KafkaConsumer, defaults | options)
        return self._connect(KafkaConsumer, config | {"client_id": identity or config["client_id"]})

    def producer(self, **options: Any) -> KafkaProducer:
        return self._connect(KafkaProducer, self._config(KafkaProducer, {"metrics_enabled": False} | options))

    def _config(self, kind: Any, options: dict[str, Any]) -> dict[str, Any]:
        given = self._settings.kafka_python_properties
        return self._common | options | {name: value for name, value in given.items() if name in kind.DEFAULT_CONFIG}

    def _connect(self, kind: Any, config: dict[str, Any]) -> Any:
        def connect_to(server: str) -> Any:
            try:
                return defects.connect(kind, config | {"bootstrap_servers": [server]})
            except (ValueError, TypeError) as error:
                raise StartupError(self._settings.hide_secrets(f"cannot {self._action}: {error}")) from None

        with attempt(self._action):
            return defects.first_to_answer(self._servers, connect_to, on_silence=self._try_last)

    def _try_last(self, server: str) -> None:
        self._servers = sorted(self._servers, key=server.__eq__)

    def probe(self) -> None:
        """Check that some broker answers and admits this user, and name the cause if none does."""
        if "proxy_url" not in self._settings.kafka_python_properties:
            self._reach()
        if self._tokens is not None:
            self._tokens.current()
        if self._settings.security_protocol.startswith("SASL"):
            with attempt(self._action):
                defects.first_to_answer(self._servers, self._log_in, on_silence=self._try_last)

    def _log_in(self, server: str) -> None:
        try:
            defects.log_in(self._config(KafkaAdminClient, {"bootstrap_servers": [server]}))
        except (errors.KafkaError, OSError, StartupError, UnavailableError):
            raise
        except Exception as error:  # of the mechanism's own library, such as Kerberos without a ticket
            raise StartupError(f"cannot log in with {self._settings.sasl_mechanism}: {error}") from error

    def _reach(self) -> None:
        try:
            addresses = {server: collect_hosts([server])[0] for server in self._servers}
        except ValueError as error:
            raise StartupError("`bootstrap_servers` must be host:port,host:port") from error
        failures: dict[str, Exception] = {}
        for server, (host, port, _) in addresses.items():
            try:
                with socket.create_connection((host, port), CONNECT_SECONDS) as plain:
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


def _check_properties(settings: Settings) -> None:
    """Refuse what kafka-python does not have, or would only trip over later, on its own thread."""
    for name, value in settings.kafka_python_properties.items():
        if name not in _DEFAULTS:
            hint = suggestion(name.replace(".", "_"), _DEFAULTS)
            raise StartupError(f"`kafka_python_properties` holds `{name}`, which kafka-python does not have{hint}")
        if isinstance(_DEFAULTS[name], int | float) and isinstance(value, str):
            raise StartupError(f"`{name}` in `kafka_python_properties` must not be text")
    if settings.sasl_mechanism == "GSSAPI" and find_spec("gssapi") is None:
        raise StartupError("GSSAPI needs streamctx's `kerberos` extra")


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
