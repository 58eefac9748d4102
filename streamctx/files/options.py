"""What a user can say about a file, where the file itself does not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from streamctx.files.dates import DateOrder
from streamctx.files.numbers import DecimalMark


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a file."""

    columns: Mapping[str, str] = field(default_factory=dict)
    """The column of a field, or the empty string to do without it."""
    context: str = "default"
    """The context of rows that name none."""
    encoding: str | None = None
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    missing: Sequence[str] = ()
    """Labels that mean no answer."""
    strict: bool = False
    """Whether a row that cannot be used ends the reading."""
    gold: bool = False
    """Whether the rows are gold answers."""
