"""Sizes of memory, as users write and read them."""

import re

_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?([KMGT])(I?)B?", re.ASCII | re.IGNORECASE)
_PREFIXES = "KMGT"


def read_size(text: str) -> int:
    """Return the bytes in a size such as `2GiB`, `2Gi` or `1.5 GB`."""
    if not (size := _SIZE.fullmatch(text.strip())):
        raise ValueError(f"must be a number with a unit, such as 2GiB or 1500MB, not {text!r}")
    return int(float(size[1]) * (1024 if size[3] else 1000) ** (1 + _PREFIXES.index(size[2].upper())))


def size_in_words(size: float) -> str:
    """Write a number of bytes in the largest unit of which there is at least one."""
    power = min(max((int(size).bit_length() - 1) // 10, 1), len(_PREFIXES))
    return f"{size / 1024**power:.4g} {_PREFIXES[power - 1]}iB"
