"""The topics under a prefix: their names, their creation and their checks."""

import logging
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, errors
from kafka.admin import ConfigResource, ConfigResourceType

from streamctx.backends.errors import StartupError
from streamctx.backends.kafka.kafka_python.connector import attempt
from streamctx.backends.kafka.protocols import LARGEST_RECORD
from streamctx.config.properties import NEEDED_TOPIC_CONFIG, WRITTEN_TOPICS, topic_config_of
from streamctx.config.service import Settings

log = logging.getLogger(__name__)

DEFAULT_PARTITIONS = 8

_HOUR_MS = 3_600_000
_COMPACTION_LAG = "max.compaction.lag.ms"
_OUTPUT_CONFIG = {"max.message.bytes": "1048588", "compression.type": "producer"}
_SEGMENT_CONFIG = {"segment.ms": str(4 * _HOUR_MS), "segment.bytes": str(2**26)}
"""As low as providers allow: Confluent Cloud's smallest segment is 50 MiB."""

_COMPACTED_CONFIG = {_COMPACTION_LAG: str(6 * _HOUR_MS)} | _SEGMENT_CONFIG
_CROSSING_CONFIG = {"retention.ms": str(_HOUR_MS)} | _SEGMENT_CONFIG  # only running instances read it

_REFUSED_SETTINGS = (errors.PolicyViolationError, errors.InvalidConfigurationError, errors.InvalidRequestError)


class Topics(NamedTuple):
    """The topics' names."""

    labels: str
    posteriors: str
    decisions: str
    annotators: str
    contexts: str
    rejected: str
    journal: str
    crossing: str
    state: str
    cold: str
    trust: str

    @classmethod
    def under(cls, prefix: str) -> "Topics":
        """Name the topics of a prefix."""
        return cls(*(f"{prefix}.{suffix}" for suffix in cls._fields))

    @property
    def partitioned(self) -> tuple[str, ...]:
        """The topics that have a partition for each of the journal's."""
        return tuple(name for name in self if name not in (self.labels, self.rejected))


def describe(admin: KafkaAdminClient, names: Iterable[str] | None = None) -> dict[str, dict[str, Any]]:
    """Return by name the metadata of the named topics that exist; with no names, of all that may be seen."""
    with attempt("look up the topics"):
        found = admin.describe_topics(None if names is None else list(names))
    for topic in found:
        if topic["error_code"] == errors.TopicAuthorizationFailedError.errno:
            raise StartupError(f"this user is not authorized to use the topic {topic['name']}")
    return {topic["name"]: topic for topic in found if topic["partitions"]}


def id_of(topic: Mapping[str, Any]) -> str:
    """Return the id in a topic's metadata, which changes if the topic is created anew. Old brokers give none."""
    return str(topic.get("topic_id") or "")


def create(admin: KafkaAdminClient, settings: Settings, suffixes: Collection[str], partitions: int) -> None:
    """Create some of the prefix's topics. Another process may be doing the same.

    Where the cluster refuses their settings, try again without those that are only preferred.
    """
    names = {f"{settings.prefix}.{suffix}": suffix for suffix in suffixes}
    needed = {name: topic_config_of(suffix, settings.topic_config) for name, suffix in names.items()}
    pending = {name: _preferred(suffix, needed[name]) for name, suffix in names.items()}
    shape = {"num_partitions": partitions, "replication_factor": settings.replication_factor or -1}
    with attempt(f"create {', '.join(names)}"):
        while pending:
            wanted = {name: shape | {"configs": preferred | needed[name]} for name, preferred in pending.items()}
            for result in admin.create_topics(wanted, raise_errors=False)["topics"]:
                name, error, cause = result["name"], errors.for_code(result["error_code"]), result["error_message"]
                preferred = pending.pop(name)
                if error is errors.NoError:
                    log.info("created the topic %s", name)
                elif error in _REFUSED_SETTINGS and preferred:
                    pending[name] = _without_refused(preferred, cause or "")
                    log.info("asking for the topic %s with fewer settings: %s", name, cause)
                elif error in _REFUSED_SETTINGS:
                    advice = "change `topic_config` or `replication_factor`, or create it yourself"
                    raise StartupError(f"the cluster refuses the topic {name}: {cause}; {advice}")
                elif error is not errors.TopicAlreadyExistsError:
                    raise error(cause)
        admin.wait_for_topics(list(names))


