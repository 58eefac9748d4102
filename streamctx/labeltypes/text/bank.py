"""The bank of contexts of text."""

from streamctx.inference.hierarchy.bank import HierarchyBank
from streamctx.inference.hierarchy.block import Block
from streamctx.inference.hierarchy.model import Model
from streamctx.inference.protocols import Footprint
from streamctx.labeltypes.base.codec import Unrestricted
from streamctx.labeltypes.text.model import WordAccuracy
from streamctx.labeltypes.text.report import TextReport

_ALIGNMENT_BYTES, _WORD_BYTES = 500, 100  # estimates: for each item, and for each word of its labels


class TextBank(HierarchyBank[Unrestricted, TextReport]):
    """Holds one block."""

    def model(self, domain: Unrestricted) -> Model:
        return WordAccuracy()

    def report(self, block: Block) -> TextReport:
        return TextReport(block, self.domains)

    def footprint(self, domain: Unrestricted) -> Footprint:
        """Add the alignments, which lie outside the tables."""
        tables = super().footprint(domain)
        return tables._replace(item=tables.item + _ALIGNMENT_BYTES, word=_WORD_BYTES)


BANK = TextBank
