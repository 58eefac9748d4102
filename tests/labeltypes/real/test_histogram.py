"""Percentiles of values that are partly known only by a histogram."""

import numpy as np
import pytest

from streamctx.core.columns.table import Table
from streamctx.inference.keyed_sums import KeyedSums
from streamctx.labeltypes.real import histogram
from streamctx.labeltypes.real.parts import Frame


@pytest.mark.parametrize("at_hand", [0, 3000])
@pytest.mark.parametrize("centre", [0, 30, 1e6])
def test_percentiles_are_close_and_the_bins_few_wherever_the_values_lie(centre, at_hand):
    values = centre + np.random.default_rng(0).normal(size=(2, 20_000)) * [[3], [0.5]]
    frame, contexts = Frame(np.zeros((2, 1)), np.ones((2, 1)), None, None), Table()
    sums, context = KeyedSums(contexts, rows=histogram.ROWS, key_parts=histogram.KEY_PARTS), contexts.append(1)
    sums.add(context, histogram.terms(values[:, at_hand:], np.zeros(20_000 - at_hand, int), frame), 1)
    low, high = histogram.percentiles(values[:, :at_hand], sums.of(context), frame, [16, 84])
    exact = np.diff(np.percentile(values, [16, 84], axis=1), axis=0)[0]
    assert high - low == pytest.approx(exact, rel=0.15 if centre else 0.01)
    assert len(sums.of(context).context) < 200