def _preferred(suffix: str, needed: Mapping[str, str]) -> dict[str, str]:
    preferred = _OUTPUT_CONFIG if suffix in WRITTEN_TOPICS else {}
    if needed.get("cleanup.policy") == "compact":
        preferred = preferred | _COMPACTED_CONFIG
    if suffix == "crossing":
        preferred = preferred | _CROSSING_CONFIG
    return {name: value for name, value in preferred.items() if name not in needed}


def _without_refused(preferred: dict[str, str], refusal: str) -> dict[str, str]:
    """Drop the settings that a broker's refusal mentions, or all if it mentions none. No error code names them."""
    kept = {name: value for name, value in preferred.items() if name not in refusal}
    return kept if kept != preferred else {}


def prepare(admin: KafkaAdminClient, settings: Settings) -> dict[str, dict[str, Any]]:
    """Create the missing topics and check the others. Return the metadata of `Topics.partitioned`."""
    topics = Topics.under(settings.prefix)
    if topics.journal not in (existing := describe(admin, topics)):
        create(admin, settings, ["journal"], settings.partitions or DEFAULT_PARTITIONS)
        existing = describe(admin, topics)
    count = len(existing[topics.journal]["partitions"]) if topics.journal in existing else DEFAULT_PARTITIONS
    missing = [suffix for suffix, name in topics._asdict().items() if name not in existing]
    create(admin, settings, [suffix for suffix in missing if suffix != "rejected"], count)
    create(admin, settings, [suffix for suffix in missing if suffix == "rejected"], 1)
    _check_settings(admin, settings)
    return describe(admin, topics.partitioned)


def _check_settings(admin: KafkaAdminClient, settings: Settings) -> None:
    suffixes = {f"{settings.prefix}.{suffix}": suffix for suffix in WRITTEN_TOPICS}
    with attempt("read the topics' settings"):
        resources = [ConfigResource(ConfigResourceType.TOPIC, name) for name in suffixes]
        found = admin.describe_configs(resources, config_filter="all")["topic"]
    faults, slow = [], []
    for name, suffix in suffixes.items():
        actual = {key: config["value"] for key, config in found[name].items()}
        if not actual:
            log.warning("the settings of the topic %s cannot be read, and were not checked", name)
        faults += [
            f"the topic {name} has {key}={actual[key]}, but needs {value}"
            for key, value in NEEDED_TOPIC_CONFIG[suffix].items()
            if actual.get(key, value) != value
        ]
        if int(largest := actual.get("max.message.bytes", LARGEST_RECORD)) < LARGEST_RECORD:
            faults.append(f"the topic {name} has max.message.bytes={largest}, but needs at least {LARGEST_RECORD}")
        wanted_lag = (_COMPACTED_CONFIG | topic_config_of(suffix, settings.topic_config))[_COMPACTION_LAG]
        if actual.get("cleanup.policy") == "compact" and float(actual.get(_COMPACTION_LAG, "inf")) > float(wanted_lag):
            slow.append(name)
    if faults:
        raise StartupError("; ".join(faults))
    if slow:
        fix = f"{_COMPACTION_LAG}={_COMPACTED_CONFIG[_COMPACTION_LAG]}"
        log.warning("%s may keep replaced and erased records for long; set %s if you can", ", ".join(slow), fix)


def partitions_in_use(settings: Settings, found: Mapping[str, Mapping[str, Any]], recorded: int | None) -> int:
    """Return the journal's partition count, given the topics' metadata and the count that its data was written for.

    Kafka cannot take partitions away, so ones added by mistake are left unused if `partitions` says so.
    """
    journal = Topics.under(settings.prefix).journal
    counts = {name: len(topic["partitions"]) for name, topic in found.items()}
    used = recorded or settings.partitions or counts[journal]
    if settings.partitions not in (None, used):
        raise StartupError(
            f"`partitions` is {settings.partitions}, but the partition count of {journal} was fixed at {used}"
        )
    for name, count in counts.items():
        if count < used:
            raise StartupError(f"the topic {name} has a partition count of {count}, but the journal needs {used}")
        if count > used and settings.partitions is None:
            raise StartupError(
                f"the topic {name} has a partition count of {count}, but the journal's was fixed at {used}; "
                f"set `partitions` to {used} to leave the others unused"
            )
    return used
