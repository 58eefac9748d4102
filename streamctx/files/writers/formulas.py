"""Keep a spreadsheet from running users' text as a formula."""

import re

_FORMULA = re.compile(r"'*\s*[=+\-@＝＋－＠]|'*[\t\r\n]")
_NUMBER = re.compile(r"-\d+(\.\d+)?", re.ASCII)


def defuse(text: str) -> str:
    """Put an apostrophe before text that would be taken for a formula.

    >>> [defuse(text) for text in ("=1+1", "-1", "yes")]
    ["'=1+1", '-1', 'yes']
    """
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def restore(cell: str) -> str:
    """Undo `defuse`."""
    return cell[1:] if cell.startswith("'") and defuse(cell[1:]) == cell else cell
