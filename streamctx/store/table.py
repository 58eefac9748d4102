"""The label table: which event wins, whatever the order in which events arrive."""

from functools import partial
from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Array, Bools, Ints, pack
from streamctx.core.columns.grouping import distinct, first_places, is_among, unique_pairs
from streamctx.core.columns.searching import found_in
from streamctx.core.events import Events, Kind, Variant
from streamctx.store import repeats
from streamctx.store.declarations import Declarations
from streamctx.store.descriptions import Descriptions
from streamctx.store.erasures import Erasures
from streamctx.store.graph import GOLD, Graph
from streamctx.store.history import History
from streamctx.store.ids import Ids
from streamctx.store.notes import Held, Leases, Notes
from streamctx.store.rows import LabelColumns, LabelRows
from streamctx.store.tokens import Tokens
from streamctx.store.values import NOTHING
from streamctx.store.versions import AnnotatorRetractions, Exclusions, Versions


class Change(NamedTuple):
    """What a batch of events altered."""

    removed: LabelRows  # the labels that no longer stand
    added: LabelRows  # the labels that newly stand
    excluded_pairs: Ints  # that were excluded or included, or are excluded and have a label on an item that changed
    ruled_annotators: Ints  # who were excluded or included
    declared_contexts: Ints = NO_ROWS  # whose declarations changed
    frozen_items: Ints = NO_ROWS  # that have a new frozen posterior
    noted_items: Ints = NO_ROWS  # whose descriptions may have come or gone
    resampled_items: Ints = NO_ROWS  # whose gold has become sampled, or has ceased to be
    switched_pairs: Ints = NO_ROWS  # that were excluded or included
    retracted_items: Ints = NO_ROWS


