"""Who makes a request, and what each kind of token is kept to."""

from collections.abc import Collection
from http import HTTPStatus
from typing import Literal, NamedTuple, TypeAlias

from starlette.exceptions import HTTPException

from streamctx.config.model import ModelSettings
from streamctx.core.fields import listed, read_name, shown

TokenKind: TypeAlias = Literal["token", "read_token", "label_token", "annotator", "reviewer"]
"""The name of a setting, or the role of a personal token."""

Access: TypeAlias = Collection[TokenKind] | Literal["public"]
"""The lesser tokens that may call a route. The main one always may, and `read_token` if the route only reads."""

LABELLERS: tuple[TokenKind, ...] = ("label_token", "annotator")
REVIEWERS: tuple[TokenKind, ...] = ("reviewer",)

READ_METHODS = ("GET", "HEAD")

MAIN_AUTHOR = "token"
"""The author that history gives to what was sent with the main token."""

CALLER = "streamctx.caller"
"""The key of the `Caller` in a request's scope."""

TOKEN_LIMITS = {
    "read_token": "this is the `read_token`, which only reads",
    "label_token": "this is the `label_token`, which only takes assignments and posts labels and skips",
    "annotator": "this is an annotator's token, which only takes assignments and posts labels and skips",
    "reviewer": "this is a reviewer's token, which only reads its contexts and gives gold",
}
"""The reason given when a lesser token is used for more than it allows."""


def tokens_accepted(method: str, access: Access) -> list[str]:
    """Return the kinds of token that may call a route that is not public."""
    return ["token", *["read_token"] * (method in READ_METHODS), *access]


def forbidden(reason: str) -> HTTPException:
    return HTTPException(HTTPStatus.FORBIDDEN, reason)


def name_in(field: str, given: str | float | None) -> str:
    """Return the normal form of a name in a request, or refuse the request."""
    try:
        if name := read_name(given):
            return name
        raise ValueError("is missing or blank")
    except ValueError as error:
        raise HTTPException(HTTPStatus.BAD_REQUEST, f"`{field}` {error}") from None


class Caller(NamedTuple):
    """The holder of a request's token. On a daemon that has none, everybody has the main one's rights, and no name."""

    kind: TokenKind = "token"
    name: str = ""  # as history has it
    within: tuple[str, ...] | None = None  # the patterns of their contexts, unless they have all

    @property
    def is_trusted(self) -> bool:
        """Whether they may see all that the daemon holds."""
        return self.kind in ("token", "read_token")

    def check_context(self, context: str | None, settings: ModelSettings) -> None:
        """Refuse a request that is about a context which is not theirs, or about all contexts if only some are."""
        if self.within is not None and (context is None or not settings.is_within(self.within, context)):
            raise forbidden(f"this token needs a `context` that matches {listed(self.within, 5)}")

    def annotator(self, given: str | float | None) -> str:
        """Return the annotator for whom they act. With an annotator's token, that can only be its own."""
        name = name_in("annotator", self.name if given is None and self.kind == "annotator" else given)
        if self.kind == "annotator" and name != self.name:
            raise forbidden(f"this token is that of {shown(self.name)}, and acts for nobody else")
        return name
