"""Where the fields of a label are found in the records of an existing topic."""

import re
from typing import Literal, NamedTuple

import msgspec

_STEP = re.compile(r"((?:[^.\[\]\\]|\\.)+)(?:\.(?!$)|(?=\[)|$)|\[(\d+)\](?:\.(?!$)|(?=\[)|$)")
_FORMS = 'a path such as "task.id", or "key", "key.PATH", "topic", "header:NAME", "constant:TEXT" or "value:PATH"'


class Origin(NamedTuple):
    """A place in a record. `name` is a header's or a constant's text, and `path` leads into the key or the value."""

    part: Literal["value", "key", "topic", "header", "constant"]
    name: str = ""
    path: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Origin":
        r"""Read an origin as the settings spell it. A `ValueError` has a message that lacks its subject.

        >>> Origin.parse(r"result[0].v1\.2").path, Origin.parse("header:project").name
        (('result', '0', 'v1.2'), 'project')
        """
        prefix, _, rest = text.partition(":")
        if text == "topic":
            return cls("topic")
        if text == "key" or text.startswith(("key.", "key[")):
            return cls("key", path=_path(text)[1:])
        if text.startswith("value:"):
            return cls("value", path=_path(rest) if rest else ())
        if prefix == "header" and rest:
            return cls("header", rest)
        if prefix == "constant" and rest:
            return cls("constant", rest)
        if text in ("header:", "constant:"):
            raise ValueError(f"must be {_FORMS}, not {text!r}")
        return cls("value", path=_path(text))


def _path(text: str) -> tuple[str, ...]:
    steps = list(_STEP.finditer(text))
    if not steps or "".join(step[0] for step in steps) != text:
        raise ValueError(f"must be {_FORMS}, not {text!r}")
    return tuple(step[2] or re.sub(r"\\(.)", r"\1", step[1]) for step in steps)


class InputMapping(msgspec.Struct, kw_only=True, frozen=True, omit_defaults=True):
    """The origin of each field of a message that the records do not hold under its own name."""

    context: str | None = None
    item: str | None = None
    annotator: str | None = None
    label: str | None = None
    left: str | None = None
    right: str | None = None
    prompt: str | None = None
    op: str | None = None
    time: str | None = None
    id: str | None = None
    id_scope: str | None = None
    sample: str | None = None
    text: str | None = None
    url: str | None = None
    tags: dict[str, str] | None = None  # the origin of each, by name
    keeps_nulls: bool = False  # whether the connector is known not to write a column's default in place of NULL

    def __post_init__(self) -> None:
        for field, text in (self.given() | {f"tags.{name}": text for name, text in (self.tags or {}).items()}).items():
            try:
                Origin.parse(text)
            except ValueError as error:
                raise ValueError(f"`{field}` {error}") from None

    def given(self) -> dict[str, str]:
        """Return the fields that are mapped, other than `tags`."""
        return {field: text for field, text in msgspec.structs.asdict(self).items() if isinstance(text, str)}
