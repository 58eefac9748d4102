"""Overlap two stages of array work, which numpy runs without the interpreter's lock."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")


def map_ahead(function: Callable[[T], U], inputs: Sequence[T]) -> Iterator[U]:
    """Yield a function of each input in order. While the caller uses one result, another thread computes the next.

    So the caller must change nothing that the function reads of later inputs. A single input needs no thread.

    >>> list(map_ahead(abs, [-1, 2, -3]))
    [1, 2, 3]
    """
    if len(inputs) < 2:
        yield from map(function, inputs)
        return
    with ThreadPoolExecutor(1) as helper:
        pending = helper.submit(function, inputs[0])
        for following in inputs[1:]:
            current, pending = pending, helper.submit(function, following)
            yield current.result()
        yield pending.result()
