"""One bound on the bytes that wait for HTTP clients to read them."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from dataclasses import dataclass

from starlette.types import Message, Send

from streamctx.backends.errors import UnavailableError

PIECE_BYTES = 2**16
"""What a connection is given at a time. An answer that is longer is *large*."""

STALL_SECONDS = 5.0
"""A client that has taken no piece for this long is cut off when its room is needed."""

_ADMITTED_SHARE = 0.75  # of the limit, for answers that can be refused. The rest is for receipts and small answers.
_LARGEST_PAGE_SHARE = 0.125  # of the limit. The rows from which a page is encoded take several times as much.


@dataclass(eq=False)
class _Body:
    size: int
    is_large: bool
    cut_off: Callable[[], None]
    read_at: float


class Outbox:
    """Sends the bodies of responses, and counts each until its connection has taken all of it.

    While there is no room, large answers are refused, so that those under way can finish. Use it from one thread.
    """

    def __init__(self, limit: int, clock: Callable[[], float] = time.monotonic) -> None:
        self.limit = limit
        self.largest_page = int(_LARGEST_PAGE_SHARE * limit)
        self.size = 0  # the bytes being sent
        self._bodies: set[_Body] = set()
        self._turn = asyncio.Lock()
        self._clock = clock

    def check_room(self, size: int) -> None:
        """Raise `UnavailableError` if there is no room for a large answer. One page leaves room for any."""
        if size > PIECE_BYTES:
            allowed = max(int(_ADMITTED_SHARE * self.limit) - size, self.largest_page)
            self._cut_off(self._stalled(), down_to=allowed)
            if self.size > allowed:
                raise UnavailableError(
                    f"large answers that are still being read fill the {self.limit:,} bytes that `memory_limit` "
                    "allows them; try again shortly, or ask for a lower `limit`"
                )

    @asynccontextmanager
    async def making(self, size: int) -> AsyncIterator[None]:
        """Wait for a turn to make an answer of about this size. Raises `UnavailableError` if it would have no room."""
        async with self._turn if size > PIECE_BYTES else nullcontext():
            self.check_room(size)
            yield

    async def send(self, message: Message, send: Send, hang_up: Callable[[], None]) -> None:
        """Send an ASGI message. `send` must wait until the connection has taken what it was given before."""
        if not (content := message.get("body")):
            await send(message)
            return
        was_cut_off = False

        def cut_off() -> None:
            nonlocal was_cut_off
            was_cut_off = True
            hang_up()

        is_large = len(content) > PIECE_BYTES and not message.get("more_body")  # an event stream's is not
        with self._holding(_Body(len(content), is_large, cut_off, self._clock())) as body:
            for start in range(0, len(content), PIECE_BYTES):
                await send({**message, "body": content[start : start + PIECE_BYTES], "more_body": True})
                body.read_at = self._clock()
                if was_cut_off:
                    await asyncio.sleep(0)  # lets the server learn that the connection is gone
                    break
            await send({**message, "body": b""})

    @contextmanager
    def _holding(self, body: _Body) -> Iterator[_Body]:
        """Count a body. A large one that could not be refused, such as a receipt, displaces other large ones."""
        if self.size > (allowed := self.limit - body.size):
            self._cut_off(self._stalled(), down_to=max(allowed, self.largest_page))
            if body.is_large:
                self._cut_off((other for other in self._bodies if other.is_large), down_to=allowed)
        self._bodies.add(body)
        self.size += body.size
        try:
            yield body
        finally:
            self._release(body)

    def _stalled(self) -> Iterator[_Body]:
        now = self._clock()
        return (body for body in self._bodies if now - body.read_at >= STALL_SECONDS)

    def _cut_off(self, bodies: Iterable[_Body], down_to: int) -> None:
        """Hang up on the readers of some bodies, the largest first, until no more than `down_to` bytes are held."""
        for body in sorted(bodies, key=lambda body: -body.size):
            if self.size > down_to:
                self._release(body)
                body.cut_off()

    def _release(self, body: _Body) -> None:
        if body in self._bodies:
            self._bodies.remove(body)
            self.size -= body.size
