"""Paths into nested values, as topic mappings spell them, with `*` for every element of a list or an object."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from streamctx.config.inputs import Origin
from streamctx.core.fields import shown
from streamctx.files.cells.values import cell_text, structure
from streamctx.files.layouts.columns import name_key
from streamctx.files.platforms.names import item_of

Keys: TypeAlias = tuple[str | int, ...]
"""The key or the index for which each `*` of a path stands, in order."""


class Expression:
    """Paths, of which `a|b` reads the first that has a value, and `a+b` joins both. `key:a.*` is what `*` stands for.

    >>> Expression("id+votes[*].by|key:votes[*]", []).name({"id": 7, "votes": [{"by": "ann"}, {}]}, (1,))
    '7/1'
    """

    def __init__(self, text: str, header: Sequence[str]) -> None:
        parts = (re.split(r"(?<!\\)\|", part) for part in re.split(r"(?<!\\)\+", text))
        self._parts = [[_parse(path, header) for path in part] for part in parts]

    def matches(self, record: Any) -> Iterator[Keys]:
        """Yield the keys of every place in a record that the first path's stars reach."""
        return _matches(record, self._parts[0][0].path, ())

    def value(self, record: Any, keys: Keys, part: int = 0) -> Any:
        """Return the first value that the paths of one part have, or `None`."""
        for origin in self._parts[part]:
            if origin.path and origin.path[0] not in record and origin.path[0] != "*":
                continue
            key, value, rest = None, record, iter(keys)
            for step in origin.path:
                value = _child(value, (key := next(rest, None)) if step == "*" else step)
            value = origin.name or (key if origin.part == "key" else value)
            if value or value == 0 or value == []:
                return value
        return None

    def name(self, record: Any, keys: Keys) -> str:
        """Join the values of all parts. Without the first, there is no name."""
        texts = [cell_text(self.value(record, keys, part)) for part in range(len(self._parts))]
        return texts[0] and item_of(["/".join(filter(None, texts))])


def _parse(text: str, header: Sequence[str]) -> Origin:
    """Read one path. Its first step names a column as any flag does: in any case, with or without underscores."""
    path = re.sub(r"^(key|value):", "", text).replace("[*]", ".*").removeprefix(".")
    try:
        origin = Origin.parse(path if path.startswith("constant:") else f"value:{path}")
    except ValueError:
        raise ValueError(f"{shown(text)} is no column, nor a path such as 'votes[*].label'") from None
    steps = list(origin.path)
    if steps and steps[0] not in header:
        steps[0] = next((name for name in header if name_key(name) == name_key(steps[0])), steps[0])
    return origin._replace(part="key" if text.startswith("key:") else origin.part, path=tuple(steps))


def _matches(value: Any, steps: tuple[str, ...], keys: Keys) -> Iterator[Keys]:
    if "*" not in steps:
        yield keys
    elif steps[0] != "*":
        yield from _matches(_child(value, steps[0]), steps[1:], keys)
    elif isinstance(value := structure(value) if isinstance(value, str) else value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _matches(child, steps[1:], (*keys, key))


def _child(value: Any, step: Any) -> Any:
    value = structure(value) if isinstance(value, str) else value
    if isinstance(value, list):
        return value[int(step)] if str(step).isdecimal() and int(step) < len(value) else None
    return value.get(step) if isinstance(value, dict) else None
