"""The update of each kind of node in a bank. What to update, and when, is the scheduler's business."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamctx.arrays import Bools, Floats, Ints, add, get, put
from streamctx.engine.leave_one_out import score
from streamctx.model.base import Evidence, Truth, relative_drift
from streamctx.model.calibration import best_temperature
from streamctx.model.reflexive import accelerate
from streamctx.state.bank import Bank, Batch


def start(bank: Bank, contexts: Ints) -> tuple[Ints, Ints]:
    """Take contexts back to their prior and their items to the vote. Return those items, and the pairs."""
    places, slots = bank.places, bank.places.contexts.slot[contexts]
    pairs, items = bank.withdraw(contexts), bank.graph.items.of_context.members(contexts)
    items = items[places.items.slot[items] > 0]
    if bank.model.form == "real":
        batch = bank.batch(items)
        which = contexts.searchsorted(bank.graph.items.context[items])[batch.owner]
        bank.contexts.frame[:, slots] = bank.model.frame(bank.evidence(batch).value, batch.owner, which, len(contexts))
    bank.contexts.challenge[:, slots] = bank.model.first_challenge(get(bank.contexts.frame, slots))
    for batch in bank.batches(items[~pinned_in_fit(bank, items)]):
        bank.account(batch, bank.model.seed(bank.evidence(batch)))
    inputs = bank.context_inputs(slots)
    bank.contexts.census[:, slots] = bank.model.census(inputs)
    bank.contexts.balance[:, slots] = bank.model.balance(inputs)
    bank.contexts.calibration[:, slots] = bank.model.calibration(inputs)
    places.contexts.labels_at_start[contexts] = places.contexts.labels[contexts]
    return items, pairs


def pinned_in_fit(bank: Bank, items: Ints) -> Bools:
    """Tell which items the fit takes from their gold. Under a gold layer, those are only the ones with no labels."""
    pinned: Bools = bank.places.items.gold.take(items) > 0
    return pinned & (bank.places.items.labels.take(items) == 0) if bank.model.has_gold_layer else pinned


def batches_to_update(bank: Bank, items: Ints) -> Iterator[Batch]:
    """Gather items into batches for `update_items`."""
    gold, pinned = bank.places.items.gold.take(items) > 0, pinned_in_fit(bank, items)
    for alike in (~gold, gold & ~pinned, pinned):
        yield from bank.batches(items[alike])


def update_items(bank: Bank, batch: Batch) -> int:
    """Update items that are alike in having gold, and in being pinned by it. Return how many changed their label."""
    places, evidence = bank.places.items, bank.evidence(batch)
    truth = _truth(bank, batch, evidence)
    bank.account(batch, truth)
    put(bank.items.belief, batch.slots, truth.belief)
    put(bank.items.residual, batch.slots, np.zeros((len(bank.items.residual), len(batch.items)), np.float32))
    former = places.top.take(batch.items)
    places.top[batch.items], places.sensitivity[batch.items] = truth.top, truth.sensitivity
    places.regrade[batch.items] = True
    if places.gold[batch.items[0]] and evidence.count.any() and not bank.model.has_gold_layer:
        score(bank, bank.batch(batch.items[evidence.count > 0]))
    return int(np.count_nonzero((former != truth.top) & (former >= 0)))


def _truth(bank: Bank, batch: Batch, evidence: Evidence) -> Truth:
    gold_rows = bank.places.items.gold.take(batch.items)
    if not gold_rows[0]:
        truth = bank.infer(evidence, batch)
        if not bank.has_lessons:
            return truth
        return bank.model.correct(evidence, truth, get(bank.pairs.lesson, batch.cells // bank.model.sizes.cells))
    pinned = bank.model.pin(evidence, get(bank.gold.value, gold_rows))
    if pinned_in_fit(bank, batch.items[:1]).all():
        return pinned
    return replace(bank.infer(evidence, batch), belief=pinned.belief, top=pinned.top)


def update_terms(bank: Bank, pairs: Ints) -> None:
    """Refresh what pairs add to the sums of their contexts and annotators."""
    slots, contexts = bank.places.pairs.slot.take(pairs).astype(np.intp), bank.graph.pairs.context.take(pairs)
    terms = bank.model.terms(*bank.pair_inputs(pairs))
    change = terms.challenge - get(bank.pairs.challenge_terms, slots)
    add(bank.contexts.pair_sums, bank.places.contexts.slot.take(contexts).astype(np.intp), change)
    trust_rows = get(bank.pairs.trust, slots).ravel().astype(np.intp)
    bank.trust.credit(trust_rows, terms.trust - get(bank.pairs.trust_terms, slots))
    put(bank.pairs.challenge_terms, slots, terms.challenge)
    put(bank.pairs.trust_terms, slots, terms.trust)


def update_challenges(bank: Bank, contexts: Ints, threshold: Floats) -> Floats:
    """Step the challenges that have drifted past the threshold. Return their drift, and 0 for the rest."""
    rows, slots = bank.contexts, bank.places.contexts.slot[contexts]
    current = get(rows.challenge, slots)
    new = bank.model.challenge(current, get(rows.pair_sums, slots))
    drift = bank.model.challenge_drift(current, new)
    moved = drift > threshold
    if bank.trust.rule.reflexive:
        new, velocity = accelerate(current, new, get(rows.velocity, slots))
        put(rows.velocity, slots, velocity * moved)
    rows.challenge[:, slots[moved]] = new[:, moved]
    return np.maximum(drift * moved, _update_census(bank, slots, threshold))


def _update_census(bank: Bank, slots: Ints, threshold: Floats) -> Floats:
    """Tell pairs of the counts that have drifted past the threshold. Return their drift, and 0 for the rest."""
    if not bank.model.sizes.census:
        return np.zeros(len(slots))
    census = bank.model.census(bank.context_inputs(slots))
    drift = relative_drift(get(bank.contexts.census, slots), census)
    moved = drift > threshold
    bank.contexts.census[:, slots[moved]] = census[:, moved]
    return drift * moved


def set_tables(bank: Bank, pairs: Ints) -> None:
    """Replace pairs' tables without telling their items, which the caller is about to update."""
    put(
        bank.cells.table,
        bank.cell_rows(bank.places.pairs.slot[pairs]).ravel(),
        bank.model.table(*bank.pair_inputs(pairs)),
    )


