"""Exchange each partition's sums by annotator, its gold examples and its owner's free memory between instances."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from streamctx import labeltypes
from streamctx.core.columns.arrays import NO_ROWS, Floats, Ints
from streamctx.core.events import Column
from streamctx.engine.cards import verdicts
from streamctx.engine.cards.cards import Cards
from streamctx.engine.fit.fit import Fit
from streamctx.inference.protocols import Shared
from streamctx.inference.tally import Tally
from streamctx.store.formats import envelope

_MARK = b"SCXT"
_FORMAT = 2
_SLACK = 5  # the tolerances by which a sum may move before it is sent again
_PROBABILITY_SLACK = 12  # the tolerances by which an accuracy, or a probability of an example, may move
_ROOM_SLACK = 0.1  # the share by which free memory may move
_COUNTS = [Tally.LABELS, Tally.SKIPS, Tally.ON_GOLD, Tally.GOLD_RIGHT, Tally.DUPLICATE, Tally.DRIFTED]


class _Sums(NamedTuple):
    annotators: Ints
    tally: Floats
    shared: Shared
    room: int | None  # for more labels on this instance


class Exchange:
    """Writes the sums of partitions held here, and counts those of partitions held elsewhere."""

    def __init__(self, fit: Fit, cards: Cards) -> None:
        self._fit, self._cards, self._tallies = fit, cards, cards.tallies
        self._sent: dict[int, _Sums] = {}  # by partition
        self._erased_until: dict[int, int] = {}  # by partition, the time of the last erasure that its owner carried out

    def is_erased_elsewhere(self, partitions: Iterable[int]) -> bool:
        """Tell whether the owners of some other partitions have carried out every erasure that is known here."""
        return all(self._erased_until.get(partition, 0) >= self._fit.labels.erasures.latest for partition in partitions)

    def export(self, partition: int) -> bytes | None:
        """Return a partition's sums, or `None` if they have hardly moved since last returned."""
        self._cards.collect_changes()
        contexts, changed = self._fit.graph.contexts.in_partition(partition), self._cards.changed_contexts
        sent = self._sent.get(partition)
        if sent and self._fit.memory and not math.isclose(self._fit.memory.room, sent.room or 0, rel_tol=_ROOM_SLACK):
            sent = None
        if sent and not changed.marked[contexts].any():
            return None
        changed.clear(contexts)
        sums = self._sums(contexts)
        if sent and self._are_alike(sent, sums):
            return None
        self._sent[partition] = sums
        content = {
            "model": self._fit.settings.model,
            "annotators": self._fit.graph.annotators.names.at(sums.annotators),
            "tally": sums.tally,
            "banks": list(self._fit.banks),
            "rules": sums.shared.rules,
            "examples": sums.shared.examples,
            "room": sums.room,
            "erased_until": self._fit.labels.erasures.latest,
        }
        return envelope.seal(_MARK, _FORMAT, content)

    def _sums(self, contexts: Ints) -> _Sums:
        fit = self._fit
        annotators, tally = self._tallies.in_contexts(contexts)
        parts = [bank.share(contexts, annotators) for bank in fit.banks.values() if fit.settings.share_trust]
        rules = {name: sums for part in parts for name, sums in part.rules.items()}
        examples = next((part.examples for part in parts if part.examples), None)
        return _Sums(annotators, tally, Shared(rules, examples), fit.memory.room if fit.memory else None)

    def _are_alike(self, old: _Sums, new: _Sums) -> bool:
        slack, probability_slack = (self._fit.settings.tolerance * factor for factor in (_SLACK, _PROBABILITY_SLACK))
        return (
            np.array_equal(old.annotators, new.annotators)
            and np.array_equal(old.tally[_COUNTS], new.tally[_COUNTS])
            and _are_close(verdicts.measures(old.tally), verdicts.measures(new.tally), 0, probability_slack)
            and _are_close(old.shared.rules, new.shared.rules, slack, slack)
            and _are_close(old.shared.examples, new.shared.examples, 0, probability_slack)
        )

    def receive(self, partition: int, data: bytes) -> None:
        """Count another instance's sums for a partition, in place of earlier ones. Another model's trust is ignored."""
        content, fit = envelope.unseal(_MARK, _FORMAT, data), self._fit
        if "banks" not in content:  # left in format 1; every owner sends its sums again when it starts
            return
        self._erased_until[partition] = content["erased_until"]
        if self._erased_until[partition] < fit.labels.erasures.latest:  # they may name someone who is erased
            return
        if fit.memory and content["room"] is not None:
            fit.memory.room_elsewhere[partition] = content["room"]
        annotators = fit.graph.annotators.numbers(Column.of(content["annotators"]))
        former = self._tallies.replace_elsewhere(partition, annotators, content["tally"])
        self._cards.scorecards.touch(NO_ROWS, np.concatenate([former, annotators]))
        if fit.settings.share_trust:
            has_same_model = content["model"] == fit.settings.model
            shared = Shared(content["rules"], content["examples"]) if has_same_model else Shared()
            for folder in set(content["banks"]).intersection(labeltypes.FOLDERS):
                fit.bank(folder)
            for bank in fit.banks.values():
                bank.receive(partition, shared, annotators)


def _are_close(old: Any, new: Any, relative: float, absolute: float) -> bool:
    """Compare two records: floats within a slack, and all else exactly."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(_are_close(old[key], new[key], relative, absolute) for key in old)
    if isinstance(old, tuple) and isinstance(new, tuple):
        return _are_close(dict(enumerate(old)), dict(enumerate(new)), relative, absolute)
    if isinstance(old, np.ndarray) and old.dtype.kind == "f":
        return old.shape == new.shape and np.allclose(old, new, relative, absolute)
    return np.array_equal(old, new) if isinstance(old, np.ndarray) else bool(old == new)
