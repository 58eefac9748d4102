"""Leave-one-out evaluation for a model that fits gold: each gold item is predicted as if it had none."""

from dataclasses import replace

import numpy as np

from streamctx.core.columns.arrays import Floats, Ints, get
from streamctx.inference.hierarchy.block import Batch, Block
from streamctx.inference.hierarchy.model import Evidence, PairInputs


def _without_gold(block: Block, batch: Batch) -> tuple[Evidence, Floats, PairInputs]:
    """Return items' evidence with no gold, the change of their shares, and each label's pair after that change."""
    evidence = replace(block.evidence(batch), has_gold=np.zeros(len(batch.rows), bool))
    share_change = block.model.seed(evidence) - block.shares(batch)
    pairs = block.pair_inputs(batch.pair)
    change = np.zeros_like(pairs.statistics)  # (share, cells, L): each label has a copy of its pair
    change[_own_cell(batch)] = block.by_label(batch, share_change)
    pairs.statistics[...] += evidence.over_own_samples(change)
    return evidence, share_change, pairs


def _own_cell(batch: Batch) -> tuple[slice, Ints, Ints]:
    return slice(None), batch.given, np.arange(len(batch.pair))


def evidence_of_pairs_without_gold(block: Block, batch: Batch) -> Evidence:
    """Return the evidence that items would have if their pairs had not seen their gold. It holds between sweeps too."""
    evidence, _, pairs = _without_gold(block, batch)
    return replace(evidence, table=block.model.update_pairs(pairs).table[_own_cell(batch)])


def evidence_without_gold(block: Block, batch: Batch) -> Evidence:
    """Return the evidence that items would have if they had added their seed to the sums, and not their gold.

    Statistics and balance are exact. Challenge and trust take one step from their corrected sums.
    """
    model, trust = block.model, block.trust
    evidence, share_change, pairs = _without_gold(block, batch)
    with_gold, without = model.update_pairs(block.pair_inputs(batch.pair)), model.update_pairs(pairs)

    contexts = block.context_inputs(batch.context)
    challenge_change = block.portioned(batch, without.challenge_terms - with_gold.challenge_terms)
    pair_sums = contexts.pair_sums + batch.labels.sum(challenge_change)
    item_sums = contexts.item_sums + share_change if model.shares_by_item else contexts.item_sums
    contexts = replace(contexts, pair_sums=pair_sums, item_sums=item_sums)
    contexts = replace(contexts, challenge=model.challenge_target(contexts))

    trust_rows = get(block.pairs.trust, batch.pair)
    trust_change = without.trust_terms - with_gold.trust_terms
    pairs = replace(
        pairs,
        challenge=batch.labels.spread(contexts.challenge),
        trust=trust.rule.target(get(trust.prior, trust_rows), get(trust.sums, trust_rows) + trust_change),
        trust_terms=pairs.trust_terms + trust_change,
    )
    return replace(evidence, table=model.update_pairs(pairs).table[_own_cell(batch)], balance=model.balance(contexts))
