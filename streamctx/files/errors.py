"""The errors of reading a file."""

from collections.abc import Mapping, Sequence
from shlex import join
from typing import TypeAlias

Readings: TypeAlias = Mapping[str, Sequence[str]]
"""What a file could be, each with the flags that read it so."""


class ReadingError(ValueError):
    """A table cannot be read without guessing."""

    def __init__(self, cause: str, readings: Readings | None = None) -> None:
        self.cause, self.readings = cause, readings or {}
        super().__init__(cause + "".join(f"\n  {what}: {join(flags)}" for what, flags in self.readings.items()))


class FileError(ReadingError):
    """A file cannot be read without guessing, or cannot be written. The message gives the place and the cause."""


class NoLabelsError(FileError):
    """A file or a sheet has no table of labels."""

    score = 0.0  # the share of the needed columns that its likeliest header has


class MissingColumnError(ReadingError):
    """A header lacks a column that is needed to read labels."""


def flag(name: str, value: str) -> list[str]:
    """Spell a flag with its value, which could otherwise be taken for another flag."""
    return [f"{name}={value}"] if value.startswith("-") else [name, value]


class AmbiguousError(ValueError):
    """A value has two readings, and the rest of its column does not say which is meant."""

    def __init__(self, text: str, cause: str) -> None:
        """`cause` is the rest of a sentence that begins with `text`."""
        super().__init__(cause)
        self.text = text
