import cProfile
import gc
import pstats
import tracemalloc

import numpy as np

from tests.support.engines import events, feed, fitted, label


def test_correcting_the_same_labels_for_ever_takes_no_more_memory():
    rng, engine = np.random.default_rng(0), fitted(type="scalar")

    def memory_after(rounds):
        for _ in range(rounds):
            feed(engine, [label(str(at // 5), str(at % 5), rng.normal()) for at in range(100)], converge=False)
            engine.publisher.publish()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        early, late = memory_after(20), memory_after(100)
    finally:
        tracemalloc.stop()
    assert late - early < 100 * 100 * 4  # bytes; a label that left its number behind would take more


def test_a_contexts_first_labels_take_no_python_step_for_each_dimension():
    def calls_in_the_fit(dimensions):
        rng, engine = np.random.default_rng(0), fitted(type="vector")
        batch = events([label("x", name, rng.normal(size=dimensions).tolist()) for name in "pqr"], engine.settings)
        with cProfile.Profile() as profile:
            engine.apply(batch)
        calls = pstats.Stats(profile).stats
        return sum(
            count for (file, *_), (count, *_) in calls.items() if "streamctx" in file and "values.py" not in file
        )

    assert calls_in_the_fit(8192) < 2 * calls_in_the_fit(8)