class Tables:
    """Pairs' tables as they would now be, beside those that their items last heard of."""

    def __init__(self, bank: Bank, pairs: Ints) -> None:
        self._bank, self._pairs, self._rows = bank, pairs, bank.cell_rows(bank.places.pairs.slot.take(pairs))
        self._new = bank.model.table(*bank.pair_inputs(pairs))
        self._change = bank.model.table_change(get(bank.cells.table, self._rows), self._new)
        self.drift: Floats = bank.model.magnitude(self._change).max(axis=0)

    def propagate(self, at: Ints) -> Ints:
        """Put some of the tables in place and add their change to their items' residuals. Return those items."""
        bank, pairs = self._bank, self._pairs[at]
        put(bank.cells.table, get(self._rows, at).ravel(), get(self._new, at))
        labels, owner = bank.labels.of_pair.grouped(pairs)
        cells = bank.places.labels.cell.take(labels)
        if not cells.all():
            labels, owner, cells = labels[cells > 0], owner[cells > 0], cells[cells > 0]
        items, place = bank.labels.item.take(labels), at.take(owner)
        place += (cells - self._rows[0].take(place)) * len(self._pairs)
        change = get(self._change.reshape(len(self._change), -1).astype(np.float32), place)
        add(bank.items.residual, bank.places.items.slot.take(items).astype(np.intp), change)
        return items


class Balances:
    """What contexts' items would now read, beside what they last heard of."""

    def __init__(self, bank: Bank, contexts: Ints, band: float) -> None:
        """Work it out. Calibration and temperature stay put while they are within `band` of their estimates."""
        self._bank, self._contexts, self._slots = bank, contexts, bank.places.contexts.slot[contexts]
        rows, model, inputs = bank.contexts, bank.model, bank.context_inputs(self._slots)
        self._new, self._calibration = model.balance(inputs), model.calibration(inputs)
        self._temperature: Floats = np.zeros(len(contexts))
        if model.recalibrates and bank.gold.size:
            self._temperature = best_temperature(get(rows.gold_loss, self._slots))
        self._change = model.balance_change(get(rows.balance, self._slots), self._new)
        shift = np.abs(self._calibration - get(rows.calibration, self._slots)).max(axis=0, initial=0)
        shift = np.maximum(shift, np.abs(self._temperature - rows.temperature[self._slots]))
        self._recalibrated = shift > band
        self.drift: Floats = model.magnitude(self._change) + shift * self._recalibrated

    def propagate(self, at: Ints) -> tuple[Ints, Ints]:
        """Put some of the balances in place. Return the items whose residuals grew, and those recalibrated."""
        bank, rows, anew = self._bank, self._bank.contexts, at[self._recalibrated[at]]
        rows.balance[:, self._slots[at]] = self._new[:, at]
        rows.calibration[:, self._slots[anew]] = self._calibration[:, anew]
        rows.temperature[self._slots[anew]] = self._temperature[anew]
        items, owner = bank.graph.items.of_context.grouped(self._contexts[at])
        add(bank.items.residual, bank.places.items.slot.take(items).astype(np.intp), get(self._change[:, at], owner))
        return items, items[self._recalibrated[at][owner]]
