"""Labels of every type, as they were stored, still give the results of the messages that they came from."""

import pytest

from streamctx import Aggregator
from streamctx.backends import chunks
from streamctx.backends.compaction import compact
from tests.backends.stored import HERE
from tests.backends.stored.label_types import CONTEXTS, MESSAGES
from tests.backends.test_compaction import Store
from tests.support.engines import fitted, results

STORED = HERE / "format-2"
AS_STORED = [each for each in MESSAGES if (each.get("prompt"), each.get("time")) != ("q1", 1)]
"""In format 2, a comparison replaced that of the other order."""


def assert_whole(posteriors):
    expected = results(fitted(AS_STORED, contexts=CONTEXTS))
    found = {(each.context, each.item): each for each in posteriors}
    assert found.keys() == expected.keys()
    assert len(found) == 7
    for key, posterior in found.items():
        assert (posterior.n_labels, posterior.flags) == (expected[key].n_labels, expected[key].flags)
        assert posterior.label == pytest.approx(expected[key].label, abs=0.02)
        assert posterior.probabilities == pytest.approx(expected[key].probabilities, abs=0.02)


def test_a_saved_aggregator_opens():
    assert_whole(Aggregator.load(STORED / "label-types.saved").posteriors())


@pytest.mark.parametrize("is_compacted", [False, True])
def test_a_journal_chunk_opens(is_compacted):
    store = Store([], partitions=1)
    store.append([(0, (STORED / "label-types.chunk").read_bytes())])
    if is_compacted:
        counts = compact(store)
        assert counts.after < counts.before
    engine = fitted(contexts=CONTEXTS)
    engine.apply(chunks.join([chunks.decode(data, 1) for data in store.records[0][store.starts[0] :]]))
    engine.converge()
    assert_whole(results(engine).values())
