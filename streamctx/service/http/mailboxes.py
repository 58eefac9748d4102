"""A queue of events for each reader of an event stream, with one bound on the memory of all the queues."""

import asyncio
import threading
from collections import OrderedDict
from collections.abc import Collection, Container, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from streamctx.backends.protocols import Publication
from streamctx.core.messages import Departure, Status, Tombstone, is_wanted, record_key, tombstone_of

MAX_BACKLOG = 200_000
"""Items that may wait for one reader."""

_FRAME_BYTES, _ENTRY_BYTES = 130, 110  # Python's overhead for a frame, and for its entry in one mailbox
_BYTES_PER_TAKE = 2**16
_PUBLICATIONS_AT_ONCE = 100


def frame(name: str, data: object) -> bytes:
    """Return a server-sent event."""
    return b"event: %s\ndata: %s\n\n" % (name.encode(), msgspec.json.encode(data))


@dataclass(slots=True)
class _Frame:
    text: bytes
    size: int
    holders: int = 0


class Mailbox:
    """The events that wait for one reader, the latest of each item. Only `Mailboxes` changes it."""

    def __init__(self, contexts: Container[str] | None, status: Status | None) -> None:
        self.contexts, self.status = contexts, status
        self.waiting: OrderedDict[bytes, _Frame] = OrderedDict()
        self.size = 0  # in bytes, as if it shared no frame
        self.ending: str | None = None
        self.changed = asyncio.Event()
        self._loop = asyncio.get_running_loop()

    def wants(self, publication: Publication) -> bool:
        """Tell whether the stream is open and a publication passes its filters."""
        return self.ending is None and is_wanted(publication, self.contexts, self.status)

    def needs_tombstone(self, departure: Departure) -> bool:
        """Tell whether the reader may hold an item that no longer has the status that they want."""
        could_hold = self.status is not None and departure.former in (None, self.status)
        return could_hold and not self.wants(departure.posterior)

    def end(self, reason: str) -> None:
        """Accept no more events. The reader gets those that wait, and then an error with this reason."""
        self.ending = self.ending or reason
        self.wake()

    def wake(self) -> None:
        """Wake the reader's task, from any thread."""
        with suppress(RuntimeError):  # the server has stopped
            self._loop.call_soon_threadsafe(self.changed.set)


class Mailboxes:
    """The mailboxes of one instance, which share the frames that several of them hold. Any thread may `put`."""

    def __init__(self, limit: int) -> None:
        """`limit` bounds the memory of the queued events of all readers together, in bytes."""
        self.limit = limit
        self.open: list[Mailbox] = []
        self.size = 0  # in bytes
        self._lock = threading.Lock()

    def add(self, contexts: Container[str] | None, status: Status | None = None) -> Mailbox:
        """Open a mailbox for the events of some contexts or all, with one status or any."""
        with self._lock:
            self.open = [*self.open, Mailbox(contexts, status)]
            return self.open[-1]

    def remove(self, mailbox: Mailbox) -> None:
        with self._lock:
            self.open = [each for each in self.open if each is not mailbox]
            self._abandon(mailbox, "the stream is closed")

    def put(self, published: list[Publication], mailboxes: Collection[Mailbox]) -> None:
        """Add each publication to the given mailboxes whose filters it passes."""
        for start in range(0, len(published) if mailboxes else 0, _PUBLICATIONS_AT_ONCE):
            with self._lock:
                self._put(published[start : start + _PUBLICATIONS_AT_ONCE], mailboxes)

    def withdraw(self, departures: Sequence[Departure], mailboxes: Collection[Mailbox]) -> None:
        """Add a tombstone for each item that has left the status that a mailbox wants."""
        for mailbox in mailboxes if departures else ():
            self.put([tombstone_of(each.posterior) for each in departures if mailbox.needs_tombstone(each)], [mailbox])

    def _put(self, published: list[Publication], mailboxes: Collection[Mailbox]) -> None:
        were_empty = [mailbox for mailbox in mailboxes if not mailbox.waiting]
        for publication in published:
            if wanting := [box for box in mailboxes if box.wants(publication)]:
                self._hold(publication, wanting)
        for mailbox in were_empty:
            if mailbox.waiting:
                mailbox.wake()

    def _hold(self, publication: Publication, mailboxes: Iterable[Mailbox]) -> None:
        key = record_key(publication.context, publication.item)
        text = frame("tombstone" if isinstance(publication, Tombstone) else "posterior", publication)
        held = _Frame(text, len(text) + len(key) + _FRAME_BYTES)
        for mailbox in mailboxes:
            if (former := mailbox.waiting.get(key)) is not None:
                self._account(mailbox, former, -1)
            mailbox.waiting[key] = held
            self._account(mailbox, held, 1)
            if len(mailbox.waiting) > MAX_BACKLOG:
                self._abandon(mailbox, f"the reader fell more than the limit of {MAX_BACKLOG} items behind")
        while self.size > self.limit:
            reason = f"the reader was furthest behind when all streams reached the limit of {self.limit:,} bytes"
            self._abandon(max(self.open, key=lambda mailbox: mailbox.size), reason)

    def _account(self, mailbox: Mailbox, held: _Frame, sign: int) -> None:
        is_only_holder = held.holders == (0 if sign > 0 else 1)
        held.holders += sign
        mailbox.size += sign * (_ENTRY_BYTES + held.size)
        self.size += sign * (_ENTRY_BYTES + held.size * is_only_holder)

    def _abandon(self, mailbox: Mailbox, reason: str) -> None:
        for held in mailbox.waiting.values():
            self._account(mailbox, held, -1)
        mailbox.waiting.clear()
        mailbox.end(reason)

    async def take(self, mailbox: Mailbox, seconds: float) -> bytes:
        """Wait for events, and return the oldest: only a few, since a stalled reader's socket holds on to them."""
        mailbox.changed.clear()
        if not mailbox.waiting and mailbox.ending is None:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await mailbox.changed.wait()
        taken = bytearray()
        with self._lock:
            while mailbox.waiting and len(taken) < _BYTES_PER_TAKE:
                _, held = mailbox.waiting.popitem(last=False)
                self._account(mailbox, held, -1)
                taken += held.text
            if not mailbox.waiting:
                mailbox.waiting.clear()  # frees the table, which does not shrink by itself
        return bytes(taken)
