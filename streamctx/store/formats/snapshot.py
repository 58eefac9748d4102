"""The snapshot of one journal partition: its contexts, its pairs and items that are in memory, and its cold bundles.

Every later release must read `rules`, and of the `items` the parts in `item_parts` and the `KEPT` columns. Those give
the label table of a partition that has nothing cold. The rest is only a warm start, for the same `fit_version`.

`rules` are events: declarations, exclusions, the history of both, ids, and the erasures that the snapshot has been
through. Global exclusions, tokens, all declarations, and the ids that are not scoped to a context are in the snapshot
of `SHARED`, or of the only partition.

Formats 1 and 2 have no bundles. Their `labels` and `rules` are the shortest journal that gives the label table, and
`stands` says which labels stood. `kept` holds columns by item, in order of first appearance in `labels`, and "owed"
names the items that have no labels and whose tombstones are yet to be sent.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import msgspec
import numpy as np

from streamctx.core.columns.index import Names
from streamctx.core.composites import MARK, split_composite
from streamctx.core.events import Column, Events
from streamctx.store import item_parts
from streamctx.store.bundle import NODES, Bundle, Part
from streamctx.store.catalogue import Entry
from streamctx.store.formats import envelope

FORMAT = 3
_MARK = b"SCXS"

STATE = "state"
"""The part of a bundle that has the engine's own columns of each node."""
KEPT = {
    "revision": "publication.revision",
    "shown": "publication.is_published",
    "decision": "publication.published_decision",
}
"""The columns of items' `STATE` that mean the same under any settings, by their names in formats 1 and 2."""
_ANY_DECISION = 2


def check(data: bytes) -> None:
    """Raise `DamagedSnapshotError` or `NewerFormatError` unless the snapshot can be read."""
    envelope.check(_MARK, FORMAT, data)


def _no_nodes() -> Bundle:
    return Bundle.of(Column.of([]), Column.of([]), {}, {})


@dataclass(frozen=True)
class PartitionState:
    """What a snapshot holds."""

    rules: Events
    items: Bundle
    pairs: Bundle = field(default_factory=_no_nodes)
    contexts: Bundle = field(default_factory=_no_nodes)
    cold: list[Entry] = field(default_factory=list)
    next_serial: int = 0
    fit_version: int = 0

    def encode(self) -> bytes:
        """Return the snapshot."""
        content = {
            "rules": self.rules.to_record(),
            **{name: getattr(self, name).to_record() for name in ("items", "pairs", "contexts")},
            "cold": msgspec.msgpack.encode(self.cold),
            "next_serial": self.next_serial,
            "fit_version": self.fit_version,
        }
        return envelope.seal(_MARK, FORMAT, content)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        """Read a snapshot of any release up to this one."""
        content = envelope.unseal(_MARK, FORMAT, data)
        rules = Events.from_record(content["rules"])
        if "labels" in content:
            return cls(rules, _items_of_format_2(content))
        items, pairs, contexts = (Bundle.from_record(content[name]) for name in ("items", "pairs", "contexts"))
        cold = msgspec.msgpack.decode(content["cold"], type=list[Entry])
        return cls(rules, items, pairs, contexts, cold, content["next_serial"], content["fit_version"])

    def without_fit(self) -> Self:
        """Return only what every release can read."""
        state = self.items[STATE]
        kept = Part(state.segments.count, {name: state[name] for name in KEPT.values() if name in state.columns})
        items = Bundle({name: self.items[name] for name in (NODES, *item_parts.PARTS)}).with_parts({STATE: kept})
        return replace(self, items=items, pairs=_no_nodes(), contexts=_no_nodes())


def _items_of_format_2(content: dict[str, Any]) -> Bundle:
    labels, items = Events.from_record(content["labels"]), Names[tuple[str, str]]()
    owner = items.numbers(list(zip(labels.context.tolist(), labels.item.tolist(), strict=True)))
    composites = [(context, split_composite(item)) for context, item in items.names if item.startswith(MARK)]
    for side in range(2):
        items.numbers([(context, parts[side]) for context, parts in composites])
    with_rows = len(items)
    owed = items.numbers(list(zip(*content["owed"], strict=True)))
    kept = {name: np.zeros(len(items), np.int64) for name in KEPT}
    for name in kept.keys() & content["kept"]["items"].keys():
        kept[name][:with_rows] = content["kept"]["items"][name]
    kept["shown"][owed], kept["decision"][owed] = True, _ANY_DECISION
    stands = np.unpackbits(content["stands"], count=len(labels)).astype(bool)
    parts = item_parts.of_events(labels, stands, owner, len(items))
    parts[STATE] = Part(np.ones(len(items), np.intp), {KEPT[name]: values for name, values in kept.items()})
    contexts, names = (Column.of([key[side] for key in items.names]) for side in range(2))
    return Bundle.of(contexts, names, {}, parts)
