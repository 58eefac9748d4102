"""Feeding an engine, and checking it against a recount or one more sweep."""

import copy
import csv
import itertools

import numpy as np

from streamctx.config.model import ModelSettings
from streamctx.engine import Engine, updates
from streamctx.engine.scheduler import CALIBRATION_BAND
from streamctx.ingest.decode import Decoder

_offsets = itertools.count()


def label(item, annotator, answer, context="c", **more):
    return {"context": context, "item": item, "annotator": annotator, "label": answer, **more}


def gold(item, answer, context="c", **more):
    return {"op": "gold", "context": context, "item": item, "label": answer, **more}


def events(messages, settings=None):
    """Decode messages; untimed ones count as later than all before them."""
    decoder = Decoder(settings or ModelSettings())
    messages = list(messages)
    for start in range(0, len(messages), 10_000):
        decoder.add_messages(messages[start : start + 10_000], source="test", received=10**15, offset=next(_offsets))
    batch, rejections = decoder.take()
    assert not rejections
    return batch


def feed(engine, messages, converge=True):
    engine.apply(events(messages, engine.fit.settings))
    if converge:
        engine.converge()
    return engine


def fitted(messages=(), partitions=1, **settings):
    return feed(Engine(ModelSettings(**settings), partitions=partitions, clock=lambda: 0.0), messages)


def results(engine):
    return {(p.context, p.item): p for p in engine.posteriors(limit=10**9)[0]}


def accuracy(engine, truth):
    return np.mean([p.label == truth[key] for key, p in results(engine).items()])


def read_case(directory):
    with (directory / "labels.csv").open(encoding="utf-8") as labels, (directory / "gold.csv").open() as answers:
        return list(csv.DictReader(labels)), {(r["context"], r["item"]): r["label"] for r in csv.DictReader(answers)}


def move_of_a_full_sweep(engine):
    """Update every node of a copy once, whatever the scheduler thinks, and return the largest move of a belief."""
    engine = copy.deepcopy(engine)
    fit, graph, largest = engine.fit, engine.fit.graph, 0.0
    pairs = list(fit.pairs_by_bank(np.arange(graph.pairs.size)))
    for bank, some in pairs:
        updates.update_terms(bank, some)
    engine.scheduler.recall_trust()
    contexts = np.arange(len(graph.contexts))
    for bank, some in fit.by_bank(contexts, contexts):
        slots, rows = fit.places.contexts.slot[some], bank.contexts
        rows.challenge[:, slots] = bank.model.challenge(rows.challenge[:, slots], rows.pair_sums[:, slots])
        rows.census[:, slots] = bank.model.census(bank.context_inputs(slots))
        updates.Balances(bank, some, CALIBRATION_BAND * fit.settings.tolerance).propagate(np.arange(len(some)))
    for bank, some in pairs:
        updates.set_tables(bank, some)
    for bank, items in fit.items_by_bank(np.arange(graph.items.size)):
        batch = bank.batch(items[fit.places.items.gold[items] == 0])
        before = bank.items.belief[:, batch.slots]
        updates.update_items(bank, batch)
        largest = max(largest, bank.model.distance(before, bank.items.belief[:, batch.slots]).max())
    return largest


def assert_sums_equal_a_recount(engine):
    """Recount, label by label, every sum that the engine keeps by adding and subtracting."""
    fit, graph, places = engine.fit, engine.fit.graph, engine.fit.places
    fit.grade()
    trust_sums = {name: np.zeros_like(trust.sums) for name, trust in fit.trust.items()}
    labels_in = np.zeros(len(graph.contexts))
    for bank in fit.banks:
        statistics, compared = np.zeros_like(bank.cells.statistics), np.zeros(bank.cells.agreement.shape[1])
        item_sums, pair_sums = np.zeros_like(bank.contexts.item_sums), np.zeros_like(bank.contexts.pair_sums)
        gold_loss, on_gold = np.zeros_like(bank.contexts.gold_loss), np.zeros_like(bank.cells.on_gold[0])
        counts, grades = np.zeros_like(bank.contexts.counts), np.zeros_like(bank.cells.grades)
        for item in range(graph.items.size):
            context, slot = graph.items.context[item], places.items.slot[item]
            if fit.bank_of(context) is not bank or not slot:
                continue
            said = engine.labels_of(*(names[0] for names in graph.item_keys(np.array([item]))))
            assert places.items.labels[item] == len(said)
            labels_in[context] += len(said)
            item_sums[:, places.contexts.slot[context]] += bank.items.summary[:, slot]
            if len(counts) and said:
                counts[:, places.contexts.slot[context]] += [*bank.items.votes[:, slot], 1]
            if places.items.gold[item]:
                gold_loss[:, places.contexts.slot[context]] += bank.gold.losses[:, places.items.gold[item]]
            for row in fit.labels.of_item.members(np.array([item])):
                annotator = graph.annotators.names[graph.pairs.name[fit.labels.pair[row]]]
                if annotator not in said:
                    continue
                cell = places.pairs.slot[fit.labels.pair[row]] * bank.model.sizes.cells
                if bank.dense:
                    cell += fit.labels.answers.layout(context).names.index(said[annotator])
                statistics[:, cell] += (
                    bank.items.share[:, slot] if bank.dense else bank.label_rows.share[:, places.labels.slot[row]]
                )
                on_gold[cell] += places.items.gold[item] > 0
                grades[:, cell] += (
                    bank.items.grade[:, slot] if bank.dense else bank.label_rows.grade[:, places.labels.slot[row]]
                )
                compared[cell] += bank.model.form != "real" and (len(said) > 1 or places.items.gold[item] > 0)
        for pair in range(graph.pairs.size):
            context, slot = graph.pairs.context[pair], places.pairs.slot[pair]
            if fit.bank_of(context) is bank and slot:
                pair_sums[:, places.contexts.slot[context]] += bank.pairs.challenge_terms[:, slot]
                trust_sums[bank.trust.rule.name][:, bank.pairs.trust[:, slot]] += bank.pairs.trust_terms[..., slot]
        np.testing.assert_allclose(bank.cells.statistics, statistics, atol=1e-7)
        np.testing.assert_allclose(bank.cells.agreement[0], compared, atol=1e-7)
        np.testing.assert_allclose(bank.contexts.item_sums, item_sums, atol=1e-7)
        np.testing.assert_allclose(bank.contexts.pair_sums, pair_sums, atol=1e-6)
        np.testing.assert_allclose(bank.contexts.gold_loss, gold_loss, atol=1e-7)
        np.testing.assert_allclose(bank.contexts.counts, counts, atol=1e-7)
        np.testing.assert_allclose(bank.cells.grades, grades, atol=1e-7)
        np.testing.assert_array_equal(bank.cells.on_gold[0], on_gold)
    for name, sums in trust_sums.items():
        np.testing.assert_allclose(fit.trust[name].sums, sums, atol=1e-7)
    assert places.contexts.labels[: len(labels_in)].tolist() == labels_in.tolist()
