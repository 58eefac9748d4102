"""A bank of blocks, one for each shape of model."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from streamctx.config.model import ModelSettings
from streamctx.core.columns.arrays import NO_ROWS, Floats, Ints, get
from streamctx.core.columns.grouping import by_number, distinct, is_among
from streamctx.core.columns.table import renumber_keys
from streamctx.inference.hierarchy import cold, membership, storage, sweep
from streamctx.inference.hierarchy.block import Block, Common
from streamctx.inference.hierarchy.model import Model
from streamctx.inference.hierarchy.report import BlockReport
from streamctx.inference.hierarchy.shared_trust import SharedTrust
from streamctx.inference.hierarchy.tied import TiedTrust
from streamctx.inference.hierarchy.trust import Trust, TrustRule
from streamctx.inference.protocols import Backlog, Bank, Footprint, ItemLabels, NodeKind, Opened, Shared, Updated
from streamctx.store.bundle import Bundle, Part
from streamctx.store.graph import Graph

D = TypeVar("D")
R = TypeVar("R", bound=BlockReport[Any])

_STEPS = 4  # of a sweep, which share its budget: items, pairs, contexts and reports
_INDEX_BYTES, _LINK_BYTES = 16, 8  # by which a row of trust, and a label, are found


class HierarchyBank(Bank, Generic[D, R]):
    """Implements `Bank` for domains `D`. A subclass chooses each domain's model, and gives each block a report `R`."""

    trust_rules: ClassVar[Sequence[TrustRule]] = (TiedTrust(),)  # of all models that the settings can lead to

    def __init__(self, graph: Graph, settings: ModelSettings, updated: Updated, earlier: Sequence[Bank]) -> None:
        """Share trust with the `earlier` banks, for each rule that one of them has too."""
        self.graph = graph
        self.settings = settings
        self.common = Common(graph, settings, updated)
        self.domains: dict[int, D] = {}  # by context
        self.by_number: dict[int, R] = {}  # by the number of their block
        self._numbers: dict[str, int] = {}  # by the name of the block's model
        self._places = self.common.context_places
        self._footprints: dict[str, Footprint] = {}  # by the name of the model
        others = [bank for bank in earlier if isinstance(bank, HierarchyBank)]
        known = {name: trust for bank in others for name, trust in bank.shared_trust.items()}
        self.shared_trust: dict[str, SharedTrust] = {  # by the name of its rule
            rule.name: known.get(rule.name) or SharedTrust(rule, graph, settings) for rule in self.trust_rules
        }
        # The first bank that has a rule steps its trust, reports it, and exchanges it with other instances.
        self._own_trust = [trust for name, trust in self.shared_trust.items() if name not in known]
        graph.items.on_keep(partial(self._follow, "items"))
        graph.pairs.on_keep(partial(self._follow, "pairs"))
        graph.contexts.on_keep(partial(self._follow, "contexts"))

    def _follow(self, kind: NodeKind, renumbered: Ints) -> None:
        """Give nodes their new numbers, and drop the rows that have been removed, whose nodes may have gone."""
        for report in self.by_number.values():
            getattr(report.block, kind).renumber("node", renumbered)
            membership.compact(report.block)
        if kind == "contexts":
            renumber_keys(self.domains, renumbered)

    @abstractmethod
    def model(self, domain: D) -> Model:
        """Return the model for a domain."""

    @abstractmethod
    def report(self, block: Block) -> R:
        """Return the report on a new block."""

    def trust_keys(self, domain: D) -> Sequence[str]:
        """Return the keys of the rows of an annotator's trust that a context with this domain reads."""
        return ("",)

    def keeps_fit(self, old: D, new: D) -> bool:
        """Tell whether a context's parameters still mean the same under a new domain."""
        return False

    def added_pairs(self, report: R, pairs: Ints) -> None:
        """Called with the rows of new pairs."""

    def footprint(self, domain: D) -> Footprint:
        """Measure the rows of an empty block. Each pair is taken to bring its own trust."""
        model = self.model(domain)
        if model.name not in self._footprints:
            block = Block(model, Trust(model.trust_rule, shared=False), self.common, number=0)
            self.report(block).attach_all_tables()
            trust = model.sizes.trust_keys * (block.trust.row_bytes + _INDEX_BYTES)
            self._footprints[model.name] = Footprint(
                context=block.contexts.row_bytes,
                item=block.items.row_bytes,
                pair=block.pairs.row_bytes + trust,
                label=block.pool.row_bytes + _LINK_BYTES,
            )
        return self._footprints[model.name]

    def open(self, domains: Mapping[int, D]) -> Opened:
        kept = {
            context: self.domains[context]
            for context, new in domains.items()
            if context in self.domains and self.keeps_fit(self.domains[context], new)
        }
        emptied = np.array(sorted(domains.keys() - kept.keys()), np.intp)
        self.close(emptied)
        self.domains.update(domains)
        by_domain: dict[int, list[int]] = {}
        for context in emptied.tolist():
            by_domain.setdefault(id(domains[context]), []).append(context)
        for contexts in by_domain.values():
            self._add_contexts(np.array(contexts), domains[contexts[0]])
        renamed = [self.by_number[self._places.block[node]].change_domain(node, old) for node, old in kept.items()]
        return Opened(emptied, np.concatenate([NO_ROWS, *renamed]))

    def _add_contexts(self, contexts: Ints, domain: D) -> None:
        model = self.model(domain)
        number = self._numbers.setdefault(model.name, len(self._numbers) + 1)
        if number not in self.by_number:
            trust = self.shared_trust[model.trust_rule.name]
            trust.blocks.append(Block(model, trust.table, self.common, number))
            self.by_number[number] = self.report(trust.blocks[-1])
        block = self.by_number[number].block
        rows = block.contexts.add(contexts)
        block.contexts.labels_at_start[rows] = -1
        block.contexts.trust_key[:, rows] = block.trust.keys.numbers(self.trust_keys(domain))[:, None]
        self._places.block[contexts] = number
        self.by_number[number].set_domain(rows, domain)
        block.contexts.challenge[:, rows] = model.first_challenge(get(block.contexts.frame, rows))

    def close(self, contexts: Ints) -> None:
        for report, at in list(self.reports(contexts)):
            block = report.block
            rows = block.contexts.places.rows(contexts[at])
            items = block.items_in(rows)
            report.forget(items)
            report.drop(items)
            membership.clear_items(block, items)
            membership.remove_pairs(block, block.pairs_in(rows))
            block.items.remove(items)
            block.contexts.remove(rows)
            if block.contexts.removed == block.contexts.size:
                del self.by_number[block.number]
                self.shared_trust[block.trust.rule.name].blocks.remove(block)
            else:
                membership.reclaim(block)
        self._places.block[contexts] = 0
        for context in contexts.tolist():
            self.domains.pop(context, None)

    def reports(self, contexts: Ints) -> Iterator[tuple[R, Ints]]:
        for number, at in by_number(self._places.block.take(contexts)) if self.by_number else ():
            if number:
                yield self.by_number[number], at

    def replace(self, labels: ItemLabels) -> None:
        for report, at in self.reports(self.graph.items.context.take(labels.items)):
            self._replace_in(report, labels.take(at))

    def _replace_in(self, report: R, labels: ItemLabels) -> None:
        block, places = report.block, report.block.items.places
        contexts = block.contexts.places.rows(distinct(self.graph.items.context.take(labels.items)))
        known = places.existing_rows(labels.items)
        report.forget(known)
        cleared = membership.clear_items(block, known)
        is_present = (labels.labels.count > 0) | labels.has_gold
        if labels.is_part is not None:
            is_present |= labels.is_part
        if not is_present.all():
            gone = places.existing_rows(labels.items[~is_present])
            report.drop(gone)
            block.items.remove(gone)
            labels = labels.take(is_present.nonzero()[0])
        items, new_pairs = membership.fill_items(block, report.encode(labels), cleared)
        report.placed(items)
        membership.remove_idle_pairs(block, cleared.pairs)
        self.added_pairs(report, new_pairs)
        report.filled(items)
        block.items.stale.mark(items)

        size = get(block.contexts.given, contexts).sum(axis=0)
        is_empty = (size == 0) & (block.contexts.gold_items[contexts] == 0)  # its items may all wait to be woken
        restarting = contexts[block.model.restarts(size, block.contexts.labels_at_start[contexts]) & ~is_empty]
        if len(restarting := cold.able_to_restart(block, restarting)):
            self._restart(report, restarting)
            items = items[~is_among(block.items.context[items], restarting)]
            new_pairs = new_pairs[~is_among(block.pairs.context[new_pairs], restarting)]
        sweep.start_pairs(block, new_pairs)
        sweep.update_items(block, items)
        membership.reclaim(block)

    def _restart(self, report: R, contexts: Ints) -> None:
        block = report.block
        were_fitted = contexts[block.contexts.labels_at_start[contexts] >= 0]
        self.shared_trust[block.trust.rule.name].subtract_contexts(block, were_fitted)
        block.contexts.restart_waits[contexts] = False
        sweep.restart(block, contexts)
        report.restart(contexts)

    def reweigh(self, pairs: Ints) -> None:
        """Fit again the contexts of some pair nodes whose labels have new weights: from their seeds, where possible."""
        for report, at in self._in_blocks("pairs", pairs):
            block, rows = report.block, report.block.pairs.places.existing_rows(pairs[at])
            self.common.updated.cold_of_pairs.mark(block.pairs.node.take(rows))
            contexts = distinct(block.pairs.context.take(rows))
            block.items.waiting.mark(block.items_in(contexts))
            if len(able := cold.able_to_restart(block, contexts)):
                self._restart(report, able)

    def renew_frames(self, contexts: Ints) -> None:
        for report, at in self._in_blocks("contexts", contexts):
            block, rows = report.block, report.block.contexts.places.existing_rows(contexts[at])
            rows = rows[get(block.contexts.given, rows).any(axis=0)]
            if block.model.sizes.frame and len(able := cold.able_to_restart(block, rows)):
                self._restart(report, able)

    def sweep(self, budget: int | None) -> None:
        self.common.sweeps += 1
        blocks = [report.block for report in self.by_number.values()]
        busy = [block for block in blocks if block.is_busy]
        part = budget and max(budget // (_STEPS * max(len(busy), 1)), 1)
        for block in blocks:
            block.last_residual = 0.0
        for block in busy:
            sweep.serve_items(block, part)
            sweep.serve_pairs(block, part)
            sweep.serve_contexts(block, part)
        for trust in self._own_trust:
            trust.step()
        fit_is_idle = self._fit_is_idle
        for report in self.by_number.values():
            report.advance(part, fit_is_idle=fit_is_idle)

    @property
    def converged(self) -> bool:
        return self._fit_is_idle and not any(report.is_busy for report in self.by_number.values())

    @property
    def _fit_is_idle(self) -> bool:
        return not any(trust.is_busy for trust in self.shared_trust.values())

    @property
    def last_residual(self) -> float:
        return max((report.block.last_residual for report in self.by_number.values()), default=0.0)

    def backlog(self) -> Iterator[Backlog]:
        for report in self.by_number.values():
            block = report.block
            items = distinct(np.concatenate([block.items.waiting.peek(), block.items.outdated.peek()]))
            items = items[block.items.alive[items]]
            contexts = distinct(np.concatenate([block.contexts.waiting.peek(), report.unfinished()]))
            yield Backlog(
                items=block.items.node[items],
                residuals=sweep.risks(block, items),
                pairs=block.pairs.node[block.pairs.waiting.peek()],
                contexts=block.contexts.node[contexts[block.contexts.alive[contexts]]],
            )
        for trust in self._own_trust:
            yield Backlog(annotators=trust.table.annotator[trust.table.waiting.peek()])

    def refresh(self) -> None:
        for report in self.by_number.values():
            report.refresh()

    def refresh_cards(self) -> None:
        self.refresh()

    def trust(self) -> Floats:
        annotators = self.graph.annotators.size
        return sum((trust.table.evidence(annotators) for trust in self._own_trust), np.zeros((2, annotators)))

    def share(self, contexts: Ints, annotators: Ints) -> Shared:
        in_use = (trust for trust in self._own_trust if trust.table.size)
        return Shared({trust.table.rule.name: trust.to_record(contexts, annotators) for trust in in_use})

    def receive(self, partition: int, shared: Shared, annotators: Ints) -> None:
        for trust in self._own_trust:
            trust.table.receive(partition, shared.rules.get(trust.table.rule.name), annotators)

    def _in_blocks(self, kind: NodeKind, nodes: Ints) -> Iterator[tuple[R, Ints]]:
        """Yield each report whose block is for some of these nodes' contexts, and the places of those nodes."""
        return self.reports(nodes if kind == "contexts" else getattr(self.graph, kind).context.take(nodes))

    def dump(self, kind: NodeKind, nodes: Ints, *, to_evict: bool = False) -> dict[str, Part]:
        parts: dict[str, Part] = {}
        for report, at in self._in_blocks(kind, nodes):
            parts |= storage.dump(report, kind, nodes, at, to_evict=to_evict)
        return parts

    def load(self, kind: NodeKind, nodes: Ints, bundle: Bundle, labels: ItemLabels | None = None) -> None:
        for report, at in self._in_blocks(kind, nodes):
            storage.load(report, kind, nodes, at, bundle, labels)

    def finish(self, items: Ints) -> None:
        for report, at in self._in_blocks("items", items):
            block, rows = report.block, report.block.items.places.existing_rows(items[at])
            sweep.update_items(block, rows[block.items.waiting.marked.take(rows)])
            report.finish(rows)

    def count_cold(self, items: Ints) -> None:
        for report, at in self._in_blocks("items", items):
            rows = report.block.items.places.existing_rows(items[at])
            cold.cool_items(report, rows)

    def evict(self, kind: NodeKind, nodes: Ints, bundle: Bundle) -> None:
        for report, at in self._in_blocks(kind, nodes):
            if kind == "items":
                membership.unplace_items(report.block, report.block.items.places.existing_rows(nodes[at]))
            else:
                rows = report.block.pairs.places.existing_rows(nodes[at])
                cold.count_pairs(report.block, rows, bundle[storage.part_name(report, kind)], 1)
                report.block.pairs.remove(rows)

    def wake(self, kind: NodeKind, nodes: Ints, bundle: Bundle | None = None) -> None:
        for report, at in self._in_blocks(kind, nodes):
            block = report.block
            rows = getattr(block, kind).places.existing_rows(nodes[at])
            if kind == "items":
                cold.wake_items(report, rows)
                if len(ready := cold.ready_to_restart(block, distinct(block.items.context.take(rows)))):
                    self._restart(report, ready)
            elif bundle is not None and len(rows):
                cold.count_pairs(block, rows, bundle[storage.part_name(report, kind)].take(at), -1)
                self.added_pairs(report, rows)

    def review_cold(self) -> None:
        for report in self.by_number.values():
            cold.review(report)

    @property
    def nbytes(self) -> int:
        blocks = sum(report.block.nbytes for report in self.by_number.values())
        return blocks + sum(trust.table.nbytes for trust in self._own_trust)
