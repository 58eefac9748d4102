"""Find the labels and gold that some events would supersede by having their ids."""

import math

import msgspec
import numpy as np

from streamctx.core.events import Events
from streamctx.core.values import Tag, tag_of
from streamctx.engine.core import Engine
from streamctx.store.as_events import label_events


class Holder(msgspec.Struct, frozen=True):
    """What has the id of the event at `place`. The `annotator` of gold is blank."""

    place: int
    context: str
    annotator: str
    is_prediction: bool


def holders(engine: Engine, events: Events) -> list[Holder]:
    """Return each kind of label or gold that is current under an event's id, in a scope that the event reaches."""
    engine.hot_set.waker.for_events(events.versions_of_ids(np.arange(len(events))), math.inf)
    labels = engine.labels
    ids, places = labels.ids.reached_by(events.id_key, events.id_scope)
    rows, owner = labels.ids.labels.grouped(ids)
    at = np.flatnonzero((labels.id.take(rows) == ids[owner]) & labels.is_unretracted(rows))
    found = label_events(labels, rows[at])
    are_predictions = found.label.mask(lambda value: tag_of(value) == Tag.PREDICTION)
    columns = places[owner[at]], found.context, found.annotator, are_predictions
    return list(set(map(Holder, *(column.tolist() for column in columns))))
