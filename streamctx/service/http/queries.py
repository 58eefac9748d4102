"""The queries that are also the query strings of public routes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, Literal, TypeAlias

import msgspec

from streamctx.config.differences import Contrast
from streamctx.core.descriptions import read_tag_filters
from streamctx.core.fields import read_time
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
from streamctx.engine.state.listing import Listing, Page
from streamctx.engine.work import WorkDone, work_done
from streamctx.service.daemon import Daemon
from streamctx.service.http.query import BAD_CURSOR, Limit, LongQuery, Query, ScanQuery, SortedQuery

_FOR_EVER = 2**62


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


class Suggest(Query[list[Suggestion]], kw_only=True):
    """The items on which an annotator's label would tell most."""

    annotator: str
    limit: Limit = 10

    def run(self, daemon: Daemon, engine: Engine) -> list[Suggestion]:
        return engine.assigner.suggest(self.annotator, context=self.context, limit=self.limit)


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
