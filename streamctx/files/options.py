"""The options with which a user says how to read a file."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from streamctx.config.model import ModelSettings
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
    rater_rows: bool = False  # each row is a rater, and each column an item
    counts: bool = False  # each column counts the votes for a class
    questions: bool = False  # the file is one person's, and each column a question
    label_columns: Sequence[str] = ()  # of those three layouts, by name or pattern
    rankings: bool = False  # each label lists candidates, the best first
    anonymous: bool = False  # each vote is by somebody else
    rescale: Mapping[str, float] = field(default_factory=dict)  # by annotator, a factor for their scores
    keep_scores: bool = False  # numbers are scores, however unlike the others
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
    is_one_of_several: bool = False  # set by the reader
    settings: ModelSettings = field(default_factory=ModelSettings)  # set by the reader

    def __post_init__(self) -> None:
        """Refuse options that cannot be met or that contradict each other."""
        for name in ("rater_columns", "label_columns", "tag_columns", "sheets", "missing"):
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
        if self.is_wide + self.rater_rows + self.counts + self.questions + self.rankings > 1:
            raise ValueError("give only one of --wide, --rater-rows, --counts, --questions and --rankings")
        if self.is_wide and (self.annotator or self.columns.get("annotator") or self.columns.get("label")):
            raise ValueError("a wide table has a column for each rater; name those with --rater-columns alone")
        if not all(0 < factor < math.inf for factor in self.rescale.values()):
            raise ValueError("a factor of --rescale must be a number above 0")

    @property
    def is_wide(self) -> bool:
        """Whether the user has said that each rater has a column."""
        is_other = self.rater_rows or self.counts or self.questions
        return self.wide or bool(self.rater_columns) or (self.header is False and not is_other)

    @property
    def has_label_columns(self) -> bool:
        """Whether the user has named a layout in which several columns hold labels."""
        return self.is_wide or self.rater_rows or self.counts or self.questions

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
