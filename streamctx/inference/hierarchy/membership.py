"""Adding and removing a block's labels, items and pairs, while keeping its sums exact."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Array, Bools, Floats, Ints, add, get, pack, ranges
from streamctx.core.columns.grouping import distinct, is_among
from streamctx.core.columns.lists import Lists
from streamctx.core.columns.segments import Segments
from streamctx.inference.hierarchy.block import Batch, Block
from streamctx.inference.protocols import ItemLabels


@dataclass(frozen=True)
class Encoded:
    """`n` items and their `L` labels, as arrays for a model. Items and pairs are nodes."""

    items: Ints  # (n,)
    labels: Segments
    pair: Ints  # (L,)
    given: Ints  # (L,)
    value: Array  # (value, L)
    weight: Floats | None  # (L,)
    has_gold: Bools  # (n,)
    gold: Array  # (value or 1, items that have it)
    reals: Floats | None = None  # (reals, L)

    @classmethod
    def in_one_cell(cls, labels: ItemLabels, value: Array, gold: Array, reals: Floats | None = None) -> "Encoded":
        """Return labels for a model with a single cell, given the arrays that stand for their readings."""
        given = np.zeros(len(labels.pair), np.intp)
        return cls(labels.items, labels.labels, labels.pair, given, value, labels.weight, labels.has_gold, gold, reals)


class Cleared(NamedTuple):
    """The labels that `clear_items` removed."""

    links: Ints = NO_ROWS  # (L,)
    pairs: Ints = NO_ROWS  # (L,) rows


def clear_items(block: Block, rows: Ints) -> Cleared:
    """Take items' labels and gold out of all sums. They keep their rows."""
    links, pairs = [NO_ROWS], [NO_ROWS]
    for batch in block.batches(rows):
        block.set_shares(batch, np.zeros_like(block.shares(batch)))
        _count(block, batch, -1)
        links.append(block.link(batch.labels.spread(batch.rows), batch.given))
        pairs.append(batch.pair)
        block.pool.holes += len(batch.pair)
        block.lost_links += len(batch.pair)
    block.items.count[rows] = 0
    block.items.sources[rows] = 0
    block.items.has_gold[rows] = False
    return Cleared(np.concatenate(links), np.concatenate(pairs))


def fill_items(block: Block, encoded: Encoded, cleared: Cleared) -> tuple[Ints, Ints]:
    """Add labels and gold to items that are new or cleared. Return the items' rows, and the new pairs' rows."""
    new_pairs = add_pairs(block, distinct(encoded.pair))
    rows = place_items(block, encoded, cleared)
    for batch in block.batches(rows):
        _count(block, batch, 1)
    return rows, new_pairs


def place_items(block: Block, encoded: Encoded, cleared: Cleared) -> Ints:
    """Put the labels and gold of items in the tables, without counting them in any sum. Return the items' rows."""
    rows = _item_rows(block, encoded.items)
    pair = block.pairs.places.rows(encoded.pair)
    pool, items, labels = block.pool, block.items, encoded.labels

    places = slice(pool.size, pool.size + len(pair))
    pool.ensure_size(places.stop)
    pool.pair[places] = pair
    pool.given[places] = encoded.given
    pool.value[:, places] = encoded.value
    if encoded.reals is not None:
        pool.reals[:, places] = encoded.reals
    portion = None
    if encoded.weight is not None and block.graph.has_samples:
        portion = block.graph.portions(encoded.pair, labels.owner, encoded.weight != 1)
    pool.set_weights(places, encoded.weight, portion)
    items.start[rows] = places.start + labels.start
    items.count[rows] = labels.count
    items.sources[rows] = labels.count if encoded.weight is None else labels.sum(encoded.weight).round()
    items.has_gold[rows[encoded.has_gold]] = True
    items.gold[:, rows[encoded.has_gold]] = encoded.gold

    _link(block, block.link(labels.spread(rows), encoded.given), pair, cleared)
    return rows


def unplace_items(block: Block, rows: Ints) -> None:
    """Remove items and their labels, and leave every sum as it is. The block must then be compacted."""
    block.pool.holes += int(block.items.count[rows].sum())
    block.items.count[rows] = 0
    block.items.remove(rows)


def remove_idle_pairs(block: Block, pairs: Ints) -> None:
    """Remove those of some pairs that have no labels, and take their terms out of the sums at once."""
    pairs = distinct(pairs)
    remove_pairs(block, pairs[~get(block.pairs.given, pairs).any(axis=0)])


