"""The peers of the daemon's drain rate: a plain loop on each client, which keeps a majority vote.

python -m benchmarks.speed.kafka_peer CLIENT BOOTSTRAP INPUT_TOPIC OUTPUT_TOPIC LABELS
"""

import json
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any


def vote(labels: int, poll: Callable[[], list[Any]], send: Callable[[bytes, bytes], object]) -> None:
    """Read this many labels, and write one record for each changed item in each poll."""
    votes: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    while labels > 0:
        changed = set()
        values = poll()
        labels -= len(values)
        for value in values:
            message = json.loads(value)
            key = message["context"], message["item"]
            votes[key][message["label"]] += 1
            changed.add(key)
        for key in changed:
            result = {"label": votes[key].most_common(1)[0][0], "votes": votes[key]}
            send(json.dumps(result).encode(), json.dumps(key).encode())


def on_kafka_python(bootstrap: str, source: str, sink: str, labels: int) -> None:
    from kafka import KafkaConsumer, KafkaProducer

    consumer = KafkaConsumer(source, bootstrap_servers=bootstrap, auto_offset_reset="earliest")
    producer = KafkaProducer(bootstrap_servers=bootstrap, linger_ms=5)

    def poll() -> list[Any]:
        return [record.value for records in consumer.poll(1000).values() for record in records]

    vote(labels, poll, lambda value, key: producer.send(sink, value, key=key))
    producer.close()
    consumer.close()


def on_confluent(bootstrap: str, source: str, sink: str, labels: int) -> None:
    from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

    consumer = Consumer({"bootstrap.servers": bootstrap, "group.id": sink, "enable.auto.commit": False})
    consumer.assign([TopicPartition(source, 0, OFFSET_BEGINNING)])
    producer = Producer({"bootstrap.servers": bootstrap})

    def poll() -> list[Any]:
        producer.poll(0)
        return [message.value() for message in consumer.consume(500, 1)]  # as many as kafka-python's polls have

    vote(labels, poll, lambda value, key: producer.produce(sink, value, key))
    producer.flush()
    consumer.close()


if __name__ == "__main__":
    client, bootstrap, source, sink, labels = sys.argv[1:]
    {"kafka-python": on_kafka_python, "confluent": on_confluent}[client](bootstrap, source, sink, int(labels))
    print(time.process_time())
