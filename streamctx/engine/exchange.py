"""Trust between instances: each partition's absolute sums for each annotator, never differences."""

from typing import Any

import numpy as np

from streamctx.arrays import NO_ROWS, Array, get, totals
from streamctx.engine.scheduler import Scheduler
from streamctx.engine.scorecards import LABELS, SKIPS, Scorecards
from streamctx.events import Column
from streamctx.model.choice import TRUST_RULES
from streamctx.state import envelope
from streamctx.state.trust import Trust

_MARK, _FORMAT = b"SCXT", 1
_SLACK = 5  # tolerances by which a sum may move unsent; each round is one plain step, so the last creep is slow


class Exchange:
    """Writes the sums of partitions held here, and counts those of partitions held elsewhere."""

    def __init__(self, scheduler: Scheduler, scorecards: Scorecards) -> None:
        self._scheduler, self._scorecards, self._fit = scheduler, scorecards, scheduler.fit
        self._sent: dict[int, list[Array]] = {}

    def export(self, partition: int) -> bytes | None:
        """Return a partition's sums, or `None` if they have hardly moved since last returned."""
        touched, graph = self._scheduler.touched_partitions, self._fit.graph
        if partition in self._sent and partition not in touched:
            return None
        touched.discard(partition)
        contexts = np.flatnonzero(graph.partition == partition)
        annotators, tally = self._scorecards.of_partition(contexts)
        rules: dict[str, Any] = {}
        parts: list[Array] = [annotators, tally[[LABELS, SKIPS]]]
        for name, trust in self._fit.trust.items() if self._fit.settings.share_trust else ():
            rows, sums = self._sums(trust, contexts)
            place = annotators.searchsorted(trust.annotator[rows])
            rules[name] = {"annotator": place, "keys": trust.keys.names, "key": trust.key[rows], "sums": sums}
            parts += [rows, sums]
        if partition in self._sent and self._alike(self._sent[partition], parts):
            return None
        self._sent[partition] = parts
        return envelope.seal(
            _MARK,
            _FORMAT,
            {
                "model": self._fit.settings.model,
                "annotators": graph.annotators.at(annotators),
                "tally": tally,
                "rules": rules,
            },
        )

    def _sums(self, trust: Trust, contexts: Array) -> tuple[Array, Array]:
        sums, used = np.zeros((trust.rule.terms, trust.size)), np.zeros(trust.size, bool)
        for bank, pairs in self._fit.pairs_by_bank(self._fit.graph.pairs.of_context.members(contexts)):
            if bank.trust is trust:
                slots = bank.places.pairs.slot[pairs]
                rows = get(bank.pairs.trust, slots).ravel()
                sums += totals(get(bank.pairs.trust_terms, slots).reshape(len(sums), -1), rows, trust.size)
                used[rows] = True
        return np.flatnonzero(used), sums[:, used]

    def _alike(self, sent: list[Array], parts: list[Array]) -> bool:
        if [part.shape for part in sent] != [part.shape for part in parts]:
            return False
        slack = _SLACK * self._fit.settings.tolerance
        exact = [at < 2 or part.dtype.kind != "f" for at, part in enumerate(parts)]
        return all(
            np.array_equal(old, new) if same else np.allclose(old, new, slack, slack)
            for old, new, same in zip(sent, parts, exact, strict=True)
        )

    def receive(self, partition: int, data: bytes) -> None:
        """Count another instance's sums for a partition, in place of any earlier ones; not those of another model."""
        content, fit = envelope.unseal(_MARK, _FORMAT, data), self._fit
        names = list(content["annotators"])
        annotators = fit.graph.annotator_rows(Column(names, np.arange(len(names), dtype=np.int32)))
        self._scheduler.reach()
        self._scorecards.remote[partition] = annotators, content["tally"]
        self._scorecards.touch(NO_ROWS, annotators)
        for name, rule in TRUST_RULES.items() if fit.settings.share_trust else ():
            if content["model"] == fit.settings.model and (sent := content["rules"].get(name)):
                trust = fit.trust_of(rule)
                rows = trust.rows(annotators[sent["annotator"]], trust.keys.numbers(sent["keys"])[sent["key"]])
                trust.replace_remote(partition, rows, sent["sums"])
            elif name in fit.trust:
                fit.trust[name].replace_remote(partition, NO_ROWS, np.zeros((rule.terms, 0)))
