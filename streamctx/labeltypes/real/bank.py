"""The bank of real-valued contexts."""

from streamctx.inference.hierarchy.bank import HierarchyBank
from streamctx.inference.hierarchy.block import Block
from streamctx.inference.hierarchy.model import Model
from streamctx.labeltypes.real.codec import Length
from streamctx.labeltypes.real.model import RealValues
from streamctx.labeltypes.real.report import RealReport


class RealBank(HierarchyBank[Length, RealReport]):
    """Holds a block for each length of label."""

    trust_rules = (RealValues.trust_rule,)

    def model(self, domain: Length) -> Model:
        return RealValues(domain.dimensions)

    def report(self, block: Block) -> RealReport:
        return RealReport(block, self.domains)


BANK = RealBank
