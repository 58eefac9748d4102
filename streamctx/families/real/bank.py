"""The bank of real-valued contexts."""

from collections.abc import Sequence

from streamctx.families.hierarchy.bank import HierarchyBank
from streamctx.families.hierarchy.block import Block
from streamctx.families.hierarchy.model import Model, TrustRule
from streamctx.families.real.family import Length
from streamctx.families.real.model import RealValues
from streamctx.families.real.report import RealReport


class RealBank(HierarchyBank[Length, RealReport]):
    """Holds a block for each length of label."""

    def model(self, domain: Length) -> Model:
        """Return the model for so many dimensions."""
        return RealValues(domain.dimensions)

    def report(self, block: Block) -> RealReport:
        """Return the only kind of report."""
        return RealReport(block, self.domains)

    def trust_rules(self) -> Sequence[TrustRule]:
        """Return the only rule."""
        return (RealValues.trust_rule,)
