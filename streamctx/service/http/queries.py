"""The queries that an instance runs on its own engine. Some are also the query strings of public routes."""

import base64
import heapq
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Generic, Literal, TypeAlias, TypeVar

import msgpack
import msgspec
import numpy as np

from streamctx.backends.protocols import Offsets
from streamctx.config.differences import Contrast
from streamctx.core.descriptions import read_tag_filters
from streamctx.core.events import Events
from streamctx.core.fields import read_time
from streamctx.core.label_issues import LabelIssue
from streamctx.core.limits import LONGEST_LEASE
from streamctx.core.messages import (
    AnnotatorCard,
    AuditItem,
    ContextCard,
    Difference,
    Label,
    ListedOp,
    Posterior,
    RatesByTag,
    Status,
    Suggestion,
)
from streamctx.core.people import Change
from streamctx.engine import Engine
from streamctx.engine.cards import pages
from streamctx.engine.cards.pages import SortKey
from streamctx.engine.history import Place, newest_changes, version_at
from streamctx.engine.id_holders import Holder, holders
from streamctx.engine.label_issues import Position, likeliest_mistakes
from streamctx.engine.publish.posteriors import Doubt
from streamctx.engine.state.listing import Listing, Page
from streamctx.engine.work import WorkDone, work_done
from streamctx.service.daemon import Daemon
from streamctx.service.http.wire import MAX_PAGE

T = TypeVar("T")
C = TypeVar("C")

Limit: TypeAlias = Annotated[int, msgspec.Meta(ge=1, le=MAX_PAGE)]
Lease: TypeAlias = Annotated[float, msgspec.Meta(gt=0, le=LONGEST_LEASE)]
Cursor: TypeAlias = Annotated[str | None, msgspec.Meta(description="The `next` of the page before.")]

_DIGITS = 19  # of an item's serial in a sort key, padded so that it sorts as text
_SERIAL_AND_PLACE = re.compile(rf"([0-9]{{{_DIGITS}}})\.([0-9]{{{_DIGITS}}})")

_FOR_EVER = 2**62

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


class ScanQuery(Query[tuple[list[C], int | None]]):
    """A page of rows from a position in one engine, and the position of the next page."""

    limit: Limit = 1000
    cursor: Cursor = None


class Labels(ScanQuery[Label]):
    """The labels in effect, or the messages of another `op`."""

    item: str | None = None
    annotator: str | None = None
    search: str | None = None
    op: ListedOp = "label"
    excluded: bool = False
    order: Literal["doubt"] | None = None

    def __post_init__(self) -> None:
        if self.order and self.op != "label":
            raise ValueError("`order=doubt` ranks labels, and takes no other `op`")

    def run(self, daemon: Daemon, engine: Engine) -> Page:
        listing = msgspec.convert(self, Listing, from_attributes=True)
        if self.context is None and 0 not in daemon.owned:  # every instance has them, so only one lists them
            listing = replace(listing, global_rulings=False)
        return listing.page(engine.labels, int(self.cursor or 0), self.limit, engine.archive)


class Posteriors(ScanQuery[Posterior]):
    """The posteriors that pass some filters."""

    item: str | None = None
    status: Status | None = None
    flag: Literal["gold", "against_vote"] | None = None
    search: str | None = None
    closed: bool | None = None
    tag: Annotated[tuple[str, ...], msgspec.Meta(description="NAME=VALUE. It may be given several times.")] = ()
    order: Literal["score", "doubt"] | None = None

    def __post_init__(self) -> None:
        read_tag_filters(self.tag)
        if self.order == "score" and (self.context is None or self.item is not None):
            raise ValueError("`order=score` ranks one context, so it needs `context` and takes no `item`")
        if self.order and self.item is not None:
            raise ValueError(f"`order={self.order}` ranks many items, and takes no `item`")

    @property
    def filters(self) -> dict[str, Any]:
        """The conditions on items, as `engine.posteriors` takes them."""
        given = {"status": self.status, "flag": self.flag, "search": self.search, "closed": self.closed}
        return given | {"tags": read_tag_filters(self.tag)}

    def run(self, daemon: Daemon, engine: Engine) -> tuple[list[Posterior], int | None]:
        position = int(self.cursor or 0)
        if self.order and self.context:
            return engine.posteriors.ranking(self.context, cursor=position, limit=self.limit, **self.filters)
        return engine.posteriors.page(
            context=self.context, item=self.item, cursor=position, limit=self.limit, **self.filters
        )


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


class History(SortedQuery[tuple[Place, Change]], LongQuery[list[tuple[Place, Change]]]):
    """Changes of gold, rulings and declarations, the newest first."""

    item: str | None = None
    annotator: str | None = None

    def __post_init__(self) -> None:
        try:
            if start := self._start():
                version_at(start)
        except (ValueError, OverflowError):
            raise ValueError(BAD_CURSOR) from None

    def prepare(self, engine: Engine) -> Callable[[], list[tuple[Place, Change]]]:
        wanted = Listing(op="gold", context=self.context, item=self.item, annotator=self.annotator)
        return newest_changes(engine, wanted, self.limit + 1, self._start())

    def key(self, card: tuple[Place, Change]) -> SortKey:
        return card[0]


