"""What the reader of a file has to tell its user."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from streamctx.files.errors import FileError

_EXAMPLES = 10


@dataclass
class Report:
    """The rows that were skipped, what was left out on purpose, and what was assumed."""

    name: str
    progress: Callable[[float], None] = lambda share: None
    n_skipped: int = 0
    skipped: list[tuple[int, str]] = field(default_factory=list)
    """The line and reason of the first few skipped rows."""
    left_out: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    def skip(self, line: int, reason: str) -> None:
        """Count a row that cannot be used."""
        self.n_skipped += 1
        if len(self.skipped) < _EXAMPLES or line < self.skipped[-1][0]:
            self.skipped = sorted({*self.skipped, (line, reason)})[:_EXAMPLES]

    def note(self, text: str) -> None:
        """Record an assumption, once."""
        if text not in self.notes:
            self.notes.append(text)

    def error(self, cause: str, line: int | None = None) -> FileError:
        """Return the error that ends the reading."""
        return FileError(f"{self.name}: {cause}" if line is None else f"{self.name}, line {line}: {cause}")

    def lines(self) -> list[str]:
        """Say it all, a line at a time."""
        lines = [f"{self.name}: {note}" for note in self.notes]
        lines += [f"{self.name}: left out {what} ({count:,})" for what, count in self.left_out.items()]
        lines += [f"{self.name}, line {line}: {reason}" for line, reason in self.skipped]
        if self.n_skipped:
            listed = "; only the first are listed" if self.n_skipped > len(self.skipped) else ""
            lines.append(f"{self.name}: skipped {count(self.n_skipped, 'row')}{listed}")
        return lines


def count(number: int, noun: str) -> str:
    """Spell a count.

    >>> count(1, "row"), count(2000, "row")
    ('1 row', '2,000 rows')
    """
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
