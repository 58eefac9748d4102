"""The fields of contexts' cards that give their rates."""

from collections.abc import Sequence

import numpy as np

from streamctx.core.columns.arrays import Ints
from streamctx.core.messages import Rate
from streamctx.inference.estimates import CARD_DECIMALS
from streamctx.inference.protocols import Fields
from streamctx.labeltypes.categorical.rates import ColdSums, Rates, Shares, Sums, by_stratum, corrected
from streamctx.labeltypes.categorical.strata import strata
from streamctx.store.arrivals import Arrivals


def of_context(arrivals: Arrivals, context: int, items: Ints, shares: Shares, cold: ColdSums) -> Rates:
    """Return the rates of a context node, given its item nodes in memory with their shares."""
    numbers, arrived = arrivals.items.number.take(items), max(int(arrivals.contexts.arrived[context]), 1)
    if len(sampled := np.append(numbers[shares.is_sampled], cold.sampled)):
        return corrected(by_stratum(shares, numbers, cold, strata(sampled, arrivals.reach(context), arrived)))
    sums = Sums(*np.array(by_stratum(shares, numbers, cold, np.array([0, arrived])))[..., 0])
    return Rates(sums.published / np.maximum(sums.items, 1), None, round(sums.population[0]))


def rate_fields(rates: Sequence[Rates], names: Sequence[Sequence[str]]) -> Fields:
    """Return `Report.rates`, given each context's rates and the names of its classes."""
    return {
        "rates": [dict(zip(own, _messages(each), strict=False)) for each, own in zip(rates, names, strict=True)],
        "rates_corrected": [each.interval is not None for each in rates],
        "n_unaudited": [each.unaudited for each in rates],
    }


def _messages(rates: Rates) -> list[Rate]:
    columns = rates.mean[None] if rates.interval is None else np.vstack([rates.mean, rates.interval])
    return list(map(Rate, *columns.round(CARD_DECIMALS).tolist()))
