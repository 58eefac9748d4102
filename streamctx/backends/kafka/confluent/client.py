"""Connecting confluent-kafka's clients with the daemon's settings."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer

from streamctx.backends.errors import StartupError, UnavailableError
from streamctx.backends.kafka.confluent.consumer import ConfluentConsumer
from streamctx.backends.kafka.confluent.errors import ErrorTracker
from streamctx.backends.kafka.confluent.writer import ConfluentWriter
from streamctx.backends.kafka.protocols import CONNECT_SECONDS, LARGEST_RECORD, FetchOptions
from streamctx.backends.kafka.tokens import Tokens
from streamctx.config.service import Settings

T = TypeVar("T")

_LONGEST_WAIT_MS = 100  # a partition that becomes ready to fetch waits for the fetch that is under way
_BATCH_HEADER_BYTES = 1000


class ConfluentClient:
    """A `Client`. `confluent_properties` override its own choices."""

    def __init__(self, settings: Settings, timeout_ms: int, tokens: Tokens | None) -> None:
        self._settings, self._timeout_ms, self._tokens = settings, timeout_ms, tokens

    def consumer(self, options: FetchOptions) -> ConfluentConsumer:
        properties = {
            "group.id": f"{self._settings.prefix}.ingest",  # it must have one, which it neither joins nor commits to
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "enable.partition.eof": True,
            "check.crcs": True,
            "auto.offset.reset": "earliest" if options.skips_deleted else "error",
            "isolation.level": "read_committed" if options.committed_only else "read_uncommitted",
            "max.partition.fetch.bytes": options.partition_bytes,
            "fetch.max.bytes": options.total_bytes,
            "message.max.bytes": options.total_bytes,  # of a request; it may not be more than the line above
            "queued.max.messages.kbytes": options.partition_bytes // 2048,  # so that one fetch is read ahead
            "fetch.wait.max.ms": _LONGEST_WAIT_MS if options.waits else 1,
            "fetch.queue.backoff.ms": 2,
            "fetch.error.backoff.ms": 100,
        }
        tracker = ErrorTracker()
        return ConfluentConsumer(self._connect(Consumer, properties, tracker), tracker, self._timeout_ms / 1000)

    def writer(self, *, idempotent: bool = False) -> ConfluentWriter:
        """Connect a writer that is always idempotent, since nothing else keeps concurrent requests in order."""
        properties = {
            "enable.idempotence": True,
            "message.timeout.ms": self._timeout_ms,
            "request.timeout.ms": self._timeout_ms // 2,
            "batch.size": LARGEST_RECORD,
            "message.max.bytes": LARGEST_RECORD + _BATCH_HEADER_BYTES,
            "linger.ms": 1,
            "queue.buffering.max.messages": 0,  # no limit, since every write waits for its records
        }
        tracker = ErrorTracker()
        return ConfluentWriter(partial(self._connect, Producer, properties, tracker), tracker)

    def _connect(self, kind: Callable[[dict[str, Any]], T], properties: dict[str, Any], tracker: ErrorTracker) -> T:
        settings = self._settings
        common = {
            "bootstrap.servers": ",".join(settings.servers),
            "client.id": "streamctx",
            "allow.auto.create.topics": False,
            "enable.metrics.push": False,
            "socket.timeout.ms": self._timeout_ms // 2,
            "socket.connection.setup.timeout.ms": CONNECT_SECONDS * 1000,
            "socket.keepalive.enable": True,
            "socket.nagle.disable": True,
            "reconnect.backoff.max.ms": 2000,
            "logger": logging.getLogger("kafka.librdkafka"),
            "error_cb": tracker.note,
        }
        if self._tokens is not None:
            self._tokens.current()  # the constructor would only time out
        try:
            return kind(common | self._security() | properties | settings.confluent_properties)
        except KafkaException as error:
            problem = settings.hide_secrets(f"confluent-kafka cannot start: {error.args[0].str()}")
            got_no_token = error.args[0].code() == KafkaError.SASL_AUTHENTICATION_FAILED
            raise (UnavailableError if got_no_token else StartupError)(problem) from None

    def _security(self) -> dict[str, Any]:
        settings = self._settings
        properties: dict[str, Any] = {
            "security.protocol": settings.security_protocol,
            "ssl.ca.location": settings.ssl_cafile,
            "ssl.certificate.location": settings.ssl_certfile,
            "ssl.key.location": settings.ssl_keyfile or settings.ssl_certfile,
            "ssl.key.password": settings.ssl_password,
        }
        if self._tokens is not None:
            properties |= {"sasl.mechanism": "OAUTHBEARER", "oauth_cb": partial(self._token, self._tokens)}
        elif settings.security_protocol.startswith("SASL"):
            properties["sasl.mechanism"] = settings.sasl_mechanism
            properties |= {"sasl.username": settings.sasl_username, "sasl.password": settings.sasl_password}
        if settings.sasl_mechanism == "GSSAPI":  # the ticket is the environment's, as for kafka-python
            properties["sasl.kerberos.min.time.before.relogin"] = 0
        return {name: value for name, value in properties.items() if value is not None}

    def _token(self, tokens: Tokens, config: str) -> tuple[str, float, str, dict[str, str]]:
        text, expires = tokens.current()
        return text, expires, "streamctx", self._settings.sasl_oauth_extensions
