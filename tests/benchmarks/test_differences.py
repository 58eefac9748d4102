"""The promises of differences, on fewer seeds than their benchmark has."""

import numpy as np
import pytest

from benchmarks.cases import load
from benchmarks.differences import panels
from benchmarks.differences.systems import Systems
from benchmarks.differences.watching import covers, watch


@pytest.mark.slow
def test_between_equal_systems_the_verdict_seldom_names_one_where_the_interval_often_would():
    runs = [list(watch(Systems(prompts=500), seed, pairs=200, batch=200).readings.values()) for seed in range(50)]
    assert np.mean([any(each.verdict != "undecided" for each in readings) for readings in runs]) <= 0.1
    assert np.mean([not all(covers(each, 0) for each in readings) for readings in runs]) > 0.2
    assert np.mean([covers(each, 0) for readings in runs for each in readings]) >= 0.87


@pytest.mark.parametrize("name", ["multi/llmbar", "more/panels/faithbench", "more/panels/realmistake"])
def test_rates_and_differences_cover_on_real_judges(datasets, name):
    found = panels.coverage(load(datasets / name), draws=60, sample=200)
    assert min(found.rates, found.differences) >= 0.87 > found.judged
