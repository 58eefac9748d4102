"""Exchange each partition's sums by annotator and its gold examples between instances.

Only annotators in memory are sent, and what was last heard of the others stands. One who is *active*, having labels
in memory on any instance, is woken and kept in memory on all. So each has their whole trust and their overall card.
"""

from collections.abc import Iterable
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from streamctx import labeltypes
from streamctx.core.columns.arrays import NO_ROWS, Bools, Floats, Ints
from streamctx.core.columns.grouping import is_among
from streamctx.core.events import Column
from streamctx.engine.cards import verdicts
from streamctx.engine.cards.cards import Cards
from streamctx.engine.cold.waking import Waker
from streamctx.engine.fit.fit import Fit
from streamctx.inference.protocols import Shared
from streamctx.inference.tally import Tally
from streamctx.store.formats import envelope

_MARK = b"SCXT"
_FORMAT = 3
_SLACK = 5  # the tolerances by which a sum may move before it is sent again
_PROBABILITY_SLACK = 12  # the tolerances by which an accuracy, or a probability of an example, may move
_COUNTS = [Tally.LABELS, Tally.SKIPS, Tally.ON_GOLD, Tally.GOLD_RIGHT, Tally.DUPLICATE, Tally.DRIFTED]


class _Sums(NamedTuple):
    annotators: Ints
    tally: Floats
    shared: Shared
    is_active: Bools
    copies: dict[str, list[str]]  # each one's partners, by name


class Exchange:
    """Writes the sums of partitions held here, and counts those of partitions held elsewhere."""

    def __init__(self, fit: Fit, cards: Cards, waker: Waker) -> None:
        self._fit, self._cards, self._tallies = fit, cards, cards.tallies
        self._sent: dict[int, _Sums] = {}  # by partition
        self._erased_until: dict[int, int] = {}  # by partition, the time of the last erasure that its owner carried out
        self._active: dict[int, Ints] = {}  # by partition held elsewhere, its active annotators
        self._waker = waker
        fit.graph.annotators.on_keep(self._follow_annotators)

    def _follow_annotators(self, renumbered: Ints) -> None:
        self._active = {partition: renumbered.take(annotators) for partition, annotators in self._active.items()}
        self._sent = {}

    def forget(self, partition: int) -> None:
        """Stop counting what was heard of a partition, as when it comes here."""
        everyone = np.arange(self._fit.graph.annotators.size)
        self._tallies.forget_elsewhere(partition)
        self._active.pop(partition, None)
        self._sent.pop(partition, None)
        for bank in self._fit.banks.values():
            bank.receive(partition, Shared(), everyone)

    def forget_erased(self, annotators: Ints, *, sums_too: bool) -> None:
        """Forget erased annotators and, if a context may have been erased, all that was heard of other partitions."""
        self._tallies.partners.forget_elsewhere()  # every owner sends its sums again after an erasure
        self._cards.scorecards.touch(NO_ROWS, np.flatnonzero(self._tallies.annotators.elsewhere[Tally.DUPLICATE] > 0))
        for partition, active in list(self._active.items()):
            self._active[partition] = active[~is_among(active, annotators)]
            if sums_too:
                self.forget(partition)

    def resend(self) -> None:
        """Make the next `export` of each partition return its sums, even if they have not moved."""
        self._sent = {}

    def hand_over(self, partition: int) -> bytes:
        """Return a partition's sums, to be received here once it has gone and until its next owner sends its own."""
        self._sent.pop(partition, None)
        data = self.export(partition)
        del self._sent[partition]
        assert data is not None
        return data

    def active_elsewhere(self) -> Ints:
        """Return the annotators who have labels in the memory of another instance."""
        return np.concatenate([NO_ROWS, *self._active.values()])

    def is_erased_elsewhere(self, partitions: Iterable[int]) -> bool:
        """Tell whether the owners of some other partitions have carried out every erasure that is known here."""
        return all(self._erased_until.get(partition, 0) >= self._fit.labels.erasures.latest for partition in partitions)

    def export(self, partition: int) -> bytes | None:
        """Return a partition's sums, or `None` if they have hardly moved since last returned."""
        self._cards.collect_changes()
        contexts, changed = self._fit.graph.contexts.in_partition(partition), self._cards.changed_contexts
        sent = self._sent.get(partition)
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
            "is_active": sums.is_active,
            "copies": sums.copies,
            "erased_until": self._fit.labels.erasures.latest,
        }
        return envelope.seal(_MARK, _FORMAT, content)

    def _sums(self, contexts: Ints) -> _Sums:
        fit = self._fit
        annotators, tally = self._tallies.in_contexts(contexts)
        parts = [bank.share(contexts, annotators) for bank in fit.banks.values() if fit.settings.share_trust]
        rules = {name: sums for part in parts for name, sums in part.rules.items()}
        examples = next((part.examples for part in parts if part.examples), None)
        is_active = np.ones(len(annotators), bool)
        if fit.cold.items[contexts].any():
            rows = fit.labels.of_item.members(fit.items_in(contexts))
            is_active = fit.graph.annotators.among(fit.annotators_of(rows)).take(annotators)
        return _Sums(annotators, tally, Shared(rules, examples), is_active, self._tallies.partners.here(annotators))

    def _are_alike(self, old: _Sums, new: _Sums) -> bool:
        slack, probability_slack = (self._fit.settings.tolerance * factor for factor in (_SLACK, _PROBABILITY_SLACK))
        return (
            np.array_equal(old.annotators, new.annotators)
            and np.array_equal(old.is_active, new.is_active)
            and old.copies == new.copies
            and np.array_equal(old.tally[_COUNTS], new.tally[_COUNTS])
            and _are_close(verdicts.measures(old.tally), verdicts.measures(new.tally), 0, probability_slack)
            and _are_close(old.shared.rules, new.shared.rules, slack, slack)
            and _are_close(old.shared.examples, new.shared.examples, 0, probability_slack)
        )

    def receive(self, partition: int, data: bytes, *, from_owner: bool = True) -> None:
        """Count another instance's sums for a partition, in place of earlier ones. Another model's trust is ignored."""
        content, fit = envelope.unseal(_MARK, _FORMAT, data), self._fit
        if "copies" not in content:  # left in an earlier format; every owner sends its sums again when it starts
            return
        self._erased_until[partition] = content["erased_until"] * from_owner
        if content["erased_until"] < fit.labels.erasures.latest:  # they may name someone who is erased
            return
        self._waker.annotators(active := list(compress(content["annotators"], content["is_active"])))
        self._active[partition] = fit.graph.annotators.numbers(Column.of(active))
        numbers = fit.graph.annotators.names.number
        annotators = np.array([numbers.get(name, -1) for name in content["annotators"]], np.intp)
        self._tallies.replace_elsewhere(partition, annotators[annotators >= 0], content["tally"][:, annotators >= 0])
        self._tallies.partners.replace_elsewhere(partition, content["copies"])
        self._cards.scorecards.touch(NO_ROWS, annotators[annotators >= 0])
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
