"""How a label type reads labels, and makes its bank."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.core.fields import read_text
from streamctx.core.limits import MAX_NAME_LENGTH, MAX_TEXT_LENGTH
from streamctx.core.values import Value
from streamctx.inference.protocols import Bank, Domain, Reading, Updated
from streamctx.store.graph import Graph


@dataclass(frozen=True)
class Unrestricted:
    """The domain of a label type whose contexts are all alike. Every label counts, and is published as it was read."""

    classes: tuple[str, ...] = ()

    def accepts(self, term: Hashable) -> bool:
        return True

    def published(self, reading: Reading) -> Any:
        return reading


class TermCounts(NamedTuple):
    """What a context's domain follows from."""

    labels: Mapping[Any, int]  # by term, with gold
    of_gold: Collection[Any]
    sole_givers: Mapping[Any, int]  # a number for the annotator of each term that has only one; see `reads_givers`


class Codec(ABC):
    """Reads labels, and finds what a context's truth ranges over. It has no state."""

    def check_text(self, settings: ContextSettings, label: str) -> str:
        """Return a label that was given as text, or raise `ValueError` if it is too long to be stored."""
        return read_text(label, MAX_TEXT_LENGTH if settings.is_free_text else MAX_NAME_LENGTH)

    def normal_form(self, settings: ContextSettings, label: Value) -> Value:
        """Return the one form in which a list of marks is stored, or raise `ValueError` as `read` does."""
        return label

    @abstractmethod
    def read(self, settings: ContextSettings, label: Value) -> Reading:
        """Read a label that is not blank, or raise `ValueError` with the rest of a sentence that begins with it."""

    def term(self, reading: Reading) -> Hashable:
        """Return the part of a reading that bears on its context's domain: by default, none."""
        return None

    def stored_term(self, stored: Any) -> Hashable:
        """Return a term, given what MessagePack has made of it: a plain tuple in place of any other."""
        term: Hashable = stored
        return term

    def reads_givers(self, settings: ContextSettings) -> bool:
        """Tell whether the domain depends on which terms only one annotator gives."""
        return False

    def domain(self, settings: ContextSettings, counts: TermCounts) -> tuple[Domain, float]:
        """Find a context's domain.

        Also return how many labels can come or go without changing it, so long as the same terms are present.
        """
        return Unrestricted(), math.inf

    def can_settle(self, settings: ContextSettings) -> bool:
        """Tell whether labels alone can settle an item under these settings."""
        return True


BankFactory: TypeAlias = Callable[[Graph, ModelSettings, Updated, Sequence[Bank]], Bank]
"""Makes an empty bank. It is given the engine's earlier banks, with which it may share trust."""
