"""The peer of the daemon's drain rate: a plain kafka-python loop that keeps a majority vote.

python -m benchmarks.speed.kafka_peer BOOTSTRAP INPUT_TOPIC OUTPUT_TOPIC LABELS
"""

import json
import sys
import time
from collections import Counter, defaultdict

from kafka import KafkaConsumer, KafkaProducer


def main(bootstrap: str, source: str, sink: str, labels: int) -> None:
    """Read this many labels, write one record per changed item per poll, and print the CPU seconds used."""
    consumer = KafkaConsumer(source, bootstrap_servers=bootstrap, auto_offset_reset="earliest")
    producer = KafkaProducer(bootstrap_servers=bootstrap, linger_ms=5)
    votes: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    while labels > 0:
        changed = set()
        for records in consumer.poll(1000).values():
            labels -= len(records)
            for record in records:
                message = json.loads(record.value)
                key = message["context"], message["item"]
                votes[key][message["label"]] += 1
                changed.add(key)
        for key in changed:
            result = {"label": votes[key].most_common(1)[0][0], "votes": votes[key]}
            producer.send(sink, json.dumps(result).encode(), key=json.dumps(key).encode())
    producer.close()
    consumer.close()
    print(time.process_time())


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4]))
