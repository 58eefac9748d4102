"""The messages about a team: personal tokens, who changed what, and the work that was done."""

from typing import Literal, TypeAlias

import msgspec

from streamctx.core.messages import Label

Role: TypeAlias = Literal["annotator", "reviewer"]


class Grant(msgspec.Struct, kw_only=True, frozen=True):
    """What a personal token allows: one name, in the contexts that match some patterns, until it `expires`."""

    annotator: str
    role: Role
    contexts: tuple[str, ...]
    expires: str


class IssuedToken(Grant, kw_only=True, frozen=True):
    """A new personal token. It cannot be read again."""

    token: str


class Change(Label, kw_only=True):
    """Gold, an exclusion, an inclusion or a declaration, as a message.

    `by` is the name on a personal token, or `token` for the main one. It is null if the message came without any.
    """

    by: str | None


class Work(msgspec.Struct, kw_only=True):
    """The items that an annotator has labelled, and skipped. `tests` counts those of the labelled ones that have gold.

    A test is passed if its label is the gold. That is counted only where labels name classes.
    """

    annotator: str
    labels: int = 0
    skips: int = 0
    tests: int = 0
    tests_passed: int = 0
