"""Names of composite items: questions about two other items, their *parts*, such as which is the better.

Labels are filed under the composite, and posteriors are those of its parts. A name that users give is trimmed, so it
can never begin with the mark.
"""

MARK = "\x1f"


def sample_in_order(sample: str, is_swapped: bool) -> str:
    """Name the sample of a comparison whose sides were shown in its composite's order, or swapped."""
    return MARK + sample if is_swapped else sample


def split_sample(stored: str) -> tuple[str, bool]:
    """Undo `sample_in_order`.

    >>> split_sample(sample_in_order("run2", True))
    ('run2', True)
    """
    return stored.removeprefix(MARK), stored.startswith(MARK)


def composite_name(first: str, second: str, prompt: str) -> str:
    """Name the composite of two parts, which come in order and do not hold the mark."""
    return f"{MARK}{first}{MARK}{second}{MARK}{prompt}"


def split_composite(name: str) -> list[str]:
    """Undo `composite_name`.

    >>> split_composite(composite_name("a", "b", ""))
    ['a', 'b', '']
    """
    return name[1:].split(MARK, 2)
