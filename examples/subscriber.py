"""Keep the latest posterior of every item with a plain Kafka consumer. Nothing here needs streamctx itself.

python examples/subscriber.py localhost:9092 [PREFIX]
"""

import argparse
import json
from contextlib import closing, suppress
from typing import Any

from kafka import KafkaConsumer


class Latest:
    """The posterior with the highest revision of each (context, item)."""

    def __init__(self) -> None:
        self.posteriors: dict[tuple[str, str], dict[str, Any]] = {}
        self._revisions: dict[tuple[str, str], int] = {}  # outlives a deletion, so that a stale record stays out

    def update(self, key: tuple[str, str], revision: int, value: bytes | None) -> bool:
        """Take a record, and tell whether it was news. Records may repeat, and after a takeover some may be stale."""
        if revision <= self._revisions.get(key, -1):
            return False
        self._revisions[key] = revision
        if value is None:
            self.posteriors.pop(key, None)
        else:
            self.posteriors[key] = json.loads(value)
        return True


def main() -> None:
    parser = argparse.ArgumentParser(description="Follow the posteriors until Ctrl-C.")
    parser.add_argument("bootstrap_servers")
    parser.add_argument("prefix", nargs="?", default="streamctx")
    args = parser.parse_args()

    # The topic is compacted, so reading it from the start rebuilds the whole table. No group is needed.
    consumer = KafkaConsumer(
        f"{args.prefix}.posteriors",
        bootstrap_servers=args.bootstrap_servers.split(","),
        auto_offset_reset="earliest",
        allow_auto_create_topics=False,
    )
    latest = Latest()
    with closing(consumer), suppress(KeyboardInterrupt):
        for record in consumer:
            context, item = json.loads(record.key)
            if latest.update((context, item), int(dict(record.headers)["revision"]), record.value):
                label = latest.posteriors.get((context, item), {}).get("label")
                print(f"{context!r} {item!r} is now {label!r} ({len(latest.posteriors)} items)", flush=True)


if __name__ == "__main__":
    main()
