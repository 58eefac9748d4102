import copy
import io
import pickle
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from uuid import UUID

import joblib
import numpy as np
import pandas as pd
import pytest

from streamctx.api.aggregator import Aggregator
from streamctx.core.messages import Label


@pytest.fixture
def crowd():
    crowd = Aggregator(classes=["cat", "dog"], clock=lambda: 1.8e9)
    for context in ("indoors", "outdoors"):
        for annotator, label in (("ann", "cat"), ("bob", "cat"), ("cleo", "dog")):
            crowd.update(1, annotator, label, context=context, id=f"{context}-{annotator}")
    return crowd


def counts(crowd):
    return {posterior.context: posterior.n_labels for posterior in crowd.posteriors()}


def test_the_later_call_wins_even_if_the_clock_stands_still(crowd):
    crowd.update(1, "ann", "dog", context="indoors")
    assert crowd.posterior(" 1", context="indoors").votes == {"cat": 1, "dog": 2}
    assert crowd.posterior(2, context="indoors") is None


@pytest.mark.parametrize(
    ("arguments", "left"),
    [
        ({"item": 1, "annotator": "ann", "context": "indoors"}, {"indoors": 2, "outdoors": 3}),
        ({"item": 1, "context": "indoors"}, {"outdoors": 3}),
        ({"id": "outdoors-bob"}, {"indoors": 3, "outdoors": 2}),
    ],
)
def test_a_label_an_item_or_an_id_can_be_retracted(crowd, arguments, left):
    crowd.retract(**arguments)
    assert counts(crowd) == left


def test_exclusion_covers_one_context_or_all_until_undone(crowd):
    crowd.exclude("ann", context="indoors")
    crowd.exclude("bob")
    assert counts(crowd) == {"indoors": 1, "outdoors": 2}
    crowd.include("bob")
    assert counts(crowd) == {"indoors": 2, "outdoors": 3}


def test_gold_pins_an_item_until_withdrawn(crowd):
    crowd.gold(1, "dog", context="indoors")
    pinned = crowd.posterior(1, context="indoors")
    assert (pinned.label, "gold" in pinned.flags) == ("dog", True)
    crowd.gold(1, None, context="indoors")
    assert "gold" not in crowd.posterior(1, context="indoors").flags


def test_cards_and_suggestions(crowd):
    crowd.update(2, "ann", "dog", context="indoors")
    assert crowd.annotators()[-1].annotator == "cleo"
    assert {card.context for card in crowd.annotators(context="indoors")} == {"indoors"}
    assert {card.context: card.n_labels for card in crowd.contexts()} == {"indoors": 4, "outdoors": 3}
    assert [(s.context, s.item) for s in crowd.suggest("bob")] == [("indoors", "2")]
    assert "2" in [p.item for p in crowd.posteriors(context="indoors", status="open")]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((2, "ann", "fish"), "not one of the declared classes"),
        ((" ", "ann", "cat"), "`item` is missing"),
        ((2, None, "cat"), "`annotator` is missing"),
        ((object(), "ann", "cat"), "`item` must be"),
        ((2, "ann", [1, 2]), 'type="vector"'),
    ],
)
def test_a_bad_label_raises_at_once_and_loses_nothing(crowd, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        crowd.update(*arguments)
    assert counts(crowd) == {"indoors": 3, "outdoors": 3}


def test_many_messages_count_except_those_returned():
    crowd = Aggregator()
    messages = (
        m for m in (Label(item=1, annotator="a", label="x"), {"item": 1}, {"item": 1, "annotator": 2, "label": "x"})
    )
    assert [rejection.index for rejection in crowd.update_many(messages, context="c")] == [1]
    assert counts(crowd) == {"c": 2}


def test_numpy_values_datetimes_and_uuids_are_accepted():
    crowd = Aggregator(type="vector")
    crowd.update(UUID(int=1), np.int64(4), np.array([1.0, 2.0]), time=datetime(2020, 1, 2, tzinfo=UTC))
    crowd.update(UUID(int=1), 4, (np.float32(9), 9), time=np.datetime64("2020-01-01"))
    assert crowd.posterior(UUID(int=1)).label == pytest.approx([1, 2])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"modle": "vote"}, "modle"),
        ({"model": "best"}, "best"),
        ({"classes": "ab"}, "list"),
        ({"tolerance": 2}, "below 1"),
    ],
)
def test_bad_settings_are_named(settings, cause):
    with pytest.raises(ValueError, match=cause):
        Aggregator(**settings)


