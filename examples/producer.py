"""Send labels to Kafka with a plain producer. Nothing here needs streamctx itself.

python examples/producer.py localhost:9092 [PREFIX]
"""

import argparse
import json
from datetime import UTC, datetime

from kafka import KafkaProducer

ANSWERS = {
    "review-1": {"ann": "positive", "bob": "positive", "cleo": "positive"},
    "review-2": {"ann": "negative", "bob": "positive", "cleo": "negative"},
    "review-3": {"ann": "negative", "bob": "negative"},
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Send a few labels to Kafka.")
    parser.add_argument("bootstrap_servers")
    parser.add_argument("prefix", nargs="?", default="streamctx")
    args = parser.parse_args()

    # With a `time`, sending a label twice or out of order cannot undo a later correction.
    time = datetime.now(UTC).isoformat()
    labels = [
        {"context": "sentiment", "item": item, "annotator": annotator, "label": label, "time": time}
        for item, answers in ANSWERS.items()
        for annotator, label in answers.items()
    ]
    producer = KafkaProducer(bootstrap_servers=args.bootstrap_servers.split(","), acks="all")
    try:
        # Any key will do, or none. A record may also hold an array of labels, which is much faster.
        sends = [producer.send(f"{args.prefix}.labels", json.dumps(label).encode()) for label in labels]
        for send in sends:
            send.get(timeout=60)  # `flush` alone would hide a failure
    finally:
        producer.close()
    print(f"sent {len(labels)} labels")


if __name__ == "__main__":
    main()
