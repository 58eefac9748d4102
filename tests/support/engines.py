"""Feeding an engine, and checking it against a recount or one more sweep."""

import copy
import csv
import itertools
from collections import Counter

import numpy as np

from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.engine import Engine
from streamctx.inference.hierarchy import sweep
from streamctx.ingest.decode import Decoder

ROUNDING = 1e-4  # of sums whose terms are in single precision

_offsets = itertools.count()


def label(item, annotator, answer, context="c", **more):
    return {"context": context, "item": item, "annotator": annotator, "label": answer, **more}


def compare(left, right, annotator, winner, context="c", **more):
    return {"context": context, "left": left, "right": right, "annotator": annotator, "label": winner, **more}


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
    engine.apply(events(messages, engine.settings))
    if converge:
        engine.converge()
    return engine


def fitted(messages=(), partitions=1, **settings):
    return feed(Engine(ModelSettings(**settings), partitions=partitions, clock=lambda: 0.0), messages)


def results(engine):
    return {(p.context, p.item): p for p in engine.posteriors.page(limit=10**9)[0]}


def accuracy(engine, truth):
    return np.mean([p.label == truth[key] for key, p in results(engine).items()])


def read_case(directory):
    with (directory / "labels.csv").open(encoding="utf-8") as labels, (directory / "gold.csv").open() as answers:
        return list(csv.DictReader(labels)), {(r["context"], r["item"]): r["label"] for r in csv.DictReader(answers)}


def reports(engine):
    return [report for bank in engine.fit.banks.values() for report in bank.by_number.values()]


def _living(nodes):
    return np.flatnonzero(nodes.alive[: nodes.size])


def move_of_a_full_sweep(engine):
    """Update every node of a copy once, whatever it thinks is due, and return the largest move of a summary."""
    engine = copy.deepcopy(engine)
    engine.fit.refresh()
    for report in reports(engine):
        sweep.start_pairs(report.block, _living(report.block.pairs))
    for trust in {report.block.trust for report in reports(engine)}:
        used = slice(None), slice(trust.size)
        trust.value[used] = trust.rule.target(trust.prior[used], trust.sums[used])
    largest = 0.0
    for report in reports(engine):
        block, contexts, items = report.block, _living(report.block.contexts), _living(report.block.items)
        block.contexts.challenge[:, contexts] = block.model.challenge_target(block.context_inputs(contexts))
        block.contexts.context_stats[:, contexts] = block.model.context_stats(block.context_inputs(contexts))
        block.contexts.balance[:, contexts] = block.model.balance(block.context_inputs(contexts))
        sweep.start_pairs(block, _living(block.pairs))
        before = report.summary(items).copy()
        if hasattr(report, "members"):
            is_matchup = report.members.is_matchup(items)
            report._pass_on(items[~is_matchup], report._estimates(items[~is_matchup]))
            report._set_levels(contexts)
            report._copy_to_matchups(items[is_matchup])
        sweep.update_items(block, items)
        report.refresh()
        largest = max(largest, report.distance(before, report.summary(items)).max())
    return largest


def assert_sums_equal_a_recount(engine):
    """Recount, label by label, every sum that the engine keeps by adding and subtracting."""
    fit = engine.fit
    fit.refresh_cards()
    labels_in = Counter(context for context, *_ in engine.standing())
    assert fit.contexts.labels[: fit.contexts.size].tolist() == [labels_in[n] for n in fit.graph.contexts.names.names]
    trust_sums = {report.block.trust: np.zeros_like(report.block.trust.sums) for report in reports(engine)}
    for report in reports(engine):
        _assert_sums_of_items(report)
        block = report.block
        pair_sums = np.zeros_like(block.contexts.pair_sums)
        for pair in _living(block.pairs):
            pair_sums[:, block.pairs.context[pair]] += block.pairs.challenge_terms[:, pair]
            trust_sums[block.trust][:, block.pairs.trust[:, pair]] += block.pairs.trust_terms[..., pair]
        np.testing.assert_allclose(block.contexts.pair_sums, pair_sums, atol=ROUNDING)
        if hasattr(report, "members"):
            _assert_sums_of_candidates(report)
            _assert_sums_by_context(block, report._contexts.sums, report._items.in_level)
        if report.calibration:
            _assert_sums_by_context(block, report.calibration._contexts.sums, report.calibration._items.terms)
        if hasattr(report, "_fitted"):
            _assert_sums_by_context(block, report._fitted_sums.value, report._fitted.value)
    for trust, sums in trust_sums.items():
        np.testing.assert_allclose(trust.sums, sums, atol=ROUNDING)