class WorkIn(LongQuery[list[WorkDone]]):
    """The work of a period, whose ends are times as messages have them."""

    since: str | None = None
    until: str | None = None

    def __post_init__(self) -> None:
        self._period()

    def _period(self) -> range:
        try:
            since, until = read_time(self.since), read_time(self.until) if self.until else _FOR_EVER
        except ValueError as error:
            raise ValueError(f"`since` or `until` {error}") from None
        if since >= until:
            raise ValueError("`since` must be before `until`")
        return range(since, until)

    def prepare(self, engine: Engine) -> Callable[[], list[WorkDone]]:
        return work_done(engine, self.context, self._period())


class Annotators(SortedQuery[AnnotatorCard]):
    """Scorecards: overall, in one context, of those who labelled one item, or all those of one annotator."""

    annotator: str | None = None
    item: str | None = None
    flag: pages.FlagFilter | None = None
    search: str | None = None
    order: pages.AnnotatorOrder = "name"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.item is not None and self.context is None:
            raise ValueError("`item` needs `context`")
        if self.annotator is not None and (self.item or self.search):
            raise ValueError("`annotator` names one, so it takes no `item` or `search`")

    def run(self, daemon: Daemon, engine: Engine) -> list[AnnotatorCard]:
        if self.annotator is not None:
            cards = engine.cards.annotators(annotator=self.annotator, context=self.context, detail=self.context is None)
            return self.first(card for card in cards if self.flag in (None, *card.flags, "any" if card.flags else None))
        limit, after = self.limit + 1, self._start()
        return engine.cards.pages.annotators(
            limit, self.order, context=self.context, item=self.item, flag=self.flag, search=self.search, after=after
        )

    def key(self, card: AnnotatorCard) -> SortKey:
        rank = pages.annotator_rank(card, self.order) if self.annotator is None else 0.0
        return rank, card.annotator, card.context or ""


class Contexts(SortedQuery[ContextCard]):
    """Context cards."""

    search: str | None = None
    order: pages.ContextOrder = "name"

    def run(self, daemon: Daemon, engine: Engine) -> list[ContextCard]:
        if self.context is not None:
            return self.first(engine.cards.contexts(self.context))
        return engine.cards.pages.contexts(self.limit + 1, self.order, search=self.search, after=self._start())

    def key(self, card: ContextCard) -> SortKey:
        return pages.context_rank(card, self.order), card.context, ""


class ContextsWithin(Contexts, kw_only=True):
    """The cards of the contexts that match some patterns."""

    within: tuple[str, ...]

    def run(self, daemon: Daemon, engine: Engine) -> list[ContextCard]:
        limit, after = self.limit + 1, self._start()
        return engine.cards.pages.contexts(limit, self.order, search=self.search, after=after, within=self.within)


class Suggest(Query[list[Suggestion]], kw_only=True):
    """The items on which an annotator's label would tell most."""

    annotator: str
    limit: Limit = 10

    def run(self, daemon: Daemon, engine: Engine) -> list[Suggestion]:
        return engine.assigner.suggest(self.annotator, context=self.context, limit=self.limit)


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


class Audit(Query[list[AuditItem]], kw_only=True):
    """A random sample of a context's items."""

    context: str
    limit: Limit = 100
    pair_by: str | None = None
    may_be_refused = True

    def run(self, daemon: Daemon, engine: Engine) -> list[AuditItem]:
        return engine.assigner.audit(self.context, self.limit, self.pair_by)


class TagRates(LongQuery[RatesByTag], kw_only=True):
    """A context's rates, for each value of a tag."""

    context: str
    by: str

    def prepare(self, engine: Engine) -> Callable[[], RatesByTag]:
        return engine.by_tag.rates(self.context, self.by)


class TagDifference(LongQuery[Difference], kw_only=True):
    """The difference between two values of a tag."""

    context: str
    label: str | None = None
    by: str
    a: str
    b: str
    pair_by: str | None = None

    def __post_init__(self) -> None:
        self._contrast()

    def _contrast(self) -> Contrast:
        return Contrast(label=self.label, by=self.by, a=self.a, b=self.b, pair_by=self.pair_by)

    def prepare(self, engine: Engine) -> Callable[[], Difference]:
        return engine.by_tag.difference(self.context, self._contrast())


PublicQuery: TypeAlias = (
    Labels | Posteriors | Annotators | Contexts | Suggest | Audit | TagRates | TagDifference | History | WorkIn
)
InternalQuery: TypeAlias = (
    Ping | Outranked | ClassesInUse | Doubts | LabelDoubts | Assign | IdHolders | Reserve | ContextsWithin
)
