import subprocess
import sys

import pytest

from streamctx import labeltypes
from streamctx.config.model import ContextSettings
from streamctx.core.label_types import LABEL_TYPES
from streamctx.simulation import Crowd, Design
from tests.support.engines import feed, fitted, label, results

SCRIPT = """
import sys
from streamctx.simulation import Crowd, Design
from tests.support.engines import fitted
crowd, engine = Crowd(Design(labels=50, type=sys.argv[1])), fitted(type=sys.argv[1])
engine.apply(crowd.events(crowd.assignments))
engine.publisher.publish(), engine.cards.annotators(), engine.snapshots.take([0]), engine.exchange.export(0)
print(*(name for name in sys.modules if name.startswith("streamctx.labeltypes.") and name.endswith(".bank")))
"""


@pytest.mark.parametrize("label_type", ["categorical", "scalar"])
def test_only_the_bank_of_the_label_type_in_use_is_imported(request, label_type):
    command = [sys.executable, "-c", SCRIPT, label_type]
    output = subprocess.check_output(command, text=True, cwd=request.config.rootpath)
    assert output.split() == [f"streamctx.labeltypes.{LABEL_TYPES[label_type].folder}.bank"]


def test_an_engine_with_no_bank_still_describes_its_annotators():
    engine = fitted([label("i", "ann", None)])
    assert not engine.fit.banks
    assert [(card.n_skips, card.trust) for card in engine.cards.annotators()] == [(1, 0.5)]
    assert engine.stats.engine().skips == 1
    assert engine.cards.changed(10, [0])


@pytest.mark.parametrize("classes_first", [True, False])
@pytest.mark.parametrize("label_type", ["scalar", "pairwise", "text"])
def test_banks_share_trust_whichever_is_made_first(label_type, classes_first):
    crowd = Crowd(Design(labels=400, type=label_type))
    messages = crowd.messages(crowd.assignments)
    classes = [label(str(at // 3), each.annotator, at % 7 > 1, "first") for at, each in enumerate(messages)]
    late, early = (fitted(contexts={"c*": ContextSettings(type=label_type)}, tolerance=1e-5) for _ in range(2))
    for folder in labeltypes.FOLDERS:
        early.fit.bank(folder)
    for engine in (late, early):
        for batch in (classes, messages) if classes_first else (messages, classes):
            feed(engine, batch)
    trust, expected = ({card.annotator: card.trust for card in each.cards.annotators()} for each in (late, early))
    assert trust == pytest.approx(expected, abs=1e-3)
    found, expected = ({key: p.confidence or p.stddev for key, p in results(each).items()} for each in (late, early))
    assert found == pytest.approx(expected, abs=1e-3)
