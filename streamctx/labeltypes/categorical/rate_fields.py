"""The fields of contexts' cards that give their rates."""

from collections.abc import Sequence

from streamctx.core.columns.arrays import Ints
from streamctx.inference.audits.clusters import clusters_of
from streamctx.inference.audits.rates import ColdSums, Rates, Shares, of_items
from streamctx.inference.protocols import Fields, TagsOf
from streamctx.store.arrivals import Arrivals


def of_context(arrivals: Arrivals, context: int, items: Ints, shares: Shares, cold: ColdSums, tags: TagsOf) -> Rates:
    """Return the rates of a context node, given its item nodes in memory with their shares."""
    numbers, arrived = arrivals.items.number.take(items), max(int(arrivals.contexts.arrived[context]), 1)
    clusters = clusters_of(tags(items[shares.is_sampled]) if shares.is_sampled.any() else [])
    return of_items(shares, numbers, clusters, cold, arrivals.reach(context), arrived)


def rate_fields(rates: Sequence[Rates], names: Sequence[Sequence[str]]) -> Fields:
    """Return `Report.rates`, given each context's rates and the names of its classes."""
    return {
        "rates": [dict(zip(own, each.messages(), strict=False)) for each, own in zip(rates, names, strict=True)],
        "rates_corrected": [each.interval is not None for each in rates],
        "n_unaudited": [each.unaudited for each in rates],
    }