def _assert_sums_of_items(report):
    block, has_grades = report.block, hasattr(report, "card_sums")
    statistics, grades = np.zeros((2, *block.pairs.statistics.shape))
    given, compared = np.zeros((2, *block.pairs.given.shape))
    moments = np.zeros_like(block.pairs.moments)
    on_gold, item_sums = np.zeros_like(block.pairs.on_gold), np.zeros_like(block.contexts.item_sums)
    for item in _living(block.items):
        batch, has_gold = block.batch(np.array([item])), block.items.has_gold[item]
        is_checked = has_gold or block.items.sources[item] > 1
        cells = batch.given, batch.pair
        portion = 1 / np.bincount(batch.pair)[batch.pair]
        every = slice(None)
        np.add.at(statistics, (every, *cells), block.by_label(batch, block.shares(batch)))
        np.add.at(moments, (every, batch.pair), portion * block.pool.moments[:, batch.places])
        np.add.at(given, cells, portion)
        np.add.at(compared, cells, portion * is_checked)
        np.add.at(on_gold, batch.pair, has_gold)
        item_sums[:, block.items.context[item]] += block.items.share[:, item]
        if has_grades:
            np.add.at(grades, (every, *cells), is_checked * block.by_label(batch, report.published_shares(batch)))
    np.testing.assert_allclose(block.pairs.statistics, statistics, atol=ROUNDING)
    np.testing.assert_allclose(block.contexts.item_sums, item_sums, atol=ROUNDING)
    np.testing.assert_allclose(block.pairs.moments, moments, atol=ROUNDING, rtol=ROUNDING)
    np.testing.assert_allclose(block.pairs.given, given, rtol=1e-5)
    np.testing.assert_array_equal(block.pairs.on_gold, on_gold)
    if has_grades:
        np.testing.assert_allclose(report.card_sums.pairs.agreement[0], compared, atol=ROUNDING)
        np.testing.assert_allclose(report.card_sums.pairs.confusion_counts, grades, atol=ROUNDING)


def _assert_sums_by_context(block, sums, terms):
    items, contexts, recounted = _living(block.items), _living(block.contexts), np.zeros_like(sums)
    np.add.at(recounted, (slice(None), block.items.context[items]), terms[:, items])
    np.testing.assert_allclose(sums[:, contexts], recounted[:, contexts], atol=ROUNDING)


def _assert_sums_of_candidates(report):
    items, table = _living(report.block.items), report._items
    matchups, recounted = items[report.members.is_matchup(items)], np.zeros_like(table.sums)
    for side, candidates in enumerate(report.members.candidates_of(matchups)):
        np.add.at(recounted, (slice(None), candidates), table.terms[[side, -2, -1]][:, matchups])
    np.testing.assert_allclose(table.sums[:, items], recounted[:, items], atol=ROUNDING)


def with_a_known_spammer(**settings):
    """Return an engine whose context `known` has shown that `spammer` answers at random, and `careful` does not."""
    rng = np.random.default_rng(0)
    messages = []
    for item, truth in enumerate(rng.integers(2, size=150).tolist()):
        for annotator in ("careful", "second", "third", "fourth"):
            messages.append(label(item, annotator, truth if rng.random() < 0.9 else 1 - truth, "known"))
        messages.append(label(item, "spammer", int(rng.integers(2)), "known"))
    return fitted(messages, contexts={"c": ContextSettings(**settings)})
