"""Labels, as the journal keeps them, turned back into the messages that give them."""

from streamctx.composites import MARK, split_composite
from streamctx.messages import Label
from streamctx.values import TIE, Tag, Value, as_sent, tag_of


def label_message(context: str, item: str, annotator: str, label: Value) -> Label:
    """Return the message for a label, a comparison, a skip or a prediction. A name that is blank is left out.

    >>> label_message("pets", "7", "net", ("prediction", "cat", 0.75, "dog", 0.25)).op
    'predict'
    """
    message = Label(context=context or None, item=item or None, annotator=annotator or None, label=as_sent(label))
    if tag_of(label) == Tag.PREDICTION:
        message.op = "predict"
    if item.startswith(MARK):
        left, right, prompt = split_composite(item)
        message.item, message.left, message.right, message.prompt = None, left, right, prompt or None
        if tag_of(label) == Tag.COMPARISON:
            message.label = {1: left, 0: right}.get(as_sent(label), TIE)
    return message
