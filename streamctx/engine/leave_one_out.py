"""Scoring the models that fit the gold, `paper` and that of real values, on each gold item as if it had none."""

from dataclasses import replace

import numpy as np

from streamctx.arrays import Floats, add, get, put, totals
from streamctx.model.base import Evidence, Truth
from streamctx.model.calibration import TEMPERATURES
from streamctx.model.dense import TIE
from streamctx.state.bank import Bank, Batch


def score(bank: Bank, batch: Batch) -> None:
    """Score the model on gold items, each judged as if its own gold had never been given."""
    model, rows = bank.model, bank.places.items.gold[batch.items]
    gold, evidence = get(bank.gold.value, rows), _without_gold(bank, batch)
    truth = bank.infer(evidence, batch)
    bank.places.items.sensitivity[batch.items] = truth.sensitivity
    bank.gold.score[:, rows] = (
        _credit(bank, truth, gold[0]),
        truth.belief.max(axis=0),
        model.loss(evidence, truth, gold),
    )
    if model.recalibrates and not bank.by_vote:
        tried = (model.truth(evidence, np.full(len(rows), temperature)) for temperature in TEMPERATURES)
        losses = np.array([model.loss(evidence, truth, gold) for truth in tried])
        add(bank.contexts.gold_loss, batch.contexts, losses - get(bank.gold.losses, rows))
        put(bank.gold.losses, rows, losses)


def _credit(bank: Bank, truth: Truth, gold: Floats) -> Floats:
    """Return 1 where the label is the gold and 0 where not. Tied classes of a dense model share the credit."""
    if not bank.dense:
        return np.equal(truth.top, gold).astype(float)
    tied = truth.belief >= truth.belief.max(axis=0) - TIE
    credit: Floats = tied[gold.astype(int), np.arange(len(gold))] / tied.sum(axis=0)
    return credit


def _without_gold(bank: Bank, batch: Batch) -> Evidence:
    """Return the evidence that items would have if they had added their vote to the sums, and not their gold.

    Statistics and balance are exact. Challenge and trust take one step from their corrected sums.
    """
    model, context, evidence = bank.model, bank.context_inputs(batch.contexts), bank.evidence(batch)
    seed, pairs = model.seed(evidence), bank.labels.pair[batch.labels]
    statistics, challenge, trust = bank.pair_inputs(pairs)
    with_gold = model.terms(statistics, challenge, trust)
    own = slice(None), batch.cells % model.sizes.cells, np.arange(len(batch.cells))
    statistics[own] += (get(seed.share, batch.owner) if bank.dense else seed.share) - bank.shares(batch)
    without = model.terms(statistics, challenge, trust)

    rows = get(bank.pairs.trust, bank.places.pairs.slot[pairs])
    trust = bank.trust.rule.step(
        get(bank.trust.prior, rows), get(bank.trust.sums, rows) + without.trust - with_gold.trust
    )
    pair_sums = context.pair_sums + totals(without.challenge - with_gold.challenge, batch.owner, len(batch.items))
    item_sums = context.item_sums + seed.summary - get(bank.items.summary, batch.slots)
    challenge = model.challenge(context.challenge, pair_sums)
    context = replace(context, challenge=challenge, pair_sums=pair_sums, item_sums=item_sums)
    table = model.table(statistics, get(challenge, batch.owner), trust)
    return replace(evidence, table=table[own], balance=model.balance(context))
