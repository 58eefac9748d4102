"""Labels that are free text."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from streamctx.config.model import ContextSettings
from streamctx.core.values import Value
from streamctx.labeltypes.base.codec import Codec


@dataclass(frozen=True)
class AnyText:
    """Every context has the same domain."""

    classes: tuple[str, ...] = ()

    def accepts(self, term: None) -> bool:
        return True

    def published(self, reading: str) -> str:
        """Return the text."""
        return reading


_ANY_TEXT = AnyText()


class TextCodec(Codec):
    """A reading is the text, without the space around it."""

    def read(self, settings: ContextSettings, label: Value) -> str:
        """Return the text. A number is read as it is written."""
        if isinstance(label, tuple):
            raise ValueError("is not text")
        return str(label).strip()

    def domain(
        self, settings: ContextSettings, terms: Mapping[None, int], of_gold: Collection[None]
    ) -> tuple[AnyText, float]:
        return _ANY_TEXT, float("inf")


CODEC = TextCodec()
