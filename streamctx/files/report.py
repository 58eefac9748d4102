"""What the reader of a file has to tell its user."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from itertools import islice

from streamctx.core.fields import shown
from streamctx.files.errors import FileError

_EXAMPLES = 10


@dataclass(eq=False)
class Report:
    """How a file or a sheet was understood, the rows that were skipped, and what was left out or assumed."""

    file: str
    sheet: str | None = None
    form: str = ""
    typed: bool = False
    """Whether it has rows of typed cells, and not lines of text."""
    layout: str = ""
    """Its platform and columns, in words."""
    row_prefix: str = ""
    """What keeps its items apart from other files', if they have only row numbers."""
    contexts: Collection[str] = ()
    is_empty: bool = False
    """Whether nothing came of it."""
    progress: Callable[[float], None] = lambda share: None
    n_skipped: int = 0
    skipped: list[tuple[int, str]] = field(default_factory=list)
    """The line and reason of the first few skipped rows."""
    left_out: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        """What messages call it."""
        return self.file if self.sheet is None else f"{self.file}, sheet {shown(self.sheet)}"

    def of_sheet(self, sheet: str | None) -> "Report":
        """Start the report on one of this workbook's sheets."""
        return Report(self.file, sheet, self.form, self.typed)

    def skip(self, line: int, reason: str) -> None:
        """Count a row that cannot be used."""
        self.n_skipped += 1
        if len(self.skipped) < _EXAMPLES or line < self.skipped[-1][0]:
            self.skipped = sorted({*self.skipped, (line, reason)})[:_EXAMPLES]

    def note(self, text: str) -> None:
        """Record an assumption, once."""
        if text not in self.notes:
            self.notes.append(text)

    @property
    def unit(self) -> str:
        """What its lines are called."""
        return "row" if self.typed else "line"

    def place(self, line: int) -> str:
        """Name a line, or a row."""
        return f"{self.unit} {line}"

    def error(self, cause: str, line: int | None = None) -> FileError:
        """Return the error that ends the reading."""
        return FileError(f"{self.name}, {self.place(line)}: {cause}" if line else f"{self.name}: {cause}")

    def summary(self) -> str:
        """Say in one line how it was understood."""
        contexts = f"{count(len(self.contexts), 'context')} ({listed(sorted(self.contexts), 5)})"
        return f"{self.name}: {self.form}; {self.layout}; {contexts if self.contexts else 'no context'}"

    def lines(self) -> list[str]:
        """Say what was assumed, left out and skipped, a line at a time."""
        lines = [f"{self.name}: {note}" for note in self.notes]
        lines += [f"{self.name}: left out {what} ({count:,})" for what, count in self.left_out.items()]
        lines += [f"{self.name}, {self.place(line)}: {reason}" for line, reason in self.skipped]
        if self.n_skipped:
            only_first = "; only the first are listed" if self.n_skipped > len(self.skipped) else ""
            lines.append(f"{self.name}: skipped {count(self.n_skipped, 'row')}{only_first}")
        return lines


def count(number: int, noun: str) -> str:
    """Spell a count.

    >>> count(1, "row"), count(2000, "row")
    ('1 row', '2,000 rows')
    """
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Collection[str], most: int = 20, length: int = 40) -> str:
    """Quote the first few names.

    >>> print(listed(["a", "b", "c"], 2))
    'a', 'b', …
    """
    return ", ".join(shown(name, length) for name in islice(names, most)) + (", …" if len(names) > most else "")
