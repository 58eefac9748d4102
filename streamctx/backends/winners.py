"""Decide which of any number of events a compacted journal keeps, from a small record of each."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

import msgspec
import numpy as np

from streamctx.backends.spill import Spill
from streamctx.backends.waste import mixed, slots
from streamctx.core.columns.arrays import Array, Bools, Ints
from streamctx.core.columns.grouping import starts_of_runs
from streamctx.core.descriptions import Description
from streamctx.core.events import Column, Events, Kind, Variant, id_order
from streamctx.core.id_keys import EVERYWHERE

# An event's claim on a slot. The slot's hash has 96 bits, since a collision would drop a label.
_CLAIM = np.dtype(
    [("key", "u8"), ("check", "u4"), ("content", "u4"), ("time", "i8"), ("order", "i8"), ("number", "i8")]
)
# An id in one scope: its newest version, what holds that, and the time of its oldest label that is kept.
_ID = np.dtype([("key", "i8"), ("scope", "i8"), ("newest", "i8"), ("order", "i8"), ("holder", "u1"), ("oldest", "i8")])
_DROPPED_LABEL, _KEPT_LABEL, _OWN_EVENT = range(3)
_NEVER = 2**63 - 1
_ALL_SAMPLES = 255  # stands for a kind, to give a retraction its second slot


class Winners:
    """Finds the events that hold a slot. They are numbered as they are added, and memory keeps a bit for each."""

    def __init__(self, directory: Path, now: int) -> None:
        self.events = 0  # so far
        self.kept = 0  # once decided
        self._now = now  # in microseconds, by which leases and tokens have ended
        self._claims = Spill(directory, _CLAIM, _highest_claims)
        self._bits = np.zeros(0, np.uint8)

    def add(self, events: Events) -> None:
        """Take the next events. Erasures and `ID_VERSION` events never win, and are for the caller to keep."""
        kind, numbers = events.kind, self.events + np.arange(len(events))
        self.events += len(events)
        has_ended = np.isin(kind, (Kind.LEASE, Kind.TOKEN)) & (events.time <= self._now)
        competes = ~has_ended & ~np.isin(kind, (Kind.DECLARE, Kind.ERASE, Kind.ID_VERSION))
        self._claims.add(_claims(events, numbers)[competes])
        if len(at := np.flatnonzero((kind == Kind.RETRACT_LABEL) & (events.variant != Variant.ONE_SAMPLE))):
            retractions = replace(events.take(at), kind=np.full(len(at), _ALL_SAMPLES, np.uint8))
            self._claims.add(_claims(retractions, numbers[at]))
        if len(at := np.flatnonzero(kind == Kind.ITEM)):
            given = events.label.take(at).map(Description.of)
            of_tags = replace(events.take(at), label=given.map(attrgetter("tags_value")))
            self._claims.add(_claims(of_tags, numbers[at])[given.mask(attrgetter("sets_tags"))])
        if len(at := np.flatnonzero(kind == Kind.DECLARE)):
            fields = [list(msgspec.json.decode(str(text))) or [""] for text in events.label.take(at).tolist()]
            at = np.repeat(at, list(map(len, fields)))
            by_field = replace(events.take(at), item=Column.of([name for names in fields for name in names]))
            self._claims.add(_claims(by_field, numbers[at]))

    def decide(self) -> None:
        """Compare the events, once all have been added."""
        self._bits = np.zeros(self.events // 8 + 1, np.uint8)
        for claims in self._claims.groups():
            numbers = np.unique(claims["number"])
            numbers = numbers[~self.include(numbers)]
            np.bitwise_or.at(self._bits, numbers >> 3, (1 << (numbers & 7)).astype(np.uint8))
            self.kept += len(numbers)

    def include(self, numbers: Ints) -> Bools:
        """Tell which events have won."""
        won: Bools = (self._bits[numbers >> 3] >> (numbers & 7)) & 1 == 1
        return won

    def close(self) -> None:
        """Give the disk back. `include` goes on working."""
        self._claims.close()


def _hash_again(names: list[str]) -> Iterable[int]:
    return (hash(name + "\0") for name in names)


def _claims(events: Events, numbers: Ints) -> Array:
    claims = np.empty(len(events), _CLAIM)
    claims["key"] = slots(events, lambda names: map(hash, names))
    claims["check"] = slots(events, _hash_again) >> np.uint64(32)
    content = mixed(events.kind, events.variant, events.label.numbers(hash), events.id_key, events.id_scope)
    claims["content"] = content >> np.uint64(32)
    claims["time"], claims["order"], claims["number"] = events.time, events.order, numbers
    return claims


def _starts(records: Array, *fields: str) -> Bools:
    """Tell which sorted records differ from the one before in any of some fields."""
    starts: Bools = np.logical_or.reduce([starts_of_runs(records[name]) for name in fields])
    return starts


def _highest_claims(claims: Array) -> Array:
    """Keep each slot's claims of the highest version; of those that say the same, only the first."""
    claims = claims.take(np.argsort(claims["key"]))
    is_alone = starts_of_runs(claims["key"])
    is_alone[:-1] &= is_alone[1:].copy()
    if is_alone.all():
        return claims
    rivals = claims[~is_alone]
    ranking = (rivals["number"], rivals["content"], ~rivals["order"], ~rivals["time"], rivals["check"], rivals["key"])
    rivals = rivals.take(np.lexsort(ranking))
    is_best = _starts(rivals, "key", "check")
    best = np.flatnonzero(is_best)[np.cumsum(is_best) - 1]
    ties = (rivals["time"] == rivals["time"][best]) & (rivals["order"] == rivals["order"][best])
    return np.concatenate([claims[is_alone], rivals[ties & (is_best | _starts(rivals, "content"))]])


