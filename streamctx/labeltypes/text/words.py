"""Cutting text into words, in any script."""

import re
import unicodedata
from functools import lru_cache

# These scripts put no spaces between words, so a character counts as one.
_UNSPACED = (
    "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Tibetan, Myanmar and Khmer
    "\u3040-\u30ff\u31f0-\u31ff\uff66-\uff9f"  # kana
    "\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"  # Han
)
# Marks and punctuation stay with such a character.
_WORD = re.compile(rf"\s*+(?:[{_UNSPACED}][^\w\s]*+|[^\s{_UNSPACED}]++)")
_BEGINS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_LONGEST_REMEMBERED = 32  # characters of a word whose key is cached, which bounds the cache's memory
_PART_OF_A_NUMBER = re.compile(r"[-.]\d")


def split_words(text: str) -> list[str]:
    """Return a text's words as they are written, each with the space before it, so that any of them can be joined.

    >>> split_words("Hello,\\nworld"), split_words("你好，世界")
    ([' Hello,', '\\nworld'], ['你', '好，', '世', '界'])
    """
    text = text.strip()
    return _WORD.findall(text if _BEGINS_UNSPACED.match(text) else f" {text}")


def word_key(word: str) -> str:
    """Return the form by which words are compared: case-folded, and without the punctuation around it.

    >>> [word_key(word) for word in (' "Don’t!"', "-5", "?")]
    ["don't", '-5', '?']
    """
    return _remembered_key(word) if len(word) <= _LONGEST_REMEMBERED else _key(word)


def _key(word: str) -> str:
    bare = unicodedata.normalize("NFKC", word.strip().casefold()).replace("’", "'")
    start, end = 0, len(bare)
    while start < end and _is_punctuation(bare[start]) and not _PART_OF_A_NUMBER.match(bare, start):
        start += 1
    while start < end and _is_punctuation(bare[end - 1]):
        end -= 1
    return bare[start:end] or bare


_remembered_key = lru_cache(maxsize=2**16)(_key)


def word_keys(text: str) -> list[str]:
    return list(map(word_key, split_words(text)))


def _is_punctuation(character: str) -> bool:
    return unicodedata.category(character).startswith("P")
