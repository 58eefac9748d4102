"""The errors of reading a file."""


class FileError(ValueError):
    """A file cannot be read, or not without guessing. The message names the file, the line and the cause."""


class AmbiguousError(ValueError):
    """A value has two readings, and the rest of its column does not say which is meant."""

    def __init__(self, text: str, cause: str) -> None:
        """`cause` is the rest of a sentence that begins with `text`."""
        super().__init__(cause)
        self.text = text
