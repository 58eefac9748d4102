"""Events, as the journal keeps them, turned back into the messages that give them."""

import msgspec

from streamctx import labeltypes
from streamctx.core.composites import MARK, split_composite, split_sample
from streamctx.core.descriptions import Description
from streamctx.core.events import Events, Kind, Variant, event_times, is_backfill
from streamctx.core.id_keys import scope_key, scope_of_context, spelled_key
from streamctx.core.messages import Label, Op
from streamctx.core.times import iso_time
from streamctx.core.values import Tag, Value, as_sent, tag_of

_OP_OF: dict[int, Op] = {
    Kind.LABEL: "label",
    **dict.fromkeys((Kind.RETRACT_LABEL, Kind.RETRACT_ITEM, Kind.RETRACT_ID, Kind.ID_VERSION), "retract"),
    Kind.GOLD: "gold",
    Kind.EXCLUDE: "exclude",
    Kind.INCLUDE: "include",
    Kind.ITEM: "item",
    Kind.DECLARE: "context",
}


def message_of(
    kind: int, variant: int, context: str, item: str, annotator: str, label: Value, sample: str = ""
) -> Label:
    """Return the message for an event, without its version. A name that is blank is left out.

    >>> message_of(Kind.LABEL, Variant.PLAIN, "pets", "7", "net", ("prediction", "cat", 0.75, "dog", 0.25)).op
    'predict'
    """
    message = Label(context=context or None, item=item or None, annotator=annotator or None, op=_OP_OF[kind])
    sample, is_swapped = split_sample(sample)
    if sample or variant == Variant.ONE_SAMPLE:
        message.sample = sample
    if kind in (Kind.LABEL, Kind.GOLD):
        message.label, message.sampled = as_sent(label), variant == Variant.SAMPLED
        if tag_of(label) == Tag.PREDICTION:
            message.op = "predict"
    elif kind == Kind.ITEM:
        description = Description.of(label)
        message.text, message.url = description.text or None, description.url or None
        message.tags = dict(description.tags) if description.sets_tags else None
    elif kind == Kind.DECLARE:
        fields = msgspec.json.decode(str(label))
        message.closed, message.settings = fields.pop("closed", None), fields
    elif isinstance(label, int):
        message.since = iso_time(label)
    if item.startswith(MARK):
        left, right, prompt = split_composite(item)
        message.item, message.left, message.right, message.prompt = None, left, right, prompt or None
        for keys in labeltypes.all_keys().values():
            keys.restore_label(message, label)
        if is_swapped:
            message.left, message.right = right, left
    return message


def label_message(context: str, item: str, annotator: str, label: Value) -> Label:
    """Return the message for a label, a skip or a prediction."""
    return message_of(Kind.LABEL, Variant.PLAIN, context, item, annotator, label)


def messages_of(events: Events) -> list[Label]:
    """Return the messages for some events, with their times. Ids and scopes get names that mean the same."""
    columns = (events.kind, events.variant, events.context, events.item, events.annotator, events.label, events.sample)
    messages = list(map(message_of, *(column.tolist() for column in columns)))
    versions = (event_times(events.time), is_backfill(events.time), events.id_key, events.id_scope)
    for message, time, backfill, key, scope in zip(messages, *(column.tolist() for column in versions), strict=True):
        message.time, message.backfill = iso_time(time), backfill
        if key:
            message.id = spelled_key(key)
            if scope != scope_key(scope_of_context(str(message.context))):
                message.id_scope = spelled_key(scope)
    return messages
