"""Record how a file was read, for its user."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath

from streamctx.core.fields import listed, shown
from streamctx.files.errors import FileError, ReadingError, Readings

_EXAMPLES = 10


@dataclass(eq=False)
class FileReport:
    """How a file or a sheet was understood, the rows that were skipped, and what was left out or assumed."""

    file: str
    sheet: str | None = None
    form: str = ""  # its format, such as CSV
    typed: bool = False  # whether it has rows of typed cells, and not lines of text
    digest: str = ""  # of its content, if it has no name of its own
    layout: str = ""  # its platform and columns, in words
    row_prefix: str = ""  # keeps its items apart from other files', if they are only row numbers
    contexts: Collection[str] = ()
    is_empty: bool = False  # whether it gave no usable row
    progress: Callable[[float], None] = lambda share: None
    n_skipped: int = 0
    skipped: list[tuple[int, str]] = field(default_factory=list)  # the first few, by line
    left_out: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        """The file and the sheet, as messages name them."""
        return self.file if self.sheet is None else f"{self.file}, sheet {shown(self.sheet)}"

    @cached_property
    def own_name(self) -> str:
        """A name for the file and the sheet that is the same wherever the file is kept."""
        return ":".join(filter(None, (PurePath(self.file).name, self.sheet)))

    @property
    def prefix(self) -> str:
        """What keeps the names that are made up for its rows apart from other files', even those sent later."""
        has_namesake = "/" in self.row_prefix
        return self.row_prefix if has_namesake else f"{self.own_name}{self.digest}:"

    def of_sheet(self, sheet: str | None) -> "FileReport":
        """Return an empty report on one of this file's sheets."""
        return FileReport(self.file, sheet, self.form, self.typed, self.digest)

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
        """The word for a position in the file."""
        return "row" if self.typed else "line"

    def place(self, line: int) -> str:
        """Return a position in the file, such as `line 3`."""
        return f"{self.unit} {line}"

    def error(self, cause: str, line: int | None = None, readings: Readings | None = None) -> FileError:
        """Return an error that names the file, the line and the cause."""
        return FileError(f"{self.name}, {self.place(line)}: {cause}" if line else f"{self.name}: {cause}", readings)

    @contextmanager
    def failing_at(self, line: int | None) -> Iterator[None]:
        """Turn a `ValueError` into an error that names the file and the line, unless it does already."""
        try:
            yield
        except FileError:
            raise
        except ReadingError as error:
            raise self.error(error.cause, line, error.readings) from None
        except ValueError as error:
            raise self.error(str(error), line) from None

    def summary(self) -> str:
        """Return one line on the file's format, layout and contexts."""
        contexts = f"{count(len(self.contexts), 'context')} ({listed(sorted(self.contexts), 5)})"
        return f"{self.name}: {self.form}; {self.layout}; {contexts if self.contexts else 'no context'}"

    def lines(self) -> list[str]:
        """Return a line for each thing that was assumed, left out or skipped."""
        lines = [f"{self.name}: {note}" for note in self.notes]
        lines += [f"{self.name}: left out {what} ({count:,})" for what, count in self.left_out.items()]
        lines += [f"{self.name}, {self.place(line)}: {reason}" for line, reason in self.skipped]
        if self.n_skipped:
            only_first = "; only the first are listed" if self.n_skipped > len(self.skipped) else ""
            lines.append(f"{self.name}: skipped {count(self.n_skipped, 'row')}{only_first}")
        return lines


def count(number: int, noun: str) -> str:
    """Return a number with its noun, in the plural if need be.

    >>> count(1, "row"), count(2000, "row")
    ('1 row', '2,000 rows')
    """
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
