"""Keep each label type's bank in step with the label table."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streamctx import labeltypes
from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.core.columns.arrays import NO_ROWS, Array, Bools, Ints, add, pieces
from streamctx.core.columns.grouping import distinct
from streamctx.core.columns.queue import Flags
from streamctx.core.columns.segments import Segments
from streamctx.core.columns.table import Table, column
from streamctx.engine.fit.arriving import note_arrivals
from streamctx.engine.fit.cold_counts import ColdCounts
from streamctx.engine.fit.consistency import Consistency
from streamctx.engine.fit.domain_tracker import DomainTracker
from streamctx.engine.fit.item_counts import ItemCounts
from streamctx.engine.fit.memory import Footprints
from streamctx.engine.fit.readings import LabelReader, Outcome, Readings
from streamctx.inference.protocols import Backlog, Bank, Domain, ItemLabels, Report, Updated
from streamctx.store.bundle import Bundle
from streamctx.store.formats.snapshot import STATE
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
        self.rereads = column(np.int32)  # how often its labels' terms have been counted afresh
        self.refits = column(np.int32)  # how often its model has been closed, or has started afresh


class Fit:
    """Hands each bank the labels that count in its contexts, and keeps the counts that all label types need."""

    def __init__(
        self, settings: ModelSettings, partitions: int, hot_bytes: int | None = None, faulty: Collection[str] = ()
    ) -> None:
        """Set aside the contexts that are `faulty`, and those of which not even one item fits in `hot_bytes`."""
        self.graph = Graph(settings, partitions)
        self.labels = Labels(self.graph)
        self.set_aside = self.graph.contexts.attach(Flags())  # whose labels are kept without a model
        self.domains = DomainTracker(self.graph)
        self.consistency = Consistency(self.labels, self.domains)
        self.updated = Updated(self.graph)
        self.banks: dict[str, Bank] = {}  # by the folder of their label types; each is made on first use
        self.items = self.graph.items.attach(ItemCounts(self.graph.items), "counts")
        self.pairs = self.graph.pairs.attach(_Pairs(), "counts")
        self.contexts = self.graph.contexts.attach(_Contexts(), "counts")
        self.cold = self.graph.contexts.attach(ColdCounts(), "cold")
        self.footprints = None if hot_bytes is None else Footprints(self.labels, hot_bytes)
        self.deferred = self.graph.items.attach(Flags(), "deferred")  # left out of their banks, for lack of room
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
            self._relabelled.mark(change.resampled_items)
            self.updated.contexts.mark(self.contexts_of(change.noted_items))
            self.updated.cold_of_pairs.mark(change.switched_pairs)
            self.updated.cold_of_parts.mark(change.retracted_items)
        renamed = [self._follow_declarations(), self._open_and_close()]
        if self.graph.items.parts is not None:
            self._relabelled.mark(self.graph.items.with_parts(self._relabelled.peek()))
        if self.footprints:
            self._defer(self.footprints)
        items = self._relabelled.drain()
        for some in self._by_whole_contexts(items):
            counted = self.counted(some, reader)
            self.consistency.replace(some, counted.rows, counted.readings)
            note_arrivals(self.labels, some, counted.rows, counted.owner, self.annotators_of(counted.rows) == GOLD)
            labels = self._item_labels(some, counted)
            self._count_items(labels)
            labels = replace(labels, is_part=self.items.is_part(some))
            for bank in self.banks.values():
                bank.replace(labels)
        return np.concatenate([items, *renamed])

    def _defer(self, footprints: Footprints) -> None:
        """Leave out of their banks the relabelled items that would not fit in one step, the oldest first."""
        items = self._relabelled.peek()[::-1]
        self.deferred.clear(items[self.deferred.marked.take(items)])
        alone, added = footprints.of_items(items)
        if (is_too_large := alone > footprints.largest_step).any():
            self._set_aside(distinct(self.contexts_of(items[is_too_large])))
            self._defer(footprints)
            return
        items = items[added.cumsum() > footprints.largest_step]
        if (parts := self.graph.items.parts) is not None:
            items = items[parts.composites.count.take(items) == 0]
        self.deferred.mark(items)

    def read_again(self, rows: Ints, counted_as: Ints) -> None:
        """Count loaded labels afresh, given the outcome under which each was counted, or -1. Then call `absorb`."""
        was_counted = counted_as >= 0
        self._count_outcomes(rows[was_counted], counted_as[was_counted], -1)
        self._count(LabelReader(self.labels), self.labels.with_values(rows[self.labels.stands.take(rows)]), 1)

    def fit_again(self, items: Ints) -> None:
        """Have the next `absorb` hand some items to their banks, as if their labels had changed."""
        add(self.contexts.changes, self.contexts_of(items), self.labels.of_item.count.take(items))
        self._relabelled.mark(items)

    def attach_all_tables(self, items: Bundle) -> None:
        """Attach the tables that are otherwise attached on first use, as far as a bundle of items has their columns."""
        if any(name.startswith(ItemCounts.OF_COMPOSITES) for name in items[STATE].columns):
            _ = self.items.of_composites
        if "consistency.sums" in items["labels"].columns:
            _ = self.consistency.of_rows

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
        self.domains.forget(contexts[is_reshaped])  # what is left is of cold labels
        self.contexts.rereads[contexts[is_reshaped]] += 1
        renamed = self._open_and_close()  # while their settings still lead to their former banks
        table.profile[contexts] = profiles
        self._count(LabelReader(labels), standing, 1)
        self.updated.contexts.mark(contexts)
        self.updated.cold_in_contexts.mark(contexts)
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
        readings = reader.read(changed)
        self._count_outcomes(changed.rows, readings.outcome, sign)
        self.domains.count(readings, self.annotators_of(changed.rows), sign)
        self._relabelled.mark(self.labels.item.take(changed.rows[readings.outcome >= Outcome.READABLE]))

    def _count_outcomes(self, rows: Ints, outcome: Ints, sign: int) -> None:
        """Count labels in their pairs and contexts."""
        pair = self.labels.pair.take(rows)
        context, each = self.graph.pairs.context.take(pair), np.full(len(pair), sign, np.int32)
        is_gold = self.graph.pairs.annotator.take(pair) == GOLD
        add(self.pairs.standing.reshape(-1), outcome.astype(np.intp) * self.pairs.capacity + pair, each)
        is_withdrawn_gold = is_gold & (outcome == Outcome.SKIP)
        add(self.contexts.standing, context, each * ~is_withdrawn_gold)
        add(self.contexts.changes, context, np.abs(each))
        self.updated.pairs.mark(pair)

    def _open_and_close(self) -> Ints:
        """Tell banks of new domains, and mark the items that they need again. Return items with renamed classes."""
        changed = self.domains.review()
        if self.footprints and changed:
            self._set_aside(self._without_room(self.footprints, changed))
        return self._tell_banks({at: domain for at, domain in changed.items() if not self.set_aside.marked[at]})

    def _tell_banks(self, domains: dict[int, Domain | None]) -> Ints:
        by_folder: dict[str, dict[int, Domain | None]] = {}
        for context, domain in domains.items():
            by_folder.setdefault(self.graph.contexts.settings(context).traits.folder, {})[context] = domain
        renamed = [NO_ROWS]
        for folder, own in by_folder.items():
            bank = self.bank(folder)
            bank.close(closed := np.array([context for context, domain in own.items() if domain is None], np.intp))
            opened = bank.open({context: domain for context, domain in own.items() if domain is not None})
            self._relabelled.mark(self.items_in(opened.emptied))
            self.contexts.refits[refitted := np.append(closed, opened.emptied)] += 1
            self.updated.cold_in_contexts.mark(refitted)
            renamed.append(opened.renamed)
        return np.concatenate(renamed)

    def _without_room(self, footprints: Footprints, changed: dict[int, Domain | None]) -> Ints:
        """Measure the models of new domains. Return the contexts that are faulty, or that there is no room for."""
        contexts, table = np.fromiter(changed, np.intp), self.graph.contexts
        is_faulty = np.array([name in self.faulty for name in table.names.at(contexts)], bool)
        footprints.of_context[:, contexts] = 0
        for context in contexts[~is_faulty & ~self.set_aside.marked[contexts]].tolist():
            if (domain := changed[context]) is not None:
                footprints.of_context[:, context] = self.bank(table.settings(context).traits.folder).footprint(domain)
        return np.union1d(contexts[is_faulty], footprints.too_many(contexts))

    def _set_aside(self, contexts: Ints) -> None:
        """Close the models of some contexts, until the engine is loaded again."""
        if self.footprints and len(contexts):
            self.set_aside.mark(contexts)
            self.footprints.of_context[:, contexts] = 0
            self._tell_banks(dict.fromkeys(contexts.tolist()))
            self._relabelled.mark(self.items_in(contexts))

    def counted(self, items: Ints, reader: LabelReader | None = None) -> CountedLabels:
        """Return the labels and gold that count toward some items. Banks get their labels only from here."""
        rows, owner = self.labels.of_item.grouped(items)
        if not (stands := self.labels.stands.take(rows)).all():
            rows, owner = rows[stands], owner[stands]
        readings = (reader or LabelReader(self.labels)).read(self.labels.with_values(rows))
        accepted = self.domains.accepted(readings, self.set_aside)
        if self.footprints and (is_deferred := self.deferred.marked.take(items)).any():
            accepted &= ~is_deferred.take(owner)
        if accepted.all():
            return CountedLabels(rows, owner, readings)
        return CountedLabels(rows[accepted], owner[accepted], readings.take(accepted.nonzero()[0]))

    def item_labels(self, items: Ints) -> ItemLabels:
        """Return what banks are given of some items, which come context by context."""
        return replace(self._item_labels(items, self.counted(items)), is_part=self.items.is_part(items))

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
            is_swapped=self.graph.are_swapped(self.labels.sample.take(rows)),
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
        profiles, place = self.graph.contexts.distinct_settings(contexts)
        return np.array(list(map(function, profiles))).take(place, axis=0)

    def has_classes(self, contexts: Ints) -> Bools:
        """Tell in which contexts labels name classes."""
        return self.map_settings(lambda settings: settings.has_classes, contexts)

    def sweep(self, budget: int | None) -> SweepReport:
        """Refine the fit by one pass, and report on all updates since the last report."""
        self.refine(budget)
        former, self._reported = self._reported, SweepReport(self.updated.item_updates, self.updated.flips)
        return SweepReport(self._reported.items - former.items, self._reported.flips - former.flips)

    def refine(self, budget: int | None) -> None:
        """Refine the fit by one pass, which visits about `budget` labels at most."""
        busy = [bank for bank in self.banks.values() if not bank.converged]
        for bank in busy:
            bank.sweep(budget and max(budget // len(busy), 1))
        if budget is not None:
            self.refresh()  # so that the budget bounds that work too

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
        return self.graph.nbytes + self.labels.nbytes + sum(bank.nbytes for bank in self.banks.values())
