"""The topics under a prefix: their names, their creation and their checks."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, errors
from kafka.admin import ConfigResource, ConfigResourceType

from streamctx.backends.errors import StartupError
from streamctx.backends.kafka.connection import LARGEST_RECORD, attempt
from streamctx.config.service import Settings

log = logging.getLogger(__name__)

DEFAULT_PARTITIONS = 8

_WRITTEN = {"max.message.bytes": "1048588", "compression.type": "producer"}
_FOREVER = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_COMPACTED = {"cleanup.policy": "compact"}
_SOON_COMPACTED = _COMPACTED | {"segment.bytes": str(2**25), "min.cleanable.dirty.ratio": "0.2"}


class Topics(NamedTuple):
    """The topics' names."""

    labels: str
    posteriors: str
    decisions: str
    annotators: str
    contexts: str
    rejected: str
    journal: str
    state: str
    trust: str

    @classmethod
    def under(cls, prefix: str) -> "Topics":
        """Name the topics of a prefix."""
        return cls(*(f"{prefix}.{suffix}" for suffix in cls._fields))

    @property
    def partitioned(self) -> dict[str, dict[str, str]]:
        """The topics that have a partition for each of the journal's, with the settings they are created with."""
        return {
            self.journal: _FOREVER,
            **dict.fromkeys((self.posteriors, self.decisions, self.annotators, self.contexts), _COMPACTED),
            **dict.fromkeys((self.state, self.trust), _SOON_COMPACTED),
        }


def describe(admin: KafkaAdminClient, names: Iterable[str] | None = None) -> dict[str, dict[str, Any]]:
    """Return the metadata of those topics that exist; with no names, of all that may be seen."""
    with attempt("look up the topics"):
        found = admin.describe_topics(None if names is None else list(names))
    for topic in found:
        if topic["error_code"] == errors.TopicAuthorizationFailedError.errno:
            raise StartupError(f"this user is not authorized to use the topic {topic['name']}")
    return {topic["name"]: topic for topic in found if topic["partitions"]}


def id_of(topic: Mapping[str, Any]) -> str:
    """Return the id in a topic's metadata, which changes if the topic is created anew. Old brokers give none."""
    return str(topic.get("topic_id") or "")


def create(admin: KafkaAdminClient, settings: Settings, topics: Mapping[str, tuple[int, dict[str, str]]]) -> None:
    """Create topics, given each one's partition count and settings. Another process may be doing the same."""
    if not topics:
        return
    replicas = settings.replication_factor or -1
    wanted = {
        name: {"num_partitions": partitions, "replication_factor": replicas, "configs": configs}
        for name, (partitions, configs) in topics.items()
    }
    with attempt(f"create {', '.join(topics)}"):
        for result in admin.create_topics(wanted, raise_errors=False)["topics"]:
            error = errors.for_code(result["error_code"])
            if error is errors.NoError:
                log.info("created the topic %s", result["name"])
            elif error is not errors.TopicAlreadyExistsError:
                raise error(result["error_message"])
        admin.wait_for_topics(list(topics))


def prepare(admin: KafkaAdminClient, settings: Settings) -> dict[str, dict[str, Any]]:
    """Create the missing topics and check the others. Return the metadata of `Topics.partitioned`."""
    topics = Topics.under(settings.prefix)
    if topics.journal not in (existing := describe(admin, topics)):
        create(admin, settings, {topics.journal: (settings.partitions or DEFAULT_PARTITIONS, _WRITTEN | _FOREVER)})
        existing = describe(admin, topics)
    count = len(existing[topics.journal]["partitions"]) if topics.journal in existing else DEFAULT_PARTITIONS
    wanted = {name: (count, _WRITTEN | configs) for name, configs in topics.partitioned.items()}
    wanted |= {topics.labels: (count, {}), topics.rejected: (1, _WRITTEN | {"cleanup.policy": "delete"})}
    create(admin, settings, {name: shape for name, shape in wanted.items() if name not in existing})
    _check_settings(admin, topics)
    return describe(admin, topics.partitioned)


def _check_settings(admin: KafkaAdminClient, topics: Topics) -> None:
    needs = dict.fromkeys(topics.partitioned, _COMPACTED) | {topics.journal: _FOREVER}
    needs[topics.rejected] = {"cleanup.policy": "delete"}
    with attempt("read the topics' settings"):
        resources = [ConfigResource(ConfigResourceType.TOPIC, name) for name in needs]
        found = admin.describe_configs(resources, config_filter="all")["topic"]
    faults = []
    for name, needed in needs.items():
        actual = {key: config["value"] for key, config in found[name].items()}
        if not actual:
            log.warning("the settings of the topic %s cannot be read, and were not checked", name)
        faults += [
            f"the topic {name} has {key}={actual[key]}, but needs {value}"
            for key, value in needed.items()
            if actual.get(key, value) != value
        ]
        if int(largest := actual.get("max.message.bytes", LARGEST_RECORD)) < LARGEST_RECORD:
            faults.append(f"the topic {name} has max.message.bytes={largest}, but needs at least {LARGEST_RECORD}")
    if faults:
        raise StartupError("; ".join(faults))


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
