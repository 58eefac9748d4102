"""confluent-kafka's failures as this package's errors."""

from confluent_kafka import KafkaError

from streamctx.backends.errors import StartupError, UnavailableError

_FATAL = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.SASL_AUTHENTICATION_FAILED,
    KafkaError.TOPIC_EXCEPTION,
    KafkaError.POLICY_VIOLATION,
)


class ErrorTracker:
    """Remembers a client's last trouble with a connection, which is the likely cause when a call times out."""

    def __init__(self) -> None:
        self._last = ""

    def note(self, error: KafkaError) -> None:
        """Record an error; this is the client's `error_cb`. That all brokers are down says less than any other."""
        if not self._last or error.name() != "_ALL_BROKERS_DOWN":
            self._last = error.str()

    def error(self, action: str, cause: KafkaError) -> Exception:
        """Return an error that begins "cannot `action`"."""
        kind = StartupError if cause.code() in _FATAL else UnavailableError
        trouble, self._last = self._last, ""
        return kind(f"cannot {action}: {cause.str()}" + (f", after {trouble}" if trouble else ""))
