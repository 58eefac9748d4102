"""Keep a spreadsheet from running users' text as a formula."""

import re

_FORMULA = re.compile(r"'*\s*[=+\-@＝＋－＠]|'*[\t\r\n]")
_FORMULA_AFTER_NUL = re.compile(r"\0['\s=+\-@＝＋－＠]")
_NUMBER = re.compile(r"-\d+(\.\d+)?", re.ASCII)


def escape_formula(text: str) -> str:
    """Put an apostrophe before text that would be taken for a formula.

    >>> [escape_formula(text) for text in ("=1+1", "-1", "yes")]
    ["'=1+1", '-1', 'yes']
    """
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def may_hold_formula(joined: str) -> bool:
    """Tell at once whether any of some texts, each joined on after a NUL, may need `escape_formula`."""
    return _FORMULA_AFTER_NUL.search(joined) is not None


def unescape_formula(cell: str) -> str:
    """Undo `escape_formula`."""
    return cell[1:] if cell.startswith("'") and escape_formula(cell[1:]) == cell else cell
