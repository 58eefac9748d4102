"""Which model a context gets."""

from functools import cache

from streamctx.model.base import Model, TrustRule
from streamctx.model.paper import Paper
from streamctx.model.real import Real
from streamctx.model.robust import Robust
from streamctx.model.sparse import Sparse

MOST_DENSE_CLASSES = {"robust": 20, "vote": 20, "paper": 128}
"""With more classes than this, a confusion matrix for each pair is too large, and too empty to learn."""

TRUST_RULES: dict[str, TrustRule] = {kind.trust_rule.name: kind.trust_rule for kind in (Paper, Robust, Real)}


def choose(name: str, classes: int, dimensions: int) -> Model:
    """Return the model for a context with so many classes, or real dimensions. Equal needs get one object.

    A lone class is fitted beside one not yet seen. `vote` uses the default model's arrays to describe annotators.
    """
    if dimensions:
        return _shared(Real, dimensions)
    if classes > MOST_DENSE_CLASSES[name]:
        return _shared(Sparse)
    return _shared(Paper if name == "paper" else Robust, max(classes, 2))


@cache
def _shared(kind: type[Model], *size: int) -> Model:
    return kind(*size)
