"""Receipts for what is sent through Kafka, from a copy of the label table that the journal gives."""

import time

from streamctx.api.client import Receipt
from streamctx.config.model import ModelSettings
from streamctx.core.messages import Label
from streamctx.engine.fit import outranked
from streamctx.ingest.decode import Decoder
from streamctx.store.table import Labels


class Rehearsal:
    """Applies each batch to its copy, as the daemon is about to."""

    def __init__(self, labels: Labels, settings: ModelSettings) -> None:
        self._labels, self._decoder = labels, Decoder(settings)
        self._has_rivals = bool(labels.graph.items.size or labels.ids.size > 1 or labels.exclusions.rulings)

    def receipt(self, batch: list[Label]) -> Receipt:
        """Tell which of a batch will be outranked. Rejections are left to the daemon."""
        if not self._has_rivals:
            return Receipt(len(batch), [])
        self._decoder.add_messages(batch, source="command", received=time.time_ns() // 1000, offset=0)
        decoded = self._decoder.take_traced()
        self._labels.apply(decoded.events)
        lost = outranked.without_own_corrections(outranked.lose(self._labels, decoded.events), decoded.events)
        places = decoded.indexes[lost].tolist()
        return Receipt(len(batch), [], len(places), places)
