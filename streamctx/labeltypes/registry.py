"""The only list of label types. Settings, schemas and flags derive from it."""

from typing import TYPE_CHECKING, Literal, TypeAlias

from streamctx.labeltypes.categorical.family import Categorical
from streamctx.labeltypes.pairwise.family import Pairwise
from streamctx.labeltypes.real.family import Real
from streamctx.labeltypes.text.family import Text

if TYPE_CHECKING:
    from streamctx.inference.protocols import Family

LabelType: TypeAlias = Literal["categorical", "ordinal", "scalar", "vector", "pairwise", "text"]

DEFAULT_TYPE: LabelType = "categorical"

_CATEGORICAL = Categorical()
_REAL = Real()
FAMILIES: "dict[LabelType, Family]" = {
    "categorical": _CATEGORICAL,
    "ordinal": _CATEGORICAL,
    "scalar": _REAL,
    "vector": _REAL,
    "pairwise": Pairwise(),
    "text": Text(),
}
"""Types that share a family share a bank."""
