"""Tell answers from inputs, in the exports that put them side by side with no prefix."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from streamctx.files.columns import words
from streamctx.files.errors import MissingColumnError
from streamctx.files.report import FileReport, listed
from streamctx.files.values import is_free_text

_INPUT_WORDS = frozenset({"audio", "html", "id", "image", "img", "ocr", "sentence", "text", "title", "url", "video"})
_ADDRESS = re.compile(r"\w+://|/\w+/|.*\.(jpe?g|png|gif|tiff?|wav|mp[34]|pdf|txt)$", re.IGNORECASE)


def answer_columns(
    rows: Sequence[dict[str, str]], item: str, candidates: Collection[str], known: Collection[str], report: FileReport
) -> list[str]:
    """Return the `candidates` that are `known` to be answers or that differ within an item, since inputs cannot.

    Where everyone agreed, an answer looks like an input. Such columns are named, and one alone is taken for the answer.
    """
    found = [name for name in candidates if name in known or _differs_within_an_item(rows, item, name)]
    doubtful = [name for name in candidates if name not in found and _could_be_classes(rows, item, name)]
    if found or not rows:
        if doubtful:
            report.note(f"took {listed(doubtful, 8)} for inputs, as no item has two values; --label-column reads one")
        return found
    if len(doubtful) != 1:
        cause = f"no item has two different answers, so any of {listed(doubtful or candidates)} could be the label"
        raise MissingColumnError(f"{cause}; name it with --label-column")
    report.note(f"no item has two different answers, so {listed(doubtful)} is only a guess; --label-column chooses")
    return doubtful


def _differs_within_an_item(rows: Sequence[dict[str, str]], item: str, name: str) -> bool:
    first: dict[str, str] = {}
    return any(first.setdefault(row[item], row[name]) != row[name] for row in rows)


def _could_be_classes(rows: Sequence[dict[str, str]], item: str, name: str) -> bool:
    counts = Counter(filter(None, {row[item]: row[name] for row in rows}.values()))
    named_as_input = not _INPUT_WORDS.isdisjoint(words(name)[-1:])
    return bool(counts) and not (named_as_input or is_free_text(counts) or any(map(_ADDRESS.match, counts)))
