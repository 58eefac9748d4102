"""What an `item` message says: a text, a URL and tags. Its tags are set apart from the other two."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias, cast

import msgspec

from streamctx.core.fields import read_long_name, read_name, read_text, shown
from streamctx.core.limits import MAX_TAG_NAME_LENGTH, MAX_TAGS
from streamctx.core.values import Tag, Value

Tags: TypeAlias = dict[str, str]

_DECODE_TAGS = msgspec.json.Decoder(Tags).decode


class Description(NamedTuple):
    """An item's text, URL and tags, as an event holds them."""

    text: str = ""
    url: str = ""
    encoded_tags: str | None = None  # in JSON; `None` leaves the item's tags as they are

    @classmethod
    def of(cls, value: Value) -> "Description":
        """Read the label of an item's event. `None` is a blank description."""
        return cls(*cast("tuple[str, ...]", value or ())[1:])

    @property
    def value(self) -> Value:
        """The label of an item's event."""
        return (Tag.ITEM, self.text, self.url, *([] if self.encoded_tags is None else [self.encoded_tags]))

    @property
    def tags(self) -> Tags:
        return _DECODE_TAGS(self.encoded_tags or "{}")

    @property
    def text_value(self) -> Value:
        """The label of an event that sets only this text and URL."""
        return Description(self.text, self.url).value

    @property
    def tags_value(self) -> Value:
        """The label of an event that sets only these tags."""
        return Description(encoded_tags=self.encoded_tags).value

    @property
    def sets_tags(self) -> bool:
        return self.encoded_tags is not None

    @property
    def sets_text(self) -> bool:
        """Whether it replaces the item's text and URL. One that has only tags does not."""
        return bool(self.text or self.url) or not self.sets_tags


def tags_of(values: Iterable[Value]) -> list[Tags]:
    """Return the tags in the labels of some items' events, more quickly than `Description` does."""
    fields = cast("Iterable[tuple[str, ...] | None]", values)
    return [_DECODE_TAGS(own[-1]) if own and len(own) > len(Description._fields) else {} for own in fields]


def read_tag_name(name: Any) -> str:
    """Return the normal form of a tag's name. Raises `ValueError` with the rest of a sentence."""
    if not (normal := read_text(read_name(name), MAX_TAG_NAME_LENGTH)) or "=" in normal:
        raise ValueError("is blank or has `=` in it")
    return normal


def read_tag_value(value: Any) -> str:
    """Return the normal form of a tag's value, which is blank for none. Raises `ValueError` likewise."""
    if not isinstance(value, str | int | float | None):
        raise ValueError("is not text or a number")
    return str(value).lower() if isinstance(value, bool) else read_long_name(value)


def read_tags(given: Mapping[Any, Any]) -> Tags:
    """Return tags in their normal form, without those that have no value. Raises `ValueError` likewise.

    >>> read_tags({"system": " v2 ", "prompt": 17.0, "topic": None})
    {'prompt': '17', 'system': 'v2'}
    """
    if len(given) > MAX_TAGS:
        raise ValueError(f"has {len(given):,} tags, more than the limit of {MAX_TAGS}")
    tags: Tags = {}
    for name, value in given.items():
        part = "name"
        try:
            normal, part = read_tag_name(name), "value"
            is_repeat, tags[normal] = normal in tags, read_tag_value(value)
        except ValueError as error:
            raise ValueError(f"has a tag {shown(name)} whose {part} {error}") from None
        if is_repeat:
            raise ValueError(f"has the tag {shown(normal)} twice")
    return {name: tags[name] for name in sorted(tags) if tags[name]}


def read_tag_filters(filters: Iterable[str]) -> Tags:
    """Read conditions of the form NAME=VALUE. Raises `ValueError` with a whole sentence.

    >>> read_tag_filters(["system=v2", "prompt=1+1=2"])
    {'prompt': '1+1=2', 'system': 'v2'}
    """
    given = [condition.partition("=")[::2] for condition in filters]
    try:
        tags = read_tags(dict(given))
    except ValueError as error:
        raise ValueError(f"the filter {error}") from None
    if len(tags) < len(given):
        raise ValueError("a filter by tag is NAME=VALUE, with one value for each name")
    return tags


def tag_filters(tags: Mapping[str, object] | None) -> list[str]:
    """Spell tags as conditions of the form NAME=VALUE."""
    return [f"{name}={read_tag_value(value)}" for name, value in (tags or {}).items()]
