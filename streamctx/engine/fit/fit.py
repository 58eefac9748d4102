"""Keep each label type's bank in step with the label table."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streamctx import labeltypes
from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.core.columns.arrays import NO_ROWS, Array, Bools, Ints, add, pieces
from streamctx.core.columns.queue import Flags
from streamctx.core.columns.segments import Segments
from streamctx.core.columns.table import Table, column
from streamctx.engine.fit.consistency import Consistency
from streamctx.engine.fit.domain_tracker import DomainTracker
from streamctx.engine.fit.item_counts import ItemCounts
from streamctx.engine.fit.memory import Memory
from streamctx.engine.fit.readings import LabelReader, Outcome, Readings
from streamctx.inference.protocols import Backlog, Bank, Domain, Footprint, ItemLabels, Report, Updated
from streamctx.store.graph import GOLD, Graph
from streamctx.store.rows import LabelRows
from streamctx.store.table import Change, Labels

_LABELS_AT_ONCE = 2**18


@dataclass(frozen=True)
class SweepReport:
    """Item updates and label flips since the previous sweep, including those that new labels caused."""

    items: int = 0
    flips: int = 0


class CountedLabels(NamedTuple):
    """The labels and gold that count toward some items, item by item."""

    rows: Ints  # of the label table
    owner: Ints  # each one's place among the items
    readings: Readings


class _Pairs(Table):
    def __init__(self) -> None:
        self.standing = column(np.int32, len(Outcome))  # the number of labels with each `Outcome`


class _Contexts(Table):
    def __init__(self) -> None:
        self.standing = column(np.int64)  # labels of any outcome, and gold
        self.labels = column(np.int64)  # that count
        self.items = column(np.int64)  # that have a posterior
        self.changes = column(np.int64)  # labels that have come or gone, ever


class Fit:
    """Hands each bank the labels that count in its contexts, and keeps the counts that all label types need."""

    def __init__(
        self, settings: ModelSettings, partitions: int, memory_limit: int | None = None, faulty: Collection[str] = ()
    ) -> None:
        """With a `memory_limit`, contexts that are `faulty` or that do not fit in it are set aside."""
        self.graph = Graph(settings, partitions)
        self.labels = Labels(self.graph)
        self.set_aside = self.graph.contexts.attach(Flags())  # whose labels are kept without a model
        self.domains = DomainTracker(self.graph)
        self.consistency = Consistency(self.labels, self.domains)
        self.updated = Updated(self.graph)
        self.banks: dict[str, Bank] = {}  # by the folder of their label types; each is made on first use
        self.items = self.graph.items.attach(ItemCounts(self.graph.items))
        self.pairs = self.graph.pairs.attach(_Pairs())
        self.contexts = self.graph.contexts.attach(_Contexts())
        self.memory = None if memory_limit is None else Memory(self.graph, memory_limit)
        self.faulty = faulty
        self.ruled_annotators = self.graph.annotators.attach(Flags())  # newly excluded or included; cards drain it
        self.redeclared_contexts = self.graph.contexts.attach(Flags())  # with new settings; publishing drains it
        self.refrozen_items = self.graph.items.attach(Flags())  # with a new frozen posterior; publishing drains it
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
        """Pass changes of the label table to the banks. Return the items whose votes, gold or class names changed."""
        reader = None
        for change in changes:
            reader = LabelReader(self.labels)
            self._count(reader, change.removed, -1)
            self._count(reader, change.added, 1)
            self.updated.pairs.mark(change.excluded_pairs)
            self.ruled_annotators.mark(change.ruled_annotators)
            self._declared.mark(change.declared_contexts)
            self.refrozen_items.mark(change.frozen_items)
            self.updated.contexts.mark(self.contexts_of(change.noted_items))
        renamed = [self._follow_declarations(), self._open_and_close()]
        if self.graph.items.parts is not None:
            self._relabelled.mark(self.graph.items.with_parts(self._relabelled.peek()))
        items = self._relabelled.drain()
        for some in self._by_whole_contexts(items):
            counted = self.counted(some, reader)
            self.consistency.replace(some, counted.rows, counted.readings)
            labels = self._item_labels(some, counted)
            self._count_items(labels)
            labels = replace(labels, is_part=self.items.is_part(some))
            for bank in self.banks.values():
                bank.replace(labels)
        if self.memory:
            self.memory.settle(self._bank_bytes)
        return np.concatenate([items, *renamed])

    def _follow_declarations(self) -> Ints:
        """Give declared contexts their new settings, and read their labels again. Return items with renamed classes."""
        if not len(contexts := self._declared.drain()):
            return NO_ROWS
        table, labels = self.graph.contexts, self.labels
        profiles = list(map(table.profile_of, table.names.at(contexts)))
        is_reshaped = [
            table.settings(context).for_fit() != table.profiles[profile].for_fit()
            for context, profile in zip(contexts.tolist(), profiles, strict=True)
        ]
        rows = labels.of_item.members(self.items_in(contexts[is_reshaped]))
        standing = labels.with_values(rows[labels.stands.take(rows)])
        self._count(LabelReader(labels), standing, -1)
        renamed = self._open_and_close()  # while their settings still lead to their former banks
        table.profile[contexts] = profiles
        self._count(LabelReader(labels), standing, 1)
        self.updated.contexts.mark(contexts)
        self.redeclared_contexts.mark(contexts)
        return renamed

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

    def _count(self, reader: LabelReader, changed: LabelRows, sign: int) -> None:
        """Count labels that have come or, with a sign of -1, gone."""
        if not len(changed.rows):
            return
        readings, pair = reader.read(changed), self.labels.pair.take(changed.rows)
        is_gold = self.graph.pairs.annotator.take(pair) == GOLD
        self.domains.count(readings, is_gold, sign)
        each = np.full(len(pair), sign, np.int32)
        add(self.pairs.standing.reshape(-1), readings.outcome.astype(np.intp) * self.pairs.capacity + pair, each)
        is_withdrawn_gold = is_gold & (readings.outcome == Outcome.SKIP)
        add(self.contexts.standing, readings.context, each * ~is_withdrawn_gold)
        add(self.contexts.changes, readings.context, np.abs(each))
        self.updated.pairs.mark(pair)
        if self.memory:
            self.memory.count_pairs(pair, self.pairs.standing[Outcome.READABLE :])
            self.memory.count_words(readings.context, changed.values, sign)
        self._relabelled.mark(self.labels.item.take(changed.rows[readings.outcome >= Outcome.READABLE]))

    def _open_and_close(self) -> Ints:
        """Tell banks of new domains, and mark the items that they need again. Return items with renamed classes."""
        changed, renamed = self.domains.review(), [NO_ROWS]
        if self.memory:
            changed = self._set_aside(self.memory, changed)
        by_folder: dict[str, dict[int, Domain | None]] = {}
        for context, domain in changed.items():
            by_folder.setdefault(self.graph.contexts.settings(context).traits.folder, {})[context] = domain
        for folder, own in by_folder.items():
            bank = self.bank(folder)
            bank.close(np.array([context for context, domain in own.items() if domain is None], np.intp))
            opened = bank.open({context: domain for context, domain in own.items() if domain is not None})
            self._relabelled.mark(self.items_in(opened.emptied))
            renamed.append(opened.renamed)
        return np.concatenate(renamed)

    def _set_aside(self, memory: Memory, changed: dict[int, Domain | None]) -> dict[int, Domain | None]:
        """Decide which contexts are set aside. Return the domains to tell banks of."""
        faulty = self.graph.contexts.find(filter(self.graph.contexts.has, self.faulty)).tolist()
        for context, domain in changed.items():
            if domain is not None and context not in faulty:
                memory.contexts.footprint[:, context] = self.footprint(self.graph.contexts.settings(context), domain)
            else:
                memory.contexts.footprint[:, context] = 0
        memory.review(self.contexts.standing, self.graph.nbytes + self.labels.nbytes)
        wanted = memory.contexts.has_no_room.copy()
        wanted[faulty] = self.contexts.standing[faulty] > 0
        switched = np.flatnonzero(wanted != self.set_aside.marked)
        self.set_aside.marked[:] = wanted
        if len(switched):
            self._relabelled.mark(self.items_in(switched))
        domains = {context: self.domains.by_context.get(context) for context in switched.tolist()} | changed
        return {context: None if wanted[context] else domain for context, domain in domains.items()}

    def footprint(self, settings: ContextSettings, domain: Domain) -> Footprint:
        """Return the memory that the model of a context would take."""
        return self.bank(settings.traits.folder).footprint(domain)

    def counted(self, items: Ints, reader: LabelReader | None = None) -> CountedLabels:
        """Return the labels and gold that count toward some items. Banks get their labels only from here."""
        rows, owner = self.labels.of_item.grouped(items)
        if not (stands := self.labels.stands.take(rows)).all():
            rows, owner = rows[stands], owner[stands]
        readings = (reader or LabelReader(self.labels)).read(self.labels.with_values(rows))
        if (accepted := self.domains.accepted(readings, self.set_aside)).all():
            return CountedLabels(rows, owner, readings)
        return CountedLabels(rows[accepted], owner[accepted], readings.take(accepted.nonzero()[0]))

    def _item_labels(self, items: Ints, counted: CountedLabels) -> ItemLabels:
        rows, owner, answers = counted.rows, counted.owner, counted.readings.reading
        is_gold = self.annotators_of(rows) == GOLD
        has_gold = np.zeros(len(items), bool)
        has_gold[owner[is_gold]] = True
        gold = answers.take(is_gold)
        is_vote = counted.readings.outcome != Outcome.PREDICTION
        if has_gold.any():
            rows, owner, answers, is_vote = rows[~is_gold], owner[~is_gold], answers.take(~is_gold), is_vote[~is_gold]
        pair = self.labels.pair.take(rows)
        return ItemLabels(
            items=items,
            labels=Segments(np.bincount(owner, minlength=len(items))),
            pair=pair,
            readings=answers,
            time=self.labels.time.take(rows),
            weight=self.graph.weights(pair, owner, is_vote, self.labels.sample.take(rows) > 0),
            has_gold=has_gold,
            gold=gold,
        )

    def _count_items(self, new: ItemLabels) -> None:
        items = new.items
        contexts, was_present = self.contexts_of(items), self.items.is_present(items)
        add(self.contexts.labels, contexts, new.votes - self.items.own_labels.take(items))
        self.items.replace(new)
        add(self.contexts.items, contexts, self.items.is_present(items).astype(np.int64) - was_present)

    def contexts_of(self, items: Ints) -> Ints:
        return self.graph.items.context.take(items)

    def items_in(self, contexts: Ints) -> Ints:
        """Return the items of some contexts, context by context."""
        return self.graph.items.of_context.members(contexts)

    def annotators_of(self, rows: Ints) -> Ints:
        """Return the annotator of each of some rows of the label table."""
        return self.graph.pairs.annotator.take(self.labels.pair.take(rows))

    def annotator_number(self, name: str) -> int:
        """Return an annotator's number or, for an unknown name, the number that the next annotator will get."""
        return self.graph.annotators.names.number.get(name, self.graph.annotators.size)

    def map_settings(self, function: Callable[[ContextSettings], object], contexts: Ints) -> Array:
        """Return a function of each context's settings, calling it once for each profile of settings."""
        table = self.graph.contexts
        return np.array(list(map(function, table.profiles))).take(table.profile.take(contexts), axis=0)

    def has_classes(self, contexts: Ints) -> Bools:
        """Tell in which contexts labels name classes."""
        return self.map_settings(lambda settings: settings.has_classes, contexts)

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
        """Return the largest residual of the items that wait for a sweep, or that the last sweep updated."""
        served = [bank.last_residual for bank in self.banks.values() if not bank.converged]
        return max(float(self.backlog().residuals.max(initial=0)), *served) if served else 0.0

    def refresh(self) -> None:
        """Update what the reports give for items."""
        for bank in self.banks.values():
            bank.refresh()

    def refresh_cards(self) -> None:
        """Update what the reports give for items, pairs and contexts."""
        for bank in self.banks.values():
            bank.refresh_cards()

    def reports(self, contexts: Ints) -> Iterator[tuple[Report, Ints]]:
        """Yield each report that covers some of these contexts, which may repeat, and the places of those."""
        for bank in self.banks.values():
            yield from bank.reports(contexts)

    def item_reports(self, items: Ints) -> Iterator[tuple[Report, Ints]]:
        """Yield each report that covers some of the items that have a posterior, and those items."""
        items = items[self.items.is_present(items)]
        for report, at in self.reports(self.contexts_of(items)):
            yield report, items[at]

    @property
    def nbytes(self) -> int:
        return self.graph.nbytes + self.labels.nbytes + self.consistency.nbytes + self._bank_bytes

    @property
    def _bank_bytes(self) -> int:
        return sum(bank.nbytes for bank in self.banks.values())
