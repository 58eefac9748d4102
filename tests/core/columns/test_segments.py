import numpy as np
import pytest

from streamctx.core.columns.segments import Segments


@pytest.mark.parametrize("length", range(1, 11))
def test_equal_segments_have_the_sums_that_they_have_among_unequal_ones(length):
    values = np.random.default_rng(0).random((3, 300 * length + 20), np.float32)
    among_others = Segments(np.array([*[length] * 300, 20])).sum(values)
    assert np.array_equal(Segments(np.full(300, length)).sum(values[:, :-20]), among_others[:, :-1])
