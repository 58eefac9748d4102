"""The tables of settings that are passed on to Kafka and its clients, and what they may not change."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import TypeAlias

Properties: TypeAlias = dict[str, str | bool | int | float]

WRITTEN_TOPICS = (
    *("posteriors", "decisions", "annotators", "contexts", "rejected"),
    *("journal", "crossing", "state", "cold", "trust"),
)
"""The suffixes of the topics that the daemon writes."""

NEEDED_TOPIC_CONFIG: dict[str, dict[str, str]] = {
    **{suffix: {"cleanup.policy": "compact"} for suffix in WRITTEN_TOPICS},
    "journal": {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"},
    "crossing": {"cleanup.policy": "delete"},
    "rejected": {"cleanup.policy": "delete"},
    "labels": {},
}
"""The settings without which each topic would lose data, or grow for ever."""

_RESERVED = {
    "kafka_python_properties": (
        *("bootstrap_servers", "security_protocol", "ssl_*", "sasl_mechanism", "sasl_plain_*", "sasl_oauth_*"),
        *("acks", "retries", "enable_idempotence", "transactional_id", "max_in_flight_requests_per_connection"),
        *("delivery_timeout_ms", "batch_size", "max_request_size", "allow_auto_create_topics", "kafka_client"),
        *("group_*", "session_timeout_ms", "heartbeat_interval_ms", "partition_assignment_strategy"),
        *("enable_auto_commit", "auto_offset_reset", "isolation_level", "*serializer"),
    ),
    "confluent_properties": (
        *("bootstrap.servers", "metadata.broker.list", "security.protocol", "sasl.mechanism*"),
        *("sasl.username", "sasl.password", "sasl.oauthbearer.*", "*acks", "*retries", "enable.idempotence"),
        *("transactional.id", "delivery.*", "message.timeout.ms", "batch.size", "message.max.bytes"),
        *("allow.auto.create.topics", "group.*", "enable.auto.*", "auto.offset.reset", "isolation.level"),
        *("enable.partition.eof", "*_cb", "on_*", "logger"),
    ),
    "schema_registry_properties": ("url",),
}

CLIENT_TABLES = tuple(_RESERVED)
"""The settings that hold a client's properties."""


def flattened(table: Mapping[str, object], prefix: str = "") -> dict[str, object]:
    """Undo the nesting that TOML gives to a name with dots that is not in quotes.

    >>> flattened({"segment": {"ms": 1}, "flush.ms": 2})
    {'segment.ms': 1, 'flush.ms': 2}
    """
    flat: dict[str, object] = {}
    for name, value in table.items():
        flat |= flattened(value, f"{prefix}{name}.") if isinstance(value, Mapping) else {prefix + name: value}
    return flat


def check_client_properties(setting: str, properties: Properties) -> None:
    """Refuse a property on which the guarantees rest, or that has a setting of its own."""
    for name in properties:
        if any(fnmatchcase(name.removeprefix("topic."), pattern) for pattern in _RESERVED[setting]):
            raise ValueError(f"`{setting}` cannot hold `{name}`: streamctx sets it, or has a setting for it")


def check_topic_config(config: Properties) -> None:
    """Refuse a `topic_config` that contradicts `NEEDED_TOPIC_CONFIG`."""
    if "cleanup.policy" in config:
        raise ValueError("`topic_config` cannot hold `cleanup.policy`, since the topics need different ones")
    for suffix, needed in NEEDED_TOPIC_CONFIG.items():
        for name, value in needed.items():
            if _text(config.get(f"{suffix}.{name}", value)) != value:
                raise ValueError(f"`topic_config` cannot change `{suffix}.{name}`, which must be {value}")


def topic_config_of(suffix: str, config: Properties) -> dict[str, str]:
    """Return what one topic must be created with: its needs, its own part of `topic_config`, and the common part.

    >>> topic_config_of("rejected", {"retention.ms": 1, "rejected.retention.ms": 2, "state.segment.ms": 3})
    {'retention.ms': '2', 'cleanup.policy': 'delete'}
    """
    common = {name: value for name, value in config.items() if name.partition(".")[0] not in NEEDED_TOPIC_CONFIG}
    own = {name.removeprefix(f"{suffix}."): value for name, value in config.items() if name.startswith(f"{suffix}.")}
    return {name: _text(value) for name, value in (common | own).items()} | NEEDED_TOPIC_CONFIG[suffix]


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