class Labels(LabelColumns):
    """Applies events to the rows, and tells which rows stand.

    A row stands unless its id was retracted or has a newer version; its item, a part of that, or all its annotator's
    samples of it were retracted later; or its annotator is excluded. Each of these only compares maxima, which is why
    order and repetition do not matter. Where the first label counts, each has a row of its own.

    What the journal says of contexts and items, other than labels, is kept beside the rows.
    """

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.has_firsts = False  # whether any row is of `Variant.FIRST`
        self.ids = Ids()
        self.item_retractions = Versions()  # by item; it ends where the items did at the last one
        self.annotator_retractions = AnnotatorRetractions(graph)
        self.exclusions = Exclusions(graph)
        self.declarations = Declarations(graph.contexts)
        self.descriptions = Descriptions(graph, self.values, self.item_retractions)
        self.frozen = Notes(graph, self.values, Kind.FREEZE)
        self.leases = Leases(graph)
        self.history, self.tokens = History(graph, self.values), Tokens()
        self.erasures = Erasures()  # the caller of `apply` must leave out the events that these cover
        graph.items.on_keep(self.item_retractions.keep_items)
        self.on_keep(self.ids.labels.renumber_members)
        self.ids.on_keep(partial(self.renumber, "id"))

    def apply(self, events: Events) -> Change:
        """Merge a batch into the table."""
        kind = events.kind
        if kind.max(initial=0) < Kind.DECLARE:
            return self._apply_labels(events)
        declared = self.declarations.record(events.take(kind == Kind.DECLARE))
        described = self.descriptions.record(events.take(kind == Kind.ITEM))
        change = self._apply_labels(events.take(kind < Kind.DECLARE))
        self.leases.record(events.take(kind == Kind.LEASE))
        self.history.record(events.take(kind == Kind.CHANGE))
        self.tokens.record(events.take(kind == Kind.TOKEN))
        self.erasures = self.erasures.updated_by(events)
        return change._replace(
            declared_contexts=declared,
            frozen_items=self.frozen.record(events.take(kind == Kind.FREEZE)),
            noted_items=np.concatenate([described, change.noted_items]),
        )

    def _apply_labels(self, events: Events) -> Change:
        kind = events.kind
        context = self.graph.contexts.numbers(events.context)
        annotator = self.graph.annotators.numbers(events.annotator)
        first_new_pair = self.graph.pairs.size
        ids, reached_by_ids = self.ids.apply(events)

        at = np.flatnonzero((kind <= Kind.RETRACT_LABEL) | (kind == Kind.GOLD))
        if len(at) == len(events):
            cleared, won, values = self._merge_into_rows(events, context, annotator, ids)
        else:
            cleared, won, values = self._merge_into_rows(events.take(at), context[at], annotator[at], ids[at])
        retracted_items = self._retract_items(events, context)
        reached = [won, reached_by_ids, self.rows_involving(retracted_items), self.of_item.members(distinct(cleared))]

        at = np.flatnonzero((kind == Kind.EXCLUDE) | (kind == Kind.INCLUDE))
        if len(at):
            self.exclusions.record(events.take(at))
        ruled_annotators, pairs = distinct(annotator[at]), self.graph.pairs
        new_pairs = np.arange(first_new_pair, pairs.size)
        switched_pairs = self.exclusions.enforce(np.append(pairs.of_annotator.members(ruled_annotators), new_pairs))
        reached.append(self.of_pairs(switched_pairs[switched_pairs < first_new_pair]))

        rows = distinct(np.concatenate(reached))
        if self.has_firsts:
            rows = self.of_item.members(distinct(self.item[rows]))
        before = self._standing_values(rows)
        replaced = self.value.take(won)
        self.value[won] = values
        self.stands[rows] = self.is_current(rows) & ~self.is_excluded(rows)
        excluded_pairs = np.concatenate([switched_pairs, self._excluded_pairs_near(rows)])
        gold = won[pairs.annotator.take(self.pair.take(won)) == GOLD]
        was_sampled = self.graph.arrivals.items.is_sampled.take(self.item[gold])
        resampled = self.item[gold[was_sampled != (self.variant.take(gold) == Variant.SAMPLED)]]
        change = Change(*self._difference(rows, before), excluded_pairs, ruled_annotators, noted_items=retracted_items)
        change = change._replace(
            switched_pairs=switched_pairs, retracted_items=retracted_items, resampled_items=resampled
        )
        self.values.release(replaced)
        return change

    def _merge_into_rows(self, events: Events, context: Ints, annotator: Ints, ids: Ints) -> tuple[Ints, Ints, Ints]:
        """Keep the highest label, skip, gold or retraction for each row.

        Return the items on which all of somebody's samples were retracted, the rows won, and those rows' new values.
        """
        item = self.graph.items.numbers(context, events.item)
        pair = self.graph.pairs.numbers(context, np.where(events.kind == Kind.GOLD, GOLD, annotator))
        self.has_firsts |= bool((events.variant == Variant.FIRST).any())
        cleared = self._retract_samples(item, pair, events)
        rows = self._rows(item, pair, events)
        winners = self.keep_highest(rows, events.time, events.order)
        self._note_arrivals(events, item, context)
        rows = rows.take(winners)
        self._set_ids_and_variants(rows, ids.take(winners), events.variant.take(winners))
        return cleared, rows, self._hold_values(events, winners)

    def _note_arrivals(self, events: Events, item: Ints, context: Ints) -> None:
        arrivals, is_label = self.graph.arrivals, events.kind == Kind.LABEL
        is_first = is_label & (arrivals.items.number.take(item) == 0)
        is_newly_sampled = (events.variant == Variant.SAMPLED) & ~arrivals.items.is_sampled.take(item)
        if len(at := np.flatnonzero(is_first | is_newly_sampled)):
            arrivals.add(item[at], context[at], is_label[at])

    def _retract_samples(self, item: Ints, pair: Ints, events: Events) -> Ints:
        """Record the retractions that take all samples, and return their items. Each also competes for a row."""
        at = np.flatnonzero((events.kind == Kind.RETRACT_LABEL) & (events.variant != Variant.ONE_SAMPLE))
        self.annotator_retractions.record(item[at], pair[at], events.time[at], events.order[at])
        return item[at]

    def _hold_values(self, events: Events, at: Ints) -> Ints:
        values = np.full(len(at), NOTHING)
        gives_value = events.kind.take(at) != Kind.RETRACT_LABEL
        values[gives_value] = self.values.hold(events.label, at[gives_value])
        return values

    def _set_ids_and_variants(self, rows: Ints, ids: Ints, variants: Array) -> None:
        """Write only what is needed, since a column that is never written takes no memory."""
        if self.ids.size > 1:
            newly_won = (ids != self.id[rows]) & (ids > 0)
            self.ids.labels.extend(ids[newly_won], rows[newly_won])
            self.id[rows] = ids
            self.is_superseded[rows[self.is_superseded.take(rows)]] = False
        differs = variants != self.variant.take(rows)
        self.variant[rows[differs]] = variants[differs]

    def _rows(self, item: Ints, pair: Ints, events: Events) -> Ints:
        """Return the row of each event, adding the new ones."""
        known = self.of_item.members(distinct(item))
        item, pair = np.concatenate([self.item[known], item]), np.concatenate([self.pair[known], pair])
        sample = np.concatenate([self.sample[known], self.graph.sample_numbers(events.sample)])
        keys, _, key = unique_pairs(item, pair)
        if self.graph.has_samples:
            keys, _, key = unique_pairs(key, sample)
        if self.has_firsts:
            keys, _, key = unique_pairs(key, repeats.version_numbers(self, known, events))
        rows = np.full(len(keys), -1)
        rows[key[: len(known)]] = known
        is_new = rows < 0
        new = first_places(key, len(keys))[is_new]
        rows[is_new] = self.append_rows(item[new], pair[new], sample[new])
        return rows.take(key[len(known) :])

    def _retract_items(self, events: Events, context: Ints) -> Ints:
        """Record the retractions of whole items, and return those items."""
        at = np.flatnonzero(events.kind == Kind.RETRACT_ITEM)
        if not len(at):
            return NO_ROWS
        items = self.graph.items.numbers(context[at], events.item.take(at))
        self.item_retractions.ensure_size(self.graph.items.size)
        winners = self.item_retractions.keep_highest(items, events.time[at], events.order[at])
        return items.take(winners)

    def recheck(self, rows: Ints) -> Change:
        """Decide again whether some rows stand, after they have been loaded beside later ids and rulings."""
        before = self._standing_values(rows)
        self.stands[rows] = self.is_current(rows) & ~self.is_excluded(rows)
        return Change(*self._difference(rows, before), NO_ROWS, NO_ROWS)

    def withdraw(self, rows: Ints) -> Change:
        """Make some rows no longer stand, as the first step in removing them."""
        before = self._standing_values(rows)
        self.stands[rows] = False
        return Change(*self._difference(rows, before), NO_ROWS, NO_ROWS)

    def remove(self, rows: Ints, pairs: Ints) -> Ints:
        """Remove all the rows of some pairs, once withdrawn. Return the other rows of their ids, to be rechecked."""
        ids = distinct(self.id.take(rows))
        ids = ids[ids > 0]
        self.values.release(self.value.take(rows))
        self.annotator_retractions.forget(pairs)
        self.keep(np.flatnonzero(~self.among(rows)))
        rivals = self.ids.labels.members(ids)
        rivals = distinct(rivals[is_among(self.id.take(rivals), ids)])
        self.ids.forget_versions(ids)
        self.ids.raise_versions(self.id.take(rivals), self.time.take(rivals), self.order.take(rivals))
        self.is_superseded[rivals[~self.ids.retracted[self.id.take(rivals)]]] = False
        return rivals

    def note_superseded(self) -> None:
        """Record in each row whether its id has superseded it, so that the ids can leave memory."""
        if self.ids.size > 1:
            rows = np.flatnonzero(self.id[: self.size] * ~self.stands[: self.size])
            self.is_superseded[rows[self._are_superseded_by_id(rows)]] = True

    def _are_superseded_by_id(self, rows: Ints) -> Bools:
        return self.ids.are_superseded(self.id[rows], self.time[rows], self.order[rows])

    def is_current(self, rows: Ints) -> Bools:
        """Tell which rows would stand if nobody were excluded."""
        return repeats.are_earliest(self, rows, self.is_unretracted) if self.has_firsts else self.is_unretracted(rows)

    def is_excluded(self, rows: Ints) -> Bools:
        """Tell which rows an exclusion covers."""
        if not self.exclusions.rulings:
            return np.zeros(len(rows), bool)
        return self.exclusions.cover(self.pair.take(rows), self.time.take(rows))

    def is_unretracted(self, rows: Ints) -> Bools:
        """Tell which rows hold a value that has not been retracted or superseded."""
        current: Bools = self.value.take(rows) != NOTHING
        if self.ids.size > 1:
            current &= ~(self.is_superseded.take(rows) | self._are_superseded_by_id(rows))
        if self.graph.has_samples and self.annotator_retractions.size:
            current &= ~self.is_retracted_with_all_samples(rows)
        if self.item_retractions.size:
            items = self.item[rows]
            current &= self._are_after_retraction(rows, items)
            if (parts := self.graph.items.parts) is not None:
                at = np.flatnonzero(parts.is_composite(items))
                for part in parts.of(items[at]):
                    current[at] &= self._are_after_retraction(rows[at], part)
        return current

    def is_retracted_with_all_samples(self, rows: Ints) -> Bools:
        """Tell which rows are no later than a retraction of all their annotator's samples of their item."""
        return self.annotator_retractions.cover(self.item[rows], self.pair[rows], self.time[rows], self.order[rows])

    def unanswered_leases(self, now: int, contexts: Ints | None = None) -> Held:
        """Forget the leases that have ended or been answered, in some contexts or in all. Return the others there."""
        leases, graph = self.leases.expire(now, contexts), self.graph
        holders = np.array([graph.annotators.names.number.get(name, GOLD) for name in leases.holder], np.intp)
        rows = self.of_item.members(distinct(leases.item))
        rows = rows[self.stands[rows]]
        answers = pack(self.item[rows], graph.pairs.annotator[self.pair[rows]])
        return self.leases.forget(leases, (holders != GOLD) & is_among(pack(leases.item, holders), answers))

    def match_search(self, items: Ints, search: str) -> Bools:
        """Tell which items a search finds, by their names or descriptions."""
        found = found_in(self.graph.items.names_at(items), search)
        at = np.flatnonzero(~found & self.descriptions.has(items))
        found[at] = self.descriptions.of(items[at]).match_search(search)
        return found

    def _are_after_retraction(self, rows: Ints, items: Ints) -> Bools:
        """Tell which rows are later than the last retraction of the item given for each."""
        is_after = items >= self.item_retractions.size
        at = np.flatnonzero(~is_after)
        is_after[at] = self.item_retractions.are_older_than(items[at], self.time[rows[at]], self.order[rows[at]])
        return is_after

    def _excluded_pairs_near(self, rows: Ints) -> Ints:
        """Return the excluded pairs on the items of these rows. Their cards still count labels, and hits on gold."""
        if not self.exclusions.rulings:
            return NO_ROWS
        pairs = self.pair[self.of_item.members(distinct(self.item[rows]))]
        excluded: Ints = pairs[self.exclusions.of_pair[pairs]]
        return excluded

    @property
    def nbytes(self) -> int:
        """The memory in use, but for what is attached to the graph."""
        retractions = (self.item_retractions, self.annotator_retractions)
        parts = (self.values, self.ids, *retractions, self.descriptions, self.frozen, self.declarations, self.leases)
        return super().nbytes + sum(part.nbytes for part in (*parts, self.history)) + self.exclusions.ruling_bytes
