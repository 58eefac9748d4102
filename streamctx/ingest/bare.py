"""A fast path for the commonest messages: one label in JSON, with only the usual fields.

They become columns a few at a time, while their text is still in the processor's cache.
"""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamctx.core.events import Column
from streamctx.ingest.validate import Unchecked

_LARGEST = 65_536  # bytes; a longer message takes the general path, which checks limits


class _BareLabel(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    item: str | int
    annotator: str | int
    label: str | int | float | None  # no boolean, which a dictionary would take for a number
    context: str | int | None = None
    time: str | int | float | None = None
    id: str | int | None = None


_FIELDS = _BareLabel.__struct_fields__
_DECODE = msgspec.json.Decoder(_BareLabel).decode


class BareLabels:
    """Collects bare labels as columns."""

    def __init__(self) -> None:
        self.payloads: list[Any] = []
        self._codes: dict[str, dict[Any, int]] = {field: defaultdict(itertools.count().__next__) for field in _FIELDS}
        self._rows: dict[str, list[NDArray[np.int32]]] = {field: [] for field in _FIELDS}

    def add(self, payloads: Sequence[Any]) -> bool:
        """Take some messages if all are bare, and tell whether they were."""
        try:
            if max(map(len, payloads), default=0) > _LARGEST:
                return False
            labels = list(map(_DECODE, payloads))
        except (msgspec.DecodeError, ValueError, TypeError, RecursionError):
            return False
        for field, code in self._codes.items():
            values = map(attrgetter(field), labels)
            self._rows[field].append(np.fromiter(map(code.__getitem__, values), np.int32, len(labels)))
        self.payloads += payloads
        return True

    def columns(self) -> Unchecked:
        """Return the labels that were added, which must be at least one."""
        columns = {field: Column(list(self._codes[field]), np.concatenate(self._rows[field])) for field in _FIELDS}
        return Unchecked.of_columns(np.zeros(len(self.payloads), bool), **columns)
