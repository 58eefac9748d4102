"""Dumping and loading a block's parameters. Sums are never stored, so they cannot disagree with what they sum."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamctx.core.columns.arrays import Array, Ints, add, get, put
from streamctx.core.columns.segments import Segments
from streamctx.inference.hierarchy.block import Block, add_by_context, by_cell
from streamctx.inference.hierarchy.report import BlockReport
from streamctx.inference.hierarchy.tables import Nodes
from streamctx.inference.protocols import Parameters

_TRUST_COLUMNS = ("value", "velocity")


def dump(report: BlockReport[Any], contexts: Ints) -> dict[str, Parameters]:
    """Return the parameters of some context rows."""
    block = report.block
    rows = {"contexts": contexts, "pairs": block.pairs_in(contexts), "items": block.items_in(contexts)}
    dumped = {}
    for kind, (table, columns) in _columns(report).items():
        taken = {name: get(values, rows[kind]) for name, values in columns.items()}
        dumped[kind] = Parameters(kind, table.node[rows[kind]], taken)

    trust_rows = get(block.pairs.trust, rows["pairs"])
    trust = {name: get(values, trust_rows) for name, values in block.trust.columns_named(*_TRUST_COLUMNS).items()}
    dumped["trust"] = Parameters("pairs", dumped["pairs"].nodes, trust)
    if of_labels := _label_columns(report):
        batch = block.batch(rows["items"])
        item_of_label = batch.labels.spread(dumped["items"].nodes)
        columns = {name: get(values, batch.places).copy() for name, values in of_labels.items()}
        dumped["labels"] = Parameters("items", item_of_label, columns)
    return dumped


def load(report: BlockReport[Any], dumped: Mapping[str, Parameters]) -> None:
    """Restore what `dump` returned, and queue the contexts and pairs, since trust may have moved meanwhile."""
    block, rows = report.block, {}
    pairs = block.pairs.places.rows(dumped["pairs"].nodes)
    trust_rows = get(block.pairs.trust, pairs)
    block.trust.add_terms(trust_rows, -get(block.pairs.trust_terms, pairs).astype(float))
    for kind, (table, columns) in _columns(report).items():
        rows[kind] = table.places.rows(dumped[kind].nodes)
        for name, values in columns.items():
            stored = dumped[kind].columns[name]
            if stored.any() or get(values, rows[kind]).any():  # a column that is never written takes no memory
                put(values, rows[kind], stored)
    for name in _TRUST_COLUMNS:
        getattr(block.trust, name)[:, trust_rows] = dumped["trust"].columns[name]
    if of_labels := _label_columns(report):
        _, items = Segments.of_runs(dumped["labels"].nodes)
        places = block.batch(report.item_rows(items)).places
        for name, values in of_labels.items():
            put(values, places, dumped["labels"].columns[name])

    block.trust.add_terms(trust_rows, get(block.pairs.trust_terms, pairs).astype(float))
    _recount(block, rows["contexts"], pairs, rows["items"])
    report.recount(rows["contexts"], rows["items"])
    block.contexts.waiting.mark(rows["contexts"])
    block.pairs.waiting.mark(pairs)
    block.common.updated.items.mark(dumped["items"].nodes)


def _columns(report: BlockReport[Any]) -> dict[str, tuple[Nodes, dict[str, Array]]]:
    tables = {kind: getattr(report.block, kind) for kind in ("contexts", "pairs", "items")}
    return {kind: (table, table.parameters() | report.parameters()[kind]) for kind, table in tables.items()}


def _label_columns(report: BlockReport[Any]) -> dict[str, Array]:
    """Return the columns of labels to store: none, if labels have neither shares nor moments of their own."""
    pool = report.block.pool
    moments = {"moments": pool.moments} if len(pool.moments) else {}
    return {"share": pool.share} | moments | report.parameters()["labels"] if len(pool.share) or moments else {}


def _recount(block: Block, contexts: Ints, pairs: Ints, items: Ints) -> None:
    """Recompute the sums of some contexts and of their pairs, from the stored shares and terms."""
    block.contexts.pair_sums[:, contexts] = 0
    block.contexts.item_sums[:, contexts] = 0
    block.pairs.statistics[..., pairs] = 0
    block.pairs.moments[:, pairs] = 0
    for piece in block.pair_pieces(pairs):
        terms = get(block.pairs.challenge_terms, piece).astype(float)
        add_by_context(block.contexts.pair_sums, block.pairs.context[piece], terms)
    for batch in block.batches(items):
        shares = block.shares(batch).astype(np.float64)
        add(by_cell(block.pairs.statistics), batch.cell, block.by_label(batch, shares))
        add(block.pairs.moments, batch.pair, block.portioned(batch, get(block.pool.moments, batch.places)))
        if block.model.shares_by_item:
            add_by_context(block.contexts.item_sums, batch.context, shares)
