"""Copy a block's rows into the parts of a bundle, and back.

Sums are stored with the contexts and pairs that have them, since those of cold items could not be counted again. So
loading a row changes no sum, but for those of trust, which span partitions and are counted from pairs' terms.
"""

from typing import Any

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Ints, get
from streamctx.inference.hierarchy import cold, membership
from streamctx.inference.hierarchy.block import Block
from streamctx.inference.hierarchy.report import BlockReport
from streamctx.inference.keyed_sums import KeyedSums, Terms
from streamctx.inference.protocols import ItemLabels, NodeKind
from streamctx.store.bundle import Bundle, Part
from streamctx.store.errors import DamagedSnapshotError


def part_name(report: BlockReport[Any], kind: str) -> str:
    """Name the part that has a block's rows of one kind."""
    return f"{report.block.model.name}/{kind}"


def dump(report: BlockReport[Any], kind: NodeKind, nodes: Ints, at: Ints, *, to_evict: bool) -> dict[str, Part]:
    """Return the parts for some nodes, of which those at the places `at` are in the block's contexts."""
    block = report.block
    table = getattr(block, kind)
    rows = table.places.rows(nodes[at])
    at, rows = at[rows >= 0], rows[rows >= 0]
    own = Part(np.bincount(at, minlength=len(nodes)), table.dump(rows))
    parts = {part_name(report, kind): own}
    if kind == "contexts":
        for name, sums in report.cold_sums.items():
            terms = sums.of(rows)
            columns = {"keys": terms.keys, "values": terms.values, "counts": terms.counts}
            parts[part_name(report, name)] = Part(np.bincount(at[terms.context], minlength=len(nodes)), columns)
    elif kind == "pairs":
        trust_rows = get(block.pairs.trust, rows)
        own.columns["trust.value"] = get(block.trust.value, trust_rows)
        own.columns["trust.velocity"] = get(block.trust.velocity, trust_rows)
        own.columns |= cold.left_by_pairs(report, rows) if to_evict else {}
    elif kind == "items":
        batch, count = block.batch(rows), np.zeros(len(nodes), np.intp)
        count[at] = batch.labels.count
        parts[part_name(report, "labels")] = Part(count, block.pool.dump(batch.places))
    return parts


def load(
    report: BlockReport[Any], kind: NodeKind, nodes: Ints, at: Ints, bundle: Bundle, labels: ItemLabels | None
) -> None:
    """Restore the nodes at the places `at` of a bundle, as far as it has rows for them in this block."""
    block, part = report.block, bundle[part_name(report, kind)]
    at = at[part.segments.count.take(at) > 0]
    if not len(at):
        return
    part = part.take(at)
    report.attach_all_tables()
    if kind == "contexts":
        rows = block.contexts.places.rows(nodes[at])
        block.contexts.load(rows, part.columns)
        block.contexts.waiting.mark(rows)
        for name, sums in report.cold_sums.items():
            _load_sums(sums, rows, bundle[part_name(report, name)].take(at))
    elif kind == "pairs":
        _load_pairs(block, nodes[at], part)
    else:
        assert labels is not None
        _load_items(report, labels.take(at), part, bundle[part_name(report, "labels")].take(at))


def _load_sums(sums: KeyedSums, contexts: Ints, part: Part) -> None:
    blank = sums.of(NO_ROWS)
    keys = part.columns.get("keys", np.zeros((len(blank.keys), len(part)), np.int64))
    values = part.columns.get("values", np.zeros((len(blank.values), len(part))))
    sums.add(contexts, Terms(part.segments.owner, keys, values, part.numbers("counts")), 1)


def _load_pairs(block: Block, nodes: Ints, part: Part) -> None:
    """Add pairs, and queue them, since challenge and trust may have moved. Trust that is in memory stays as it is."""
    first_new_trust = block.trust.size
    membership.add_pairs(block, nodes)
    rows = block.pairs.places.rows(nodes)
    block.pairs.load(rows, part.columns)
    trust_rows = get(block.pairs.trust, rows)
    is_new = trust_rows >= first_new_trust
    for name in ("value", "velocity"):
        stored = part.columns.get(f"trust.{name}")
        getattr(block.trust, name)[:, trust_rows[is_new]] = 0 if stored is None else stored[:, is_new]
    block.trust.add_terms(trust_rows, get(block.pairs.trust_terms, rows).astype(float))
    block.pairs.waiting.mark(rows)


def _load_items(report: BlockReport[Any], labels: ItemLabels, of_items: Part, of_labels: Part) -> None:
    block, encoded = report.block, report.encode(labels)
    if not np.array_equal(encoded.labels.count, of_labels.segments.count):
        raise DamagedSnapshotError("stored items have other labels than those that they were fitted to")
    first = block.pool.size
    rows = membership.place_items(block, encoded, membership.Cleared())
    report.placed(rows)
    block.items.load(rows, of_items.columns)
    block.pool.load(slice(first, block.pool.size), of_labels.columns)
    block.common.gold_touched |= bool(encoded.has_gold.any())
