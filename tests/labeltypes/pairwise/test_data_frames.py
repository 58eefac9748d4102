"""A data frame's prompts are numbered afresh, which must not change its fit."""

import numpy as np
import pandas as pd
import pytest

from streamctx import fit_predict
from tests.support.engines import compare, fitted, results


@pytest.mark.parametrize("groups", [{}, {"all": ["*"]}])
def test_a_frame_scores_as_its_messages_do_where_prompts_repeat_in_both_orders(groups):
    rng, rows = np.random.default_rng(0), 600
    left = rng.integers(4, size=rows)
    right = (left + rng.integers(1, 4, size=rows)) % 4
    data = pd.DataFrame({"left": left, "right": right, "worker": rng.integers(5, size=rows)}).assign(
        label=np.where(rng.logistic(size=rows) < left - right, left, right),
        prompt=rng.integers(8, size=rows),
        context=rng.choice(["c", "d"], size=rows),
    )
    settings = {"type": "pairwise", "repeats": "last", "groups": groups, "tolerance": 1e-6}
    messages = [compare(*row[:4], prompt=row.prompt, context=row.context) for row in data.itertuples(index=False)]
    expected = {
        (context, int(item)): each.label for (context, item), each in results(fitted(messages, **settings)).items()
    }
    assert fit_predict(data, **settings).to_dict() == pytest.approx(expected, abs=1e-4)
