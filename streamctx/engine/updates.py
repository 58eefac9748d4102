"""The update of each kind of node in a bank. What to update, and when, is the scheduler's business."""

from dataclasses import replace

import numpy as np

from streamctx.arrays import Floats, Ints, add, get, put
from streamctx.model.base import Evidence, Truth
from streamctx.model.calibration import TEMPERATURES, best_temperature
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
    pinned = places.items.gold[items] > 0
    for batch in bank.batches(items[~pinned]):
        bank.account(batch, bank.model.seed(bank.evidence(batch)))
    bank.contexts.balance[:, slots] = bank.model.balance(bank.context_inputs(slots))
    places.contexts.labels_at_start[contexts] = places.contexts.labels[contexts]
    return items, pairs


def update_items(bank: Bank, batch: Batch, *, vote: bool) -> int:
    """Update items that all have gold, or all lack it. Return how many changed their label."""
    places, evidence = bank.places.items, bank.evidence(batch)
    gold = places.gold.take(batch.items)
    if gold[0]:
        truth = bank.model.pin(evidence, get(bank.gold.value, gold))
    else:
        truth = _infer(bank, evidence, bank.contexts.temperature.take(batch.contexts), vote)
    bank.account(batch, truth)
    put(bank.items.belief, batch.slots, truth.belief)
    former = places.top.take(batch.items)
    places.top[batch.items], places.sensitivity[batch.items] = truth.top, truth.sensitivity
    if gold[0] and evidence.count.any():
        _score(bank, bank.batch(batch.items[evidence.count > 0]), vote)
    return int(np.count_nonzero((former != truth.top) & (former >= 0)))


def _infer(bank: Bank, evidence: Evidence, temperature: Floats, vote: bool) -> Truth:
    return bank.model.vote(evidence) if vote else bank.model.truth(evidence, temperature)


def _score(bank: Bank, batch: Batch, vote: bool) -> None:
    """Score the model on gold items, each judged as if its own gold had never been given."""
    model, rows = bank.model, bank.places.items.gold[batch.items]
    gold, evidence = get(bank.gold.value, rows), _without_gold(bank, batch)
    truth = _infer(bank, evidence, bank.contexts.temperature[batch.contexts], vote)
    bank.places.items.sensitivity[batch.items] = truth.sensitivity
    bank.gold.score[:, rows] = truth.top == gold[0], truth.belief.max(axis=0), model.loss(evidence, truth, gold)
    if model.recalibrates and not vote:
        tried = (model.truth(evidence, np.full(len(rows), temperature)) for temperature in TEMPERATURES)
        losses = np.array([model.loss(evidence, truth, gold) for truth in tried])
        add(bank.contexts.gold_loss, batch.contexts, losses - get(bank.gold.losses, rows))
        put(bank.gold.losses, rows, losses)


def _without_gold(bank: Bank, batch: Batch) -> Evidence:
    """Return the evidence that items would have if they had added their vote to the sums, not their gold."""
    model, context, evidence = bank.model, bank.context_inputs(batch.contexts), bank.evidence(batch)
    seed = model.seed(evidence)
    statistics, challenge, trust = bank.pair_inputs(bank.labels.pair[batch.labels])
    own = slice(None), batch.cells % model.sizes.cells, np.arange(len(batch.cells))
    statistics[own] += (get(seed.share, batch.owner) if bank.dense else seed.share) - bank.shares(batch)
    item_sums = context.item_sums + seed.summary - get(bank.items.summary, batch.slots)
    balance = model.balance(replace(context, item_sums=item_sums))
    return replace(evidence, table=model.expertise(statistics, challenge, trust).table[own], balance=balance)


def update_pairs(bank: Bank, pairs: Ints, threshold: Floats | None) -> tuple[Ints, Floats]:
    """Refresh pairs' terms, and the tables that have drifted past the threshold. Return those pairs and their drift.

    With no threshold every table is replaced, and the caller sees to the items.
    """
    slots, contexts = bank.places.pairs.slot.take(pairs).astype(np.intp), bank.graph.pairs.context.take(pairs)
    new, rows = bank.model.expertise(*bank.pair_inputs(pairs)), bank.cell_rows(slots)
    terms = new.challenge_terms - get(bank.pairs.challenge_terms, slots)
    add(bank.contexts.pair_sums, bank.places.contexts.slot.take(contexts).astype(np.intp), terms)
    trust_rows = get(bank.pairs.trust, slots).ravel().astype(np.intp)
    bank.trust.credit(trust_rows, new.trust_terms - get(bank.pairs.trust_terms, slots))
    put(bank.pairs.challenge_terms, slots, new.challenge_terms)
    put(bank.pairs.trust_terms, slots, new.trust_terms)
    if threshold is None:
        put(bank.cells.table, rows.ravel(), new.table)
        return pairs[:0], np.zeros(0)
    drift = bank.model.table_drift(get(bank.cells.table, rows), new.table)
    largest = drift.max(axis=0)
    moved = np.flatnonzero(largest > threshold)
    rows = get(rows, moved).ravel()
    put(bank.cells.table, rows, get(new.table, moved))
    add(bank.cells.drift, rows, get(drift, moved))
    return pairs[moved], largest[moved]


def update_contexts(bank: Bank, contexts: Ints, threshold: Floats) -> tuple[Floats, Floats]:
    """Step contexts. Return the drift of each one's challenge and balance, or 0 where it is within the threshold."""
    rows, slots, model = bank.contexts, bank.places.contexts.slot[contexts], bank.model
    context = bank.context_inputs(slots)
    challenge = model.challenge(context.challenge, context.pair_sums)
    balance = model.balance(replace(context, challenge=challenge))
    temperature = best_temperature(get(rows.gold_loss, slots)) if bank.gold.size else np.zeros(len(slots))
    for_pairs = model.challenge_drift(context.challenge, challenge)
    for_items = model.balance_drift(get(rows.balance, slots), balance)
    for_items += 2 * np.abs(temperature - rows.temperature[slots])
    moved = for_pairs > threshold
    rows.challenge[:, slots[moved]] = challenge[:, moved]
    shifted = for_items > threshold
    rows.balance[:, slots[shifted]], rows.temperature[slots[shifted]] = balance[:, shifted], temperature[shifted]
    return for_pairs * moved, for_items * shifted
