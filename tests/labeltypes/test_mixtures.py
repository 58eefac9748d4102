"""Contexts of different types in one batch."""

from itertools import permutations

import pytest

from streamctx.config.model import ContextSettings
from streamctx.core.label_types import LABEL_TYPES
from tests.support.engines import fitted, gold, label, results

ANSWERS = {"categorical": "yes", "ordinal": 3, "scalar": 2.5, "vector": [1, 2], "pairwise": "a", "text": "a few words"}
ANSWERS |= {"spans": [{"start": 0, "end": 2}], "boxes": [{"box": [0, 0, 2, 2]}]}
CONTEXTS = {name: ContextSettings(type=name) for name in LABEL_TYPES}


@pytest.mark.parametrize(("labelled", "with_gold"), list(permutations(LABEL_TYPES, 2)))
def test_a_label_of_one_type_beside_gold_of_another_gives_what_each_gives_alone(labelled, with_gold):
    sides = {"left": "a", "right": "b"}
    messages = [
        label("i", "ann", ANSWERS[labelled], labelled, **sides),
        gold("i", ANSWERS[with_gold], with_gold, **sides),
    ]

    def answers(some):
        return {key: posterior.label for key, posterior in results(fitted(some, contexts=CONTEXTS)).items()}

    assert answers(messages) == answers(messages[:1]) | answers(messages[1:])
