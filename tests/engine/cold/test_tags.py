"""Cold items count by their tags as they did in memory."""

from collections import Counter

import msgspec
import numpy as np
import pytest

from streamctx.config.differences import Contrast
from tests.support.cold import ROOMY, cold_engine, evict, listed, paged, restarted
from tests.support.engines import feed
from tests.support.systems import CONTRAST, Systems, tagged

AS_NUMBERS = {"pass": 4, "fail": 1}


def engine_with(tmp_path, **settings):
    systems = Systems()
    messages = [*systems.messages, *systems.audit(every=4)]
    if "type" in settings:
        messages = [each | {"label": AS_NUMBERS[each["label"]]} if "label" in each else each for each in messages]
    return feed(cold_engine(tmp_path, ROOMY, **settings), messages)


@pytest.mark.parametrize(
    "settings",
    [{}, {"model": "paper"}, {"classes": ["pass", "fail", *range(80)]}, {"type": "ordinal"}, {"type": "scalar"}],
)
def test_a_difference_and_rates_are_the_same_in_memory_and_cold(tmp_path, settings):
    engine = engine_with(tmp_path, **settings)
    contrast = Contrast(**CONTRAST, label=None if "type" in settings else "pass")

    def figures(engine):
        found = engine.by_tag.difference("c", contrast)()
        rates = {} if settings.get("type") == "scalar" else engine.by_tag.rates("c", "system")().rates
        ends = [msgspec.structs.astuple(rate) for own in rates.values() for rate in own.values()]
        return np.append([found.judged.mean, found.low, found.high, found.n_pairs, found.of_b.n_sampled], ends)

    expected = figures(engine)
    for share in (0.5, 1):
        np.testing.assert_allclose(figures(evict(engine, share)), expected, atol=2e-3)
    np.testing.assert_allclose(figures(restarted(engine, tmp_path, **settings)), expected, atol=2e-3)
    assert engine.hot_set.waker.woken_items == 0


def test_a_prepared_difference_is_of_its_own_moment(tmp_path):
    engine, contrast = evict(engine_with(tmp_path), 0.5), Contrast(**CONTRAST, label="pass")
    expected, prepared = engine.by_tag.difference("c", contrast)(), engine.by_tag.difference("c", contrast)
    evict(feed(engine, [tagged(f"v2/{prompt}", system="v3") for prompt in range(0, 300, 2)]))
    assert prepared() == expected
    assert engine.by_tag.difference("c", contrast)().n_pairs == 150


def test_cold_items_are_filtered_listed_and_drawn_by_their_tags(tmp_path):
    engine = engine_with(tmp_path)
    feed(engine, [{"op": "retract", "context": "c", "item": "v1/1"}, *Systems().messages[9:12]])  # its labels again
    described = listed(engine, op="item")
    for share in (0.5, 1):
        evict(engine, share)
        assert listed(engine, op="item") == described
        assert len(paged(engine, 70, tags={"system": "v1"})) == 299
        assert [each.item for each in paged(engine, tags={"prompt": "1"})] == ["v2/1"]
        drawn = [each for each in engine.assigner.audit("c", 100, "prompt") if not each.item.endswith("/1")]
        assert len(drawn) >= 96
        assert set(Counter(each.tags["prompt"] for each in drawn).values()) == {2}
