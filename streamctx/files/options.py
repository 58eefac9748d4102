"""The options with which a user says how to read a file."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from streamctx.core.descriptions import read_tags
from streamctx.files.cells.dates import DateOrder
from streamctx.files.cells.numbers import DecimalMark
from streamctx.files.cells.values import label_key
from streamctx.files.sides import SideColumns

DEFAULT_CONTEXT = "default"

_INSTALLATION = re.compile(r"[\w.-]{1,64}")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a file."""

    columns: Mapping[str, str] = field(default_factory=dict)  # by field; the empty string means no column
    context: str = DEFAULT_CONTEXT  # of rows that name none; `{file}` and `{sheet}` are filled in
    annotator: str | None = None  # of a file that names nobody; likewise filled in
    wide: bool = False  # each rater has a column, even if the header does not show it
    rater_columns: Sequence[str] = ()  # by name or pattern
    tag_columns: Sequence[str] = ()  # that hold tags of each row's item, and give them their names
    header: bool | None = None  # whether a wide table's first row is its header; if unset, its cells decide
    sheets: Sequence[str] = ()
    pair_inputs: bool | None = None  # Mechanical Turk: numbered answers are about the inputs of the same number
    split_wordings: bool = False  # Zooniverse: each wording of a task is a question of its own
    installation: str | None = None  # Label Studio: the name of the server that the files came from
    encoding: str | None = None
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    missing: Sequence[str] = ()  # labels that mean no answer
    strict: bool = False  # a row that cannot be used ends the reading
    gold: bool = False  # the rows are gold answers
    sampled: bool = False  # the gold is for items that were drawn at random
    items: bool = False  # the rows are items to be labelled
    predictions: bool = False  # the rows are models' predictions
    sides: SideColumns | None = None  # set by the reader, if the settings allow labels about two items
    free_text: bool = False  # set by the reader, if the settings allow labels that are free text

    def __post_init__(self) -> None:
        """Refuse options that cannot be met or that contradict each other."""
        for name in ("rater_columns", "tag_columns", "sheets", "missing"):
            if isinstance(getattr(self, name), str):
                raise ValueError(f"`{name}` is a list of names, not one string")
        if self.installation is not None and not _INSTALLATION.fullmatch(self.installation):
            raise ValueError("an installation's name must be 1 to 64 letters, digits, dots, dashes or `_`")
        if self.gold + self.predictions + self.items > 1:
            raise ValueError("a file holds only one of gold, predictions and items")
        try:
            read_tags(dict.fromkeys(self.tag_columns))
        except ValueError as error:
            raise ValueError(f"--tag-columns {error}") from None
        if self.sampled and not self.gold:
            raise ValueError("only gold can be sampled")
        if self.annotator is not None and not self.annotator.strip():
            raise ValueError("--annotator must not be blank")
        if self.is_wide and (self.annotator or self.columns.get("annotator") or self.columns.get("label")):
            raise ValueError("a wide table has a column for each rater; name those with --rater-columns alone")

    @property
    def is_wide(self) -> bool:
        """Whether the user has said that the table is wide."""
        return self.wide or bool(self.rater_columns) or self.header is False

    @property
    def names_items_by_tags(self) -> bool:
        return bool(self.tag_columns) and self.columns.get("item") == ""

    @property
    def sheet_flag(self) -> str:
        """The flag that gives `sheets`."""
        return "--gold-sheet" if self.gold else "--sheet"

    @cached_property
    def _missing_keys(self) -> set[str]:
        return {label_key(name) for name in self.missing}

    def is_missing(self, label: object) -> bool:
        """Tell whether a label is one of `missing`."""
        if not self.missing or not isinstance(label, str | int | float):
            return False
        return label_key(label) in self._missing_keys
