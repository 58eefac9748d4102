"""The way to one Kafka cluster."""

from streamctx.backends.errors import StartupError
from streamctx.backends.kafka.clients import Client
from streamctx.backends.kafka.kafka_python.client import KafkaPythonClient
from streamctx.backends.kafka.kafka_python.connector import Connector
from streamctx.backends.kafka.tokens import Tokens, tokens_of
from streamctx.config.service import Settings


class KafkaCluster:
    """Records go through the chosen `client`. Groups and topics are always managed by kafka-python, with `control`.

    librdkafka cannot run an assignor of ours, and with one kind of member, instances may differ in their client.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.timeout_ms = max(2000, round(settings.delivery_timeout * 1000))
        tokens = tokens_of(settings)
        self.control = Connector(settings, self.timeout_ms, tokens)
        self.client = self._chosen_client(tokens)

    def _chosen_client(self, tokens: Tokens | None) -> Client:
        if self.settings.kafka_client == "kafka-python":
            return KafkaPythonClient(self.control, self.timeout_ms)
        try:
            from streamctx.backends.kafka.confluent.client import ConfluentClient
        except ImportError:
            raise StartupError("`kafka_client` confluent needs streamctx's `confluent` extra") from None
        return ConfluentClient(self.settings, self.timeout_ms, tokens)
