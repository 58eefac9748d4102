"""Make the parts of a bundle that say what was last known of its nodes, so that reads need not wake them."""

from collections.abc import Sequence

import msgspec
import numpy as np

from streamctx.core.columns.arrays import Ints
from streamctx.core.columns.grouping import first_places, numbered
from streamctx.core.events import Column
from streamctx.core.messages import AnnotatorCard
from streamctx.engine.cards.cards import LastCards
from streamctx.engine.publish.posteriors import Posteriors
from streamctx.store.bundle import Columns, Part
from streamctx.store.cold import MESSAGES, OVERALL, RESULTS, WITH_POSTERIOR, Mark

_ENCODE = msgspec.json.Encoder().encode


def of_items(posteriors: Posteriors, items: Ints) -> dict[str, Part]:
    """Return the results of some items. A message has no names and no time, which are filled in when it is read."""
    marks = posteriors.marks(items)
    has_posterior = marks & WITH_POSTERIOR != 0
    messages = posteriors.of(items)
    for message in messages:
        message.context = message.item = message.time = ""
    columns = {"marks": marks, "doubt": posteriors.doubts(items), "score": posteriors.scores(items)}
    return {
        RESULTS: Part(np.ones(len(items), np.intp), columns),
        MESSAGES: Part(has_posterior.astype(np.intp), {"message": as_json(messages)}),
    }


def of_cards(annotator_of_pair: Ints, cards: LastCards) -> dict[str, Part]:
    """Return the results of some pairs. The first pair of each annotator has their overall card."""
    annotators, place = numbered(annotator_of_pair)
    first = np.sort(first_places(place, len(annotators)))
    overall = [cards.overall[annotator] for annotator in annotator_of_pair[first].tolist()]
    each = np.ones(len(place), np.intp)
    return {
        RESULTS: Part(each, _ranks(cards.of_pairs)),
        MESSAGES: Part(each, {"message": as_json(cards.of_pairs)}),
        OVERALL: Part(np.bincount(first, minlength=len(place)), _ranks(overall) | {"message": as_json(overall)}),
    }


def _ranks(cards: Sequence[AnnotatorCard]) -> Columns:
    marks = [sum(Mark[flag.upper()] for flag in card.flags) | Mark.FLAGGED * bool(card.flags) for card in cards]
    return {
        "marks": np.array(marks, np.int32),
        "trust": np.array([card.trust for card in cards], float),
        "labels": np.array([card.n_labels for card in cards], np.int64),
    }


def as_json(messages: Sequence[msgspec.Struct]) -> Column[bytes]:
    """Return a column of messages."""
    return Column(list(map(_ENCODE, messages)), np.arange(len(messages), dtype=np.int32))
