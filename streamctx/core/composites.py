"""Names of composite items: questions about two other items, their *parts*, such as which is the better.

Labels are filed under the composite, and posteriors are those of its parts. A name that users give is trimmed, so it
can never begin with the mark.
"""

MARK = "\x1f"


def sample_in_order(sample: str, is_swapped: bool) -> str:
    """Name the stored sample of a label whose sides were shown in its composite's order, or swapped."""
    return MARK + sample if is_swapped else sample


def split_sample(stored: str) -> tuple[str, bool]:
    """Return a stored sample's name, and whether its sides were swapped.

    >>> split_sample(sample_in_order("run2", True))
    ('run2', True)
    """
    return stored.removeprefix(MARK), stored.startswith(MARK)


def composite_name(first: str, second: str, prompt: str) -> str:
    """Name the composite of two parts, which come in order and do not hold the mark."""
    return f"{MARK}{first}{MARK}{second}{MARK}{prompt}"


def split_composite(name: str) -> list[str]:
    """Return a composite's first part, second part and prompt.

    >>> split_composite(composite_name("a", "b", ""))
    ['a', 'b', '']
    """
    return name[1:].split(MARK, 2)
