"""The label table, and the families' banks that are fitted to it."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streamctx import labeltypes
from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.core.columns.arrays import NO_ROWS, Bools, Ints, add, pieces
from streamctx.core.columns.queue import Flags
from streamctx.core.columns.segments import Segments
from streamctx.core.columns.table import Table, column
from streamctx.engine.fit.consistency import Consistency
from streamctx.engine.fit.domain_tracker import DomainTracker
from streamctx.engine.fit.item_counts import ItemCounts
from streamctx.engine.fit.memory import Memory
from streamctx.engine.fit.readings import Outcome, Read, Reader
from streamctx.inference.protocols import Backlog, Bank, Domain, Footprint, ItemLabels, Report, Updated
from streamctx.store.graph import GOLD, Graph
from streamctx.store.table import Change, LabelRows, Labels

_LABELS_AT_ONCE = 2**18


@dataclass(frozen=True)
class SweepReport:
    """Item updates and label flips since the sweep before, those made for new labels included."""

    items: int = 0
    flips: int = 0


class Counted(NamedTuple):
    """The labels and gold that count toward some items, item by item."""

    rows: Ints  # of the label table
    owner: Ints  # each one's place among the items
    read: Read


class _Pairs(Table):
    def __init__(self) -> None:
        self.standing = column(np.int32, len(Outcome))  # labels, by `Outcome`


class _Contexts(Table):
    def __init__(self) -> None:
        self.standing = column(np.int64)  # labels of any outcome, and gold
        self.labels = column(np.int64)  # that count
        self.items = column(np.int64)  # that have a posterior
        self.changes = column(np.int64)  # labels that have come or gone, ever


class Fit:
    """Hands each bank the labels that count in its contexts, and keeps the counts that no family needs to know of."""

    def __init__(
        self, settings: ModelSettings, partitions: int, memory_limit: int | None = None, faulty: Collection[str] = ()
    ) -> None:
        """Contexts that are `faulty` are set aside, as are those for which the limit has no room."""
        self.graph = Graph(settings, partitions)
        self.labels = Labels(self.graph)
        self.census = DomainTracker(self.graph)
        self.consistency = Consistency(self.labels, self.census)
        self.updated = Updated(self.graph)
        self.banks: dict[str, Bank] = {}  # by the folder of their label types
        self.bank(labeltypes.FOLDERS[0])  # it keeps the trust that later banks share
        self.items = self.graph.items.attach(ItemCounts(self.graph.items))
        self.pairs = self.graph.pairs.attach(_Pairs())
        self.contexts = self.graph.contexts.attach(_Contexts())
        self.memory = None if memory_limit is None else Memory(self.graph, memory_limit)
        self.faulty = faulty
        self.ruled_annotators = self.graph.annotators.attach(Flags())  # excluded or included, for the engine to drain
        self.redeclared_contexts = self.graph.contexts.attach(Flags())  # likewise
        self.refrozen_items = self.graph.items.attach(Flags())  # likewise
        self._declared = self.graph.contexts.attach(Flags())
        self._relabelled = self.graph.items.attach(Flags())
        self._reported = SweepReport()  # the totals at the last sweep

    @property
    def settings(self) -> ModelSettings:
        """The settings, with the declarations so far."""
        return self.graph.contexts.model_settings

    def bank(self, folder: str) -> Bank:
        """Return the bank of a folder of label types, which is imported and made at the first call."""
        if folder not in self.banks:
            new = labeltypes.bank_factory(folder)(self.graph, self.settings, self.updated, list(self.banks.values()))
            banks = self.banks | {folder: new}
            self.banks = {name: banks[name] for name in labeltypes.FOLDERS if name in banks}  # in a fixed order
        return self.banks[folder]

    def absorb(self, changes: Iterable[Change]) -> Ints:
        """Bring the banks into line with changes of the label table.

        Return the items whose votes, gold or class names changed.
        """
        reader = None
        for change in changes:
            reader = Reader(self.labels)
            self._count(reader, change.removed, -1)
            self._count(reader, change.added, 1)
            self.updated.pairs.mark(change.excluded_pairs)
            self.ruled_annotators.mark(change.ruled_annotators)
            self._declared.mark(change.declared_contexts)
            self.refrozen_items.mark(change.frozen_items)
            self.updated.contexts.mark(self.graph.items.context.take(change.noted_items))
        emptied, renamed = map(np.concatenate, zip(self._follow_declarations(), self._open_and_close(), strict=True))
        if len(emptied):
            self._relabelled.mark(self.graph.items.of_context.members(emptied))
        if self.graph.items.parts is not None:
            self._relabelled.mark(self.graph.items.with_parts(self._relabelled.peek()))
        items = self._relabelled.drain()
        for some in self._by_whole_contexts(items):
            counted = self.counted(some, reader)
            self.consistency.replace(some, counted.rows, counted.read)
            labels = self._item_labels(some, counted)
            self._count_items(labels)
            labels = replace(labels, is_part=self.items.is_part(some))
            for bank in self.banks.values():
                bank.replace(labels)
        if self.memory:
            self.memory.settle(self._bank_bytes)
        return np.concatenate([items, renamed])

    def _follow_declarations(self) -> tuple[Ints, Ints]:
        """Give contexts their new settings, reading their labels again where that matters. Return as the next does."""
        if not len(contexts := self._declared.drain()):
            return NO_ROWS, NO_ROWS
        table, labels = self.graph.contexts, self.labels
        profiles = list(map(table.profile_of, table.names.at(contexts)))
        is_reshaped = [
            table.settings(context).for_fit() != table.profiles[profile].for_fit()
            for context, profile in zip(contexts.tolist(), profiles, strict=True)
        ]
        rows = labels.of_item.members(self.graph.items.of_context.members(contexts[is_reshaped]))
        said = labels.said(rows[labels.stands.take(rows)])
        self._count(Reader(labels), said, -1)
        opened = self._open_and_close()  # while the former families still hold them
        table.profile[contexts] = profiles
        self._count(Reader(labels), said, 1)
        self.updated.contexts.mark(contexts)
        self.redeclared_contexts.mark(contexts)
        return opened

    def _by_whole_contexts(self, items: Ints) -> Iterator[Ints]:
        """Sort items by context, and cut them between contexts into pieces, which bounds the memory of a step."""
        contexts = self.graph.items.context
        items = items[contexts.take(items).argsort(kind="stable")]
        labels = self.labels.of_item.count.take(items)
        if labels.sum() > _LABELS_AT_ONCE:
            of_contexts, _ = Segments.of_runs(contexts.take(items))
            for some in pieces(np.arange(len(of_contexts)), of_contexts.sum(labels), _LABELS_AT_ONCE):
                yield items[of_contexts.places(some)]
        elif len(items):
            yield items

    def _count(self, reader: Reader, said: LabelRows, sign: int) -> None:
        """Count labels that have come or gone."""
        if not len(said.rows):
            return
        read, pair = reader.read(said), self.labels.pair.take(said.rows)
        is_gold = self.graph.pairs.annotator.take(pair) == GOLD
        self.census.count(read, is_gold, sign)
        each = np.full(len(pair), sign, np.int32)
        add(self.pairs.standing.reshape(-1), read.outcome.astype(np.intp) * self.pairs.capacity + pair, each)
        is_withdrawn_gold = is_gold & (read.outcome == Outcome.SKIP)
        add(self.contexts.standing, read.context, each * ~is_withdrawn_gold)
        add(self.contexts.changes, read.context, np.abs(each))
        self.updated.pairs.mark(pair)
        if self.memory:
            self.memory.count_pairs(pair, self.pairs.standing[Outcome.READABLE :])
            self.memory.count_words(read.context, said.values, sign)
        self._relabelled.mark(self.labels.item.take(said.rows[read.outcome >= Outcome.READABLE]))

    def _open_and_close(self) -> tuple[Ints, Ints]:
        """Tell banks of new domains. Return the contexts that need all their labels, and the items that read anew."""
        changed, emptied, renamed = self.census.review(), [NO_ROWS], [NO_ROWS]
        if self.memory:
            changed, switched = self._set_aside(self.memory, changed)
            emptied.append(switched)
        by_folder: dict[str, dict[int, Domain | None]] = {}
        for context, domain in changed.items():
            by_folder.setdefault(self.graph.contexts.settings(context).traits.folder, {})[context] = domain
        for folder, own in by_folder.items():
            bank = self.bank(folder)
            bank.close(np.array([context for context, domain in own.items() if domain is None], np.intp))
            opened = bank.open({context: domain for context, domain in own.items() if domain is not None})
            emptied.append(opened.emptied)
            renamed.append(opened.renamed)
        return np.concatenate(emptied), np.concatenate(renamed)

    def _set_aside(self, memory: Memory, changed: dict[int, Domain | None]) -> tuple[dict[int, Domain | None], Ints]:
        """Decide which contexts are set aside. Return the domains to tell banks of, and the contexts that switch."""
        names, settings = self.graph.contexts.names, self.graph.contexts.settings
        is_aside = self.census.set_aside.marked
        faulty = np.array([names.number[name] for name in self.faulty if name in names.number], np.intp)
        for context, domain in changed.items():
            if domain is not None and names.names[context] not in self.faulty:
                memory.contexts.footprint[:, context] = self.footprint(settings(context), domain)
            else:
                memory.contexts.footprint[:, context] = 0
        memory.review(self.contexts.standing, self.graph.nbytes + self.labels.nbytes)
        wanted = memory.contexts.has_no_room.copy()
        wanted[faulty] = self.contexts.standing[faulty] > 0
        switched = np.flatnonzero(wanted != is_aside)
        is_aside[:] = wanted
        domains = {context: self.census.domains.get(context) for context in switched.tolist()} | changed
        return {context: None if wanted[context] else domain for context, domain in domains.items()}, switched

    def footprint(self, settings: ContextSettings, domain: Domain) -> Footprint:
        """Tell what the model of a context would take."""
        return self.bank(settings.traits.folder).footprint(domain)

    def counted(self, items: Ints, reader: Reader | None = None) -> Counted:
        """Return the labels and gold that count toward some items."""
        rows, owner = self.labels.of_item.grouped(items)
        if not (stands := self.labels.stands.take(rows)).all():
            rows, owner = rows[stands], owner[stands]
        read = (reader or Reader(self.labels)).read(self.labels.said(rows))
        if (accepted := self.census.accepted(read)).all():
            return Counted(rows, owner, read)
        return Counted(rows[accepted], owner[accepted], read.take(accepted.nonzero()[0]))

    def _item_labels(self, items: Ints, counted: Counted) -> ItemLabels:
        rows, owner, said = counted.rows, counted.owner, counted.read.reading
        is_gold = self.graph.pairs.annotator.take(self.labels.pair.take(rows)) == GOLD
        has_gold = np.zeros(len(items), bool)
        has_gold[owner[is_gold]] = True
        gold = said.take(is_gold)
        is_vote = counted.read.outcome != Outcome.PREDICTION
        if has_gold.any():
            rows, owner, said, is_vote = rows[~is_gold], owner[~is_gold], said.take(~is_gold), is_vote[~is_gold]
        pair = self.labels.pair.take(rows)
        return ItemLabels(
            items=items,
            labels=Segments(np.bincount(owner, minlength=len(items))),
            pair=pair,
            said=said,
            time=self.labels.time.take(rows),
            weight=self.graph.weights(pair, owner, is_vote),
            has_gold=has_gold,
            gold=gold,
        )

    def _count_items(self, new: ItemLabels) -> None:
        items = new.items
        contexts, was_present = self.graph.items.context.take(items), self.is_present(items)
        add(self.contexts.labels, contexts, new.votes - self.items.own_labels.take(items))
        self.items.replace(new)
        add(self.contexts.items, contexts, self.is_present(items).astype(np.int64) - was_present)

    def is_present(self, items: Ints) -> Bools:
        """Tell which items have a posterior."""
        return self.items.is_present(items)

    def has_classes(self, contexts: Ints) -> Bools:
        """Tell in which contexts labels name classes."""
        table = self.graph.contexts
        return np.array([profile.has_classes for profile in table.profiles]).take(table.profile.take(contexts))

    @property
    def has_gold(self) -> bool:
        """Whether any gold stands."""
        return bool(
            self.pairs.standing[Outcome.READABLE, self.graph.pairs.of_annotator.members(np.array([GOLD]))].any()
        )

    def largest_contexts(self, limit: int) -> Ints:
        """Return the contexts that have most labels, the largest first."""
        return 1 + np.argsort(-self.contexts.labels[1 : self.contexts.size], kind="stable")[:limit]

    def sweep(self, budget: int | None) -> SweepReport:
        """Refine the fit by one pass, which visits about `budget` labels at most."""
        busy = [bank for bank in self.banks.values() if not bank.converged]
        for bank in busy:
            bank.sweep(budget and max(budget // len(busy), 1))
        if budget is not None:
            self.refresh()  # so that the budget bounds that work too
        former, self._reported = self._reported, SweepReport(self.updated.item_updates, self.updated.flips)
        return SweepReport(self._reported.items - former.items, self._reported.flips - former.flips)

    @property
    def converged(self) -> bool:
        """Whether one more full sweep would move no probability by more than the tolerance."""
        return all(bank.converged for bank in self.banks.values())

    def backlog(self) -> Backlog:
        """Return the nodes that wait for a sweep. Contexts and annotators may repeat."""
        parts = [backlog for bank in self.banks.values() for backlog in bank.backlog()]
        return Backlog(*map(np.concatenate, zip(Backlog(), *parts, strict=True)))

    def largest_residual(self) -> float:
        """Bound the move of the most out-of-date item: of those that wait, or were served in the last sweep."""
        served = [bank.last_residual for bank in self.banks.values() if not bank.converged]
        return max(float(self.backlog().residuals.max(initial=0)), *served) if served else 0.0

    def refresh(self) -> None:
        """Bring what reports say of items up to date."""
        for bank in self.banks.values():
            bank.refresh()

    def grade(self) -> None:
        """Bring what reports say of items, pairs and contexts up to date."""
        for bank in self.banks.values():
            bank.grade()

    def reports(self, contexts: Ints) -> Iterator[tuple[Report, Ints]]:
        """Yield each report that covers some of these contexts, which may repeat, and the places of those."""
        for bank in self.banks.values():
            yield from bank.reports(contexts)

    def item_reports(self, items: Ints) -> Iterator[tuple[Report, Ints]]:
        """Yield each report that covers some of the items that have a posterior, and those items."""
        items = items[self.is_present(items)]
        for report, at in self.reports(self.graph.items.context.take(items)):
            yield report, items[at]

    @property
    def nbytes(self) -> int:
        """The memory in use."""
        return self.graph.nbytes + self.labels.nbytes + self.consistency.nbytes + self._bank_bytes

    @property
    def _bank_bytes(self) -> int:
        return sum(bank.nbytes for bank in self.banks.values())
