"""A tally is a column of sums that add up over an annotator's pairs, and so over instances. Cards follow from it."""

from collections.abc import Iterator

import numpy as np

from streamctx.arrays import Floats, Ints, get, pack, unpack
from streamctx.model.dense import DenseModel
from streamctx.model.sparse import Sparse
from streamctx.state.answers import IGNORED, SKIP
from streamctx.state.bank import Bank, pieces
from streamctx.state.fit import Fit
from streamctx.state.graph import GOLD

TALLY = 14
(
    LABELS,
    SKIPS,
    GRADED,  # categorical labels that count
    RIGHT,  # those, times their pair's accuracy
    COMPARED,  # those on items that have another source, or gold
    LEAD,  # by how much they beat chance in agreeing with it
    USUAL_LEAD,  # the lead that is usual in their contexts
    LEAD_VARIANCE,
    CONFIRMED,  # the published probabilities of the compared labels
    ON_GOLD,  # labels on gold items
    GOLD_GRADED,  # the categorical ones
    GOLD_RIGHT,
    GOLD_CHANCE,  # how many would be right if shuffled
    DUPLICATE,  # above 0 if the annotator has a near-copy
) = range(TALLY)

_LONG_RUN = 10  # labels, all of one class, that are not taken for the opposite of the truth


def checked_tallies(fit: Fit, pairs: Ints) -> Floats:
    """Return those rows of the pairs' tallies that are quick to read: how their labels fared when checked."""
    fit.grade()
    tally = np.zeros((TALLY, len(pairs)))
    for bank, at in _by_bank(fit, pairs):
        cells = _cells(bank, pairs[at])
        given, right, true = get(bank.cells.on_gold, cells)
        tally[ON_GOLD, at] = given.sum(axis=0)
        if bank.model.form == "real":
            continue
        shares = true / np.maximum(true.sum(axis=0), 1) if bank.dense else _one_in_all_classes(bank, pairs[at])
        tally[GOLD_GRADED : GOLD_CHANCE + 1, at] = np.array([given, right, given * shares]).sum(axis=1)
        tally[COMPARED, at] = get(bank.cells.agreement[0], cells).sum(axis=0)
        if bank.model.sizes.grade:
            grades = get(bank.cells.grades, cells)
            tally[CONFIRMED, at] = np.einsum("mmn->n", grades) if bank.dense else grades[0, 0]
    return tally


def pair_tallies(fit: Fit, pairs: Ints) -> Floats:
    """Return the pairs' tallies, but for `DUPLICATE`."""
    tally = checked_tallies(fit, pairs)
    tally[SKIPS], _, tally[LABELS] = fit.labels.pairs.counts[:, pairs]
    for bank, at in _by_bank(fit, pairs):
        if bank.model.form == "real":
            continue
        beta, _ = accuracy(bank, pairs[at])
        mean = beta[0] / beta.sum(axis=0)
        tally[GRADED, at], tally[RIGHT, at] = tally[LABELS, at], tally[LABELS, at] * mean
        tally[LEAD : LEAD_VARIANCE + 1, at] = _leads(bank, pairs[at])
        if not bank.model.sizes.grade:
            tally[CONFIRMED, at] = tally[COMPARED, at] * mean
    if len(excluded := np.flatnonzero(fit.labels.pairs.excluded[pairs])):
        tally[:, excluded] = _excluded_tallies(fit, pairs[excluded])
    return tally


def _by_bank(fit: Fit, pairs: Ints) -> Iterator[tuple[Bank, Ints]]:
    """Yield the places of the pairs that have parameters, a piece of one bank at a time."""
    fitted = np.flatnonzero(fit.places.pairs.slot[pairs])
    for bank, places in fit.by_bank(fitted, fit.graph.pairs.context[pairs[fitted]]):
        for at in pieces(places, bank.model.sizes.cells**2):
            yield bank, at


def class_balance(bank: Bank, contexts: Ints) -> Floats:
    """Return the share of each class in dense contexts."""
    assert isinstance(bank.model, DenseModel)
    counts = 1 + bank.model.class_counts(get(bank.contexts.item_sums, bank.places.contexts.slot[contexts]))
    balance: Floats = counts / counts.sum(axis=0)
    return balance


