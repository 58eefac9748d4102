"""What instances tell each other: each partition's absolute sums for each annotator, and its gold examples."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamctx.arrays import NO_ROWS, Array, Floats, get, totals
from streamctx.engine import tallies
from streamctx.engine.scheduler import Scheduler
from streamctx.engine.scorecards import Scorecards
from streamctx.events import Column
from streamctx.model.choice import TRUST_RULES
from streamctx.model.gold.examples import Examples
from streamctx.state import envelope
from streamctx.state.trust import Trust

_MARK, _FORMAT = b"SCXT", 1
_SLACK = 5  # tolerances by which a sum may move unsent; each round is one plain step, so the last creep is slow
_FIRST_ROWS = tallies.CONFIRMED  # of a tally. Every release reads exactly these, so the rest travel apart.
_COUNTS = [tallies.LABELS, tallies.SKIPS, tallies.ON_GOLD, tallies.GOLD_RIGHT, tallies.DUPLICATE]


@dataclass(frozen=True)
class _Sent:
    """What decides whether a partition has news."""

    exact: list[Array]
    sums: list[Floats]
    accuracy: Floats
    examples: Examples


class Exchange:
    """Writes the sums of partitions held here, and counts those of partitions held elsewhere."""

    def __init__(self, scheduler: Scheduler, scorecards: Scorecards) -> None:
        self._scheduler, self._scorecards, self._fit = scheduler, scorecards, scheduler.fit
        self._gold_layer = scheduler.gold_layer
        self._sent: dict[int, _Sent] = {}

    def export(self, partition: int) -> bytes | None:
        """Return a partition's sums, or `None` if they have hardly moved since last returned."""
        touched, graph, shared = self._scheduler.touched_partitions, self._fit.graph, self._fit.settings.share_trust
        if partition in self._sent and partition not in touched:
            return None
        touched.discard(partition)
        contexts = np.flatnonzero(graph.partition == partition)
        annotators, tally = self._scorecards.of_partition(contexts)
        examples = self._gold_layer.examples_in(contexts if shared else NO_ROWS)
        accuracy = tally[tallies.CONFIRMED] / np.maximum(tally[tallies.COMPARED], 1)
        news, rules = _Sent([annotators, tally[_COUNTS]], [], accuracy, examples), {}
        for name, trust in self._fit.trust.items() if shared else ():
            rows, sums = self._sums(trust, contexts)
            place = annotators.searchsorted(trust.annotator[rows])
            rules[name] = {"annotator": place, "keys": trust.keys.names, "key": trust.key[rows], "sums": sums}
            news.exact.append(rows)
            news.sums.append(sums)
        if partition in self._sent and self._alike(self._sent[partition], news):
            return None
        self._sent[partition] = news
        content = {
            "model": self._fit.settings.model,
            "annotators": graph.annotators.at(annotators),
            "tally": tally[:_FIRST_ROWS],
            "more_tally": tally[_FIRST_ROWS:],
            "rules": rules,
            "examples": self._gold_layer.gatherer.to_record(examples) if len(examples) else None,
        }
        return envelope.seal(_MARK, _FORMAT, content)

    def _sums(self, trust: Trust, contexts: Array) -> tuple[Array, Array]:
        sums, used = np.zeros((trust.rule.terms, trust.size)), np.zeros(trust.size, bool)
        for bank, pairs in self._fit.pairs_by_bank(self._fit.graph.pairs.of_context.members(contexts)):
            if bank.trust is trust:
                slots = bank.places.pairs.slot[pairs]
                rows = get(bank.pairs.trust, slots).ravel()
                sums += totals(get(bank.pairs.trust_terms, slots).reshape(len(sums), -1), rows, trust.size)
                used[rows] = True
        return np.flatnonzero(used), sums[:, used]

    def _alike(self, sent: _Sent, news: _Sent) -> bool:
        if len(sent.exact) != len(news.exact) or not all(map(np.array_equal, sent.exact, news.exact)):
            return False
        slack, gold_slack = _SLACK * self._fit.settings.tolerance, self._gold_layer.slack
        return (
            all(np.allclose(old, new, slack, slack) for old, new in zip(sent.sums, news.sums, strict=True))
            and np.allclose(sent.accuracy, news.accuracy, 0, gold_slack)
            and sent.examples.close_to(news.examples, gold_slack)
        )

    def receive(self, partition: int, data: bytes) -> None:
        """Count another instance's sums for a partition, in place of any earlier ones; not those of another model."""
        content, fit = envelope.unseal(_MARK, _FORMAT, data), self._fit
        names = list(content["annotators"])
        annotators = fit.graph.annotator_rows(Column(names, np.arange(len(names), dtype=np.int32)))
        self._scheduler.reach()
        self._scorecards.replace_remote(partition, annotators, _whole_tally(content))
        if not fit.settings.share_trust:
            return
        same_model = content["model"] == fit.settings.model
        for name, rule in TRUST_RULES.items():
            if same_model and (sent := content["rules"].get(name)):
                trust = fit.trust_of(rule)
                rows = trust.rows(annotators[sent["annotator"]], trust.keys.numbers(sent["keys"])[sent["key"]])
                trust.replace_remote(partition, rows, sent["sums"])
            elif name in fit.trust:
                fit.trust[name].replace_remote(partition, NO_ROWS, np.zeros((rule.terms, 0)))
        record = content.get("examples") if same_model else None
        examples = self._gold_layer.gatherer.from_record(record) if record else Examples.join([])
        self._gold_layer.replace_elsewhere(partition, examples)


def _whole_tally(content: dict[str, Any]) -> Floats:
    """Join a message's rows of tallies. One from the first release has only the first rows."""
    if "more_tally" in content:
        return np.concatenate([content["tally"], content["more_tally"]])[: tallies.TALLY]
    tally = np.pad(content["tally"], [(0, tallies.TALLY - _FIRST_ROWS), (0, 0)])
    tally[tallies.CONFIRMED] = tally[tallies.COMPARED] * tally[tallies.RIGHT] / np.maximum(tally[tallies.GRADED], 1)
    return tally
