"""The queries that only instances make, of themselves and of each other."""

import re
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

import msgpack
import msgspec
import numpy as np

from streamctx.backends.protocols import Offsets
from streamctx.core.events import Events
from streamctx.core.label_issues import LabelIssue
from streamctx.core.limits import LONGEST_LEASE
from streamctx.core.messages import (
    ContextCard,
    Suggestion,
)
from streamctx.engine import Engine
from streamctx.engine.cards.pages import SortKey
from streamctx.engine.id_holders import Holder, holders
from streamctx.engine.label_issues import Position, likeliest_mistakes
from streamctx.engine.publish.posteriors import Doubt
from streamctx.engine.state.listing import Listing
from streamctx.service.daemon import Daemon
from streamctx.service.http.queries import Contexts, Suggest
from streamctx.service.http.query import BAD_CURSOR, LongQuery, Query, SortedQuery

Lease: TypeAlias = Annotated[float, msgspec.Meta(gt=0, le=LONGEST_LEASE)]

_DIGITS = 19  # of an item's serial in a sort key, padded so that it sorts as text
_SERIAL_AND_PLACE = re.compile(rf"([0-9]{{{_DIGITS}}})\.([0-9]{{{_DIGITS}}})")


class Ping(Query[Offsets]):
    """The journal offsets that the engine has reached. Also sent for the `Ownership` that comes with every answer."""

    crosses_contexts = False

    def run(self, daemon: Daemon, engine: Engine) -> Offsets:
        return daemon.progress()


class Outranked(Query[list[int]], kw_only=True):
    """The indexes of the given events, already in the journal, over which another event takes precedence."""

    events: bytes  # `Events.to_record`, in MessagePack
    crosses_contexts = False

    def run(self, daemon: Daemon, engine: Engine) -> list[int]:
        events = Events.from_record(msgpack.unpackb(self.events, use_list=False))
        return np.flatnonzero(engine.outranked(events)).tolist()


class IdHolders(Query[list[Holder]], kw_only=True):
    """The labels and gold that the given events would supersede by their ids."""

    events: bytes  # as in `Outranked`

    def run(self, daemon: Daemon, engine: Engine) -> list[Holder]:
        return holders(engine, Events.from_record(msgpack.unpackb(self.events, use_list=False)))


class Reserve(Query[bool], kw_only=True):
    """Whether a reservation could be taken."""

    holder: str
    thing: tuple[str, ...]
    seconds: float
    crosses_contexts = False

    def run(self, daemon: Daemon, engine: Engine) -> bool:
        return daemon.reservations.take(self.holder, self.thing, self.seconds)


class ClassesInUse(Query[dict[str, list[str]]], kw_only=True):
    """The classes of each given context that is owned here and has labels."""

    contexts: list[str]
    crosses_contexts = False

    def run(self, daemon: Daemon, engine: Engine) -> dict[str, list[str]]:
        return {context: classes for context in self.contexts if (classes := engine.contexts.classes_in_use(context))}


class Doubts(SortedQuery[Doubt], kw_only=True):
    """Posteriors, the least certain first."""

    filters: dict[str, Any]

    def __post_init__(self) -> None:
        if (start := self._start()) and not (start[1].isascii() and start[1].isdigit() and len(start[1]) == _DIGITS):
            raise ValueError(BAD_CURSOR)

    def run(self, daemon: Daemon, engine: Engine) -> list[Doubt]:
        start = self._start()
        doubt_and_number = start and (-start[0], int(start[1]))
        return self.first(engine.posteriors.uncertain(self.limit + 2, self.context, doubt_and_number, **self.filters))

    def key(self, card: Doubt) -> SortKey:
        doubt, number, posterior = card
        return -doubt, f"{number:0{_DIGITS}}", posterior.context


class LabelDoubts(SortedQuery[tuple[Position, LabelIssue]], LongQuery[list[tuple[Position, LabelIssue]]], kw_only=True):
    """Labels that name a class, the likeliest mistake first."""

    item: str | None = None
    annotator: str | None = None
    search: str | None = None
    excluded: bool = False

    def __post_init__(self) -> None:
        self._position()

    def _position(self) -> Position | None:
        if (start := self._start()) is None:
            return None
        if not (numbers := _SERIAL_AND_PLACE.fullmatch(start[1])):
            raise ValueError(BAD_CURSOR)
        return start[0], int(numbers[1]), int(numbers[2])

    def prepare(self, engine: Engine) -> Callable[[], list[tuple[Position, LabelIssue]]]:
        listing = msgspec.convert(self, Listing, from_attributes=True)
        ranking = likeliest_mistakes(engine, listing, self.limit + 2, self._position())
        return lambda: self.first(zip((issues := ranking()).positions(), issues.messages(), strict=True))

    def key(self, card: tuple[Position, LabelIssue]) -> SortKey:
        (rank, serial, place), label = card
        return rank, f"{serial:0{_DIGITS}}.{place:0{_DIGITS}}", str(label.context)


class ContextsWithin(Contexts, kw_only=True):
    """The cards of the contexts that match some patterns."""

    within: tuple[str, ...]

    def run(self, daemon: Daemon, engine: Engine) -> list[ContextCard]:
        limit, after = self.limit + 1, self._start()
        return engine.cards.pages.contexts(limit, self.order, search=self.search, after=after, within=self.within)


class Assign(Suggest, kw_only=True):
    """The items on which an annotator's label would tell most, reserved for `lease` seconds."""

    lease: Lease
    taken: frozenset[tuple[str, str]] = frozenset()  # contexts and items that other instances have just given
    within: tuple[str, ...] | None = None  # patterns of contexts

    def update(self, daemon: Daemon, engine: Engine) -> tuple[list[Suggestion], Events]:
        return engine.assigner.assign(
            self.annotator,
            context=self.context,
            limit=self.limit,
            seconds=self.lease,
            taken=self.taken,
            within=self.within,
        )


InternalQuery: TypeAlias = (
    Ping | Outranked | ClassesInUse | Doubts | LabelDoubts | Assign | IdHolders | Reserve | ContextsWithin
)
