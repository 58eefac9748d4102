"""The clients of one Kafka cluster."""

from collections.abc import Iterable
from contextlib import closing
from typing import Any

from streamctx.backends.errors import StartupError
from streamctx.backends.kafka import topics
from streamctx.backends.kafka.kafka_python.client import KafkaPythonClient
from streamctx.backends.kafka.kafka_python.connector import Connector
from streamctx.backends.kafka.protocols import Client
from streamctx.backends.kafka.tokens import Tokens, tokens_of
from streamctx.config.service import Settings


class KafkaCluster:
    """Records go through the chosen `client`. Groups and topics are always managed by kafka-python, with `control`.

    librdkafka cannot run an assignor of ours, and with one kind of member, instances may differ in their client.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.topics = topics.Topics.under(settings.prefix)
        self.timeout_ms = max(2000, round(settings.delivery_timeout * 1000))
        tokens = tokens_of(settings)
        self.control = Connector(settings, self.timeout_ms, tokens)
        self.client = self._chosen_client(tokens)

    def describe(self, names: Iterable[str]) -> dict[str, dict[str, Any]]:
        """Check that the cluster answers, and return the metadata of the named topics that exist."""
        self.control.probe()
        with closing(self.control.admin()) as admin:
            return topics.describe(admin, names)

    def _chosen_client(self, tokens: Tokens | None) -> Client:
        if self.settings.kafka_client == "kafka-python":
            return KafkaPythonClient(self.control, self.timeout_ms)
        try:
            from streamctx.backends.kafka.confluent import ConfluentClient
        except ImportError:
            raise StartupError("`kafka_client` confluent needs streamctx's `confluent` extra") from None
        return ConfluentClient(self.settings, self.timeout_ms, tokens)