class IdVersions:
    """Finds the versions of ids that need an event of their own: each outdates a label that is kept."""

    def __init__(self, directory: Path) -> None:
        self._ids = Spill(directory, _ID, _merged_ids)

    def add(self, events: Events, is_kept: Bools) -> None:
        """Take events, and which of them the compacted journal keeps."""
        at = np.flatnonzero(events.is_version_of_id)
        ids = np.empty(len(at), _ID)
        ids["key"], ids["scope"], ids["newest"] = events.id_key[at], events.id_scope[at], events.time[at]
        ids["order"] = id_order(events.order[at])
        holders = np.where(is_kept[at], _KEPT_LABEL, _DROPPED_LABEL)
        ids["holder"] = np.where(events.kind[at] == Kind.ID_VERSION, _OWN_EVENT, holders)
        ids["oldest"] = np.where(is_kept[at], events.time[at], _NEVER)
        self._ids.add(ids)

    def deciding(self) -> Iterator[tuple[Events, Bools]]:
        """Yield `ID_VERSION` events, and which of them were such events already."""
        for ids in filter(len, self._ids.groups()):
            is_first = starts_of_runs(ids["key"])
            firsts, key = np.flatnonzero(is_first), np.cumsum(is_first) - 1
            is_unscoped, oldest = ids["scope"] == EVERYWHERE, ids["oldest"]
            in_any_scope = np.minimum.reduceat(oldest, firsts)[key]
            with_no_scope = np.minimum.reduceat(np.where(is_unscoped, oldest, _NEVER), firsts)[key]
            within_reach = np.where(is_unscoped, in_any_scope, np.minimum(oldest, with_no_scope))
            may_outdate = (within_reach < ids["newest"]) | ((within_reach == ids["newest"]) & (ids["order"] != 0))
            needed = ids[may_outdate & (ids["holder"] != _KEPT_LABEL)]
            time, order = needed["newest"].copy(), needed["order"]
            events = Events.of(Kind.ID_VERSION, time, order=order, id_key=needed["key"], id_scope=needed["scope"])
            yield events, needed["holder"] == _OWN_EVENT

    def close(self) -> None:
        """Give the disk back."""
        self._ids.close()


def _merged_ids(ids: Array) -> Array:
    """Return one record for each id in each scope, sorted by id."""
    ids = ids.take(np.argsort(ids["key"]))
    if starts_of_runs(ids["key"]).all():
        return ids
    ids = ids.take(np.lexsort((~ids["holder"], ~ids["order"], ~ids["newest"], ids["scope"], ids["key"])))
    firsts = np.flatnonzero(_starts(ids, "key", "scope"))
    merged = ids.take(firsts)
    merged["oldest"] = np.minimum.reduceat(ids["oldest"], firsts)
    return merged
