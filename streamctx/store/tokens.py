"""Personal tokens, known only by their hashes."""

import hashlib
from collections.abc import Callable, Iterable
from typing import NamedTuple

import msgspec
import numpy as np

from streamctx.core.events import Column, Events, Kind
from streamctx.core.people import Grant

PREFIX = "scx_"
"""Begins every personal token."""


class Token(NamedTuple):
    """A token's hash, whose it is, when it ends in microseconds, and what it allows: nothing, once revoked."""

    digest: str
    annotator: str
    end: int
    grant: Grant | None


def digest_of(secret: str) -> str:
    """Return the hash of a token. Tokens are long and random, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode()).hexdigest()


def as_events(tokens: Iterable[Token]) -> Events:
    """Return the events that issue some tokens, or revoke them. A revocation has the higher version."""
    tokens = list(tokens)
    return Events.of(
        Kind.TOKEN,
        [token.end for token in tokens],
        order=np.array([token.grant is None for token in tokens], np.int64),
        annotator=Column.of([token.annotator for token in tokens]),
        sample=Column.of([token.digest for token in tokens]),
        label=Column.of([msgspec.json.encode(token.grant).decode() if token.grant else None for token in tokens]),
    )


class Tokens:
    """The tokens that have yet to expire. A revoked one stays until then, since its issue may be read again.

    Any thread may read it.
    """

    def __init__(self) -> None:
        self._by_digest: dict[str, Token] = {}

    def record(self, events: Events) -> None:
        columns = events.sample, events.annotator, events.time, events.label
        for digest, annotator, end, text in zip(*(column.tolist() for column in columns), strict=True):
            if text is None or digest not in self._by_digest:
                self._by_digest[digest] = Token(digest, annotator, end, text and msgspec.json.decode(text, type=Grant))

    def grant_of(self, secret: str, now: int) -> Grant | None:
        """Return what a token allows, unless it is unknown, revoked or expired."""
        token = self._by_digest.get(digest_of(secret))
        return token.grant if token and token.end > now else None

    def in_force(self, now: int) -> list[Token]:
        return [token for token in list(self._by_digest.values()) if token.grant and token.end > now]

    def forget(self, test: Callable[[Token], bool]) -> None:
        self._by_digest = {digest: token for digest, token in self._by_digest.items() if not test(token)}

    def events(self) -> Events:
        return as_events(self._by_digest.values())
