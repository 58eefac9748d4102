"""The snapshot of one journal partition.

`labels` and `rules` are the shortest journal that gives the partition's label table, and `stands` says which labels
stood. `kept` holds columns that mean the same under any settings, such as revisions, by item in order of first
appearance in `labels`. `pending_tombstones`, stored as "owed", names the items that have no labels and whose
tombstones are yet to be sent. Every later release must read those. `fit` is only ever a warm start.

Ids, global exclusions and all declarations are among the `rules` of the snapshot of `SHARED`, or of the only partition.
In format 1, every partition's snapshot has the first two. Every snapshot has the erasures that it has been through.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from streamctx.core.columns.arrays import Array, Bools
from streamctx.core.events import Events
from streamctx.store.formats import envelope
from streamctx.store.formats.envelope import DamagedSnapshotError, NewerFormatError

__all__ = ["FORMAT", "DamagedSnapshotError", "NewerFormatError", "PartitionState", "check"]

FORMAT = 3
_MARK = b"SCXS"


def check(data: bytes) -> None:
    """Raise `DamagedSnapshotError` or `NewerFormatError` unless the snapshot can be read."""
    envelope.check(_MARK, FORMAT, data)


@dataclass(frozen=True)
class PartitionState:
    """What a snapshot holds."""

    labels: Events
    stands: Bools
    rules: Events
    pending_tombstones: list[tuple[str, str]]
    kept: dict[str, Array]
    fit: dict[str, Any] | None

    def encode(self) -> bytes:
        """Return the snapshot."""
        content = {
            "labels": self.labels.to_record(),
            "stands": np.packbits(self.stands),
            "rules": self.rules.to_record(),
            "owed": (
                [context for context, _ in self.pending_tombstones],
                [item for _, item in self.pending_tombstones],
            ),
            "kept": {"items": self.kept},
            "fit": self.fit,
        }
        return envelope.seal(_MARK, FORMAT, content)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        """Read a snapshot of any release up to this one."""
        content = envelope.unseal(_MARK, FORMAT, data)
        labels = Events.from_record(content["labels"])
        return cls(
            labels=labels,
            stands=np.unpackbits(content["stands"], count=len(labels)).astype(bool),
            rules=Events.from_record(content["rules"]),
            pending_tombstones=list(zip(*content["owed"], strict=True)),
            kept=content["kept"]["items"],
            fit=content.get("fit"),
        )
