"""Small inputs for the daemon's tests."""

import msgspec

from streamctx.simulation import Crowd, Design


def label(item, annotator="a", answer="yes", context="c", **more):
    return {"context": context, "item": item, "annotator": annotator, "label": answer, **more}


def crowd(labels=2000, **design):
    simulated = Crowd(Design(labels=labels, **{"contexts": 12} | design))
    return msgspec.to_builtins(simulated.messages(simulated.assignments))


def table(messages):
    return {(each["context"], each["item"], each["annotator"], each["label"]) for each in messages}