def remove_pairs(block: Block, pairs: Ints) -> None:
    """Remove pairs that have no labels in memory, and take their terms out of the sums."""
    if len(pairs):
        for sums in (block.pairs.statistics, block.pairs.moments, block.pairs.given, block.pairs.cold_labels):
            sums[..., pairs] = 0  # what is left is rounding error, or of cold items
        block.clear_terms(pairs)
        block.pairs.remove(pairs)


def _count(block: Block, batch: Batch, sign: int) -> None:
    contexts, has_gold = block.contexts, get(block.items.has_gold, batch.items)
    each = block.portioned(batch, np.full(len(batch.pair), float(sign)))
    add(block.pairs.given.reshape(-1), batch.cell, each)
    add(contexts.given.reshape(-1), batch.given * contexts.capacity + batch.labels.spread(batch.context), each)
    add(contexts.items, batch.context, sign * (batch.labels.count > 0))
    if has_gold.any():
        add(contexts.gold_items, batch.context, sign * has_gold)
        add(block.pairs.on_gold, batch.pair, sign * batch.labels.spread(has_gold))
        block.common.gold_touched = True


def _item_rows(block: Block, nodes: Ints) -> Ints:
    """Return the items' rows, adding the new ones."""
    rows = block.items.places.rows(nodes)
    is_new = rows < 0
    new = rows[is_new] = block.items.add(nodes[is_new])
    block.items.context[new] = block.contexts.places.rows(block.graph.items.context.take(nodes[is_new]))
    return rows


def add_pairs(block: Block, nodes: Ints) -> Ints:
    """Add rows for the pair nodes that have none, and return the new rows."""
    nodes = nodes[block.pairs.places.rows(nodes) < 0]
    if not len(nodes):
        return NO_ROWS
    nodes = nodes[block.graph.pairs.context.take(nodes).argsort(kind="stable")]  # neighbours are updated together
    rows = block.pairs.add(nodes)
    block.links.ensure_size(block.pairs.size)
    contexts = block.contexts.places.rows(block.graph.pairs.context.take(nodes))
    block.pairs.context[rows] = contexts
    keys = get(block.contexts.trust_key, contexts)
    block.pairs.trust[:, rows] = block.trust.rows(keys, block.annotators(rows), nodes)
    return rows


def _link(block: Block, link: Ints, pair: Ints, cleared: Cleared) -> None:
    """List labels under their pairs, where they are not listed already."""
    if len(cleared.links):
        is_new = ~is_among(pack(link, pair), pack(cleared.links, cleared.pairs))
        block.lost_links -= len(link) - int(is_new.sum())
        link, pair = link[is_new], pair[is_new]
    block.links.extend(pair, link)


def reclaim(block: Block) -> None:
    """Compact the block if half of it is waste, which costs a constant for each removal."""
    pair_size = block.model.sizes.cells**2
    labels = block.pool.size - block.pool.holes
    waste = block.items.removed + block.lost_links + pair_size * (block.pairs.removed + block.contexts.removed)
    whole = block.items.size + block.lost_links + pair_size * (block.pairs.size + block.contexts.size) + labels
    if 2 * waste > whole:
        compact(block)
    elif block.pool.holes > labels:
        _compact_pool(block)


def _compact_pool(block: Block) -> Segments:
    """Close the holes. Return the labels by item."""
    items = block.items
    labels = Segments(items.count[: items.size])
    block.pool.keep(ranges(items.start[: items.size], labels.count))
    block.pool.holes = 0
    items.start[: items.size] = labels.start
    return labels


def compact(block: Block) -> None:
    """Drop the rows of all that has been removed."""
    if not (block.items.removed or block.pairs.removed or block.contexts.removed or block.lost_links):
        return
    new_context = block.contexts.compact()
    new_pair = block.pairs.compact()
    block.items.compact()
    labels = _compact_pool(block)
    for table in (block.items, block.pairs):
        table.context[: table.size] = new_context[table.context[: table.size]]
    pair = block.pool.pair[: block.pool.size] = new_pair[block.pool.pair[: block.pool.size]]
    block.links = Lists()
    block.links.ensure_size(block.pairs.size)
    block.links.extend(pair, block.link(labels.owner, block.pool.given[: block.pool.size]))
    block.lost_links = 0
