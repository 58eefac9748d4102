"""kafka-python's failures as this package's errors."""

from collections.abc import Iterator
from contextlib import contextmanager

from kafka import errors

from streamctx.backends.errors import StartupError, UnavailableError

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
