"""Which difference between two values of a tag is wanted: by a query, or by a context's declaration."""

from typing import Any, Self

import msgspec

from streamctx.core.descriptions import read_tag_name, read_tag_value


class Contrast(msgspec.Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """The rate of `label`, or else the mean, where the tag `by` is `b`, less that where it is `a`."""

    by: str
    a: str
    b: str
    label: str | None = None
    pair_by: str | None = None
    lower_is_better: bool = False

    def __post_init__(self) -> None:
        """Put the names in their normal form, and refuse a contrast that makes no sense."""
        for field in ("by", "pair_by", "a", "b"):
            read = read_tag_value if field in ("a", "b") else read_tag_name
            try:
                if (given := getattr(self, field)) is not None:
                    setattr(self, field, read(given))
            except ValueError as error:
                raise ValueError(f"`{field}` {error}") from None
        if not (self.a and self.b) or self.a == self.b:
            raise ValueError("`a` and `b` must be two different values of the tag")
        if self.by == self.pair_by:
            raise ValueError("`pair_by` must be another tag than `by`")

    @classmethod
    def of(cls, label: Any, *, by: str, a: Any, b: Any, pair_by: str | None) -> Self:
        """Take a class and values that may be numbers or booleans. Raises `ValueError`."""
        a, b = read_tag_value(a), read_tag_value(b)
        return cls(by=by, a=a, b=b, label=None if label is None else read_tag_value(label), pair_by=pair_by)

    def outcome(self, verdict: str) -> str:
        """Say what a verdict means for `b`: `better`, `worse` or `undecided`."""
        if verdict == "undecided":
            return verdict
        return "better" if (verdict == "b") != self.lower_is_better else "worse"
