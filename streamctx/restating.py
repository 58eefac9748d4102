"""Labels, as the journal keeps them, turned back into the messages that give them."""

from streamctx.messages import Label
from streamctx.values import Tag, Value, as_sent, tag_of


def label_message(context: str, item: str, annotator: str, label: Value) -> Label:
    """Return the message for a label, a skip or a prediction. A name that is blank is left out.

    >>> label_message("pets", "7", "net", ("prediction", "cat", 0.75, "dog", 0.25)).op
    'predict'
    """
    message = Label(context=context or None, item=item or None, annotator=annotator or None, label=as_sent(label))
    if tag_of(label) == Tag.PREDICTION:
        message.op = "predict"
    return message
