"""The bank of contexts of comparisons."""

from streamctx.inference.hierarchy.bank import HierarchyBank
from streamctx.inference.hierarchy.block import Block
from streamctx.inference.hierarchy.model import Model
from streamctx.labeltypes.base.codec import Unrestricted
from streamctx.labeltypes.pairwise.model import BradleyTerry
from streamctx.labeltypes.pairwise.report import PairwiseReport


class PairwiseBank(HierarchyBank[Unrestricted, PairwiseReport]):
    """Holds one block."""

    def model(self, domain: Unrestricted) -> Model:
        """Return the only model. Under the plain vote, all annotators count alike."""
        return BradleyTerry(weighs_annotators=self.settings.model != "vote")

    def report(self, block: Block) -> PairwiseReport:
        return PairwiseReport(block, self.domains)


BANK = PairwiseBank
