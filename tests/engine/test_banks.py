import subprocess
import sys

import pytest

from streamctx import labeltypes
from streamctx.config.model import ContextSettings
from streamctx.core.label_types import LABEL_TYPES
from streamctx.simulation import Crowd, Design
from tests.support.engines import feed, fitted, label

SCRIPT = """
import sys
from tests.support.engines import fitted, label
engine = fitted([label("i", "ann", "yes")])
engine.publisher.publish(), engine.cards.annotators(), engine.snapshots.take([0]), engine.exchange.export(0)
print(*(name for name in sys.modules if name.startswith("streamctx.labeltypes.") and name.endswith(".bank")))
"""


def test_only_the_bank_of_the_label_type_in_use_is_imported(request):
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True, cwd=request.config.rootpath)
    assert output.split() == ["streamctx.labeltypes.categorical.bank"]


@pytest.mark.parametrize("label_type", LABEL_TYPES)
def test_a_bank_that_is_made_late_gives_the_results_of_one_made_at_the_start(label_type):
    crowd = Crowd(Design(labels=400, type=label_type))
    messages = crowd.messages(crowd.assignments)
    earlier = [label(str(at // 3), each.annotator, at % 7 > 1, "first") for at, each in enumerate(messages)]
    late, early = (fitted(contexts={"c*": ContextSettings(type=label_type)}) for _ in range(2))
    for folder in labeltypes.FOLDERS:
        early.fit.bank(folder)
    for engine in (late, early):
        feed(feed(engine, earlier), messages)
    assert late.posteriors.page() == early.posteriors.page()
    assert late.cards.annotators(detail=True) == early.cards.annotators(detail=True)
