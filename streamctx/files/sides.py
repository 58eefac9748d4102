"""What files need to know of a label type whose labels are about two items, `left` and `right`."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from streamctx import labeltypes
from streamctx.config.model import ContextSettings
from streamctx.core.events import Column
from streamctx.core.messages import ContextCard

SIDES = ("left", "right")

UsualNames: TypeAlias = Sequence[Sequence[Sequence[str]]]
"""A field's usual column names, as `name_key` spells them: tiers of falling preference; in a tier, names that are
equally good, so that a table with two of them is ambiguous; for a name, its spellings, the best first."""


class SideColumns(Protocol):
    """What such a label type exports as `COLUMNS`, from its folder's `columns.py`."""

    usual_names: Mapping[str, UsualNames]  # of `left`, `right` and `prompt`, and those of `label` that only it uses
    keywords: Collection[str]  # the labels that are not the name of a side
    is_ranked: bool  # whether a context's posteriors are written in order of score, the highest first

    def read_labels(
        self,
        label: Column[Any],
        sides: Mapping[str, Column[Any]],
        headings: Mapping[str, str],
        key: Callable[[str], str],
    ) -> Column[Any]:
        """Return label cells as messages would spell them, given each side's cells and heading, and `name_key`."""

    def warning(self, card: ContextCard) -> str | None:
        """Return what a reader of a context's results must be told, if anything."""


def side_columns(*settings: ContextSettings) -> SideColumns | None:
    """Return the `COLUMNS` of the first label type among some settings that has sides, if one has."""
    return next((labeltypes.load(own.traits.folder, "columns") for own in settings if own.has_sides), None)
