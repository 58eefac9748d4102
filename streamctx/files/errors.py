"""The errors of reading a file."""


class FileError(ValueError):
    """A file cannot be read without guessing, or cannot be written. The message gives the place and the cause."""


class NoLabelsError(FileError):
    """A file or a sheet has no table of labels."""

    def __init__(self, message: str, score: float) -> None:
        """`score` is the share of the needed columns that its likeliest header has."""
        super().__init__(message)
        self.score = score


class MissingColumnError(ValueError):
    """A header lacks a column that is needed to read labels."""


class AmbiguousError(ValueError):
    """A value has two readings, and the rest of its column does not say which is meant."""

    def __init__(self, text: str, cause: str) -> None:
        """`cause` is the rest of a sentence that begins with `text`."""
        super().__init__(cause)
        self.text = text
