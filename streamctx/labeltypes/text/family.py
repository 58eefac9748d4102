"""Labels that are free text."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from streamctx.core.values import Value

if TYPE_CHECKING:
    from streamctx.config.model import ContextSettings, ModelSettings
    from streamctx.inference.protocols import Bank, Updated
    from streamctx.store.graph import Graph


@dataclass(frozen=True)
class AnyText:
    """Every context has the same domain."""

    classes: tuple[str, ...] = ()

    def accepts(self, term: None) -> bool:
        """Say yes."""
        return True

    def published(self, reading: str) -> str:
        """Return the text."""
        return reading


_ANY_TEXT = AnyText()


class Text:
    """A reading is the text, without the space around it."""

    has_classes = False
    compares = False
    is_verbatim = True

    def read(self, settings: "ContextSettings", label: Value) -> str:
        """Return the text. A number is read as it is written."""
        if isinstance(label, tuple):
            raise ValueError("is not text")
        return str(label).strip()

    def term(self, reading: str) -> None:
        """Return nothing."""

    def domain(
        self, settings: "ContextSettings", terms: Mapping[None, int], of_gold: Collection[None]
    ) -> tuple[AnyText, float]:
        """Return the only one."""
        return _ANY_TEXT, float("inf")

    def can_settle(self, settings: "ContextSettings") -> bool:
        """Say yes: there is a default confidence."""
        return True

    def bank(self, graph: "Graph", settings: "ModelSettings", updated: "Updated", earlier: Sequence["Bank"]) -> "Bank":
        """Return an empty bank."""
        from streamctx.labeltypes.text.bank import TextBank

        return TextBank(graph, settings, updated, earlier)