def test_a_saved_aggregator_carries_on_with_its_settings(crowd, tmp_path):
    crowd.retract(id="gone")
    crowd.save(tmp_path / "crowd")
    loaded = Aggregator.load(tmp_path / "crowd", clock=lambda: 1.8e9)
    for before, after in zip(crowd.posteriors(), loaded.posteriors(), strict=True):
        assert after.probabilities == pytest.approx(before.probabilities, abs=0.01)
    loaded.update(1, "ann", "dog", context="indoors")
    loaded.update(1, "dan", "dog", context="indoors", id="gone")
    assert loaded.posterior(1, context="indoors").votes == {"cat": 1, "dog": 2}
    with pytest.raises(ValueError, match="declared classes"):
        loaded.update(1, "ann", "fish")


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("saved-format-*.bin")), ids=lambda path: path.name)
def test_what_a_release_saved_opens_with_its_ids_exclusions_and_retractions(path):
    loaded = Aggregator.load(path)
    assert [(each.item, each.votes) for each in loaded.posteriors()] == [("x", {"cat": 2})]
    assert loaded.posterior("x").flags == ("gold",)
    loaded.update("y", "ann", "dog", id="retracted")
    loaded.update("y", "ann", "dog", id="moved", time=10)
    loaded.update("y", "excluded", "dog")
    loaded.update("gone", "bob", "dog", time=10)
    assert [each.item for each in loaded.posteriors()] == ["x"]
    with pytest.raises(ValueError, match="declared classes"):
        loaded.update("x", "ann", "fish")


@pytest.mark.parametrize("damage", [lambda data: data[:-5], lambda data: data[:-5] + b"xxxxx", lambda data: data[1:]])
def test_a_damaged_save_is_refused(crowd, tmp_path, damage):
    path = tmp_path / "crowd"
    crowd.save(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=r"damaged|not a saved"):
        Aggregator.load(path)


@pytest.mark.parametrize("name", ["python.md", "label-types.md"])
def test_the_manuals_examples_run(tmp_path, name):
    page = (Path(__file__).parents[2] / "docs" / name).read_text(encoding="utf-8")
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert examples
    subprocess.run([sys.executable, "-c", "\n".join(examples)], cwd=tmp_path, check=True)


def test_the_python_interface_does_not_import_pandas():
    code = "import sys, streamctx.api.frames; sys.exit('pandas' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_gaps_of_a_data_frame_are_a_skip_and_no_time():
    crowd = Aggregator()
    crowd.update("p", "a", "cat", time=pd.NaT)
    crowd.update("p", "b", pd.NA)
    assert crowd.posterior("p").votes == {"cat": 1}


def test_importing_a_row_from_the_future_again_does_not_undo_its_correction(tmp_path):
    file, crowd = tmp_path / "labels.csv", Aggregator()
    file.write_text("item,annotator,label,time\ni,a,wrong,2999-01-01T00:00:00Z\n")
    crowd.update_from(file)
    crowd.update("i", "a", "corrected")
    crowd.update_from(file)
    assert crowd.posterior("i").label == "corrected"


def through_joblib(crowd):
    joblib.dump(crowd, file := io.BytesIO())
    file.seek(0)
    return joblib.load(file)


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda crowd: pickle.loads(pickle.dumps(crowd)), through_joblib])
def test_a_copy_has_every_label_and_goes_its_own_way(copied):
    crowd = Aggregator()
    crowd.declare("default", classes=["cat", "dog"])
    crowd.update("photo", "ann", "cat")
    crowd.posteriors()
    crowd.update("photo", "bob", "cat")
    twin = copied(crowd)
    twin.update("photo", "ann", "dog")
    assert twin.posterior("photo").votes == {"cat": 1, "dog": 1}
    assert crowd.posterior("photo").votes == {"cat": 2}
    with pytest.raises(ValueError, match="declared classes"):
        twin.update("photo", "cleo", "fox")


def test_the_ranking_is_that_of_the_only_context():
    arena = Aggregator(type="pairwise")
    assert arena.ranking() == []
    arena.compare("large", "small", "ann", "large", context="arena")
    assert [posterior.item for posterior in arena.ranking()] == ["large", "small"]
    arena.compare("large", "small", "ann", "small", context="other")
    with pytest.raises(ValueError, match="several contexts"):
        arena.ranking()
