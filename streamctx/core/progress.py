"""Show on stderr that long work is going on."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Self, TypeVar

B = TypeVar("B", bound=Sized)

_FIRST_LINE_SECONDS = 1.0
_REDRAW_SECONDS = 0.2
_LOG_SECONDS = 5.0


class Progress:
    """One line that is rewritten in a terminal or a notebook. Elsewhere, with `logs`, a line now and then."""

    def __init__(self, clock: Callable[[], float] = time.monotonic, *, logs: bool = True) -> None:
        self._clock, self._logs = clock, logs
        in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
        self._rewrites = in_notebook or (sys.stderr is not None and sys.stderr.isatty())
        self._due = clock() + (_FIRST_LINE_SECONDS if self._rewrites else _LOG_SECONDS)
        self._width = 0  # of the longest line drawn

    def show(self, text: str) -> None:
        """Display a line of progress, unless the last was too recent."""
        if (now := self._clock()) < self._due:
            return
        self._due = now + (_REDRAW_SECONDS if self._rewrites else _LOG_SECONDS)
        if self._rewrites:
            self._width = max(self._width, len(text))
            print(f"\r{text:{self._width}}", end="", file=sys.stderr, flush=True)
        elif self._logs:
            print(text, file=sys.stderr, flush=True)

    def converging(self, tolerance: float) -> Callable[[float], None]:
        """Return a function that shows how far a fit's largest residual is from its tolerance."""
        return lambda residual: self.show(f"converging: {residual:.2g}, to reach {tolerance:g}")

    def counting(self, action: str, batches: Iterable[B], total: int) -> Iterator[B]:
        """Yield batches, and show how many of the `total` rows in them are done."""
        done = 0
        for batch in batches:
            yield batch
            done += len(batch)
            self.show(f"{action}: {done:,} of {total:,}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Clear the line. A notebook knows no escape code for that, so it is covered with spaces."""
        if self._width:
            print(f"\r{'':{self._width}}\r", end="", file=sys.stderr, flush=True)
            self._width = 0
