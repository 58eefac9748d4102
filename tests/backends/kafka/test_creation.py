"""Creating topics on a real broker, under a stand-in for providers' policies."""

from contextlib import closing

import pytest
from kafka.admin import ConfigResource, ConfigResourceType

from streamctx.backends.errors import StartupError
from streamctx.backends.kafka import topics as own_topics
from streamctx.backends.kafka.connection import KafkaCluster
from streamctx.config.service import Settings
from tests.support.topics import Topics

COMPACTED = ("posteriors", "decisions", "annotators", "contexts", "state", "trust")
SIX_HOURS, NEVER = "21600000", str(2**63 - 1)


def prepare(broker, prefix, **settings):
    """Create a prefix's topics, and return each one's settings."""
    settings = Settings(bootstrap_servers=broker.bootstrap, prefix=prefix, partitions=1, **settings)
    names = own_topics.Topics.under(prefix)._asdict()
    with closing(KafkaCluster(settings).control.admin()) as admin:
        own_topics.prepare(admin, settings)
        resources = [ConfigResource(ConfigResourceType.TOPIC, name) for name in names.values()]
        found = admin.describe_configs(resources, config_filter="all")["topic"]
    return {suffix: {key: each["value"] for key, each in found[name].items()} for suffix, name in names.items()}


@pytest.mark.parametrize(
    ("provider", "lag"), [("cloud", SIX_HOURS), ("fixed-segments", SIX_HOURS), ("serverless", NEVER), ("terse", NEVER)]
)
def test_topics_get_what_they_need_and_as_much_more_as_is_allowed(broker, prefix, provider, lag, caplog):
    found = prepare(broker, f"{provider}-{prefix}")
    assert {(found[each]["cleanup.policy"], found[each]["max.compaction.lag.ms"]) for each in COMPACTED} == {
        ("compact", lag)
    }
    assert (found["journal"]["retention.ms"], found["journal"]["retention.bytes"]) == ("-1", "-1")
    assert ("may keep replaced and erased records" in caplog.text) == (lag == NEVER)


def test_topic_config_is_honoured_except_that_the_journal_never_expires(broker, prefix, caplog):
    config = {"retention.ms": 5000, "rejected.retention.ms": "7000", "posteriors.max.compaction.lag.ms": 86_400_000}
    found = prepare(broker, prefix, topic_config=config)
    assert [found[each]["retention.ms"] for each in ("labels", "rejected", "journal")] == ["5000", "7000", "-1"]
    assert [found[each]["max.compaction.lag.ms"] for each in ("posteriors", "state")] == ["86400000", SIX_HOURS]
    assert "may keep" not in caplog.text


@pytest.mark.parametrize("name", ["segment.bytes", "no.such.setting"])
def test_what_topic_config_asks_for_is_never_dropped(broker, prefix, name):
    with pytest.raises(StartupError, match=f"refuses the topic .*{name}.*change `topic_config`"):
        prepare(broker, f"cloud-{prefix}", topic_config={name: 2**25})


def test_an_earlier_releases_topic_is_left_as_it_is_and_named(broker, prefix, caplog):
    Topics(broker.bootstrap, prefix).create("posteriors", configs={"cleanup.policy": "compact"})
    assert prepare(broker, prefix)["posteriors"]["max.compaction.lag.ms"] == NEVER
    assert f" {prefix}.posteriors may keep replaced and erased records" in caplog.text
