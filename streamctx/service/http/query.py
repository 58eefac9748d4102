"""The kinds of query that an instance runs on its own engine."""

import base64
import heapq
from collections.abc import Callable, Iterable
from typing import Annotated, ClassVar, Generic, TypeAlias, TypeVar

import msgspec

from streamctx.core.events import Events
from streamctx.engine import Engine
from streamctx.engine.cards.pages import SortKey
from streamctx.service.daemon import Daemon
from streamctx.service.http.wire import MAX_PAGE

T = TypeVar("T")
C = TypeVar("C")

Limit: TypeAlias = Annotated[int, msgspec.Meta(ge=1, le=MAX_PAGE)]
Cursor: TypeAlias = Annotated[str | None, msgspec.Meta(description="The `next` of the page before.")]

BAD_CURSOR = "`cursor` is not one that this route gave"


class Query(msgspec.Struct, Generic[T], kw_only=True, tag=True):
    """A query whose result is a `T`. With a `context`, only the instance that owns it is asked."""

    context: str | None = None
    crosses_contexts: ClassVar[bool] = True  # whether, with no `context`, it reads all that the engine holds
    may_be_refused: ClassVar[bool] = False  # whether it can raise `QueryError`

    def run(self, daemon: Daemon, engine: Engine) -> T:
        """Return the result. The caller holds the engine's lock."""
        raise NotImplementedError

    def update(self, daemon: Daemon, engine: Engine) -> tuple[T, Events | None]:
        """Return the result, and any events that must be in the journal before it is sent."""
        return self.run(daemon, engine), None


class LongQuery(Query[T], kw_only=True):
    """A query of which most is done without the engine's lock."""

    may_be_refused = True

    def prepare(self, engine: Engine) -> Callable[[], T]:
        """Return a function that gives the result. The caller holds the lock, and lets go of it before that call."""
        raise NotImplementedError


class ScanQuery(Query[tuple[list[C], int | None]]):
    """A page of rows from a position in one engine, and the position of the next page."""

    limit: Limit = 1000
    cursor: Cursor = None


class SortedQuery(Query[list[C]]):
    """A page of sorted cards, which several instances' pages merge into. A cursor is the last card's sort key."""

    limit: Limit = 1000
    cursor: Cursor = None

    def __post_init__(self) -> None:
        self._start()

    def key(self, card: C) -> SortKey:
        """Return a card's sort key."""
        raise NotImplementedError

    def first(self, cards: Iterable[C]) -> list[C]:
        """Return the first `limit` cards past the cursor, and one more if another page follows."""
        start = self._start()
        return heapq.nsmallest(self.limit + 1, (c for c in cards if start is None or self.key(c) > start), self.key)

    def page(self, cards: Iterable[C]) -> tuple[list[C], str | None]:
        """Return the first `limit` cards past the cursor, and the cursor of the next page."""
        chosen = self.first(cards)
        if len(chosen) <= self.limit:
            return chosen, None
        return chosen[:-1], base64.urlsafe_b64encode(msgspec.msgpack.encode(self.key(chosen[-2]))).decode()

    def _start(self) -> SortKey | None:
        if self.cursor is None:
            return None
        try:
            return msgspec.msgpack.decode(base64.urlsafe_b64decode(self.cursor), type=tuple[float, str, str])
        except (ValueError, msgspec.DecodeError):
            raise ValueError(BAD_CURSOR) from None
