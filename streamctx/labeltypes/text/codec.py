"""Labels that are free text."""

from streamctx.config.model import ContextSettings
from streamctx.core.values import Value
from streamctx.labeltypes.base.codec import Codec


class TextCodec(Codec):
    """A reading is the text, without the space around it."""

    def read(self, settings: ContextSettings, label: Value) -> str:
        """Return the text. A number is read as it is written."""
        if isinstance(label, tuple):
            raise ValueError("is not text")
        return str(label).strip()


CODEC = TextCodec()