def accuracy(bank: Bank, pairs: Ints) -> tuple[Floats, Floats]:
    """Return Beta parameters of categorical pairs' accuracy: overall (2, n), and by true class (2, classes, n)."""
    model, inputs = bank.model, bank.graded_inputs(pairs)
    if isinstance(model, Sparse):
        return model.accuracy(*inputs), np.zeros((2, 0, len(pairs)))
    assert isinstance(model, DenseModel)
    confusion, balance = model.confusion(*inputs), class_balance(bank, bank.graph.pairs.context[pairs])
    right, weight = np.einsum("mmn->mn", confusion), confusion.sum(axis=1)
    share = right / weight
    mean, variance = (balance * share).sum(axis=0), (balance**2 * share * (1 - share) / (weight + 1)).sum(axis=0)
    return np.array([mean, 1 - mean]) * (mean * (1 - mean) / variance - 1), np.array([right, weight - right])


def _cells(bank: Bank, pairs: Ints) -> Ints:
    return bank.cell_rows(bank.places.pairs.slot[pairs])


def _one_in_all_classes(bank: Bank, pairs: Ints) -> Floats:
    chance: Floats = 1 / bank.places.contexts.classes[None, bank.graph.pairs.context[pairs]]
    return chance


def _leads(bank: Bank, pairs: Ints) -> Floats:
    """Return the rows from `LEAD` to `LEAD_VARIANCE` of categorical pairs."""
    count, agreed, squares = get(bank.cells.agreement, _cells(bank, pairs))
    all_count, all_agreed = get(bank.contexts.agreement, bank.places.contexts.slot[bank.graph.pairs.context[pairs]])
    if bank.dense:
        chance, usual_chance = _shares(all_count - count), _shares(all_count)
    else:
        chance = usual_chance = _one_in_all_classes(bank, pairs)
    usual = np.maximum((all_agreed - all_count * usual_chance).sum(axis=0) / np.maximum(all_count.sum(axis=0), 1), 0)
    compared, lead = count.sum(axis=0), (agreed - count * chance).sum(axis=0)
    if bank.dense:
        one_class = (count.max(axis=0) == compared) & (compared >= _LONG_RUN)
        lead[one_class] = np.maximum(lead[one_class], 0)
    variance = (squares - 2 * chance * agreed + count * chance**2).sum(axis=0)
    return np.array([lead, compared * usual, variance])


def _shares(counts: Floats) -> Floats:
    """Return each class's share of some counts. With none, the classes are alike."""
    counts = counts + 1e-6
    shares: Floats = counts / counts.sum(axis=0)
    return shares


def _excluded_tallies(fit: Fit, pairs: Ints) -> Floats:
    """Count the labels of excluded pairs, which the fit does not hold, and how they compare with gold."""
    labels, answers = fit.labels, fit.labels.answers
    rows, owner = labels.of_pair.grouped(pairs)
    term = answers.term[labels.answer[rows]] * labels.current(rows)
    tally, readable = np.zeros((TALLY, len(pairs))), term > IGNORED
    on_gold = readable & (fit.places.items.gold[labels.item[rows]] > 0)
    for row, counted in ((SKIPS, term == SKIP), (LABELS, readable), (ON_GOLD, on_gold)):
        tally[row] = np.bincount(owner[counted], minlength=len(pairs))
    categorical = np.array([not fit.graph.settings[context].real for context in fit.graph.pairs.context[pairs]])
    graded = on_gold & categorical[owner]
    beside = labels.of_item.members(labels.item[rows[graded]])
    gold_rows = beside[fit.graph.pairs.name[labels.pair[beside]] == GOLD]
    couples, couple = np.unique(pack(term[graded], answers.term[labels.standing[gold_rows]]), return_inverse=True)
    same = [answers.class_key(said) == answers.class_key(gold) for said, gold in zip(*unpack(couples), strict=True)]
    tally[GOLD_GRADED] = np.bincount(owner[graded], minlength=len(pairs))
    tally[GOLD_RIGHT] = np.bincount(owner[graded], np.array(same, bool)[couple], len(pairs))
    tally[GOLD_CHANCE] = tally[GOLD_RIGHT]  # so that these labels clear nobody
    return tally
