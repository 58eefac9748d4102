"""`streamctx preview`: what the daemon would make of a topic's first records, as JSON Lines."""

import argparse
import time
from typing import Any

from streamctx.backends.kafka import client
from streamctx.backends.protocols import Delivery
from streamctx.cli import options
from streamctx.cli.output import print_json
from streamctx.cli.terminal import CommandError, UsageError, say
from streamctx.config.service import Settings
from streamctx.core.id_keys import scope_key, spelled_key
from streamctx.engine.event_messages import messages_of
from streamctx.ingest.decode import Decoded, Decoder, MessageRun
from streamctx.ingest.topics.errors import RegistrySetupError, RegistryUnavailableError
from streamctx.ingest.topics.reader import RecordReader
from streamctx.ingest.topics.record import with_key_and_headers


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("topic", metavar="TOPIC", help="the topic to read, with its table in `inputs` if it has one")
    parser.add_argument("--limit", type=options.positive, default=10, metavar="N", help="how many records (10)")
    options.add_settings(parser, "input", ("bootstrap_servers", "prefix", "schema_registry_url", "inputs"), tables=True)
    options.add_model(parser)
    options.add_settings(parser, "Kafka security", options.KAFKA_SECURITY)


def main(args: argparse.Namespace) -> None:
    """Print each event or rejection, and fail if there is a rejection. No topic is written and no offset stored."""
    settings = options.settings_from(args, Settings)
    if not settings.servers:
        raise UsageError("give --bootstrap-servers, or set `bootstrap_servers`")
    try:
        reader = RecordReader(settings)
        deliveries = client.first_records(settings, args.topic, args.limit)
        outcomes = [_decode(reader, settings, delivery) for delivery in deliveries]
    except (RegistrySetupError, RegistryUnavailableError) as error:
        raise CommandError(str(error)) from None
    for delivery, outcome in zip(deliveries, outcomes, strict=True):
        _print(delivery, outcome)
    events, rejections = sum(len(each.events) for each in outcomes), sum(len(each.rejections) for each in outcomes)
    say(f"read {len(deliveries):,} records of {args.topic}: {events:,} events and {rejections:,} rejections")
    if not settings.is_input(args.topic):
        say(f'the daemon does not read this topic; add [inputs."{args.topic}"] to its settings')
    if rejections or not deliveries:
        raise CommandError("some records would be rejected" if rejections else "the topic has no records to try")


def _decode(reader: RecordReader, settings: Settings, delivery: Delivery) -> Decoded:
    (record,) = delivery.messages
    now = time.time_ns() // 1000
    sent = record.timestamp * 1000 if 0 < record.timestamp * 1000 < now else now
    decoder = Decoder(settings)
    run = MessageRun(delivery.topic, delivery.partition, delivery.context, [record.offset], [sent], [sent])
    reader.add(decoder, run, [record])
    return decoder.take_traced()


def _print(delivery: Delivery, outcome: Decoded) -> None:
    (record,) = delivery.messages
    place = {"partition": delivery.partition, "offset": record.offset}
    lines: list[dict[str, Any]] = []
    for message, given_id in zip(messages_of(outcome.events), outcome.events.id.tolist(), strict=True):
        message.id = given_id or None
        if message.id_scope == spelled_key(scope_key(delivery.topic)):
            message.id_scope = delivery.topic
        lines.append(place | {"event": message})
    lines += [place | {"rejected": with_key_and_headers(each, record)} for each in outcome.rejections]
    print_json(lines)
