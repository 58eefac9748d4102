"""Short claims on items, in memory only: a reviewer's on the item that they see, and a write's on what it changes."""

import time
from collections.abc import Hashable

from streamctx.backends.errors import UnavailableError

MAX_RESERVATIONS = 10_000
"""The reservations that may be held at once."""


class Reservations:
    """Each holder has at most one thing, and each thing at most one holder. It is not thread-safe."""

    def __init__(self) -> None:
        self._by_holder: dict[str, tuple[Hashable, float]] = {}  # the thing, and when it is free again

    def take(self, holder: str, thing: Hashable, seconds: float) -> bool:
        """Give up what a holder has, and reserve a thing in its place unless another has it. Tell whether it did."""
        now = time.monotonic()
        others = {name: held for name, held in self._by_holder.items() if name != holder and held[1] > now}
        if len(others) >= MAX_RESERVATIONS:
            raise UnavailableError(f"the limit of {MAX_RESERVATIONS:,} reservations is reached; try again shortly")
        is_free = all(held != thing for held, _ in others.values())
        self._by_holder = others | ({holder: (thing, now + seconds)} if is_free and seconds else {})
        return is_free
