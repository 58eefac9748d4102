"""Tell which items rest only on annotators who have shown no skill, and so must not be frozen.

Two who always give one class agree perfectly, and the fit cannot tell them from experts on items that all have that
class. Skill shows in answers that *vary* with those of the others. Where nearly all items have one class there may be
little to vary with, so it is enough that the context's crowd has shown that class to prevail.
"""

import numpy as np

from streamctx.core.columns.arrays import Bools, Ints, get, totals
from streamctx.core.columns.grouping import numbered
from streamctx.inference.hierarchy.bank import HierarchyBank
from streamctx.labeltypes.categorical.card_sums import AnswerSums
from streamctx.labeltypes.categorical.classes import Classes
from streamctx.labeltypes.categorical.constants import SKILL
from streamctx.labeltypes.categorical.report import ClassReport

_ROUNDING = 1e-6  # of sums, for each label


def lack_skill(bank: HierarchyBank[Classes, ClassReport], items: Ints) -> Bools:
    """Tell which item nodes have votes only by annotators who could have shown skill, and have not."""
    bank.refresh_cards()
    lacking = np.zeros(len(items), bool)
    for report, at in bank.reports(bank.graph.items.context.take(items)):
        block, rows = report.block, report.item_rows(items[at])
        batch = block.batch(rows)
        annotators, place = numbered(block.annotators(batch.pair))
        is_vote = block.all_weights(batch) > 0
        votes, credible = batch.labels.sum(np.array([is_vote, is_vote & _are_credible(bank, annotators)[place]], float))
        doubted = np.flatnonzero((votes > 0) & (credible == 0))
        lacking[at[doubted]] = ~_have_prevailing_class(report, rows[doubted])
    return lacking


def _are_credible(bank: HierarchyBank[Classes, ClassReport], annotators: Ints) -> Bools:
    """Tell who is too new to judge, or has answers that are correlated with the others', over all their contexts."""
    nodes, owner = bank.graph.pairs.of_annotator.grouped(annotators)
    of_pairs = np.zeros((len(AnswerSums._fields), len(nodes)))
    for report, at in bank.reports(bank.graph.pairs.context.take(nodes)):
        pairs = report.block.pairs.places.rows(nodes[at])
        of_pairs[:, at[pairs >= 0]] = get(report.card_sums.pairs.answers, pairs[pairs >= 0])
    sums = AnswerSums(*totals(of_pairs, owner, len(annotators)))
    n = np.maximum(sums.labels, 1)
    own, others = sums.own_squares - sums.own**2 / n, sums.others_squares - sums.others**2 / n
    error = np.sqrt(np.maximum(own * others, 0) / n)  # of the covariance, if there were none
    varies_with_others = sums.cross - sums.own * sums.others / n > SKILL.standard_errors * error + _ROUNDING * n
    credible: Bools = (sums.labels.round() <= SKILL.newcomer_labels) | varies_with_others
    return credible


def _have_prevailing_class(report: ClassReport, items: Ints) -> Bools:
    """Tell which item rows have a label that their context's crowd nearly always gives."""
    block, cells = report.block, report.block.model.sizes.cells
    if cells == 1 or not len(items):
        return np.zeros(len(items), bool)
    contexts, place = numbered(block.items.context.take(items))
    pairs = block.pairs_in(contexts)
    given = get(block.pairs.given, pairs)
    given = np.where((given > 0).sum(axis=0) > 1, given, np.minimum(given, SKILL.unvaried_labels))
    votes = totals(given, contexts.searchsorted(block.pairs.context.take(pairs)), len(contexts))
    expected = SKILL.prevailing_share * votes.sum(axis=0)
    prevails = votes - expected > SKILL.sure_errors * np.sqrt(expected * (1 - SKILL.prevailing_share))
    top = report.top(items)
    has_it: Bools = prevails[top % cells, place] & (top < cells)
    return has_it
